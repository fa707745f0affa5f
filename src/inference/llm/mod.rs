//! The client for the optional language model: requests, caps, retries and backoff.

mod api;
mod client;
mod failure;
mod language_model;
mod reply;
mod session;

pub(crate) use language_model::LlmClient;
