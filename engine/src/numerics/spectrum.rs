//! Loops over spectra that the compiler vectorises for the processor found at run time.

use std::ops::{Add, Mul};

pub(crate) use super::fft::Fft;
use super::{
    hermitian::sized,
    lanes::{Lanes, Phasors},
};

pub(crate) type Complex = rustfft::num_complex::Complex<f32>;

/// Compiles the loops in its body once for each SIMD level, and runs the best that the processor has. The body may
/// begin with `simd =>`, which names that level.
macro_rules! vectorised {
    ($simd:ident => $($body:tt)*) => { fearless_simd::dispatch!(fearless_simd::Level::new(), $simd => { $($body)* }) };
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

/// to = one of so many channels of `interleaved`, less `offset`.
pub(crate) fn channel_of(to: &mut [f32], interleaved: &[f32], [channel, channels]: [usize; 2], offset: f32) {
    vectorised! {
        sized!(channels, |channels| {
            let frames = interleaved[channel..].chunks_exact(channels);
            to.iter_mut().zip(frames).for_each(|(to, frame)| *to = frame[0] - offset);
        })
    }
    // Counted from this channel, the last frame may be short.
    to[to.len() - 1] = interleaved[(to.len() - 1) * channels + channel] - offset;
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

/// to = factor × values
pub(crate) fn set_scaled<T: Copy + Mul<f32, Output = T>>(to: &mut [T], factor: f32, values: &[T]) {
    vectorised! { for (to, &value) in to.iter_mut().zip(values) { *to = value * factor } }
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
pub const LANES: usize = 16;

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

/// It does not stop at the first fault, so that it is vectorised.
pub(crate) fn all_finite(values: &[f32]) -> bool {
    vectorised! { values.iter().fold(true, |is_finite, value| is_finite & (value.abs() <= f32::MAX)) }
}

/// The greatest magnitude of the values that are numbers.
pub(crate) fn peak(values: &[f32]) -> f32 {
    let (values, rest) = values.as_chunks::<LANES>();
    let peaks = vectorised! {
        let mut peaks = Lanes::ZERO;
        for &values in values {
            peaks = Lanes(values).abs().max(peaks);
        }
        peaks
    };
    peaks.0.iter().chain(rest).fold(0.0, |peak, value| if value.abs() > peak { value.abs() } else { peak })
}

/// `values` with zero mean and unit length, so that the [`dot`] of two is their correlation.
pub(crate) fn standardised(mut values: Vec<f32>) -> Vec<f32> {
    let mean = sum(&values) / values.len() as f32;
    values.iter_mut().for_each(|value| *value -= mean);
    let length = dot(&values, &values).sqrt() + 1e-20;
    values.iter().map(|value| value / length).collect()
}

/// Σ |values|
pub(crate) fn sum_of_magnitudes(values: &[Complex]) -> f32 {
    vectorised! { simd =>
        let mut sum = Lanes::ZERO;
        for bins in values.chunks(LANES) {
            sum += Phasors::load(simd, bins).power().sqrt();
        }
        sum.sum()
    }
}

/// Σ Re(a b*)
pub(crate) fn real_dot(a: &[Complex], b: &[Complex]) -> f32 {
    dot(parts(a), parts(b))
}

/// The real and the imaginary part of each value in turn.
#[inline(always)]
pub(crate) fn parts(values: &[Complex]) -> &[f32] {
    // SAFETY: `Complex` is `repr(C)`, and holds two `f32`.
    unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), 2 * values.len()) }
}

#[inline(always)]
pub(crate) fn parts_mut(values: &mut [Complex]) -> &mut [f32] {
    // SAFETY: as in `parts`, and any two `f32` make a `Complex`.
    unsafe { std::slice::from_raw_parts_mut(values.as_mut_ptr().cast(), 2 * values.len()) }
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
