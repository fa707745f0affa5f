//! Tests of entity resolution.

use std::collections::BTreeSet;

use super::*;
use crate::domain::format;

/// Builds one memory for each `(entities, claim)` row; entities are separated by `;`.
fn build_memories(rows: &[(&str, &str)]) -> Vec<Memory> {
    let build_memory = |(index, (entities, claim)): (usize, &(&str, &str))| {
        let to_entity = |name: &str| if name.contains(':') { name.to_owned() } else { format!("person:{name}") };
        let metas: String = entities
            .split(';')
            .map(|name| format!(r#"<meta name="memhtml-entity" content="{}">"#, to_entity(name)))
            .collect();
        let html = format!(
            r#"<title>t</title><meta name="memhtml-type" content="semantic"><meta name="memhtml-status" content="active">
            <meta name="memhtml-created" content="2026-01-01T00:00:00Z"><meta name="memhtml-updated" content="2026-01-01T00:00:00Z">
            {metas}<article><p><mark>{claim}</mark></p></article>"#
        );
        format::parse(&format!("areas/{index}.html"), html.as_bytes()).unwrap().memory
    };
    rows.iter().enumerate().map(build_memory).collect()
}

/// Returns the number of groups that the names form, and the number of unresolved matches.
fn count_groups_and_questions(rows: &[(&str, &str)]) -> (usize, usize) {
    let memories = build_memories(rows);
    let resolution = EntityResolution::new(memories.iter(), &Decisions::default());
    let entities = memories.iter().flat_map(|memory| &memory.entities);
    let groups: BTreeSet<_> = entities.map(|entity| resolution.get_canonical(entity).unwrap()).collect();
    (groups.len(), resolution.list_unresolved_matches().count())
}

fn count_from_names_only(names: &str) -> (usize, usize) {
    count_groups_and_questions(&names.split(" | ").map(|name| (name, "A note.")).collect::<Vec<_>>())
}

#[test]
fn spellings_of_one_name_are_merged() {
    for names in [
        "Nadia Kowal | Kowal, Nadia | N. Kowal | @nkowal | nadia.kowal@example.com | nadia_kowal | Dr. Nadia Kowal, PhD",
        "Nadia Kowal | Nadia T. Kowal | Nadia Teresa Kowal | Nadia Kowal <nk@example.com>",
        "William Stroud | Bill Stroud | Will Stroud | Stroud William",
        "Timothy Lee | Tim J. Lee",
        "Jürgen Größe | Juergen Groesse | Jurgen Grosse",
        "Сергей Иванов | Sergey Ivanov | Sergei Ivanov",
        "Mohammed Haddad | Muhammad Haddad",
        "Xiao-Ming Guo | Xiaoming Guo | Xiao Ming Guo",
        "Lucía Ferrer | Lucia Ferrer-Soto | Lucía Ferrer Soto",
        "Oskar Lindqvist | Oskar Lindqivst",
        "Aoife O'Neil | Aoife O’Neil | Aoife ONeil",
        "山田 | 山田さん | 山田様",
        "service:mail-relay | service:Mail_Relay | service:mail relay",
        "tool:k8s | tool:Kubernetes",
        "org:Acme, Inc. | org:ACME Incorporated",
    ] {
        assert_eq!(count_from_names_only(names), (1, 0), "{names}");
    }
}

#[test]
fn different_names_stay_apart_and_raise_no_question() {
    for names in [
        "Daniel | Daniela",
        "Daniel Roth | Daniela Roth | Danielle Roth",
        "Francis Bell | Frances Bell",
        "Ivan Petrov | Ivana Petrova",
        "Alex Chen | Alex Cheng | Alex Zheng",
        "Xiaoling Wang | Xiaolong Wang",
        "Sam Okoro Jr | Sam Okoro Sr",
        "Mr Ito | Ms Ito",
        "Ana B. Ruiz | Ana C. Ruiz",
        "Ana Ruiz (sales) | Ana Ruiz (design)",
        "Ana Ruiz | Ana Ruiz's manager",
        "Agent 12 | Agent 13 | Agent 1 2",
        "sam@example.com | sam@example.org",
        "Omar bin Ali | Ali bin Omar",
        "张伟 | 章伟",
        "कमल | कमला",
        "service:api-v1 | service:api-v2 | tool:api-v1",
        "host:db-1-1 | host:db-11",
        "lang:c | lang:c++ | lang:c#",
        "file:a_b.py | file:a-b.py",
        "service:order-reader | service:order-render",
    ] {
        assert_eq!(count_from_names_only(names), (names.split(" | ").count(), 0), "{names}");
    }
}

#[test]
fn a_short_form_that_matches_two_people_is_merged_with_neither() {
    for names in [
        "P. Raman | Priya Raman | Peter Raman",
        "Chris J. Bell | Christopher Bell | Christine Bell",
        "Ana Ruiz | Ana B. Ruiz | Ana C. Ruiz",
    ] {
        assert_eq!(count_from_names_only(names), (3, 2), "{names}");
    }
    let rows_with_evidence =
        [("Alex", "Alex runs search ranking."), ("Alex Chen", "Chen tunes search ranking."), ("Alex Roy", "A note.")];
    assert_eq!(count_groups_and_questions(&rows_with_evidence), (3, 2));
}

#[test]
fn uncertain_matches_are_decided_by_context_evidence() {
    let full = ("Odile Fenwick", "Odile Fenwick renews the carrier contracts.");
    for name in ["Odile", "Odile Fenwock"] {
        assert_eq!(count_groups_and_questions(&[full, (name, "She likes tea.")]), (2, 1), "{name}");
        assert_eq!(
            count_groups_and_questions(&[full, (name, "She keeps carrier contracts on paper.")]),
            (1, 0),
            "{name}"
        );
        assert_eq!(count_groups_and_questions(&[full, (name, "Odile Fenwick likes tea.")]), (1, 0), "{name}");
    }
    assert_eq!(count_groups_and_questions(&[full, ("Odile", "Odile is a niece of Odile Fenwick.")]), (2, 1));
    assert_eq!(count_groups_and_questions(&[("Odile Fenwick;O. Fenwick", "They met.")]), (2, 1));
}

#[test]
fn templates_and_common_terms_are_not_evidence() {
    let template_rows =
        [("Odile Fenwick", "Odile Fenwick holds badge 7."), ("Odile Fenwock", "Odile Fenwock holds badge 12.")];
    assert_eq!(count_groups_and_questions(&template_rows), (2, 1));
    let mut rows = vec![("Odile Fenwick", "She joined the weekly call."), ("Odile", "She missed the weekly call.")];
    assert_eq!(count_groups_and_questions(&rows), (1, 0));
    rows.extend(["Ana", "Ben", "Cy", "Di", "Eva"].map(|name| (name, "Was at the weekly call.")));
    assert_eq!(count_groups_and_questions(&rows), (7, 1));
}

#[test]
fn a_short_form_with_truncated_candidates_is_not_merged() {
    let build_word = |index: usize| {
        index.to_string().bytes().flat_map(|digit| [char::from(digit + 49), 'o', 'r']).collect::<String>()
    };
    let mut names: Vec<String> = (1000..1400).map(|index| format!("Z{} Smith", build_word(index))).collect();
    names.push("Z. Smith".to_owned());
    assert_eq!(count_from_names_only(&names.join(" | ")).0, names.len());
}
