//! Finds the causal FIR whose output is nearest to that of a two-sided filter, delayed by the latency.
//!
//! The FIR is the filter's causal part plus a patch, which makes up for the missing future from the past where the
//! signal allows it. The patch minimises (h − w) C (h − w)ᴴ summed over the bins, for each row, and is found by
//! conjugate gradients with C⁻¹ as the preconditioner. Nearly all that it can gain lies at low frequencies and early lags,
//! so it is a short line through a knot every few taps, which keeps it causal and makes its transforms short.

use super::toeplitz;
use crate::{
    config::Config,
    learn::statistics::{blocks::floored, layout::Layout},
    model::{Filter, Fir, TwoStage, max_fir_taps},
    numerics::{
        Covariances, Matrices,
        spectrum::{self, Complex, Fft, LANES, vectorised},
        table::upper_pairs,
    },
};

/// The least rate of the patch's knots, in Hz.
const KNOT_HZ: f32 = 8000.0;
/// How many times shorter than a block its transforms are. It fills half of one, a quarter of a second.
const SHORTER: usize = 4;
/// The share by which the covariance is loaded, so that the fit does not lean on what a few seconds happened to lack.
const LOADING: f32 = 1e-4;
/// The power that is added to each bin, as a share of a channel's mean: everywhere, and in the rumble.
/// Otherwise the patch is free to have a huge gain in a band that was empty, and a bump or a plosive would roar.
const FLOOR: f32 = 1e-5;
const RUMBLE: f32 = 0.1;
/// The bins over which the preconditioner is smoothed: it should ring for less than the patch's length.
const PRECONDITIONER_REACH: usize = 8;
/// A fit ends when its steps take less than this share of the output's power off the error.
const LEAST_PROGRESS: f32 = 2e-5;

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
        let knots = (taps.min(layout.size() / SHORTER / 2) - spline.len()) / spacing;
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
    pub fn fit(&mut self, whole: &Matrices, rows: &[usize], covariance: Covariances) -> Fir {
        if rows.is_empty() {
            return Fir::zeros(self.patches.len(), self.layout.channels, self.taps);
        }
        let bins = self.bins().min(covariance.groups() * LANES).min(whole.bins);
        let covariance = floored(covariance.regularised(LOADING), self.layout, FLOOR, RUMBLE);
        let [gram, smoothed] = self.grams(&covariance, bins);
        let filter = Matrices::stack_low(rows.iter().map(|&row| (whole, row)), bins);
        let outputs = covariance.behind(&filter);
        let powers: Vec<f32> =
            (0..rows.len()).map(|row| spectrum::real_dot(outputs.row(row), filter.row(row))).collect();
        // A row that gives next to nothing is held to the standard of a soft talker.
        let soft = 0.1 * powers.iter().copied().fold(0.0, f32::max);

        let (channels, size) = (self.layout.channels, self.layout.size());
        let (mut fir, mut fft, mut missing) =
            (Fir::zeros(self.patches.len(), channels, self.taps), Fft::new(size), outputs);
        for (index, missing) in missing.entries_mut().enumerate() {
            let (row, channel) = (rows[index / channels], index % channels);
            let response = fft.inverse_of(whole.entry(row, channel));
            response.rotate_right(self.delay);
            spectrum::add_scaled(fir.response_mut(row, channel), (size as f32).recip(), response);
            response[..self.taps].fill(0.0);
            spectrum::set_scaled(missing, (size as f32).recip(), fft.forward());
        }
        covariance.multiply(&mut missing);

        let patches = rows.iter().map(|&row| std::mem::take(&mut self.patches[row])).collect();
        // A sum over knots is one over both halves of the spectrum.
        let least: Vec<f32> =
            powers.iter().map(|power| LEAST_PROGRESS * power.max(soft) * 2.0 / (size / self.spacing) as f32).collect();
        let (mut folder, mut wanted) = (Fft::new(size / self.spacing), vec![Vec::new(); rows.len()]);
        for (index, entry) in missing.entries_mut().enumerate() {
            let scale = (folder.signal.len() as f32).recip();
            vectorised! { entry.iter_mut().zip(&self.spline_spectrum).for_each(|(value, spline)| *value *= spline.conj() * scale) }
            fold(entry, &mut folder.spectrum);
            wanted[index / channels].extend_from_slice(&folder.inverse()[..self.knots]);
        }
        let patches =
            toeplitz::solve(patches, wanted, size / self.spacing / SHORTER, [&gram, &smoothed.inverse()], &least);
        for (&row, patch) in rows.iter().zip(patches) {
            for (channel, knots) in patch.chunks_exact(self.knots).enumerate() {
                let response = fir.response_mut(row, channel);
                for (offset, weight) in self.spline.iter().enumerate() {
                    let taps = response[offset..].chunks_mut(self.spacing);
                    taps.zip(knots).for_each(|(taps, knot)| taps[0] += weight * knot);
                }
            }
            self.patches[row] = patch;
            trim(&mut fir, row);
        }
        fir
    }

    /// The lowest `bins` of `covariance` as the knots see them, over the bins of the patch's transform: with exactly the
    /// lags between two knots, and smoothed.
    fn grams(&self, covariance: &Covariances, bins: usize) -> [Covariances; 2] {
        let (size, channels) = (self.layout.size() / self.spacing, covariance.size);
        let (mut long, mut short) = (Fft::new(size), Fft::new(size / SHORTER));
        let [mut exact, mut smoothed] = [(); 2].map(|()| Matrices::zeros(channels, channels, short.spectrum.len()));
        let (mut entry, mut powers) = (vec![Complex::ZERO; bins], vec![0.0; bins]);
        spectrum::power(&mut powers, &self.spline_spectrum);
        for (a, b) in upper_pairs(channels) {
            covariance.entry([a, b], &mut entry);
            spectrum::multiply(&mut entry, &powers);
            fold(&entry, &mut long.spectrum);
            let (lags, (past, future)) = (long.inverse(), short.signal.split_at_mut(size / SHORTER / 2));
            spectrum::set_scaled(past, (size as f32).recip(), lags);
            spectrum::set_scaled(future, (size as f32).recip(), &lags[size - future.len()..]);
            short.forward_into(exact.entry_mut(a, b));
            spectrum::smooth(&mut long.spectrum, PRECONDITIONER_REACH);
            smoothed.entry_mut(a, b).iter_mut().zip(long.spectrum.chunks(SHORTER)).for_each(|(to, from)| *to = from[0]);
        }
        [&exact, &smoothed].map(Covariances::packed)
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
                    if spectrum::peak(fir.response(source, channel)) == 0.0 {
                        continue;
                    }
                    fft.signal.fill(0.0);
                    spectrum::add_scaled(&mut fft.signal, 1.0, fir.response(source, channel));
                    fft.signal.rotate_left(self.delay);
                    fft.forward_into(entry);
                }
                Filter::Cleaned(_) => return self.response(filter.unmixing(), bins),
            }
        }
        response
    }
}

