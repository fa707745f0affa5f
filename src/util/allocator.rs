//! Control of the global memory allocator.

/// Returns freed memory to the system now. The allocator would wait until each thread allocates again.
pub(crate) fn release_free_memory() {
    rayon::broadcast(|_| mimalloc::collect(true));
    mimalloc::collect(true);
}
