//! Decodes and encodes text files, preserving their original encoding.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

#[derive(Debug, thiserror::Error)]
#[error("it is not UTF-8 text (a legacy encoding, UTF-16 with no byte order mark, or cut short); save it as UTF-8")]
pub struct DecodeError;

/// Decodes UTF-8, or UTF-16 with a byte order mark. Other encodings cannot be detected reliably, and are errors.
pub(crate) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, DecodeError> {
    match UTF_8.decode(bytes) {
        (text, _, false) if !text.contains('\0') => Ok(text),
        _ => Err(DecodeError),
    }
}

/// Encodes `text` with the encoding and byte order mark of `original`.
pub(crate) fn encode_like(original: &[u8], text: String) -> Vec<u8> {
    let Some((encoding, bom_length)) = Encoding::for_bom(original) else { return text.into_bytes() };
    let mut bytes = original[..bom_length].to_vec();
    if encoding == UTF_16LE {
        bytes.extend(text.encode_utf16().flat_map(u16::to_le_bytes));
    } else if encoding == UTF_16BE {
        bytes.extend(text.encode_utf16().flat_map(u16::to_be_bytes));
    } else {
        bytes.extend(text.bytes());
    }
    bytes
}
