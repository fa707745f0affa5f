//! Computes, parses and converts object ids.

use std::io::{self, BufRead};

use anyhow::Result;
use git2::{ObjectFormat, ObjectType, Oid};
use sha2::Digest;

use crate::domain::blob_id::BlobId;

/// Computes ids in the object format of one repository. Unlike [`super::Repo`], threads can share it.
///
/// It is several times faster than libgit2, which also looks for crafted SHA-1 collisions.
#[derive(Clone, Copy)]
pub struct Hasher(pub(super) ObjectFormat);

impl Hasher {
    pub fn hash_blob(self, bytes: &[u8]) -> Oid {
        self.hash_object(ObjectType::Blob, bytes)
    }

    pub(super) fn hash_object(self, kind: ObjectType, bytes: &[u8]) -> Oid {
        self.hash_parts([format!("{} {}\0", kind.str(), bytes.len()).as_bytes(), bytes])
    }

    pub(super) fn hash_parts(self, [first, second]: [&[u8]; 2]) -> Oid {
        self.hash_stream(io::Read::chain(first, second)).expect("reading from memory does not fail")
    }

    pub(super) fn hash_stream(self, source: impl BufRead) -> io::Result<Oid> {
        fn compute_id<D: Digest>(mut source: impl BufRead) -> io::Result<Oid> {
            let mut digest = D::new();
            while let chunk @ [_, ..] = source.fill_buf()? {
                digest.update(chunk);
                let length = chunk.len();
                source.consume(length);
            }
            Ok(Oid::from_bytes(&digest.finalize()).expect("both digests have the length of an id"))
        }
        if self.0 == ObjectFormat::Sha1 { compute_id::<sha1::Sha1>(source) } else { compute_id::<sha2::Sha256>(source) }
    }

    /// The blob that git would store for a file with CRLF line endings, where it converts them.
    pub fn hash_blob_with_lf(self, bytes: &[u8]) -> Option<Oid> {
        memchr::memchr(b'\r', bytes)?;
        let text = str::from_utf8(bytes).ok().filter(|text| text.contains("\r\n"))?;
        Some(self.hash_blob(text.replace("\r\n", "\n").as_bytes()))
    }

    pub fn parse_oid(self, hex: &str) -> Result<Oid> {
        Ok(Oid::from_str_ext(hex, self.0)?)
    }
}

/// For `#[serde(with)]` on an `Option<Oid>`.
pub(crate) mod oid_bytes {
    use git2::Oid;
    use serde::{Deserialize, Deserializer, Serializer};

    pub(crate) fn serialize<S: Serializer>(id: &Option<Oid>, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(id.as_ref().map_or(&[], Oid::as_bytes))
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Oid>, D::Error> {
        let bytes = Some(<&[u8]>::deserialize(deserializer)?).filter(|bytes| !bytes.is_empty());
        bytes.map(Oid::from_bytes).transpose().map_err(serde::de::Error::custom)
    }
}

impl From<Oid> for BlobId {
    fn from(id: Oid) -> Self {
        Self::from_bytes(id.as_bytes())
    }
}

impl From<BlobId> for Oid {
    fn from(id: BlobId) -> Self {
        Self::from_bytes(id.as_bytes()).expect("a stored memory's blob id came from an Oid")
    }
}
