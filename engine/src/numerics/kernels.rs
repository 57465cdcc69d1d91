//! The learners' inner loops, in SIMD chosen at run time. They work on tiles: a [`Row`] of samples for each signal.

use std::f64::consts::{LN_2, LOG2_E};

use fearless_simd::{Level, SimdFloatElement, dispatch, f64x8, prelude::*};
use fearless_simd_macros::simd;
use nalgebra::{DMatrix, RealField};

use super::spectrum::vectorised;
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

/// Adds each row's sum to its entry of `totals`.
pub(crate) fn add_totals<T: Real>(rows: &[Row<T>], totals: &mut [f64]) {
    dispatch!(Level::new(), simd => add_totals_with(simd, rows, totals));
}

/// Writes (x − centre) · gain into `tile`, for `values` that hold one sample after another. It stops a few samples short
/// of their end, or at the tile's, and gives the number written.
pub(crate) fn deinterleave<T: Real>(values: &[T], centre: &[f64], gain: f64, tile: &mut [Row<f64>]) -> usize {
    dispatch!(Level::new(), simd => deinterleave_with(simd, values, centre, gain, tile))
}

/// Copies rows into another precision.
pub(crate) fn convert<T: Real, U: Real>(input: &[Row<T>], output: &mut [Row<U>]) {
    vectorised! {
        for (to, from) in output.iter_mut().zip(input) {
            for (to, from) in to.0.iter_mut().zip(&from.0) {
                *to = U::of(from.wide());
            }
        }
    }
}

/// Replaces each y by the contrast's derivative g(y), and adds each row's Σ g′(y) to its entry of `slopes`.
pub(crate) fn bend<T: Real>(contrast: Contrast, rows: &mut [Row<T>], slopes: &mut [f64]) {
    dispatch!(Level::new(), simd => bend_with(simd, contrast, rows, slopes));
}

/// Replaces each value by its reciprocal, and anything below the smallest normal number by that number's.
pub(crate) fn invert(rows: &mut [Row<f64>]) {
    dispatch!(Level::new(), simd => invert_with(simd, rows));
}

/// Whether there are registers for sixteen sums, as with AVX-512. Otherwise the kernels keep eight.
#[inline(always)]
fn is_wide<S: Simd>() -> bool {
    S::f32s::LEN == 16
}

#[simd]
fn mix_with<S: Simd, T: Real>(simd: S, matrix: &[T], input: &[Row<T>], output: &mut [Row<T>]) {
    let done = if is_wide::<S>() { mix_from::<S, T, 8>(simd, 0, matrix, input, output) } else { 0 };
    let done = mix_from::<S, T, 4>(simd, done, matrix, input, output);
    let done = mix_from::<S, T, 2>(simd, done, matrix, input, output);
    mix_from::<S, T, 1>(simd, done, matrix, input, output);
}

/// Fills blocks of `R` rows from row `first` on, and gives the first row that is left.
#[inline(always)]
fn mix_from<S: Simd, T: Real, const R: usize>(
    simd: S,
    first: usize,
    matrix: &[T],
    input: &[Row<T>],
    output: &mut [Row<T>],
) -> usize {
    let height = output.len();
    let (blocks, rest) = output[first..].as_chunks_mut::<R>();
    for (block, rows) in blocks.iter_mut().enumerate() {
        mix_block(simd, &matrix[first + R * block..], height, input, rows);
    }
    height - rest.len()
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
    let done = add_products_from::<S, T, 4>(simd, 0, a, b, upper, sums);
    let done = add_products_from::<S, T, 2>(simd, done, a, b, upper, sums);
    add_products_from::<S, T, 1>(simd, done, a, b, upper, sums);
}

/// Takes blocks of `R` rows of `a` from row `first` on, and gives the first row that is left.
#[inline(always)]
fn add_products_from<S: Simd, T: Real, const R: usize>(
    simd: S,
    first: usize,
    a: &[Row<T>],
    b: &[Row<T>],
    upper: bool,
    sums: &mut [f64],
) -> usize {
    let (blocks, rest) = a[first..].as_chunks::<R>();
    for (block, rows) in blocks.iter().enumerate() {
        let (i, stride) = (first + R * block, a.len());
        let mut j = if upper { i } else { 0 };
        while let Some(columns) = b[j..].first_chunk::<4>().filter(|_| is_wide::<S>()) {
            j += add_product_block(simd, rows, columns, &mut sums[i + j * stride..], stride);
        }
        while let Some(columns) = b[j..].first_chunk::<2>() {
            j += add_product_block(simd, rows, columns, &mut sums[i + j * stride..], stride);
        }
        if let Some(column) = b[j..].first_chunk::<1>() {
            add_product_block(simd, rows, column, &mut sums[i + j * stride..], stride);
        }
    }
    a.len() - rest.len()
}

