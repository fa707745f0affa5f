//! Tests of statement comparison.

use super::*;

fn parse_pairs(table: &str) -> impl Iterator<Item = (&str, &str)> {
    let rows = table.lines().filter_map(|line| line.trim().split_once(" | "));
    rows.flat_map(|(a, b)| [(a, b), (b, a)])
}

fn has_same_topic_key(a: &str, b: &str) -> bool {
    compute_topic_key(&tokenize::extract_terms(a)) == compute_topic_key(&tokenize::extract_terms(b))
}

#[test]
fn rewordings_are_the_same_and_share_their_keys() {
    let table = "The staging database runs Postgres 16. | the staging db runs postgres 16
        CI runs on every push to a pull request. | CI runs on each push to the pull-request!
        Nightly backups start at 02:00 UTC. | At 02:00 UTC nightly backups begin.
        If the build fails, page Ana. | Page Ana if the build fails.
        The index is rebuilt by cron on Sundays. | Cron rebuilds the index on Sundays.
        The report was written by Ana. | Ana wrote the report.
        The storefront is written in TypeScript. | We write the storefront in TypeScript.
        Feature flags live in the flags.yaml file. | Feature flags are kept in flags.yaml.
        The size of the pool is 64. | The pool size is 64.
        The job doesn’t need two workers. | The job does not require 2 workers.
        Ana is reviewing the patch. | Ana reviews the patch.
        Сервер работает в Москве. | сервер работает в Москве
        数据库在东京。 | 数据库在东京";
    for (a, b) in parse_pairs(table) {
        assert_eq!(compare_texts(a, b), TextRelation::Same, "{a} | {b}");
        assert_eq!(Statement::new(a).compute_fingerprint(), Statement::new(b).compute_fingerprint(), "{a} | {b}");
        assert!(has_same_topic_key(a, b), "{a} | {b}");
    }
}

#[test]
fn similar_texts_that_can_both_hold_are_different() {
    let table = "Roberts approved the plan. | Robert approved the plan.
        The staging queue has 4 workers. | The production queue has 4 workers.
        Replica 1 listens on port 5433. | Replica 2 listens on port 5433.
        Ana is the lead. | Ana was the lead.
        It was listed in 1985. | It was listed in 1992.
        The key was leaked. | We leaked the key.
        Ask a friend of Ana's brother. | Ask Ana's friend's brother.
        Open ticket aB3x today. | Open ticket ab3X today.
        Use the small model. | Use the tiny model.
        Ana pays Ben. | Ben pays Ana.
        Ana pays Ben. | Ana is paid by Ben.
        Ana likes Rust. | Ana likes Go.
        The gateway is blocked. | The gateway blocks.
        Clients must retry. | Clients may retry.
        Some tests fail. | The tests fail.
        Some builds pass. | Some builds do not pass.
        Use plan A today. | Use plan today.
        Run grep -v on it. | Run grep -V on it.
        Run git add . | Run git add ..
        The link carries 5 MB. | The link carries 5 Mb.
        The till uses C++. | The till uses C#.
        Alert when load > limit. | Alert when load < limit.
        The cache is warm. | The cache is warm?
        The organ is large. | The organisation is large.
        Enabled accounts can log in. | Disabled accounts can log in.
        Retrying is safe. | Retrying is safe. Not on Fridays.
        Retrying is safe. | Retrying is safe. This is outdated.
        Иван платит Марии. | Мария платит Ивану.
        田中は佐藤に払う。 | 佐藤は田中に払う。";
    for (a, b) in parse_pairs(table) {
        assert_eq!(compare_texts(a, b), TextRelation::Different, "{a} | {b}");
    }
}

#[test]
fn conflicts_are_classified_and_share_a_key() {
    let tables = [
        (
            ContradictionKind::Negation,
            "It is safe to retry. | It isn’t safe to retry.
            Staging requires the VPN. | Staging no longer requires the VPN.
            Always squash commits. | Never squash commits.
            Der Cache ist aktiv. | Der Cache ist nicht aktiv.
            Сервер работает. | Сервер не работает.
            重试是安全的。 | 重试不是安全的。",
        ),
        (
            ContradictionKind::Opposite,
            "Caching is enabled in production. | Caching is disabled in production.
            The old client is supported. | The old client is unsupported.",
        ),
        (
            ContradictionKind::Quantity,
            "The pool ceiling is 64. | The pool ceiling is 128.
            The offset is 5. | The offset is -5.
            The session lifetime is 30 minutes. | The session lifetime is 30 days.
            Logs are kept for two weeks in Dublin. | Logs are kept for 90 days in Dublin.
            The pool is fixed. Its size is 900. | The pool is fixed. Its size is 1200.
            端口是8080。 | 端口是9090。",
        ),
        (
            ContradictionKind::Value,
            "The primary region is Frankfurt. | The primary region is Dublin.
            Deploys happen on Monday. | Deploys happen on Friday.
            The default branch is main. | The default branch is master.
            Ana is the release captain. | Ben is the release captain.",
        ),
        (
            ContradictionKind::Order,
            "The ledger must start before the gateway. | The gateway must start before the ledger.",
        ),
    ];
    for (conflict, table) in tables {
        for (a, b) in parse_pairs(table) {
            assert_eq!(compare_texts(a, b), TextRelation::Conflict(conflict), "{a} | {b}");
            assert!(has_same_topic_key(a, b) || compute_frame_key(a) == compute_frame_key(b), "{a} | {b}");
        }
    }
}

#[test]
fn a_text_extends_its_prefix() {
    let short = "Invoices go out monthly.";
    let long = "Invoices go out monthly. The job takes about an hour.";
    assert_eq!(compare_texts(long, short), TextRelation::Extends);
    assert_eq!(compare_texts(short, long), TextRelation::ExtendedBy);
}

#[test]
fn degenerate_texts_do_not_panic() {
    let texts = [
        "",
        ".",
        "at",
        "at,",
        "is by",
        "of of of",
        "n't",
        "'s",
        "no longer",
        "The is a",
        "is kept",
        "。",
        "a,",
        "👍",
        "there is",
    ];
    for a in texts {
        assert_eq!(compare_texts(a, "The pool is full."), TextRelation::Different);
        for b in texts {
            assert_eq!(
                compare_texts(a, b) == TextRelation::Same,
                compare_texts(b, a) == TextRelation::Same,
                "{a} | {b}"
            );
        }
    }
}
