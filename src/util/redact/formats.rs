//! Credentials that have a recognisable format of their own.

use std::sync::{LazyLock, OnceLock};

use leakguard::{Kind, Redactor};
use regex::bytes::{Regex, RegexBuilder};

use super::Credential;
use super::values::{ValueShape, classify_value, is_generated};

/// Three of leakguard's detectors are replaced. `PrivateKey` misses a key without its END line, `Jwt` is quadratic
/// on repeated prefixes, and `AzureConnectionString` matches to the end of the line, including any markup.
const PROVIDERS: [(Kind, &str); 8] = [
    (Kind::AwsAccessKey, "aws-access-key"),
    (Kind::DiscordToken, "discord-token"),
    (Kind::GitHubToken, "github-token"),
    (Kind::GoogleApiKey, "google-api-key"),
    (Kind::OpenAiKey, "model-api-key"),
    (Kind::SlackToken, "slack-token"),
    (Kind::StripeKey, "stripe-key"),
    (Kind::TelegramToken, "telegram-token"),
];

struct Rule {
    name: &'static str,
    /// Lower case and space-separated. `pattern` is compiled only once a text contains one of them.
    keywords: &'static str,
    /// The first capture group is the secret.
    pattern: &'static str,
    is_secret: fn(&str) -> bool,
}

const RULES: [Rule; 5] = [
    Rule {
        name: "private-key",
        keywords: "-----begin",
        pattern: r"(-----BEGIN[ A-Z0-9]*PRIVATE KEY[ A-Z]*-----(?:[\s>]|\\[rn]|[A-Za-z-]+: [^\n]{0,80}\n)*(?:[A-Za-z0-9+/=]{16,}(?:[\s>]|\\[rn])*)+(?:(?:[\s>A-Za-z0-9+/=]|\\[rn]){0,40}-----END[ A-Z0-9]*-----)?)",
        is_secret: |_| true,
    },
    Rule {
        name: "json-web-token",
        keywords: "eyj",
        pattern: r"\b(eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+)",
        is_secret: |_| true,
    },
    Rule {
        name: "service-token",
        keywords: "glpat- glsa_ hf_ npm_ pypi- sg. _v1_ shpat_ xapp- gsk_ xai- pplx- ya29. gocspx- age-secret hvs. lin_api_ ntn_ whsec_ dckr_pat_ tskey- sbp_ atatt",
        pattern: r"\b((?:glpat-|glsa_|hf_|npm_|pypi-|SG\.|do[opr]_v1_|shpat_|xapp-|gsk_|xai-|pplx-|ya29\.|GOCSPX-|AGE-SECRET-KEY-|hvs\.|lin_api_|ntn_|whsec_|dckr_pat_|tskey-|sbp_|ATATT)[\w.=-]{19,}[\w=-])",
        is_secret: is_generated,
    },
    Rule {
        name: "webhook-url",
        keywords: "hooks.slack.com /api/webhooks/",
        pattern: r"(?:hooks\.slack\.com/\w+|discord(?:app)?\.com/api/webhooks)/([\w/-]{24,})",
        is_secret: |_| true,
    },
    Rule {
        name: "authorization-header",
        keywords: "authorization",
        pattern: r#"(?i)authorization(?:\\?["']|&quot;)?\]? *[:=,] *(?:\\?["']|&quot;)?(?:basic|bearer|token|bot|api-?key|negotiate|ntlm) +([\w.~+/:|-]{5,}[\w+/]=*)"#,
        is_secret: |value| classify_value(value) >= ValueShape::Word,
    },
];

pub(super) fn find_credentials(text: &str) -> Vec<Credential> {
    static REDACTOR: LazyLock<Redactor> = LazyLock::new(|| Redactor::only(&PROVIDERS.map(|(kind, _)| kind)));
    static PATTERNS: [OnceLock<Regex>; RULES.len()] = [const { OnceLock::new() }; RULES.len()];

    let mut credentials = Vec::new();
    for token in REDACTOR.find(text) {
        // `sk-learn-compatible-estimators` has the prefix and the length of a key.
        if token.kind == Kind::OpenAiKey && !is_generated(token.text(text)) {
            continue;
        }
        if let Some((_, rule)) = PROVIDERS.iter().find(|(kind, _)| *kind == token.kind) {
            credentials.push(Credential { range: token.start..token.end, rule });
        }
    }
    let lowercase_text = text.to_ascii_lowercase();
    for (rule, pattern) in RULES.iter().zip(&PATTERNS) {
        if !rule.keywords.split(' ').any(|keyword| lowercase_text.contains(keyword)) {
            continue;
        }
        let pattern = pattern.get_or_init(|| compile_pattern(rule.pattern));
        let ranges = pattern.captures_iter(text.as_bytes()).filter_map(|captures| Some(captures.get(1)?.range()));
        let secrets = ranges.filter(|range| text.get(range.clone()).is_some_and(rule.is_secret));
        credentials.extend(secrets.map(|range| Credential { range, rule: rule.name }));
    }
    credentials
}

fn compile_pattern(pattern: &str) -> Regex {
    RegexBuilder::new(pattern).unicode(false).build().expect("every pattern in RULES is valid")
}
