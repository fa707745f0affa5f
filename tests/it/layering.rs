//! The order of the layers, and which of them may use which libraries. One package cannot enforce either.

use std::path::Path;

use regex::Regex;

/// Each layer imports only from those before it.
const LAYERS: [&str; 10] =
    ["util", "settings", "domain", "curation", "storage", "inference", "ingest", "ops", "server", "cli"];
const PURE_LAYERS: [&str; 2] = ["domain", "curation"];
const IO_PATTERN: &str = r"\b(ureq|tokio|walkdir|tempfile|http_client|environment::|std::(fs|net|env|process)|fs::)";
const STORAGE_PATTERN: &str = r#"\b(git2|rusqlite)\b|"(SELECT|INSERT|UPDATE|DELETE) "#;

fn find_violations(layer: &str, source: &str) -> Vec<String> {
    let code_lines = source.lines().filter(|line| !line.trim_start().starts_with("//"));
    let code = code_lines.collect::<Vec<_>>().join("\n");
    let later_layers: Vec<&str> = LAYERS.into_iter().skip_while(|name| *name != layer).skip(1).collect();
    // A grouped import would hide its layers from the pattern below.
    let mut patterns = vec![r"crate::\{".to_owned()];
    if !later_layers.is_empty() {
        patterns.push(format!(r"crate::({})::", later_layers.join("|")));
    }
    if PURE_LAYERS.contains(&layer) {
        patterns.push(IO_PATTERN.to_owned());
    }
    if layer != "storage" {
        patterns.push(STORAGE_PATTERN.to_owned());
    }
    Regex::new(&patterns.join("|")).unwrap().find_iter(&code).map(|found| found.as_str().to_owned()).collect()
}

#[test]
fn no_file_crosses_a_layer_boundary() {
    let source_directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut violations = Vec::new();
    for entry in walkdir::WalkDir::new(&source_directory) {
        let path = entry.unwrap().into_path();
        let relative_path = path.strip_prefix(&source_directory).unwrap().to_str().unwrap();
        if !relative_path.ends_with(".rs") || ["lib.rs", "main.rs"].contains(&relative_path) {
            continue;
        }
        let layer = relative_path.split('/').next().unwrap();
        assert!(LAYERS.contains(&layer), "{relative_path} is in no layer");
        for violation in find_violations(layer, &std::fs::read_to_string(&path).unwrap()) {
            violations.push(format!("{relative_path}: {violation}"));
        }
    }
    assert_eq!(violations, [""; 0]);
}

#[test]
fn each_kind_of_violation_is_detected() {
    assert_eq!(find_violations("domain", "use crate::storage::git::Repo;"), ["crate::storage::"]);
    assert_eq!(find_violations("curation", "std::fs::read(path)"), ["std::fs"]);
    assert_eq!(find_violations("ops", "use rusqlite::Connection;"), ["rusqlite"]);
    assert_eq!(find_violations("storage", "use crate::domain::format;\nuse rusqlite::Connection;"), [""; 0]);
}
