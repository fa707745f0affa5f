//! General-purpose helpers with no knowledge of memories.

pub(crate) mod allocator;
pub(crate) mod backoff;
pub(crate) mod compressed;
pub(crate) mod encoding;
pub(crate) mod environment;
pub(crate) mod error;
pub(crate) mod fail_point;
pub(crate) mod http_client;
pub mod redact;
pub(crate) mod retry;
pub(crate) mod simd;
pub mod text;
pub mod time;
pub mod tokenize;
