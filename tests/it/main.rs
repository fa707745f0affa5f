//! Tests of the real binary and the library, on real git repositories and SQLite files.

#![allow(unreachable_pub, reason = "nothing in a test binary is exported")]

mod arcs;
mod concurrency;
mod consolidation;
mod crashes;
mod cycle;
mod daemon;
mod decay;
mod doctor;
mod duplicates;
mod embeddings;
mod entities;
mod eval;
mod forgetting;
mod format;
mod http;
mod identity;
mod import;
mod language_model;
mod layering;
mod mcp;
mod migration;
mod packs;
mod person_files;
mod placement;
mod redaction;
mod repository;
mod repository_errors;
mod search;
mod sequences;
mod setup;
mod support;
mod time;
mod transcripts;
mod undo;
mod undo_forget_review;
mod web;
mod writing;
