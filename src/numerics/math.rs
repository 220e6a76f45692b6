//! Elementary functions without branches, so that loops over them vectorise.
//!
//! They use only IEEE addition, multiplication and division, and so give the same bits everywhere.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2, LOG2_E};

/// Adding this rounds a small number to an integer and leaves it in the low bits.
const ROUNDER: f64 = 6_755_399_441_055_744.0;
/// ln 2 in two parts; the first times an exponent is exact.
const LN_2_HIGH: f64 = 6.931_471_803_691_238e-1;
const LN_2_LOW: f64 = 1.908_214_929_270_587_7e-10;

/// `1/first!, 1/(first + step)!, …`
const fn inverse_factorials<const N: usize>(first: usize, step: usize) -> [f64; N] {
    let mut terms = [0.0; N];
    let (mut factorial, mut n) = (1.0, 0);
    while n < first + step * N {
        if n >= first && (n - first).is_multiple_of(step) {
            terms[(n - first) / step] = 1.0 / factorial;
        }
        n += 1;
        factorial *= n as f64;
    }
    terms
}

/// `Σ terms[i] xⁱ` for an even number of terms, as two chains that run side by side.
#[inline(always)]
fn series<const N: usize>(x: f64, terms: [f64; N]) -> f64 {
    let square = x * x;
    let (mut even, mut odd) = (terms[N - 2], terms[N - 1]);
    for pair in (0..N / 2 - 1).rev() {
        even = even * square + terms[2 * pair];
        odd = odd * square + terms[2 * pair + 1];
    }
    even + odd * x
}

/// eˣ to about two units in the last place. Results below 1e-307 are zero, and above 8e307 infinite.
#[inline(always)]
pub fn exp(x: f64) -> f64 {
    let shifted = x * LOG2_E + ROUNDER;
    let n = shifted - ROUNDER;
    let r = (x - n * LN_2_HIGH) - n * LN_2_LOW;
    let power_of_two = f64::from_bits(shifted.to_bits().wrapping_add(1023) << 52);
    let value =
        (1.0 + (r + r * r * series(r, const { inverse_factorials::<12>(2, 1) }))) * power_of_two;
    let value = if x < -707.0 { 0.0 } else { value };
    if x > 709.0 { f64::INFINITY } else { value }
}

/// ln x to about two units in the last place. Subnormal numbers count as zero.
#[inline(always)]
pub fn ln(x: f64) -> f64 {
    const ODD_INVERSES: [f64; 10] = {
        let mut terms = [0.0; 10];
        let mut i = 0;
        while i < 10 {
            terms[i] = 2.0 / (2 * i + 3) as f64;
            i += 1;
        }
        terms
    };
    // x = 2ⁿ m with m between √½ and √2, and ln m = 2 atanh s.
    let bits = x.to_bits().wrapping_add(1f64.to_bits() - FRAC_1_SQRT_2.to_bits());
    let n = f64::from_bits(ROUNDER.to_bits() | (bits >> 52)) - (ROUNDER + 1023.0);
    let f = f64::from_bits((bits & ((1 << 52) - 1)) + FRAC_1_SQRT_2.to_bits()) - 1.0;
    let s = f / (2.0 + f);
    let ln_m = f - s * (f - s * s * series(s * s, ODD_INVERSES));
    let value = n * LN_2_HIGH + (ln_m + n * LN_2_LOW);
    let value = if x < f64::INFINITY { value } else { x };
    let value = if x < f64::MIN_POSITIVE { f64::NEG_INFINITY } else { value };
    if x < 0.0 { f64::NAN } else { value }
}

/// The sine and cosine of an angle given in whole turns.
#[inline(always)]
pub fn sin_cos_turns(turns: f64) -> (f64, f64) {
    let shifted = 4.0 * turns + ROUNDER;
    let x = (4.0 * turns - (shifted - ROUNDER)) * FRAC_PI_2;
    let sin = x * series(-x * x, const { inverse_factorials::<8>(1, 2) });
    let cos = series(-x * x, const { inverse_factorials::<10>(0, 2) });
    let quadrant = shifted.to_bits();
    let (sin, cos) = if quadrant & 1 == 0 { (sin, cos) } else { (cos, -sin) };
    if quadrant & 2 == 0 { (sin, cos) } else { (-sin, -cos) }
}

/// x².
#[inline(always)]
pub fn square(x: f64) -> f64 {
    x * x
}

/// x³.
#[inline(always)]
pub fn cube(x: f64) -> f64 {
    x * x * x
}

/// `Σ a[i] b[i]`, in 32 running sums whatever the vector width.
#[inline(always)]
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    const LANES: usize = 32;
    assert_eq!(a.len(), b.len());
    let ((a_whole, a_rest), (b_whole, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut sums = [0.0; LANES];
    for (a, b) in a_whole.iter().zip(b_whole) {
        for lane in 0..LANES {
            sums[lane] += a[lane] * b[lane];
        }
    }
    let quarters: [f64; 8] =
        std::array::from_fn(|i| (sums[i] + sums[i + 8]) + (sums[i + 16] + sums[i + 24]));
    quarters.iter().sum::<f64>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f64>()
}

/// `count` evenly spaced values, both ends included.
pub fn linspace(from: f64, to: f64, count: usize) -> Vec<f64> {
    let step = (to - from) / (count.max(2) - 1) as f64;
    (0..count).map(|i| if i > 0 && i + 1 == count { to } else { from + step * i as f64 }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn functions_agree_with_libm() {
        for x in linspace(-700.0, 700.0, 20_011).into_iter().chain(linspace(-1.0, 1.0, 2_003)) {
            assert!((exp(x) / libm::exp(x) - 1.0).abs() < 5e-16, "exp {x}");
            let y = libm::exp(x);
            assert!((ln(y) - libm::log(y)).abs() <= 5e-16 * x.abs(), "ln {y}");
        }
        for turns in linspace(-1.0, 1.0, 4_001) {
            let (sin, cos) = sin_cos_turns(turns);
            let (true_sin, true_cos) = libm::sincos(turns * std::f64::consts::TAU);
            assert!(
                (sin - true_sin).abs() < 2e-15 && (cos - true_cos).abs() < 2e-15,
                "{turns} turns"
            );
        }
    }

    #[test]
    fn edges_follow_ieee() {
        assert_eq!((exp(-1e9), exp(0.0), exp(1e9)), (0.0, 1.0, f64::INFINITY));
        assert_eq!((ln(0.0), ln(1.0), ln(f64::INFINITY)), (f64::NEG_INFINITY, 0.0, f64::INFINITY));
        assert!(ln(-1.0).is_nan() && ln(f64::NAN).is_nan() && exp(f64::NAN).is_nan());
    }
}
