//! Finds the causal FIR whose output is nearest to that of a two-sided filter, delayed by the latency.
//!
//! The FIR is the filter's causal part plus a patch, which makes up for the missing future from the past where the
//! signal allows it. The patch minimises (h − w) C (h − w)ᴴ summed over the bins, for each row, and is found by
//! conjugate gradients with C⁻¹ as the preconditioner. Nearly all that it can gain lies at low frequencies, so it is
//! a line through a knot every few taps, which keeps it causal and makes its transforms short.

use crate::{
    config::Config,
    learn::statistics::{blocks::floored, layout::Layout},
    model::{Filter, Fir, TwoStage, max_fir_taps},
    numerics::{
        Matrices,
        spectrum::{self, Complex, Fft},
    },
};

/// The least rate of the patch's knots, in Hz.
const KNOT_HZ: f32 = 8000.0;
/// The share by which the covariance is loaded, so that the fit does not lean on what a few seconds happened to lack.
const LOADING: f32 = 1e-4;
/// The power that is added to each bin, as a share of a channel's mean: everywhere, and in the rumble.
/// Otherwise the patch is free to have a huge gain in a band that was empty, and a bump or a plosive would roar.
const FLOOR: f32 = 1e-5;
const RUMBLE: f32 = 0.1;
/// The bins over which the preconditioner is smoothed: it should ring for less than the FIR's length.
const PRECONDITIONER_REACH: usize = 2;
/// A fit ends when its steps take less than this share of the output's power off the error, or after so many steps.
const LEAST_PROGRESS: f32 = 2e-5;
const MOST_STEPS: usize = 30;
/// The weight of each step in that measure. The error falls in fits and starts, so one poor step says little.
const PROGRESS_STEP: f32 = 0.4;
/// The measure starts at this many times its bound, which makes for five steps at least.
const FIRST_PROGRESS: f32 = 10.0;

pub struct Causal {
    layout: Layout,
    taps: usize,
    /// The taps that stand for the future.
    delay: usize,
    /// The taps from one knot to the next, and the knots of a patch.
    spacing: usize,
    knots: usize,
    /// What one knot adds to the FIR, and the spectrum of that.
    spline: Vec<f32>,
    spline_spectrum: Vec<Complex>,
    /// The last patch of each row, one microphone after the other. The next fit starts from it.
    patches: Vec<Vec<f32>>,
}

impl Causal {
    pub fn new(layout: Layout, config: &Config) -> Self {
        let (layout, delay) = (layout.input(), config.fir_delay_frames());
        let taps = max_fir_taps(config).min(layout.size() / 2 + delay);
        let widest = (config.rate as f32 / KNOT_HZ) as usize;
        let spacing = (1..=widest).rfind(|&spacing| layout.frame.is_multiple_of(spacing)).unwrap_or(1);
        let spline: Vec<f32> =
            (1..2 * spacing).map(|tap| tap.min(2 * spacing - tap) as f32 / spacing.pow(2) as f32).collect();
        let mut fft = Fft::new(layout.size());
        fft.signal[..spline.len()].copy_from_slice(&spline);
        let knots = (taps - spline.len()) / spacing;
        let patches = vec![vec![0.0; layout.channels * knots]; layout.tracks];
        Self { layout, taps, delay, spacing, knots, spline_spectrum: fft.forward().to_vec(), spline, patches }
    }

    /// The bins of a block over which [`Causal::fit`] needs the covariance.
    pub fn bins(&self) -> usize {
        self.layout.size() / self.spacing + 1
    }

    /// The FIR that has each track's row of its FIR in `rows`, or else passes its microphone in `references`.
    pub fn assemble(&self, rows: &[Option<&Fir>], references: &[usize]) -> Fir {
        let taps = rows.iter().flatten().map(|fir| fir.taps()).fold(self.delay + 1, usize::max);
        let mut fir = Fir::zeros(rows.len(), self.layout.channels, taps);
        for (track, (row, &reference)) in rows.iter().zip(references).enumerate() {
            match row {
                None => fir.response_mut(track, reference)[self.delay] = 1.0,
                Some(from) => (0..from.channels()).for_each(|channel| {
                    fir.response_mut(track, channel)[..from.taps()].copy_from_slice(from.response(track, channel));
                }),
            }
        }
        fir
    }

