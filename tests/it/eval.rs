//! The `eval` command, on small data sets.

use std::fs;

use serde_json::{Value, json};

use crate::support::Sandbox;

fn write_dataset_file(sandbox: &Sandbox, file: &str, rows: &[Value]) {
    let file = sandbox.home.path().join("data").join(file);
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, rows.iter().map(|row| format!("{row}\r\n")).collect::<String>()).unwrap();
}

fn get_measure_counts(evaluation: &Value, name: &str) -> Value {
    let mut measures =
        evaluation["sets"].as_array().unwrap().iter().flat_map(|set| set["measures"].as_array().unwrap());
    measures.find(|measure| measure["name"] == name).unwrap()["counts"].clone()
}

#[test]
fn eval_counts_hits_and_misses_and_skips_absent_sets() {
    let sandbox = Sandbox::empty();
    let people = [("Ana Ruiz", 1), ("A. Ruiz", 1), ("Ana Mora", 1), ("Bo Lind", 2), ("Lind, Bo", 3)];
    write_dataset_file(
        &sandbox,
        "people.jsonl",
        &people.map(|(name, person)| json!({ "name": name, "person": person })),
    );
    let pairs = [
        ("The job ran.", "The job ran!", "same"),
        ("It rains.", "It pours.", "same"),
        ("Tea is hot.", "Tea is not hot.", "contradiction"),
    ];
    write_dataset_file(&sandbox, "pairs.jsonl", &pairs.map(|(a, b, label)| json!({ "a": a, "b": b, "label": label })));

    let evaluation = sandbox.run_json(&["eval", "data"]);
    assert_eq!(get_measure_counts(&evaluation, "pairwise precision"), json!([1, 2]));
    assert_eq!(get_measure_counts(&evaluation, "pairwise recall"), json!([1, 3]));
    assert_eq!(get_measure_counts(&evaluation, "duplicates folded"), json!([1, 2]));
    assert_eq!(get_measure_counts(&evaluation, "contradiction recall"), json!([1, 1]));
    let table = sandbox.run_successfully(&["eval", "data"]);
    assert!(table.contains("at least 0.97: MISSED"), "{table}");
    assert!(table.contains("Not in the directory: name_pairs.jsonl"), "{table}");
    assert!(!sandbox.root.exists());
}

#[test]
fn the_scenario_runs_cycles_for_a_year() {
    let sandbox = Sandbox::empty();
    let build_write_row = |path: &str, body: &str| json!({ "path": path, "type": "episodic", "title": body, "body": body, "importance": 1 });
    write_dataset_file(
        &sandbox,
        "scenario/store.jsonl",
        &[build_write_row("areas/log/tea.html", "Had tea."), build_write_row("areas/log/walk.html", "Took a walk.")],
    );
    write_dataset_file(
        &sandbox,
        "scenario/expect.json",
        &[json!({ "may_archive": ["areas/log/tea.html"], "must_keep": ["areas/log/walk.html"] })],
    );
    let evaluation = sandbox.run_json(&["eval", "data", "--only", "scenario"]);
    assert_eq!(
        [get_measure_counts(&evaluation, "may_archive archived"), get_measure_counts(&evaluation, "must_keep active")],
        [json!([1, 1]), json!([0, 1])]
    );
}

#[test]
fn bad_data_is_named() {
    let sandbox = Sandbox::empty();
    assert!(sandbox.run_expecting_failure(1, &["eval", "data"]).contains("holds none of people.jsonl"));
    assert!(sandbox.run_expecting_failure(2, &["eval", "data", "--only", "cats"]).contains("choose from"));
    write_dataset_file(&sandbox, "pairs.jsonl", &[json!({ "a": "One." })]);
    assert!(sandbox.run_expecting_failure(1, &["eval", "data"]).contains("line 1 of data/pairs.jsonl"));
}

#[test]
fn locomo_counts_recall_before_and_after_the_year() {
    let sandbox = Sandbox::empty();
    let build_memory_row =
        |id, claim| json!({ "id": id, "claim": claim, "speaker": "Ana", "at": "2023-05-08T13:56:00Z" });
    write_dataset_file(
        &sandbox,
        "locomo/one/memories.jsonl",
        &[build_memory_row("a", "She adopted a puppy."), build_memory_row("b", "She moved house.")],
    );
    let questions = [
        json!({ "question": "Which puppy?", "relevant": ["a", "b"] }),
        json!({ "question": "Any zebra?", "relevant": ["b"] }),
    ];
    write_dataset_file(&sandbox, "locomo/one/questions.jsonl", &questions);
    let evaluation = sandbox.run_json(&["eval", "data"]);
    let measures = &evaluation["sets"][0]["measures"];
    assert_eq!(measures[0]["value"], json!(0.25));
    assert_eq!(measures[0]["met"], json!(false));
    assert_eq!(measures[3]["value"], json!(0.25));
    assert_eq!(get_measure_counts(&evaluation, "memories archived in that year"), json!([2, 2]));
}
