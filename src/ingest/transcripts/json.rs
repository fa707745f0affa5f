//! Parses one transcript line so that a defect in one of its values does not lose the text beside it.

use std::borrow::Cow;
use std::fmt;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

/// The text of a turn is at depth 5 at most. Deeper values are tool input, which can exceed serde_json's depth limit.
const MAX_DEPTH: usize = 8;

/// Invalid UTF-8 and lone surrogates become U+FFFD, and values below `MAX_DEPTH` become null.
pub(super) fn parse_line(line: &[u8]) -> serde_json::Result<Value> {
    let (text, _) = encoding_rs::UTF_8.decode_with_bom_removal(line);
    // A crash can leave a block of NUL bytes before the next line that is appended.
    let text = if text.contains('\0') { Cow::Owned(text.replace('\0', "")) } else { text };
    parse_json(&text).or_else(|_| parse_json(&replace_lone_surrogates(&text)))
}

fn parse_json(text: &str) -> serde_json::Result<Value> {
    let mut deserializer = serde_json::Deserializer::from_str(text);
    let value = DepthLimit(MAX_DEPTH).deserialize(&mut deserializer)?;
    deserializer.end()?;
    Ok(value)
}

/// JavaScript writes a lone surrogate when a string was truncated inside an emoji, and serde_json rejects it.
fn replace_lone_surrogates(text: &str) -> Cow<'_, str> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})")
            .expect("a valid pattern")
    });
    ESCAPE.replace_all(text, |escape: &Captures<'_>| escape.get(1).map_or(&escape[0], |_| "\u{fffd}").to_owned())
}

/// Deserialises a `Value` down to this depth. serde_json skips the rest without recursion.
#[derive(Clone, Copy)]
struct DepthLimit(usize);

impl<'de> DeserializeSeed<'de> for DepthLimit {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        match self.0 {
            0 => deserializer.deserialize_ignored_any(IgnoredAny).map(|_| Value::Null),
            depth => deserializer.deserialize_any(DepthLimit(depth - 1)),
        }
    }
}

impl<'de> Visitor<'de> for DepthLimit {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    fn visit_unit<E: Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| sequence.next_element_seed(self).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some(key) = entries.next_key()? {
            let value = entries.next_value_seed(self)?;
            fields.insert(key, value);
        }
        Ok(Value::Object(fields))
    }
}