    /// The fit to the `rows` of `whole`, a filter over all of a block's bins, for a signal of this `covariance`.
    pub fn fit(&mut self, whole: &Matrices, rows: &[usize], covariance: Matrices) -> Fir {
        let (bins, covariance) = (covariance.bins, floored(covariance.loaded(LOADING), self.layout, FLOOR, RUMBLE));
        let gram = self.folded(&covariance, |spline| spline.norm_sqr().into());
        let inverse = gram.clone().smoothed(PRECONDITIONER_REACH).inverse();
        let filter = whole.low(bins);
        let outputs = filter.times(&covariance);
        let power = |row| spectrum::real_dot(outputs.row(row), filter.row(row));
        let loudest = rows.iter().map(|&row| power(row)).fold(0.0, f32::max);

        let mut fir = Fir::zeros(self.patches.len(), self.layout.channels, self.taps);
        let (mut fft, mut missing) = (Fft::new(self.layout.size()), Matrices::zeros(1, self.layout.channels, bins));
        for &row in rows {
            for (channel, missing) in missing.entries_mut().enumerate() {
                let response = fft.inverse_of(whole.entry(row, channel));
                response.rotate_right(self.delay);
                response.iter_mut().for_each(|tap| *tap *= (self.layout.size() as f32).recip());
                response[..self.taps].swap_with_slice(fir.response_mut(row, channel));
                missing.copy_from_slice(&fft.forward()[..bins]);
            }
            // A row that gives next to nothing is held to the standard of a soft talker.
            let power = power(row).max(0.1 * loudest);
            let wanted = self.folded(&missing.times(&covariance), Complex::conj);
            let patch = std::mem::take(&mut self.patches[row]);
            self.patches[row] = self.solve(patch, wanted, [&gram, &inverse], LEAST_PROGRESS * power);
            for (channel, knots) in self.patches[row].chunks_exact(self.knots).enumerate() {
                let response = fir.response_mut(row, channel);
                for (offset, weight) in self.spline.iter().enumerate() {
                    let taps = response[offset..].iter_mut().step_by(self.spacing);
                    taps.zip(knots).for_each(|(tap, knot)| *tap += weight * knot);
                }
            }
        }
        fir
    }

    /// `spectra` as the knots see them: times a function of the spline's spectrum, and with the first alias added.
    fn folded(&self, spectra: &Matrices, factor: impl Fn(&Complex) -> Complex) -> Matrices {
        let size = self.layout.size() / self.spacing;
        let factors: Vec<Complex> = self.spline_spectrum[..spectra.bins].iter().map(factor).collect();
        let mut folded = Matrices::zeros(spectra.rows, spectra.columns, size / 2 + 1);
        for (to, from) in folded.entries_mut().zip(spectra.entries()) {
            spectrum::add_product(to, from, &factors);
            let aliases = from.iter().zip(&factors).skip(size / 2);
            to.iter_mut().rev().zip(aliases).for_each(|(to, (a, b))| *to += (a * b).conj());
        }
        folded
    }

    /// Improves `patch` towards the solution of patch × gram = wanted over its knots, until steps gain under `least`.
    fn solve(
        &self,
        mut patch: Vec<f32>,
        mut wanted: Matrices,
        [gram, inverse]: [&Matrices; 2],
        least: f32,
    ) -> Vec<f32> {
        let fft = &mut Fft::new(self.layout.size() / self.spacing);
        // A sum over knots is one over both halves of the spectrum.
        let least = least * 2.0 / fft.signal.len() as f32;
        wanted.add(-1.0, &self.spectra_of(&patch, fft).times(gram));
        let mut residual = self.knots_of(&wanted, fft);
        let (mut direction, mut last_slope, mut progress) =
            (vec![0.0; patch.len()], f32::INFINITY, FIRST_PROGRESS * least);
        for _ in 0..MOST_STEPS {
            let mut next = self.knots_of(&self.spectra_of(&residual, fft).times(inverse), fft);
            let slope = spectrum::dot(&residual, &next);
            spectrum::add_scaled(&mut next, slope / last_slope, &direction);
            (direction, last_slope) = (next, slope);
            let image = self.knots_of(&self.spectra_of(&direction, fft).times(gram), fft);
            let length = slope / spectrum::dot(&direction, &image);
            if !(length.is_finite() && length > 0.0) {
                break;
            }
            spectrum::add_scaled(&mut patch, length, &direction);
            spectrum::add_scaled(&mut residual, -length, &image);
            progress += PROGRESS_STEP * (length * slope - progress);
            if progress < least {
                break;
            }
        }
        patch
    }