/// Silences the end of a `row` that has next to no energy, which spares the convolver about a third of its work.
fn trim(fir: &mut Fir, row: usize) {
    /// The share of the energy that may go, and the taps that go together.
    const FAINT: f32 = 1e-5;
    const PIECE: usize = 256;
    let mut energies = vec![0.0; fir.taps().div_ceil(PIECE)];
    for channel in 0..fir.channels() {
        let pieces = fir.response(row, channel).chunks(PIECE);
        energies.iter_mut().zip(pieces).for_each(|(energy, taps)| *energy += spectrum::dot(taps, taps));
    }
    let mut spare = FAINT * spectrum::sum(&energies);
    let is_needed = |energy: &f32| {
        spare -= energy;
        spare < 0.0
    };
    let length = energies.iter().rposition(is_needed).map_or(0, |last| fir.taps().min((last + 1) * PIECE));
    (0..fir.channels()).for_each(|channel| fir.response_mut(row, channel)[length..].fill(0.0));
}

/// Writes to `folded` what is left of `spectrum` at a lower rate: each bin with its first alias added.
fn fold(spectrum: &[Complex], folded: &mut [Complex]) {
    let half = folded.len() - 1;
    folded.copy_from_slice(&spectrum[..=half]);
    vectorised! { folded.iter_mut().rev().zip(&spectrum[half..]).for_each(|(own, alias)| *own += alias.conj()) }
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
        let fir = causal.fit(&ahead, &[0], Covariances::packed(&covariance));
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
        let fir = causal.fit(&ahead, &[0], Covariances::packed(&covariance));
        let loudest = causal.response(&Filter::Fir(fir), 120).entry(0, 0).iter().map(|x| x.norm()).fold(0.0, f32::max);
        assert!(loudest < 10.0, "{loudest}");
    }
}
