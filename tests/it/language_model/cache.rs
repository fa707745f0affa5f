//! The response cache: expiry, wrong clocks, and rows written by version 0.1.0.

use dormouse::util::text::compute_short_digest;
use dormouse::util::time::Time;

use super::{build_person_notes, build_summary_response, has_summary};
use crate::support::model::MockModel;
use crate::support::{Sandbox, format_day};

const TEN_YEARS_IN_DAYS: i32 = 3653;

fn open_state_db(sandbox: &Sandbox) -> rusqlite::Connection {
    // Creates the tables if no command has yet.
    sandbox.open_store().open_state_db().unwrap();
    rusqlite::Connection::open(sandbox.root.join(".git/dormouse/state.db")).unwrap()
}

fn list_cached_responses(sandbox: &Sandbox) -> Vec<(String, i64)> {
    let state = open_state_db(sandbox);
    let mut select = state.prepare("SELECT prompt, used FROM answers ORDER BY prompt").unwrap();
    select.query_map([], |row| row.try_into()).unwrap().map(Result::unwrap).collect()
}

fn execute_sql(sandbox: &Sandbox, sql: &str) {
    open_state_db(sandbox).execute_batch(sql).unwrap();
}

#[test]
fn a_dry_run_leaves_the_cache_unchanged() {
    let mut sandbox = Sandbox::with_notes(build_person_notes("Ana Reyes"));
    let _model = MockModel::serve(&mut sandbox, "openai", |_, _| build_summary_response());
    sandbox.run_cycle(0);
    execute_sql(&sandbox, "UPDATE answers SET used = used - 90");
    let expected = list_cached_responses(&sandbox);
    assert_ne!(expected, []);
    sandbox.run_successfully(&["--run-once", "--dry-run", "--now", &format_day(TEN_YEARS_IN_DAYS)]);
    assert_eq!(list_cached_responses(&sandbox), expected);
}

#[test]
fn a_cycle_under_a_wrong_clock_deletes_no_answer() {
    for days in [[0, TEN_YEARS_IN_DAYS, 1], [0, -TEN_YEARS_IN_DAYS, 1], [-TEN_YEARS_IN_DAYS, 0, 1]] {
        let mut sandbox = Sandbox::with_notes(build_person_notes("Ana Reyes"));
        let model = MockModel::serve(&mut sandbox, "openai", |_, _| build_summary_response());
        sandbox.run_cycle(days[0]);
        let expected_answers = list_cached_responses(&sandbox);
        let expected_calls = model.count_requests();
        sandbox.run_cycle(days[1]);
        sandbox.run_cycle(days[2]);
        assert_ne!(expected_answers, []);
        assert_eq!(list_cached_responses(&sandbox), expected_answers, "{days:?}");
        assert_eq!(model.count_requests(), expected_calls, "{days:?}");
    }
}

#[test]
fn only_an_unused_answer_expires_after_90_days_with_a_cycle() {
    let mut sandbox = Sandbox::with_notes(build_person_notes("Ana Reyes"));
    let model = MockModel::serve(&mut sandbox, "openai", |_, _| build_summary_response());
    sandbox.run_cycle(0);
    let expected_calls = model.count_requests();
    let answer_count = list_cached_responses(&sandbox).len();
    execute_sql(&sandbox, "INSERT INTO answers SELECT 'unused', about, used, answer FROM answers LIMIT 1");
    execute_sql(&sandbox, "UPDATE answers SET used = used - 89");
    sandbox.run_cycle(1);
    sandbox.run_cycle(1);
    assert_eq!(list_cached_responses(&sandbox).len(), answer_count + 1);
    sandbox.run_cycle(2);
    assert_eq!(list_cached_responses(&sandbox).len(), answer_count);
    assert_eq!(model.count_requests(), expected_calls);
}

#[test]
fn an_answer_from_the_first_release_is_reused_unless_it_is_empty() {
    for (released_answer, expected_calls) in [("Ana Reyes plays cello.", 0), ("", 1)] {
        let mut sandbox = Sandbox::with_notes(build_person_notes("Ana Reyes"));
        let model = MockModel::serve(&mut sandbox, "openai", |_, _| build_summary_response());
        sandbox.run_cycle(0);
        let (_, base_url) = sandbox.env.iter().find(|(name, _)| name == "DORMOUSE_LLM__BASE_URL").unwrap();
        let request =
            model.get_requests().into_iter().find(|request| request.get_prompt().contains("Summarise")).unwrap();
        let [instructions, input] = [0, 1].map(|index| request.body["messages"][index]["content"].as_str().unwrap());
        let key = compute_short_digest(&format!("{base_url}/v1/chat/completions\0mock\0{instructions}\0{input}"), 32);
        let epoch_day = format_day(0).parse::<Time>().unwrap().to_utc_day();
        execute_sql(&sandbox, "DELETE FROM marks WHERE name LIKE 'llm-%'");
        execute_sql(&sandbox, &format!("REPLACE INTO answers VALUES ('{key}', '', {epoch_day}, '{released_answer}')"));

        assert_eq!(sandbox.run_cycle(1)["model"]["calls"], expected_calls);
        assert!(has_summary(&sandbox));
    }
}
