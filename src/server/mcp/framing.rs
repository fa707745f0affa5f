//! Reads newline-delimited JSON-RPC messages, and builds the error response for a line that is not one.
//!
//! rmcp's own reader drops such a line, or answers it without naming the cause.

use std::io::{self, BufRead, BufReader, Read};

use rmcp::ErrorData;
use rmcp::model::{ClientJsonRpcMessage, JsonRpcError, RequestId};
use rmcp::transport::async_rw::{JsonRpcMessageCodec, JsonRpcMessageCodecError};
use serde::Deserialize;
use tokio_util::bytes::BytesMut;
use tokio_util::codec::Decoder;

use crate::util::redact::redact;
use crate::util::text::truncate_at_word;

const MAX_MESSAGE_BYTES: usize = 16 * 1024 * 1024;

/// A message from the client, or the response to an invalid one.
pub(super) type Frame = Result<ClientJsonRpcMessage, JsonRpcError>;

/// Returns the next frame, or `None` at the end of `input`.
pub(super) fn read_frame(input: &mut impl BufRead) -> io::Result<Option<Frame>> {
    loop {
        let mut line = Vec::new();
        if input.by_ref().take(MAX_MESSAGE_BYTES as u64 + 1).read_until(b'\n', &mut line)? == 0 {
            return Ok(None);
        }
        if line.len() > MAX_MESSAGE_BYTES && !line.ends_with(b"\n") {
            return reject_oversized_line(&line, input).map(|response| Some(Err(response)));
        }
        if let Some(frame) = parse_line(&line) {
            return Ok(Some(frame));
        }
    }
}

/// Returns `None` for a blank line, and for a notification that rmcp ignores.
fn parse_line(line: &[u8]) -> Option<Frame> {
    let error = match JsonRpcMessageCodec::new().decode_eof(&mut BytesMut::from(line.trim_ascii())) {
        Ok(message) => return message.map(Ok),
        Err(error) => error,
    };
    let cause = truncate_at_word(&redact(&error.to_string()), 300);
    let error = match error {
        JsonRpcMessageCodecError::Serde(error) if error.is_data() => {
            ErrorData::invalid_request(format!("the line is not a valid MCP message: {cause}"), None)
        }
        _ => ErrorData::parse_error(format!("the line is not valid JSON: {cause}"), None),
    };
    Some(Err(JsonRpcError::new(read_request_id(line), error)))
}

/// Consumes the rest of the line that starts with `prefix`, without buffering it.
fn reject_oversized_line(prefix: &[u8], input: &mut impl BufRead) -> io::Result<JsonRpcError> {
    let mut remainder = LineRemainder(input);
    // Some clients serialise `id` after `params`.
    let request_id = read_request_id(BufReader::new(prefix.chain(&mut remainder)));
    input.skip_until(b'\n')?;
    let limit = MAX_MESSAGE_BYTES >> 20;
    let message = format!("the message is larger than the limit of {limit} MB; split it into smaller calls");
    Ok(JsonRpcError::new(request_id, ErrorData::invalid_request(message, None)))
}

fn read_request_id(line: impl Read) -> Option<RequestId> {
    #[derive(Deserialize)]
    struct Envelope {
        id: RequestId,
    }
    serde_json::from_reader(line).ok().map(|Envelope { id }| id)
}

/// Reads up to the next newline, and leaves the newline unconsumed.
struct LineRemainder<'a, R>(&'a mut R);

impl<R: BufRead> Read for LineRemainder<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let available = self.0.fill_buf()?;
        let line_length = memchr::memchr(b'\n', available).unwrap_or(available.len());
        let byte_count = (&available[..line_length]).read(buffer)?;
        self.0.consume(byte_count);
        Ok(byte_count)
    }
}
