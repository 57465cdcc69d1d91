//! The learners' inner loops, in SIMD chosen at run time. They work on tiles: a [`Row`] of samples for each signal.

use std::f64::consts::{LN_2, LOG2_E};

use fearless_simd::{Level, SimdFloatElement, dispatch, prelude::*};
use fearless_simd_macros::simd;
use nalgebra::{DMatrix, RealField};

use crate::config::Contrast;

/// The samples in a row: a whole number of pairs of the widest vectors, but no power of two, at which the rows of a
/// tile would compete for the same cache lines.
pub(crate) const TILE: usize = 224;

/// Consecutive samples of one signal.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(crate) struct Row<T>(pub [T; TILE]);

impl<T: Real> Row<T> {
    pub fn zeros(count: usize) -> Vec<Self> {
        vec![Self([T::of(0.0); TILE]); count]
    }
}

/// `f32` or `f64`.
pub trait Real: RealField + SimdFloatElement + Send + Sync {
    /// The stored bits of the significand.
    #[doc(hidden)]
    const FRACTION_BITS: u32;
    /// The bias of the exponent.
    #[doc(hidden)]
    const BIAS: f64;
    /// The degree at which the Taylor series of eˣ is exact to rounding for |x| ≤ ½ ln 2.
    #[doc(hidden)]
    const EXP_DEGREE: usize;

    /// The nearest value to `value`.
    fn of(value: f64) -> Self;
    /// The same value in double precision.
    fn wide(self) -> f64;
}

impl Real for f32 {
    const FRACTION_BITS: u32 = 23;
    const BIAS: f64 = 127.0;
    const EXP_DEGREE: usize = 6;

    #[inline(always)]
    fn of(value: f64) -> Self {
        value as f32
    }
    #[inline(always)]
    fn wide(self) -> f64 {
        self.into()
    }
}

impl Real for f64 {
    const FRACTION_BITS: u32 = 52;
    const BIAS: f64 = 1023.0;
    const EXP_DEGREE: usize = 12;

    #[inline(always)]
    fn of(value: f64) -> Self {
        value
    }
    #[inline(always)]
    fn wide(self) -> f64 {
        self
    }
}

/// output = matrix · input.
pub(crate) fn mix<T: Real>(matrix: &DMatrix<T>, input: &[Row<T>], output: &mut [Row<T>]) {
    assert_eq!(matrix.shape(), (output.len(), input.len()));
    dispatch!(Level::new(), simd => mix_with(simd, matrix.as_slice(), input, output));
}

/// Adds the dot product of `a[i]` and `b[j]` to `sums[i + j · a.len()]`.
pub(crate) fn add_products<T: Real>(a: &[Row<T>], b: &[Row<T>], sums: &mut [f64]) {
    dispatch!(Level::new(), simd => add_products_with(simd, a, b, false, sums));
}

/// [`add_products`] of a tile with itself. Only the entries with i ≤ j are sure to be filled in.
pub(crate) fn add_upper_products<T: Real>(a: &[Row<T>], sums: &mut [f64]) {
    dispatch!(Level::new(), simd => add_products_with(simd, a, a, true, sums));
}

/// Replaces each y by the contrast's derivative g(y), and adds each row's Σ g′(y) to its entry of `slopes`.
pub(crate) fn bend<T: Real>(contrast: Contrast, rows: &mut [Row<T>], slopes: &mut [f64]) {
    dispatch!(Level::new(), simd => bend_with(simd, contrast, rows, slopes));
}

/// Replaces each value by its reciprocal, and anything below the smallest normal number by that number's.
pub(crate) fn invert(rows: &mut [Row<f64>]) {
    dispatch!(Level::new(), simd => invert_with(simd, rows));
}

#[simd]
fn mix_with<S: Simd, T: Real>(simd: S, matrix: &[T], input: &[Row<T>], output: &mut [Row<T>]) {
    let height = output.len();
    let (fours, rest) = output.as_chunks_mut::<4>();
    for (block, rows) in fours.iter_mut().enumerate() {
        mix_block(simd, &matrix[4 * block..], height, input, rows);
    }
    let first = height - rest.len();
    for (i, row) in rest.iter_mut().enumerate() {
        mix_block(simd, &matrix[first + i..], height, input, std::array::from_mut(row));
    }
}

