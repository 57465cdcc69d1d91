//! Weighted least squares in each bin, and the causal FIR that its solution stands for.
//!
//! With z the inputs at all the lags and x an output, the coefficients g solve (Σ w z̄ zᵀ + P) g = Σ w z̄ x, where P is
//! the prior's precision and w = v⁻ᵖ for a residual of power v (Nakatani 2010; Jukić 2015 for p < 1).

use super::{
    Shape,
    kernels::combine_rows,
    spectra::{Powers, Spectra},
};
use crate::{
    model::Fir,
    numerics::{
        hermitian::{self, TINY},
        lanes::{Lanes, Phasors},
        spectrum::{self, Complex, Fft, LANES, hann, vectorised},
    },
};

/// The windows that are summed at a time: few enough to stay in the cache.
const CHUNK: usize = 64;
/// The share by which the diagonal is raised, so that single precision can solve for inputs that are nearly alike.
const LOADING: f32 = 1e-5;

/// The normal equations.
pub struct Regression {
    /// For each group of bins, a packed Hermitian matrix.
    matrices: Vec<Lanes>,
    /// By group of bins, regressor and output.
    products: Vec<Phasors>,
}

/// The least power that a residual counts as, for outputs of this `mean` power.
pub fn floors(shape: &Shape, mean: &[Lanes]) -> Vec<Lanes> {
    mean.iter().map(|&mean| mean * shape.floor + TINY).collect()
}

impl Regression {
    pub fn new(shape: &Shape) -> Self {
        Self {
            matrices: vec![Lanes::ZERO; shape.groups * shape.order().pow(2)],
            products: vec![Phasors::ZERO; shape.groups * shape.order() * shape.outputs],
        }
    }

    /// Keeps a share of the sums, and adds the last windows of `outputs`, whose `residual` and `mean` powers are given.
    /// The `inputs` begin with the oldest lag of the first of those windows.
    pub fn observe(
        &mut self,
        shape: &Shape,
        kept: f32,
        [inputs, outputs]: [&Spectra; 2],
        residual: &Powers,
        mean: &[Lanes],
    ) {
        let (order, windows, floors) = (shape.order(), residual.windows(), floors(shape, mean));
        let (mut weights, mut factors) = ([Lanes::ZERO; CHUNK], [Phasors::ZERO; CHUNK]);
        let mut sums = vec![Phasors::ZERO; order.max(shape.outputs)];
        let equations = self.matrices.chunks_mut(order * order).zip(self.products.chunks_mut(order * shape.outputs));
        for (group, (matrix, products)) in equations.enumerate() {
            let (z, x) = (inputs.last(group, inputs.windows), outputs.last(group, windows));
            let scale = (mean[group] + TINY).recip();
            for first in (0..windows).step_by(CHUNK) {
                let (count, kept) = (CHUNK.min(windows - first), if first == 0 { kept } else { 1.0 });
                let (z, x) = (&z[first * shape.inputs..], &x[first * shape.outputs..]);
                vectorised! {
                    for (window, weight) in weights[..count].iter_mut().enumerate() {
                        let relative = (residual.at(first + window, group) + floors[group]) * scale;
                        *weight = (relative.log2() * -shape.exponent).exp2() * scale;
                    }
                    for i in 0..order {
                        for (window, factor) in factors[..count].iter_mut().enumerate() {
                            *factor = z[window * shape.inputs + i].conj().scaled(weights[window]);
                        }
                        combine_rows(&factors[..count], &z[i..], shape.inputs, &mut sums[i..order]);
                        matrix[i * order + i] = matrix[i * order + i] * kept + sums[i].re;
                        for j in i + 1..order {
                            matrix[i * order + j] = matrix[i * order + j] * kept + sums[j].re;
                            matrix[j * order + i] = matrix[j * order + i] * kept + sums[j].im;
                        }
                        combine_rows(&factors[..count], x, shape.outputs, &mut sums[..shape.outputs]);
                        for (product, &sum) in products[i * shape.outputs..][..shape.outputs].iter_mut().zip(&sums) {
                            *product = product.scaled(kept) + sum;
                        }
                    }
                }
            }
        }
    }

    /// The best FIR, for inputs with `ratio` times the outputs' power. None if single precision has overflowed.
    pub fn solve(&self, shape: &Shape, ratio: f32) -> Option<Fir> {
        let (order, bins) = (shape.order(), (shape.window / 2 + 1).max(shape.groups * LANES));
        let prior = |lag: isize| shape.prior * ratio * shape.prior_growth.powi(lag.abs() as i32);
        let priors: Vec<_> = shape.lags.clone().rev().flat_map(|lag| vec![prior(lag); shape.inputs]).collect();
        let (mut factors, mut column) = (vec![Lanes::ZERO; order * order], vec![Phasors::ZERO; order]);
        let mut coefficients = vec![Complex::ZERO; shape.outputs * order * bins];
        let equations = self.matrices.chunks(order * order).zip(self.products.chunks(order * shape.outputs));
        for (group, (matrix, products)) in equations.enumerate() {
            factors.copy_from_slice(matrix);
            vectorised! { simd =>
                for (i, &prior) in priors.iter().enumerate() {
                    factors[i * order + i] = factors[i * order + i] * (1.0 + LOADING) + prior;
                }
                hermitian::factor(&mut factors, order);
                for output in 0..shape.outputs {
                    for (i, value) in column.iter_mut().enumerate() {
                        *value = products[i * shape.outputs + output];
                    }
                    hermitian::solve(&factors, &mut column);
                    for (i, value) in column.iter().enumerate() {
                        value.store(simd, &mut coefficients[(output * order + i) * bins + group * LANES..]);
                    }
                }
            }
        }
        realise(shape, coefficients.chunks(bins))
    }
}

/// The FIR for coefficients that come by output, lag (the oldest first) and input.
///
/// Each bin's coefficients give the response near that bin. A taper of twice the window interpolates between the bins,
/// and lets none reach further than its own band, where it would alias.
fn realise<'a>(shape: &Shape, coefficients: impl Iterator<Item = &'a [Complex]>) -> Option<Fir> {
    let (mut fir, mut fft) = (Fir::zeros(shape.outputs, shape.inputs, shape.taps), Fft::new(shape.window));
    let (window, order) = (shape.window as isize, shape.order());
    let taper: Vec<_> = hann(2 * shape.window).iter().map(|weight| weight * weight / shape.window as f32).collect();
    for (index, spectrum) in coefficients.enumerate() {
        let lag = shape.lags.end() - (index % order / shape.inputs) as isize;
        let (period, response) = (&*fft.inverse_of(spectrum), fir.response_mut(index / order, index % shape.inputs));
        for (half, taper) in taper.chunks(shape.window).enumerate() {
            let start = lag * shape.hop as isize + (half as isize - 1) * window;
            let skipped = (shape.silent_taps as isize - start).clamp(0, window);
            if let Some(taps) = response.get_mut((start + skipped) as usize..) {
                spectrum::add_product(taps, &period[skipped as usize..], &taper[skipped as usize..]);
            }
        }
    }
    fir.entries().all(|(output, input)| spectrum::sum(fir.response(output, input)).is_finite()).then_some(fir)
}
