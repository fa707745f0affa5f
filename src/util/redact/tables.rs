//! Finds labelled values in Markdown, CSV, space-aligned and HTML tables.
//! A label in the first row applies to its column, and any label applies to the next cell of its row.

use std::ops::Range;

use super::Credential;
use super::evidence::{Binding, is_secret};
use super::labels::{Label, SecretKind};
use super::syntax::{measure_tag, read_value, skip_inline_markup};
use super::values::{ValueShape, classify_value, has_predicate_suffix};

const SEPARATORS: [&str; 5] = ["|", "\t", ";", ",", "  "];
const MAX_LABEL_WORDS: usize = 3;
const MAX_CELL_BYTES: usize = 4096;

/// The trimmed cells of one row.
type Row = Vec<Range<usize>>;

pub(super) fn find_credentials(text: &str, labels: &[Label]) -> Vec<Credential> {
    if labels.is_empty() {
        return Vec::new();
    }
    let mut tables = split_html_tables(text);
    tables.extend(SEPARATORS.iter().flat_map(|separator| split_text_tables(text, separator)));
    tables.iter().flat_map(|rows| find_table_credentials(text, labels, rows)).collect()
}

fn find_table_credentials(text: &str, labels: &[Label], rows: &[Row]) -> Vec<Credential> {
    let mut credentials = Vec::new();
    let column_labels: Vec<_> = rows[0].iter().map(|cell| find_cell_label(text, labels, cell)).collect();
    for (row_index, row) in rows.iter().enumerate() {
        for (column_index, cell) in row.iter().enumerate() {
            let row_label = column_index.checked_sub(1).and_then(|index| find_cell_label(text, labels, &row[index]));
            let column_label = column_labels.get(column_index).copied().flatten().filter(|_| row_index > 0);
            let Some(label) = column_label.or(row_label) else { continue };
            // Otherwise the cell may be another heading, and only its characters can show that it is a secret.
            let is_data_cell = match column_label {
                Some(_) => column_index > 0,
                None => row.len() == 2 || row_index > 0 && column_index == 1,
            };
            let value = &text[cell.clone()];
            let is_prose =
                value.split(' ').any(|word| has_predicate_suffix(word) || classify_value(word) < ValueShape::Word)
                    || value.contains(' ') && !value.contains(char::is_numeric);
            let binding = if is_data_cell && !is_prose { Binding::Literal } else { Binding::Adjacent };
            if !value.is_empty() && is_secret(label, value, binding) {
                credentials.push(Credential { range: cell.clone(), rule: label.kind.get_rule_name() });
            }
        }
    }
    credentials
}

/// Returns the label that ends `cell`, if the cell is short enough to be a heading.
fn find_cell_label<'a>(text: &str, labels: &'a [Label], cell: &Range<usize>) -> Option<&'a Label> {
    let label = labels[..labels.partition_point(|label| label.range.start < cell.end)].last()?;
    let is_heading = label.range.start >= cell.start
        && label.range.end + ":".len() >= cell.end
        && label.kind != SecretKind::Login
        && text[cell.clone()].split(' ').nth(MAX_LABEL_WORDS).is_none();
    is_heading.then_some(label)
}

/// Returns the runs of lines that `separator` divides into the same number of cells.
fn split_text_tables(text: &str, separator: &str) -> Vec<Vec<Row>> {
    let mut tables: Vec<Vec<Row>> = Vec::new();
    let mut previous_cell_count = 0;
    let mut offset = 0;
    for line in text.split_inclusive('\n') {
        let row = split_row(text, offset..offset + line.len(), separator);
        offset += line.len();
        if row.len() > 1 && line.chars().all(|c| c.is_whitespace() || "|-:+=".contains(c)) {
            continue;
        }
        let cell_count = row.len();
        match tables.last_mut() {
            _ if cell_count < 2 => {}
            Some(rows) if cell_count == previous_cell_count => rows.push(row),
            _ => tables.push(vec![row]),
        }
        previous_cell_count = cell_count;
    }
    // One line with commas or double spaces is prose.
    tables.retain(|rows| rows.len() > 1 || ["|", "\t"].contains(&separator));
    tables
}

fn split_row(text: &str, line: Range<usize>, separator: &str) -> Row {
    let content = &text[line.clone()];
    let is_prose =
        [",", ";"].contains(&separator) && (content.contains(&format!("{separator} ")) || content.contains("</"));
    if !content.contains(separator) || is_prose {
        return Vec::new();
    }
    let mut row = Vec::new();
    let mut start = line.start;
    for cell in content.split(separator) {
        let is_margin = start == line.start || start + cell.len() == line.end;
        let is_padding = cell.trim().is_empty() && (separator == "  " || separator == "|" && is_margin);
        if !is_padding {
            row.push(trim_cell(text, start..start + cell.len()));
        }
        start += cell.len() + separator.len();
    }
    row
}

fn split_html_tables(text: &str) -> Vec<Vec<Row>> {
    let mut tables: Vec<Vec<Row>> = Vec::new();
    let mut cell_start = None;
    for (offset, _) in text.match_indices('<') {
        let Some(length) = measure_tag(&text[offset..]) else { continue };
        let name = text[offset + 1..offset + length - 1].split(' ').next().unwrap_or_default();
        match (name, tables.last_mut()) {
            ("table" | "dl", _) | ("tr", None) => tables.push(vec![Vec::new()]),
            ("tr" | "dt", Some(rows)) if rows.last().is_some_and(|row| !row.is_empty()) => rows.push(Vec::new()),
            ("/td" | "/th" | "/dt" | "/dd", Some(rows)) => {
                if let Some(start) = cell_start.take()
                    && let Some(row) = rows.last_mut()
                {
                    row.push(trim_cell(text, start..offset));
                }
            }
            _ => {}
        }
        if ["td", "th", "dt", "dd"].contains(&name) {
            cell_start = Some(offset + length);
        }
    }
    tables
}

/// Returns `cell` without its padding, quotes and markup. A cell that is too long to be a value becomes empty.
fn trim_cell(text: &str, cell: Range<usize>) -> Range<usize> {
    if cell.is_empty() || cell.len() > MAX_CELL_BYTES {
        return cell.end..cell.end;
    }
    let content = skip_inline_markup(text[cell.clone()].trim_start());
    let start = cell.end - content.len();
    let tag_offset =
        content.match_indices('<').map(|(offset, _)| offset).find(|offset| measure_tag(&content[*offset..]).is_some());
    let content = content[..tag_offset.unwrap_or(content.len())].trim_end().trim_end_matches("**");
    let end = start + content.len();
    let quoted_value = read_value(&text[..end], start).filter(|value| value.is_quoted && value.end == end);
    quoted_value.map_or(start..end, |value| value.range)
}