/// Adds `R` × `C` dot products, and gives `C`.
#[inline(always)]
fn add_product_block<S: Simd, T: Real, const R: usize, const C: usize>(
    simd: S,
    a: &[Row<T>; R],
    b: &[Row<T>; C],
    sums: &mut [f64],
    stride: usize,
) -> usize {
    let lanes = T::Native::<S>::LEN;
    let mut dots = [[T::Native::<S>::splat(simd, T::of(0.0)); R]; C];
    for vector in 0..TILE / lanes {
        for c in 0..C {
            let y = load(simd, &b[c], vector * lanes);
            for r in 0..R {
                dots[c][r] = load(simd, &a[r], vector * lanes).mul_add(y, dots[c][r]);
            }
        }
    }
    // Each round adds neighbouring lanes and packs two vectors into one, until every lane holds one whole product.
    let dots = dots.as_flattened_mut();
    for round in 1..=lanes.ilog2() {
        let (last, pairs) = (((R * C) >> (round - 1)).max(1) - 1, ((R * C) >> round).max(1));
        for pair in 0..pairs {
            let (even, odd) = dots[2 * pair].deinterleave(dots[last.min(2 * pair + 1)]);
            dots[pair] = even + odd;
        }
    }
    for c in 0..C {
        let mut column = [0.0; R];
        column.copy_from_slice(&sums[c * stride..][..R]);
        for r in 0..R {
            column[r] += dots[(c * R + r) / lanes].as_slice()[(c * R + r) % lanes].wide();
        }
        sums[c * stride..][..R].copy_from_slice(&column);
    }
    C
}

/// Transposes squares of 8 samples by 8 signals. A square that passes the last signal reads on into the next sample.
#[simd]
fn deinterleave_with<S: Simd, T: Real>(
    simd: S,
    values: &[T],
    centre: &[f64],
    gain: f64,
    tile: &mut [Row<f64>],
) -> usize {
    let signals = tile.len();
    let runs = (values.len().saturating_sub(8) / (8 * signals)).min(TILE / 8);
    for run in 0..runs {
        for (group, (rows, centre)) in tile.chunks_mut(8).zip(centre.chunks(8)).enumerate() {
            let mut square = [f64x8::splat(simd, 0.0); 8];
            for (t, vector) in square.iter_mut().enumerate() {
                let sample = &values[(8 * run + t) * signals + 8 * group..][..8];
                *vector = f64x8::from_fn(simd, |k| sample[k].wide());
            }
            for _ in 0..3 {
                let last = square;
                for t in 0..4 {
                    (square[2 * t], square[2 * t + 1]) = last[t].interleave(last[t + 4]);
                }
            }
            for (k, vector) in square.into_iter().enumerate() {
                if let (Some(row), Some(&centre)) = (rows.get_mut(k), centre.get(k)) {
                    ((vector - centre) * gain).store_slice(&mut row.0[8 * run..][..8]);
                }
            }
        }
    }
    8 * runs
}

#[simd]
fn add_totals_with<S: Simd, T: Real>(simd: S, rows: &[Row<T>], totals: &mut [f64]) {
    for (row, total) in rows.iter().zip(totals) {
        let mut sum = T::Native::<S>::splat(simd, T::of(0.0));
        for samples in row.0.chunks_exact(T::Native::<S>::LEN) {
            sum += T::Native::<S>::from_slice(simd, samples);
        }
        *total += sum.reduce_sum().wide();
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
                    let tanh = tanh::<S, T>(simd, y);
                    (tanh, tanh.mul_add(-tanh, one))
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

/// In single precision y P(y²) / Q(y²), which takes half the time of the way through e^(−2|y|).
#[inline(always)]
fn tanh<S: Simd, T: Real>(simd: S, y: T::Native<S>) -> T::Native<S> {
    /// Beyond this, tanh y is within 3 × 10⁻⁷ of ±1.
    const REACH: f64 = 8.0;
    /// The minimax fit up to there, with a relative error of 10⁻⁸.
    const P: [f64; 5] = [1.0, 1.34467948e-1, 3.574312705e-3, 2.193911387e-5, 1.5292446e-8];
    const Q: [f64; 5] = [1.0, 4.678012411e-1, 2.617480146e-2, 3.415717588e-4, 8.547688401e-7];
    if T::FRACTION_BITS > f32::FRACTION_BITS {
        let e = exp_of_negative::<S, T>(simd, y.abs() * T::of(-2.0));
        return ((-e + T::of(1.0)) / (e + T::of(1.0))).copysign(y);
    }
    let y = y.max(T::of(-REACH)).min(T::of(REACH));
    y * polynomial::<S, T>(simd, &P, y * y) / polynomial::<S, T>(simd, &Q, y * y)
}

/// Σ terms\[k\] xᵏ, by Horner's rule.
#[inline(always)]
fn polynomial<S: Simd, T: Real>(simd: S, terms: &[f64], x: T::Native<S>) -> T::Native<S> {
    let mut sum = T::Native::<S>::splat(simd, T::of(terms[terms.len() - 1]));
    for &term in terms[..terms.len() - 1].iter().rev() {
        sum = sum.mul_add(x, T::of(term));
    }
    sum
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
    let series = polynomial::<S, T>(simd, &TAYLOR[..=T::EXP_DEGREE], r);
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
            for (height, width) in [(1, 1), (2, 3), (4, 4), (9, 7), (15, 11)] {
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

                let mut totals = DMatrix::zeros(width, 1);
                dispatch!(level, simd => add_totals_with(simd, &input, totals.as_mut_slice()));
                assert!((totals - plain(&input).column_sum()).amax() < 1e2 * tolerance);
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
