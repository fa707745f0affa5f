//! Lets one binary use the vector and bit-counting instructions of whichever processor it runs on.

/// Compiles the expression for each instruction set, with the `#[inline(always)]` functions that it calls.
macro_rules! vectorised {
    ($operation:expr) => {
        $crate::util::simd::dispatch(
            #[inline(always)]
            || $operation,
        )
    };
}
pub(crate) use vectorised;

/// The bound makes the closure an `FnOnce`. Any other kind is called through a shim, which is not inlined.
#[inline(always)]
pub(crate) fn dispatch<T>(operation: impl FnOnce() -> T) -> T {
    pulp::Arch::new().dispatch(operation)
}
