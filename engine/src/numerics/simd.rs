//! The convolver's SIMD kernels, chosen at run time, and the [`plain`] versions that they are tested against.

use fearless_simd::{Level, dispatch, f32x16, prelude::*};
use fearless_simd_macros::simd;

pub use super::{
    lanes::{Lanes, Phasors},
    spectrum::LANES,
};

/// The outputs of one call to [`correlate`].
pub const TILE: usize = VECTORS * LANES;
const VECTORS: usize = 4;

/// Asks the processor what it can do. The first kernel to run would do so under a lock, which a callback must not.
pub(crate) fn detect() {
    std::hint::black_box(Level::new());
}

/// sum += Σ_i a\[i\] · b\[i\] in each lane, over the shorter of `a` and `b`.
pub fn complex_dot(a: &[Phasors], b: &[Phasors], sum: &mut Phasors) {
    dispatch!(Level::new(), simd => complex_dot_with(simd, a, b, sum));
}

/// sum\[i\] += Σ_t taps\[t\] · input\[i + t\]: a convolution, if the taps are reversed.
///
/// `input` holds `taps.len() + TILE - 1` samples. Every output is rounded alike, wherever in the tile it lies.
pub fn correlate(taps: &[f32], input: &[f32], sum: &mut [f32; TILE]) {
    dispatch!(Level::new(), simd => correlate_with(simd, taps, input, sum));
}

#[simd]
fn complex_dot_with<S: Simd>(simd: S, a: &[Phasors], b: &[Phasors], sum: &mut Phasors) {
    // Four sums that do not wait for each other.
    let (mut re_re, mut re_im) = (f32x16::from_slice(simd, &sum.re.0), f32x16::from_slice(simd, &sum.im.0));
    let (mut im_im, mut im_re) = (f32x16::splat(simd, 0.0), f32x16::splat(simd, 0.0));
    for (a, b) in a.iter().zip(b) {
        let (a_re, a_im) = (f32x16::from_slice(simd, &a.re.0), f32x16::from_slice(simd, &a.im.0));
        let (b_re, b_im) = (f32x16::from_slice(simd, &b.re.0), f32x16::from_slice(simd, &b.im.0));
        re_re = a_re.mul_add(b_re, re_re);
        im_im = a_im.mul_add(b_im, im_im);
        re_im = a_re.mul_add(b_im, re_im);
        im_re = a_im.mul_add(b_re, im_re);
    }
    (re_re - im_im).store_slice(&mut sum.re.0);
    (re_im + im_re).store_slice(&mut sum.im.0);
}

#[simd]
fn correlate_with<S: Simd>(simd: S, taps: &[f32], input: &[f32], sum: &mut [f32; TILE]) {
    let mut sums = [f32x16::splat(simd, 0.0); VECTORS];
    for (vector, lanes) in sums.iter_mut().zip(sum.chunks_exact(LANES)) {
        *vector = f32x16::from_slice(simd, lanes);
    }
    // Taps that are a vector apart meet the same vectors of the input. Two sets of sums do not wait for each other.
    let ((tiles, rest), mut others) = (taps.as_chunks::<TILE>(), [f32x16::splat(simd, 0.0); VECTORS]);
    for (index, taps) in tiles.iter().enumerate() {
        for (phase, window) in input[index * TILE..].array_windows::<{ 2 * TILE - LANES }>().take(LANES).enumerate() {
            for step in 0..VECTORS {
                let tap = f32x16::splat(simd, taps[step * LANES + phase % LANES]);
                let sums = if step % 2 == 0 { &mut sums } else { &mut others };
                for (vector, sum) in sums.iter_mut().enumerate() {
                    *sum = f32x16::from_slice(simd, &window[(step + vector) * LANES..][..LANES]).mul_add(tap, *sum);
                }
            }
        }
    }
    sums.iter_mut().zip(others).for_each(|(sum, other)| *sum += other);
    for (&tap, window) in rest.iter().zip(input[tiles.len() * TILE..].array_windows::<TILE>()) {
        let tap = f32x16::splat(simd, tap);
        for (vector, lanes) in sums.iter_mut().zip(window.chunks_exact(LANES)) {
            *vector = f32x16::from_slice(simd, lanes).mul_add(tap, *vector);
        }
    }
    for (vector, lanes) in sums.iter().zip(sum.chunks_exact_mut(LANES)) {
        vector.store_slice(lanes);
    }
}

/// The kernels as their equations read, left to the compiler.
pub mod plain {
    use super::{LANES, Phasors, TILE};

    /// See [`super::complex_dot`].
    pub fn complex_dot(a: &[Phasors], b: &[Phasors], sum: &mut Phasors) {
        for lane in 0..LANES {
            for (a, b) in a.iter().zip(b) {
                sum.re.0[lane] += a.re.0[lane] * b.re.0[lane] - a.im.0[lane] * b.im.0[lane];
                sum.im.0[lane] += a.re.0[lane] * b.im.0[lane] + a.im.0[lane] * b.re.0[lane];
            }
        }
    }

    /// See [`super::correlate`].
    pub fn correlate(taps: &[f32], input: &[f32], sum: &mut [f32; TILE]) {
        for (i, sum) in sum.iter_mut().enumerate() {
            *sum += taps.iter().zip(&input[i..]).map(|(tap, sample)| tap * sample).sum::<f32>();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::array;

    use rand::{Rng, SeedableRng};
    use rand_pcg::Pcg32;

    use super::*;

    /// The best instruction set here, and the one that every processor of this kind has.
    fn levels() -> [Level; 2] {
        [Level::new(), Level::baseline()]
    }

    fn assert_close(fast: &[f32], slow: &[f32]) {
        assert!(fast.iter().zip(slow).all(|(a, b)| (a - b).abs() < 1e-4), "{fast:?} is not {slow:?}");
    }

    #[test]
    fn complex_dot_agrees_with_its_plain_version() {
        let mut rng = Pcg32::seed_from_u64(1);
        let mut lanes = || array::from_fn(|_| rng.random_range(-1.0..1.0));
        let bins: Vec<_> = (0..80).map(|_| Phasors { re: Lanes(lanes()), im: Lanes(lanes()) }).collect();
        for (level, length) in levels().into_iter().flat_map(|level| [0, 1, 7, 40].map(|length| (level, length))) {
            let (mut fast, mut slow) = (bins[3], bins[3]);
            dispatch!(level, simd => complex_dot_with(simd, &bins[..length], &bins[40..], &mut fast));
            plain::complex_dot(&bins[..length], &bins[40..], &mut slow);
            assert_close(&fast.re.0, &slow.re.0);
            assert_close(&fast.im.0, &slow.im.0);
        }
    }

    #[test]
    fn correlate_agrees_with_its_plain_version() {
        let mut rng = Pcg32::seed_from_u64(2);
        let samples: Vec<f32> = (0..400).map(|_| rng.random_range(-1.0..1.0)).collect();
        for (level, length) in levels().into_iter().flat_map(|level| [0, 1, 37, 100, 128].map(|length| (level, length)))
        {
            let (taps, input) = (&samples[..length], &samples[200..][..length + TILE - 1]);
            let (mut fast, mut slow) = ([0.5; TILE], [0.5; TILE]);
            dispatch!(level, simd => correlate_with(simd, taps, input, &mut fast));
            plain::correlate(taps, input, &mut slow);
            assert_close(&fast, &slow);
        }
    }
}
