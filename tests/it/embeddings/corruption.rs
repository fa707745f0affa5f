//! Only damage to `vectors.db` rebuilds it, and that damage rebuilds nothing else.

use super::server::{create_embeddings_client, create_store_with_server, start_embedding_server, take_sent_texts};
use super::{capture_log, count_vectors, execute_sql};

const CORRUPT_VECTORS_SQL: &str = "UPDATE vectors SET components = 7 WHERE id = 1";

#[test]
fn a_damaged_index_leaves_the_vectors_intact() {
    let server = start_embedding_server();
    let sandbox = create_store_with_server(&server);
    sandbox.search_file_stems(&["kittens"]);
    server.take_requests();
    execute_sql(&sandbox, "index.db", "UPDATE files SET record = x'ff' WHERE path = 'areas/pets/cat-1.html'");
    let log = capture_log(&sandbox, &["search", "kittens"]);
    assert!(log.contains("index"), "{log}");
    assert!(!log.contains("vectors.db"), "{log}");
    assert!(!take_sent_texts(&server).contains(&"Two kittens arrived.".to_owned()));
    assert_eq!(count_vectors(&sandbox), 12);
}

#[test]
fn damaged_vectors_are_named_and_rebuilt_without_the_index() {
    for command in [&["search", "kittens"][..], &["--run-once"], &["related", "areas/pets/cat-0.html"]] {
        let server = start_embedding_server();
        let sandbox = create_store_with_server(&server);
        sandbox.search_file_stems(&["kittens"]);
        execute_sql(&sandbox, "vectors.db", CORRUPT_VECTORS_SQL);
        execute_sql(&sandbox, "index.db", "CREATE TABLE sentinel (id)");
        let log = capture_log(&sandbox, command);
        assert!(log.contains("vectors.db is damaged"), "{command:?}: {log}");
        assert_eq!(count_vectors(&sandbox), 12);
        execute_sql(&sandbox, "index.db", "DROP TABLE sentinel");
    }
}

#[test]
fn an_error_from_the_vectors_is_not_taken_for_a_damaged_index() {
    let server = start_embedding_server();
    let sandbox = create_store_with_server(&server);
    sandbox.run_cycle(0);
    execute_sql(&sandbox, "vectors.db", CORRUPT_VECTORS_SQL);
    let embeddings = create_embeddings_client(&sandbox, &server);
    let mut attempt_count = 0;
    let result = sandbox.open_store().retry_after_rebuild(|| {
        attempt_count += 1;
        embeddings.load_vectors(|_| true)
    });
    assert!(result.unwrap_err().to_string().contains("vectors.db is damaged"));
    assert_eq!(attempt_count, 1);
}

#[test]
fn the_vectors_of_the_first_release_are_kept() {
    let server = start_embedding_server();
    let sandbox = create_store_with_server(&server);
    sandbox.run_cycle(0);
    server.take_requests();
    let downgrade = "DROP TABLE rejections; PRAGMA user_version = 1";
    execute_sql(&sandbox, "vectors.db", downgrade);
    sandbox.assert_cycle_commits_nothing(0);
    assert_eq!(take_sent_texts(&server), [""; 0]);
    assert_eq!(count_vectors(&sandbox), 12);
}
