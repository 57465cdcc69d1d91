//! Measures of non-Gaussianity, of dependence and of success. Entropies are in nats.
//!
//! A measure of one signal is NaN if the signal is empty, constant or not finite.

use std::f64::consts::{LN_2, TAU};

use nalgebra::DMatrix;

use super::IcaError;
use super::contrast::{gaussian_mean, standardised_variance};
use super::error::check_shape;
use super::sphering::{check_finite, check_size};
use super::update::descending;
use crate::config::Contrast;
use crate::numerics::kernels::Real;

/// E{y⁴} − 3 of the standardised signal (6.5): positive if it is super-Gaussian, negative if sub-Gaussian.
pub fn kurtosis<T: Real>(signal: &[T]) -> f64 {
    standardised_mean(signal, |y| y.powi(4)) - 3.0
}

/// The negentropy by cumulants, E{y³}²/12 + kurt(y)²/48 (3.20). Outliers sway it.
pub fn negentropy_by_cumulants<T: Real>(signal: &[T]) -> f64 {
    standardised_mean(signal, |y| y.powi(3)).powi(2) / 12.0 + kurtosis(signal).powi(2) / 48.0
}

/// The negentropy by a function G, k (E{G(y)} − E{G(ν)})² for a Gaussian ν (3.23), with the k that (3.22) implies.
pub fn negentropy_by_contrast<T: Real>(signal: &[T], contrast: Contrast) -> f64 {
    let value = |y| contrast.value(y);
    (standardised_mean(signal, value) - gaussian_mean(value)).powi(2) / (2.0 * standardised_variance(value))
}

/// The mutual information of two signals, from a histogram of their ranks with Miller and Madow's correction. It is
/// zero, give or take chance, if they are independent.
pub fn mutual_information<T: Real>(a: &[T], b: &[T]) -> Result<f64, IcaError> {
    check_shape("second signal", (b.len(), 1), (a.len(), 1))?;
    check_size((a.len(), 2), None)?;
    check_finite(&DMatrix::from_fn(a.len(), 2, |t, k| [a, b][k][t]))?;
    let (samples, bins) = (a.len(), (a.len() as f64).cbrt().ceil() as usize);
    let binned = |signal: &[T]| {
        let (order, mut bin) = (descending(samples, |t| signal[t].wide()), vec![0; samples]);
        // Equal values share a bin, or their order in time would pass for information.
        for (rank, pair) in order.windows(2).enumerate() {
            bin[pair[1]] = if signal[pair[0]] == signal[pair[1]] { bin[pair[0]] } else { (rank + 1) * bins / samples };
        }
        bin
    };
    let mut counts = DMatrix::zeros(bins, bins);
    binned(a).into_iter().zip(binned(b)).for_each(|cell| counts[cell] += 1.0 / samples as f64);
    let entropy = |shares: &[f64]| -> f64 {
        shares.iter().filter(|&&p| p > 0.0).map(|p| 0.5 / samples as f64 - p * p.ln()).sum::<f64>()
            - 0.5 / samples as f64
    };
    Ok(entropy(counts.column_sum().as_slice()) + entropy(counts.row_sum().as_slice()) - entropy(counts.as_slice()))
}

/// By how much a square `unmixing` lowers the mutual information of all the channels: Σ h(xᵢ) − Σ h(yᵢ) + ln |det B|
/// (from 8.4). The best unmixing has the most. It needs continuous distributions.
pub fn mutual_information_removed<T: Real>(data: &DMatrix<T>, unmixing: &DMatrix<T>) -> Result<f64, IcaError> {
    let (outputs, log_determinant) = unmix(data, unmixing)?;
    let entropies = |signals: &DMatrix<f64>| signals.as_slice().chunks(data.nrows()).map(entropy).sum::<f64>();
    Ok(entropies(&data.map(T::wide)) - entropies(&outputs) + log_determinant)
}

/// The log-likelihood per sample of a square `unmixing` (7.10), with the super- or sub-Gaussian density of (7.14) for
/// each output, as the moment (7.15) chooses.
pub fn log_likelihood<T: Real>(data: &DMatrix<T>, unmixing: &DMatrix<T>) -> Result<f64, IcaError> {
    let (outputs, log_determinant) = unmix(data, unmixing)?;
    let tanh = Contrast::LogCosh;
    let log_density = |output: &[f64]| {
        let (centre, is_peaked) =
            (mean(output, |y| y), standardised_mean(output, |y| tanh.slope(y) - y * tanh.g(y)) > 0.0);
        match is_peaked {
            true => mean(output, |y| -LN_2 - 2.0 * tanh.value(y - centre)),
            false => mean(output, |y| tanh.value(y - centre) - ((y - centre).powi(2) + 1.0 + TAU.ln()) / 2.0),
        }
    };
    Ok(log_determinant + outputs.as_slice().chunks(data.nrows()).map(log_density).sum::<f64>())
}

/// The performance index (9.25) of P = unmixing · true mixing: zero if P only reorders and scales.
pub fn performance_index<T: Real>(p: &DMatrix<T>) -> f64 {
    let p = p.map(|entry| entry.wide().abs());
    let rows = p.row_iter().map(|row| row.sum() / row.max() - 1.0);
    rows.chain(p.column_iter().map(|column| column.sum() / column.max() - 1.0)).sum()
}

fn unmix<T: Real>(data: &DMatrix<T>, unmixing: &DMatrix<T>) -> Result<(DMatrix<f64>, f64), IcaError> {
    let channels = check_size(data.shape(), None)?;
    check_shape("unmixing matrix", unmixing.shape(), (channels, channels))?;
    check_finite(data)?;
    let unmixing = unmixing.map(T::wide);
    let outputs = data.map(T::wide) * unmixing.transpose();
    Ok((outputs, unmixing.lu().u().diagonal().iter().map(|pivot| pivot.abs().ln()).sum()))
}

/// The differential entropy, from the spacings of the sorted samples (Vasicek, 1976).
fn entropy(signal: &[f64]) -> f64 {
    let mut sorted = signal.to_vec();
    sorted.sort_by(f64::total_cmp);
    let (last, reach) = (sorted.len() - 1, (sorted.len() as f64).cbrt().ceil() as usize);
    let log_spacing = |t: usize| {
        let (low, high) = (t.saturating_sub(reach), (t + reach).min(last));
        ((sorted[high] - sorted[low]) * sorted.len() as f64 / (high - low) as f64).ln()
    };
    (0..=last).map(log_spacing).sum::<f64>() / sorted.len() as f64
}

fn mean<T: Real>(signal: &[T], f: impl Fn(f64) -> f64) -> f64 {
    signal.iter().map(|sample| f(sample.wide())).sum::<f64>() / signal.len() as f64
}

fn standardised_mean<T: Real>(signal: &[T], f: impl Fn(f64) -> f64) -> f64 {
    let first = signal.first().map_or(0.0, |sample| sample.wide());
    let centre = first + mean(signal, |x| x - first);
    let deviation = mean(signal, |x| (x - centre).powi(2)).sqrt();
    mean(signal, |x| f((x - centre) / deviation))
}