/// Fills `R` rows, two vectors at a time, so that 2·R sums are in flight.
#[inline(always)]
fn mix_block<S: Simd, T: Real, const R: usize>(
    simd: S,
    matrix: &[T],
    stride: usize,
    input: &[Row<T>],
    output: &mut [Row<T>; R],
) {
    let lanes = T::Native::<S>::LEN;
    for pair in 0..TILE / (2 * lanes) {
        let at = [2 * pair * lanes, (2 * pair + 1) * lanes];
        let mut sums = [[T::Native::<S>::splat(simd, T::of(0.0)); 2]; R];
        for (row, weights) in input.iter().zip(matrix.chunks(stride)) {
            let (x, weights) = ([load(simd, row, at[0]), load(simd, row, at[1])], &weights[..R]);
            for r in 0..R {
                sums[r] = [x[0].mul_add(weights[r], sums[r][0]), x[1].mul_add(weights[r], sums[r][1])];
            }
        }
        for r in 0..R {
            sums[r][0].store_slice(&mut output[r].0[at[0]..][..lanes]);
            sums[r][1].store_slice(&mut output[r].0[at[1]..][..lanes]);
        }
    }
}

#[simd]
fn add_products_with<S: Simd, T: Real>(simd: S, a: &[Row<T>], b: &[Row<T>], upper: bool, sums: &mut [f64]) {
    let (fours, rest) = a.as_chunks::<4>();
    for (block, rows) in fours.iter().enumerate() {
        let skipped = if upper { 4 * block } else { 0 };
        add_product_rows(simd, rows, &b[skipped..], &mut sums[4 * block + skipped * a.len()..], a.len());
    }
    for (i, row) in rest.iter().enumerate() {
        add_product_rows(simd, std::array::from_ref(row), b, &mut sums[4 * fours.len() + i..], a.len());
    }
}

#[inline(always)]
fn add_product_rows<S: Simd, T: Real, const R: usize>(
    simd: S,
    a: &[Row<T>; R],
    b: &[Row<T>],
    sums: &mut [f64],
    stride: usize,
) {
    for (pair, sums) in b.chunks(2).zip(sums.chunks_mut(2 * stride)) {
        // An odd last row is paired with itself, and the second result dropped.
        let (first, second) = (&pair[0], &pair[pair.len() - 1]);
        let mut dots = [[T::Native::<S>::splat(simd, T::of(0.0)); 2]; R];
        for vector in 0..TILE / T::Native::<S>::LEN {
            let at = vector * T::Native::<S>::LEN;
            let y = [load(simd, first, at), load(simd, second, at)];
            for r in 0..R {
                let x = load(simd, &a[r], at);
                dots[r] = [x.mul_add(y[0], dots[r][0]), x.mul_add(y[1], dots[r][1])];
            }
        }
        for r in 0..R {
            sums[r] += dots[r][0].reduce_sum().wide();
            if pair.len() == 2 {
                sums[stride + r] += dots[r][1].reduce_sum().wide();
            }
        }
    }
}

#[simd]
fn bend_with<S: Simd, T: Real>(simd: S, contrast: Contrast, rows: &mut [Row<T>], slopes: &mut [f64]) {
    let one = T::Native::<S>::splat(simd, T::of(1.0));
    for (row, slope) in rows.iter_mut().zip(slopes) {
        let mut sum = T::Native::<S>::splat(simd, T::of(0.0));
        for samples in row.0.chunks_exact_mut(T::Native::<S>::LEN) {
            let y = T::Native::<S>::from_slice(simd, samples);
            let (g, derivative) = match contrast {
                Contrast::LogCosh => {
                    let e = exp_of_negative::<S, T>(simd, y.abs() * T::of(-2.0));
                    let tanh = ((one - e) / (one + e)).copysign(y);
                    (tanh, one - tanh * tanh)
                }
                Contrast::Gaussian => {
                    let bell = exp_of_negative::<S, T>(simd, y * y * T::of(-0.5));
                    (y * bell, (one - y * y) * bell)
                }
                Contrast::Cubic => (y * y * y, y * y * T::of(3.0)),
                Contrast::Skew => (y * y, y + y),
            };
            g.store_slice(samples);
            sum += derivative;
        }
        *slope += sum.reduce_sum().wide();
    }
}

