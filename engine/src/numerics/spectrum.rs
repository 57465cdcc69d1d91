//! Loops over spectra that the compiler vectorises for the processor found at run time.

use std::ops::{Add, Mul};

pub(crate) use super::fft::Fft;

pub(crate) type Complex = rustfft::num_complex::Complex<f32>;

/// Compiles the loops in its body once for each SIMD level, and runs the best that the processor has.
macro_rules! vectorised {
    ($($body:tt)*) => { fearless_simd::dispatch!(fearless_simd::Level::new(), _ => { $($body)* }) };
}
pub(crate) use vectorised;

/// The least size from `size` up that has only small prime factors, and that a frame's groups of bins divide.
pub(crate) fn fast_size(size: usize) -> usize {
    [1, 3, 9, 45].map(|odd| odd * size.div_ceil(odd).next_power_of_two().max(8)).into_iter().min().unwrap_or(size)
}

/// The periodic Hann window.
pub(crate) fn hann(size: usize) -> Vec<f32> {
    // A turning phasor is far quicker than a sine for each sample.
    let turn = rustfft::num_complex::Complex64::cis(std::f64::consts::PI / size as f64);
    let phasors = std::iter::successors(Some(turn.powu(0)), |phasor| Some(phasor * turn));
    phasors.take(size).map(|phasor| phasor.im.powi(2) as f32).collect()
}

/// sum += a b
pub(crate) fn add_product<T: Copy + Add<Output = T> + Mul<Output = T>>(sum: &mut [T], a: &[T], b: &[T]) {
    vectorised! { for ((sum, &a), &b) in sum.iter_mut().zip(a).zip(b) { *sum = *sum + a * b } }
}

/// sum += a b*
pub(crate) fn add_cross(sum: &mut [Complex], a: &[Complex], b: &[Complex]) {
    vectorised! { for ((sum, a), b) in sum.iter_mut().zip(a).zip(b) { *sum += a * b.conj() } }
}

/// sum += factor × values
pub(crate) fn add_scaled<T: Copy + Add<Output = T> + Mul<f32, Output = T>>(sum: &mut [T], factor: f32, values: &[T]) {
    vectorised! { for (sum, &value) in sum.iter_mut().zip(values) { *sum = *sum + value * factor } }
}

/// values ×= factors
pub(crate) fn multiply<T: Copy + Mul<F, Output = T>, F: Copy>(values: &mut [T], factors: &[F]) {
    vectorised! { for (value, &factor) in values.iter_mut().zip(factors) { *value = *value * factor } }
}

/// powers = |values|²
pub(crate) fn power(powers: &mut [f32], values: &[Complex]) {
    vectorised! { for (power, value) in powers.iter_mut().zip(values) { *power = value.norm_sqr() } }
}

/// Partial sums kept side by side, so that a sum can use the widest registers.
pub(crate) const LANES: usize = 16;

/// Σ a b
pub(crate) fn dot(a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b[..a.len()].as_chunks::<LANES>());
    let rest: f32 = a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum();
    vectorised! {
        let mut sums = [0.0; LANES];
        for (a, b) in a.iter().zip(b) {
            for lane in 0..LANES {
                sums[lane] += a[lane] * b[lane];
            }
        }
        rest + total(sums)
    }
}

/// Σ values
pub(crate) fn sum(values: &[f32]) -> f32 {
    let (values, rest) = values.as_chunks::<LANES>();
    vectorised! {
        let mut sums = [0.0; LANES];
        values.iter().for_each(|values| (0..LANES).for_each(|lane| sums[lane] += values[lane]));
        total(sums) + rest.iter().sum::<f32>()
    }
}

/// Σ Re(a b*)
pub(crate) fn real_dot(a: &[Complex], b: &[Complex]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a.re * b.re + a.im * b.im).sum()
}

/// The sum of the lanes, taken in halves.
#[inline(always)]
pub(crate) fn total(lanes: [f32; LANES]) -> f32 {
    // Seeing the halves, the compiler would cut the vectors that lead here to their width.
    let mut lanes = std::hint::black_box(lanes);
    for half in [8, 4, 2, 1] {
        for lane in 0..half {
            lanes[lane] += lanes[lane + half];
        }
    }
    lanes[0]
}

/// Averages under a triangle that falls to zero `reach` values away, rounded up to a power of two.
///
/// It only adds, so a loud stretch leaves no rounding error in a quiet one, as a running sum would.
pub(crate) fn smooth<T: Copy + Add<Output = T> + Mul<f32, Output = T>>(values: &mut [T], reach: usize) {
    let mut padded = Vec::new();
    let mut step = 1;
    while step < reach.min(values.len()) {
        padded.clear();
        for part in [&values[..step], values, &values[values.len() - step..]] {
            padded.extend_from_slice(part);
        }
        vectorised! {
            for ((value, &below), &above) in values.iter_mut().zip(&padded).zip(&padded[2 * step..]) {
                *value = *value * 0.5 + (below + above) * 0.25;
            }
        }
        step *= 2;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn smoothing_spreads_an_impulse_into_a_triangle() {
        let mut values = [0.0f32; 21];
        values[10] = 16.0;
        smooth(&mut values, 4);
        assert_eq!(values[6..15], [0.0, 1.0, 2.0, 3.0, 4.0, 3.0, 2.0, 1.0, 0.0]);
    }

    #[test]
    fn dot_matches_the_plain_sum_at_any_length() {
        let values: Vec<f32> = (0..53).map(|i| i as f32).collect();
        for length in [0, 5, 16, 53] {
            assert_eq!(dot(&values[..length], &values), values[..length].iter().map(|v| v * v).sum::<f32>());
        }
    }
}
