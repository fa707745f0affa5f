//! Redaction: which text is masked, and which is unchanged. Every secret here is fake.

mod masked;
mod unchanged;

use dormouse::util::redact::{MASK, find_credential, redact, redact_json};
use serde_json::json;

use crate::support::Sandbox;

/// Joined to its prefixes at run time, so that no secret scanner reports this file.
const RANDOM_SUFFIX: &str = "q7Zk2Lw9Xv4Tb8Nc1Rd6Hy3Jm5Fp0GsA7uEe";

/// Asserts that exactly the text between `⟦` and `⟧` is masked in each line of `table`, where `⏎` is a line break.
#[track_caller]
fn assert_masked(table: &str) {
    let mut mismatches = Vec::new();
    for line in table.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let template = line.replace('⏎', "\n").replace('⇥', "\t").replace("RANDOM", RANDOM_SUFFIX);
        let pieces = template.split(['⟦', '⟧']).enumerate();
        let expected: String = pieces.map(|(index, piece)| if index % 2 == 1 { MASK } else { piece }).collect();
        let actual = redact(&template.replace(['⟦', '⟧'], "")).into_owned();
        // `remember` checks the rendered text again, in which line breaks have become spaces.
        let rendered = actual.split_whitespace().collect::<Vec<_>>().join(" ");
        if actual != expected || find_credential(&actual).or(find_credential(&rendered)).is_some() {
            mismatches.push(format!("{line}\n    {}", actual.replace('\n', "⏎")));
        }
    }
    assert!(mismatches.is_empty(), "{} mismatches:\n{}", mismatches.len(), mismatches.join("\n"));
}

#[test]
fn tokens_are_masked_by_their_format() {
    assert_masked(
        r#"
        push with ⟦ghp_RANDOM⟧ please
        key ⟦sk-ant-api03-RANDOM⟧.
        令牌是⟦glpat-RANDOM⟧。
        ⟦eyJRANDOM.eyJRANDOM.RANDOM⟧
        https://hooks.slack.com/services/⟦T01/B02/RANDOM⟧
        "#,
    );
    assert_masked(&format!("⟦AKIA{}⟧", RANDOM_SUFFIX[..16].to_uppercase()));
    assert_masked(&format!("truncated: ⟦-----BEGIN RSA {} KEY-----⏎RANDOM⏎RANDOM⟧", "PRIVATE"));
    assert_masked(&format!("⟦-----BEGIN {0} KEY-----⏎RANDOM⏎Ab==⏎-----END {0} KEY-----⟧ is it", "PRIVATE"));
}

#[test]
fn json_values_are_classified_by_their_keys() {
    let mut value = json!({
        "login": [{"password": "swordfish", "user": "ana"}, {"name": "DB_PASS", "value": "kestrel"}],
        "pin": 4821,
        "passwords": ["heron", "egret"],
        "tokens": 12,
        "require_password": "false",
        "note": "The password is osprey.",
    });
    redact_json(&mut value);
    let expected = json!({
        "login": [{"password": MASK, "user": "ana"}, {"name": "DB_PASS", "value": MASK}],
        "pin": MASK,
        "passwords": [MASK, MASK],
        "tokens": 12,
        "require_password": "false",
        "note": "The password is [REDACTED].",
    });
    assert_eq!(value, expected);
}

#[test]
fn a_value_longer_than_the_scan_window_is_masked_to_its_end() {
    let value = RANDOM_SUFFIX.repeat(100);
    assert_eq!(redact(&format!("API_KEY={value} next")), "API_KEY=[REDACTED] next");
    assert_eq!(redact(&format!("{{\"token\": \"{value}\", \"a\": 1}}")), "{\"token\": \"[REDACTED]\", \"a\": 1}");
}

#[test]
fn redaction_of_random_fragment_sequences_is_idempotent() {
    let fragments = [
        "password",
        "DB_PASS",
        "token",
        "密码",
        "Пароль",
        "PIN",
        " is ",
        " for ",
        "=",
        ":",
        " ",
        "\n",
        "\"",
        "'",
        "|",
        ",",
        "kestrel",
        "Heron42",
        RANDOM_SUFFIX,
        "4821",
        "<b>",
        "</b>",
        "://",
        "@",
        "mysql",
        " -p",
        "。",
        "İ",
        MASK,
    ];
    let mut generator = fastrand::Rng::with_seed(1);
    for _ in 0..5000 {
        let text: String = (0..12).map(|_| fragments[generator.usize(..fragments.len())]).collect();
        assert_eq!(find_credential(&redact(&text)), None, "{text:?}");
    }
}

#[test]
fn remember_commits_the_mask_and_never_the_secret() {
    let sandbox = Sandbox::new();
    sandbox.run_successfully(&["remember", "The boiler panel password is cormorant."]);
    sandbox.run_successfully(&["remember", "The boiler panel password is scrypt hashed."]);
    assert_eq!(
        sandbox.list_claims(),
        ["The boiler panel password is [REDACTED].", "The boiler panel password is scrypt hashed."]
    );
    assert!(!sandbox.contains_text("cormorant"));
}
