//! Chooses the vector instructions at run time.

use std::sync::LazyLock;

use pulp::{Arch, WithSimd};

/// The environment variable that caps the instruction set.
pub const CAP_VARIABLE: &str = "SPINFLIP_SIMD";
/// The values that [`CAP_VARIABLE`] takes.
pub const CAPS: [&str; 3] = ["avx512", "avx2", "scalar"];

static ARCH: LazyLock<Arch> = LazyLock::new(|| match std::env::var(CAP_VARIABLE).as_deref() {
    Ok("scalar") => Arch::Scalar,
    #[cfg(target_arch = "x86_64")]
    Ok("avx2") => pulp::x86::V3::try_new().map_or(Arch::Scalar, Arch::V3),
    _ => Arch::new(),
});

/// Whether vectors hold 512 bits.
pub fn has_wide_vectors() -> bool {
    match *ARCH {
        #[cfg(target_arch = "x86_64")]
        Arch::V4(_) => true,
        _ => false,
    }
}

/// Runs a kernel with the widest instructions allowed.
#[inline(always)]
pub fn dispatch<Op: WithSimd>(kernel: Op) -> Op::Output {
    ARCH.dispatch(kernel)
}

/// Compiles plain loops once per instruction set and runs the widest allowed.
///
/// Mark the closure `#[inline(always)]`, or it is compiled for the baseline only. Give its loops
/// their scalars by value: a load through a reference can keep a release build scalar. The compiler
/// never reorders or fuses floating-point operations, so the bits do not depend on the choice.
#[inline(always)]
pub fn vectorised<T>(loops: impl FnOnce() -> T) -> T {
    dispatch(loops)
}