/// eˣ for x ≤ 0, as 2ⁿ·eʳ with x = n ln 2 + r.
#[inline(always)]
fn exp_of_negative<S: Simd, T: Real>(simd: S, x: T::Native<S>) -> T::Native<S> {
    /// Below this eˣ is nothing beside 1, even times an outlier's square, yet its products stay clear of denormals.
    const LEAST: f64 = -60.0;
    const TAYLOR: [f64; 13] = {
        let (mut terms, mut k) = ([1.0; 13], 1);
        while k < terms.len() {
            terms[k] = terms[k - 1] / k as f64;
            k += 1;
        }
        terms
    };
    // Adding this rounds to a whole number, and leaves n's biased exponent in the lowest bits.
    let rounder = T::of(1.5 * (1u64 << T::FRACTION_BITS) as f64 + T::BIAS);
    let x = x.max(T::of(LEAST));
    let rounded = x.mul_add(T::of(LOG2_E), rounder);
    let r = (rounded - rounder).mul_add(T::of(-LN_2), x);
    let mut series = T::Native::<S>::splat(simd, T::of(TAYLOR[T::EXP_DEGREE]));
    for &term in TAYLOR[..T::EXP_DEGREE].iter().rev() {
        series = series.mul_add(r, T::of(term));
    }
    series * T::Native::<S>::from_bits(rounded.to_bits() << T::FRACTION_BITS)
}

#[simd]
fn invert_with<S: Simd>(simd: S, rows: &mut [Row<f64>]) {
    for row in rows {
        for values in row.0.chunks_exact_mut(S::f64s::LEN) {
            (S::f64s::splat(simd, 1.0) / S::f64s::from_slice(simd, values).max(f64::MIN_POSITIVE)).store_slice(values);
        }
    }
}

#[inline(always)]
fn load<S: Simd, T: Real>(simd: S, row: &Row<T>, at: usize) -> T::Native<S> {
    T::Native::<S>::from_slice(simd, &row.0[at..][..T::Native::<S>::LEN])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tile<T: Real>(rows: usize, scale: f64) -> Vec<Row<T>> {
        let sample = |r: usize, t: usize| T::of(scale * ((r * TILE + t) as f64 * 0.7).sin().powi(3));
        (0..rows).map(|r| Row(std::array::from_fn(|t| sample(r, t)))).collect()
    }

    fn plain<T: Real>(rows: &[Row<T>]) -> DMatrix<f64> {
        DMatrix::from_fn(rows.len(), TILE, |r, t| rows[r].0[t].wide())
    }

    /// Checks the processor's best level, and the one that every processor of its kind has.
    fn kernels_match_their_plain_versions<T: Real>(tolerance: f64) {
        for level in [Level::new(), Level::baseline()] {
            for (height, width) in [(1, 1), (2, 3), (4, 4), (9, 7)] {
                let (input, mut output) = (tile::<T>(width, 1.0), Row::zeros(height));
                let matrix = DMatrix::from_fn(height, width, |i, j| T::of((3 * i + j * j) as f64 / 16.0 - 1.0));
                dispatch!(level, simd => mix_with(simd, matrix.as_slice(), &input, &mut output));
                assert!((plain(&output) - matrix.map(T::wide) * plain(&input)).amax() < 10.0 * tolerance);

                let mut sums = DMatrix::zeros(height, width);
                dispatch!(level, simd => add_products_with(simd, &output, &input, false, sums.as_mut_slice()));
                assert!((sums - plain(&output) * plain(&input).transpose()).amax() < 1e3 * tolerance);

                let mut sums = DMatrix::zeros(width, width);
                dispatch!(level, simd => add_products_with(simd, &input, &input, true, sums.as_mut_slice()));
                assert!((sums - plain(&input) * plain(&input).transpose()).upper_triangle().amax() < 1e3 * tolerance);
            }
            for (&contrast, scale) in Contrast::ALL.iter().flat_map(|contrast| [(contrast, 3.0), (contrast, 1e3)]) {
                let (mut rows, mut slopes) = (tile::<T>(1, scale), [0.0]);
                let (g, slope) = (plain(&rows).map(|y| contrast.g(y)), plain(&rows).map(|y| contrast.slope(y)));
                dispatch!(level, simd => bend_with(simd, contrast, &mut rows, &mut slopes));
                assert!((plain(&rows) - &g).amax() < tolerance * g.amax().max(1.0), "{contrast}");
                assert!((slopes[0] - slope.sum()).abs() < tolerance * slope.abs().sum().max(TILE as f64), "{contrast}");
            }
        }
    }

    #[test]
    fn kernels_match_their_plain_versions_in_both_precisions() {
        kernels_match_their_plain_versions::<f32>(1e-6);
        kernels_match_their_plain_versions::<f64>(1e-14);
    }

    #[test]
    fn reciprocals_stay_finite() {
        let mut rows = [Row(std::array::from_fn(|t| t as f64))];
        invert(&mut rows);
        assert!(rows[0].0[0].is_finite());
        assert!((1..TILE).all(|t| rows[0].0[t] == 1.0 / t as f64));
    }
}
