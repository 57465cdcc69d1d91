//! Finds the sources that a method could not tell apart: those whose statistic differs by no more than chance.

use std::{fmt, slice, sync::OnceLock};

use nalgebra::{DMatrix, DVector};

use super::contrast::standardised_variance;
use super::tensor::multiply;
use crate::config::Contrast;
use crate::numerics::table::Table;
use crate::numerics::{
    kernels::{self, Real, Row, TILE},
    pairs,
};

/// The standard errors within which a difference counts as chance.
const CHANCE: f64 = 3.5;
/// The most neighbouring samples that count as one. A steady tone is correlated for ever, yet its moments settle.
const LONGEST_MEMORY: f64 = 50.0;
/// The stretches of an output whose scatter gives the standard error of its γ.
const BATCHES: usize = 10;
/// The factor by which so few can understate it, for a slow Gaussian output that happens to have no peaks.
const UNDERSTATED: f64 = 2.0;

/// Components that are each an arbitrary mixture of the same sources. The others are not affected.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Indistinct {
    /// Their rows in the unmixing matrix, from 0.
    pub components: Vec<usize>,
    /// What they have in common.
    pub cause: Cause,
}

/// Why a method cannot tell sources apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// To the method's contrast they are Gaussian.
    Gaussian,
    /// The one matrix that is diagonalised has equal eigenvalues for them, as equal kurtoses give in FOBI.
    EqualKurtoses,
    /// They have the same autocorrelation at every lag that was tried.
    EqualSpectra,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Gaussian => "they are too nearly Gaussian",
            Self::EqualKurtoses => "their kurtoses are too nearly equal",
            Self::EqualSpectra => "their spectra are too nearly equal",
        })
    }
}

/// The outputs W z, of unit variance, that their `gamma` under the contrast shows as Gaussian, if there are two or more.
pub(super) fn gaussian<T: Real>(
    z: &Table<T>,
    w: &DMatrix<f64>,
    gamma: &DVector<f64>,
    contrast: Contrast,
) -> Vec<Indistinct> {
    let error = (gamma_variance(contrast) / z.samples as f64).sqrt();
    // The method sought out the least Gaussian directions, and the more dimensions it had, the more luck it found.
    let errors = CHANCE + (z.signals as f64).sqrt();
    let bound = errors * error;
    let suspects = gamma.iter().filter(|gamma| gamma.abs() < bound * LONGEST_MEMORY.sqrt()).count();
    if suspects < 2 {
        return Vec::new();
    }
    let correlation = neighbour_correlation(z, w);
    let memory = correlation.map(|r| r.abs().min(0.999).powi(3)).map(|r| ((1.0 + r) / (1.0 - r)).min(LONGEST_MEMORY));
    // That memory is a random signal's. A periodic one is as smooth, but has the same γ in every stretch.
    let scatter = |k: usize| {
        let y: Vec<f64> = z.mixed(&w.rows(k, 1).into_owned()).signal(0).into_iter().map(T::wide).collect();
        UNDERSTATED * batch_error(&y, contrast)
    };
    let is_gaussian = |(k, gamma): (usize, &f64)| {
        gamma.abs() < bound || gamma.abs() < bound * memory[k].sqrt() && gamma.abs() < errors * scatter(k)
    };
    let is_gaussian: Vec<bool> = gamma.iter().enumerate().map(is_gaussian).collect();
    groups(w.nrows(), Cause::Gaussian, |k, l| is_gaussian[k] && is_gaussian[l])
}

/// n times the variance of γ over n Gaussian samples. It is kept, since it costs as much as a small fit.
fn gamma_variance(contrast: Contrast) -> f64 {
    static KNOWN: [OnceLock<f64>; Contrast::ALL.len()] = [const { OnceLock::new() }; _];
    *KNOWN[contrast as usize].get_or_init(|| standardised_variance(|y| y * contrast.g(y) - contrast.slope(y)))
}

/// The correlation of each output's neighbouring samples, in some tiles from all over the data.
fn neighbour_correlation<T: Real>(z: &Table<T>, w: &DMatrix<f64>) -> DVector<f64> {
    /// The least tiles to look at, if there are as many.
    const LEAST_TILES: usize = 8;
    /// The longest way from one to the next, in tiles.
    const LONGEST_STRIDE: usize = 16;
    let (weights, mut outputs, mut steps) = (w.map(T::of), Row::zeros(w.nrows()), Row::zeros(1));
    let mut sums = vec![[0.0; 2]; w.nrows()];
    for index in (0..z.tiles()).step_by((z.tiles() / LEAST_TILES).clamp(1, LONGEST_STRIDE)) {
        kernels::mix(&weights, z.tile(index), &mut outputs);
        for (y, [squares, changes]) in outputs.iter().zip(&mut sums) {
            steps[0].0.iter_mut().zip(y.0.iter().zip(&y.0[1..])).for_each(|(change, (&a, &b))| *change = b - a);
            kernels::add_upper_products(slice::from_ref(y), slice::from_mut(squares));
            kernels::add_upper_products(&steps, slice::from_mut(changes));
        }
    }
    DVector::from_iterator(sums.len(), sums.iter().map(|[squares, changes]| 1.0 - changes / (2.0 * squares)))
}

