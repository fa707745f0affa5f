//! Values that are held compressed, so that the changes of a large cycle fit in memory.

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

#[derive(Debug)]
pub(crate) struct Compressed<T> {
    bytes: Box<[u8]>,
    uncompressed_length: usize,
    value_type: PhantomData<fn() -> T>,
}

impl<T: Serialize + DeserializeOwned> Compressed<T> {
    pub(crate) fn new(value: &T) -> Self {
        let bytes = postcard::to_vec(value).expect("it is plain data");
        let compressed = zstd::bulk::compress(&bytes, 1).expect("compressing to memory does not fail");
        Self { bytes: compressed.as_slice().into(), uncompressed_length: bytes.len(), value_type: PhantomData }
    }

    /// Returns the serialised size in bytes before compression.
    pub(crate) fn uncompressed_length(&self) -> usize {
        self.uncompressed_length
    }

    pub(crate) fn decompress(&self) -> T {
        let bytes = zstd::bulk::decompress(&self.bytes, self.uncompressed_length).expect("this process compressed it");
        postcard::from_bytes(&bytes).expect("this process wrote it")
    }
}
