//! Measures the topical similarity of memories. No result is stored.

mod graph;
mod profile;
mod space;

pub(crate) use graph::find_neighbours;
pub(crate) use profile::FeatureVector;
pub(crate) use space::{FeatureSpace, TermRole, list_subject_terms, to_tag_term};
