//! The id of a file's contents, independent of the git library.

const MAX_BYTES: usize = 32;

/// A SHA-1 or SHA-256 object id.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BlobId {
    bytes: [u8; MAX_BYTES],
    length: u8,
}

impl BlobId {
    /// Panics if `digest` is longer than 32 bytes.
    pub fn from_bytes(digest: &[u8]) -> Self {
        let mut bytes = [0; MAX_BYTES];
        bytes[..digest.len()].copy_from_slice(digest);
        Self { bytes, length: digest.len() as u8 }
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..usize::from(self.length)]
    }
}
