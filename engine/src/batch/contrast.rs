//! The contrasts as plain functions (6.20, 6.23, 6.27). Their SIMD forms are among the kernels.

use std::f64::consts::{LN_2, TAU};

use crate::config::Contrast;

impl Contrast {
    /// The contrast function G(y).
    pub fn value(self, y: f64) -> f64 {
        match self {
            Self::LogCosh => y.abs() + (-2.0 * y.abs()).exp().ln_1p() - LN_2,
            Self::Gaussian => -(-0.5 * y * y).exp(),
            Self::Cubic => y.powi(4) / 4.0,
            Self::Skew => y.powi(3) / 3.0,
        }
    }

    /// Its derivative g(y).
    pub fn g(self, y: f64) -> f64 {
        match self {
            Self::LogCosh => y.tanh(),
            Self::Gaussian => y * (-0.5 * y * y).exp(),
            Self::Cubic => y.powi(3),
            Self::Skew => y * y,
        }
    }

    /// Its second derivative g′(y).
    pub fn slope(self, y: f64) -> f64 {
        match self {
            Self::LogCosh => 1.0 - y.tanh().powi(2),
            Self::Gaussian => (1.0 - y * y) * (-0.5 * y * y).exp(),
            Self::Cubic => 3.0 * y * y,
            Self::Skew => 2.0 * y,
        }
    }
}

/// E{f(ν)} for a standard Gaussian ν, by the trapezoid rule, which converges geometrically for smooth f.
pub(super) fn gaussian_mean(f: impl Fn(f64) -> f64) -> f64 {
    const SPACING: f64 = 0.25;
    (-40..=40).map(|i| f64::from(i) * SPACING).map(|y| f(y) * (-0.5 * y * y).exp()).sum::<f64>() * SPACING / TAU.sqrt()
}

/// n times the variance of the mean of f over n Gaussian samples that were standardised. Standardising takes out the
/// parts of f that are constant, linear and quadratic.
pub(crate) fn standardised_variance(f: impl Fn(f64) -> f64) -> f64 {
    let parts = [gaussian_mean(&f), gaussian_mean(|y| f(y) * y), gaussian_mean(|y| f(y) * (y * y - 1.0)) / 2f64.sqrt()];
    gaussian_mean(|y| f(y).powi(2)) - parts.iter().map(|part| part * part).sum::<f64>()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_function_is_the_derivative_of_the_last() {
        for (contrast, y) in Contrast::ALL.iter().flat_map(|c| [-2.5, 0.3, 1.7].map(|y| (c, y))) {
            assert!(((contrast.value(y + 1e-6) - contrast.value(y - 1e-6)) / 2e-6 - contrast.g(y)).abs() < 1e-7);
            assert!(((contrast.g(y + 1e-6) - contrast.g(y - 1e-6)) / 2e-6 - contrast.slope(y)).abs() < 1e-7);
        }
    }

    #[test]
    fn quadrature_gives_the_known_variances_of_skewness_and_kurtosis() {
        assert!((standardised_variance(|y| y.powi(3)) - 6.0).abs() < 1e-9);
        assert!((standardised_variance(|y| y.powi(4)) - 24.0).abs() < 1e-9);
    }
}