    fn spectra_of(&self, patch: &[f32], fft: &mut Fft) -> Matrices {
        let mut spectra = Matrices::zeros(1, self.layout.channels, fft.spectrum.len());
        for (entry, knots) in spectra.entries_mut().zip(patch.chunks_exact(self.knots)) {
            fft.signal[..self.knots].copy_from_slice(knots);
            fft.signal[self.knots..].fill(0.0);
            entry.copy_from_slice(fft.forward());
        }
        spectra
    }

    fn knots_of(&self, spectra: &Matrices, fft: &mut Fft) -> Vec<f32> {
        let (scale, mut patch) = ((fft.signal.len() as f32).recip(), Vec::with_capacity(spectra.columns * self.knots));
        spectra.entries().for_each(|entry| patch.extend(fft.inverse_of(entry)[..self.knots].iter().map(|x| x * scale)));
        patch
    }

    /// The lowest `bins` of the response of `filter`, without its delay.
    pub fn response(&self, filter: &Filter, bins: usize) -> Matrices {
        let (mut response, mut fft) =
            (Matrices::zeros(filter.sources(), filter.channels(), bins), Fft::new(self.layout.size()));
        for (index, entry) in response.entries_mut().enumerate() {
            let (source, channel) = (index / filter.channels(), index % filter.channels());
            match filter {
                Filter::Gains(gains) => entry.fill(gains[(source, channel)].into()),
                Filter::Fir(fir) | Filter::TwoStage(TwoStage { fir, .. }) => {
                    fft.signal.fill(0.0);
                    spectrum::add_scaled(&mut fft.signal, 1.0, fir.response(source, channel));
                    fft.signal.rotate_left(self.delay);
                    entry.copy_from_slice(&fft.forward()[..bins]);
                }
                Filter::Cleaned(_) => return self.response(filter.unmixing(), bins),
            }
        }
        response
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tap_in_the_future_is_predicted_where_the_signal_allows_it() {
        let config = Config { latency_ms: 0.0, ..Config::new(2, 8000) };
        let layout = Layout::new(&config, false);
        let (mut causal, bins) = (Causal::new(layout, &config), layout.bins());
        let mut ahead = Matrices::selection(&[0, 1], 2, bins);
        let turn = |bin: usize| Complex::cis(2.0 * std::f32::consts::TAU * bin as f32 / layout.size() as f32);
        ahead.entry_mut(0, 0).iter_mut().enumerate().for_each(|(bin, value)| *value = turn(bin));
        // Nothing above 500 Hz, so two samples ahead follow from the past.
        let mut covariance = Matrices::selection(&[0, 1], 2, bins);
        covariance.entries_mut().for_each(|entry| entry[bins / 8..].iter_mut().for_each(|value| *value *= 1e-4));
        let fir = causal.fit(&ahead, &[0], covariance);
        let response = causal.response(&Filter::Fir(causal.assemble(&[Some(&fir), None], &[0, 1])), bins);
        assert!((100..bins / 10).all(|bin| (response.entry(0, 0)[bin] - turn(bin)).norm() < 0.1));
        assert!(response.entry(1, 1).iter().all(|value| (value - 1.0).norm() < 1e-4));
    }

    #[test]
    fn a_band_that_was_empty_is_not_made_to_roar() {
        let config = Config { latency_ms: 0.0, ..Config::new(2, 8000) };
        let layout = Layout::new(&config, false);
        let (mut causal, bins) = (Causal::new(layout, &config), layout.bins());
        let mut ahead = Matrices::selection(&[0, 1], 2, bins);
        let turn = |bin: usize| Complex::cis(40.0 * std::f32::consts::TAU * bin as f32 / layout.size() as f32);
        ahead.entry_mut(0, 0).iter_mut().enumerate().for_each(|(bin, value)| *value = turn(bin));
        // Nothing below 60 Hz. The louder the filter is there, the further ahead it can see elsewhere.
        let mut covariance = Matrices::selection(&[0, 1], 2, bins);
        covariance.entries_mut().for_each(|entry| entry[..120].fill(Complex::ZERO));
        let fir = causal.fit(&ahead, &[0], covariance);
        let loudest = causal.response(&Filter::Fir(fir), 120).entry(0, 0).iter().map(|x| x.norm()).fold(0.0, f32::max);
        assert!(loudest < 10.0, "{loudest}");
    }
}