/// The standard error of γ = E{y g(y) − g′(y)}, from its means over successive batches of `y`. What a batch's own
/// offset and variance add is taken out to first order, since y is standardised as a whole.
fn batch_error(y: &[f64], contrast: Contrast) -> f64 {
    const NUDGE: f64 = 1e-3;
    let term = |y: f64| y * contrast.g(y) - contrast.slope(y);
    let mean = |y: &[f64], of: &dyn Fn(f64) -> f64| y.iter().map(|&y| of(y)).sum::<f64>() / y.len() as f64;
    let slope = |y: f64| (term(y + NUDGE) - term(y - NUDGE)) / (2.0 * NUDGE);
    let (by_offset, by_variance) = (mean(y, &slope), mean(y, &|y| y * slope(y)) / 2.0);
    let influence = |y: f64| term(y) - by_offset * y - by_variance * y * y;
    let batches = y.chunks_exact((y.len() / BATCHES).max(1));
    let means = DVector::from_vec(batches.map(|batch| mean(batch, &influence)).collect());
    (means.variance() / (means.len() - 1) as f64).sqrt()
}

/// The outputs y whose eigenvalues of E{f y yᵀ} are equal but for chance.
pub(super) fn equal_eigenvalues<T: Real>(y: &Table<T>, weights: &[f64], values: &DVector<f64>) -> Vec<Indistinct> {
    // With y sphered, the noise in entry (k, l) is that of the mean of (f − λ) y_k y_l.
    let centre = weights[..y.samples].iter().sum::<f64>() / y.samples as f64;
    let spread = y.mean((y.signals, y.signals), 2 * y.signals, |index, scratch, sums| {
        let (squares, weighted) = scratch.split_at_mut(y.signals);
        let weights = Row(std::array::from_fn(|t| T::of((weights[index * TILE + t] - centre).powi(2))));
        for ((row, square), weighted) in y.tile(index).iter().zip(&mut *squares).zip(&mut *weighted) {
            multiply(row, row, square);
            multiply(square, &weights, weighted);
        }
        kernels::add_products(weighted, squares, sums);
    });
    groups(y.signals, Cause::EqualKurtoses, |k, l| {
        let variance = 2.0 * spread[(k, k)].min(spread[(l, l)]) + 2.0 * spread[(k, l)];
        (values[k] - values[l]).abs() < 0.7 * CHANCE * (variance / y.samples as f64).sqrt()
    })
}

/// The outputs whose autocorrelations, a row for each with a column per lag, are equal but for chance.
pub(super) fn equal_spectra(correlations: &DMatrix<f64>, samples: usize) -> Vec<Indistinct> {
    groups(correlations.nrows(), Cause::EqualSpectra, |k, l| {
        // Bartlett's formula, over the lags at hand.
        let variance = (1.0 + 2.0 * correlations.row(k).dot(&correlations.row(l)).abs()) / samples as f64;
        (correlations.row(k) - correlations.row(l)).amax() < CHANCE * (4.0 * variance).sqrt()
    })
}

fn groups(count: usize, cause: Cause, alike: impl Fn(usize, usize) -> bool) -> Vec<Indistinct> {
    linked(count, alike).into_iter().map(|components| Indistinct { components, cause }).collect()
}

/// The sets of two or more indices that are joined by chains of `alike` pairs.
pub(crate) fn linked(count: usize, alike: impl Fn(usize, usize) -> bool) -> Vec<Vec<usize>> {
    let mut labels: Vec<usize> = (0..count).collect();
    for (k, l) in pairs(count).filter(|&(k, l)| alike(k, l)) {
        let (keep, drop) = (labels[k], labels[l]);
        labels.iter_mut().filter(|label| **label == drop).for_each(|label| *label = keep);
    }
    let members = |label| (0..count).filter(|&k| labels[k] == label).collect::<Vec<_>>();
    (0..count).map(members).filter(|members| members.len() > 1).collect()
}
