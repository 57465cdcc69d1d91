//! A short-time transform that analyses a long window and synthesises only its newest part (Mauler and Martin 2007).

use crate::numerics::{
    lanes::Phasors,
    spectrum::{self, Fft, LANES, vectorised},
};

/// The top of the band that is corrected, in Hz. Nothing above it is heard or learnt.
const TOP_HZ: usize = 24_000;

pub struct Transform {
    fft: Fft,
    /// Scaled so that white noise has its variance as the power of each bin.
    analysis: Vec<f32>,
    /// For the newest samples alone.
    synthesis: Vec<f32>,
}

impl Transform {
    /// Analyses `size` samples and synthesises the newest `length`, an even multiple of `hop`.
    pub fn new(size: usize, length: usize, hop: usize) -> Self {
        let (rising, short) = (spectrum::hann(2 * size - length), spectrum::hann(length));
        let squares = [&rising[..size - length / 2], &short[length / 2..]].concat();
        let scale = spectrum::sum(&squares).recip();
        let analysis: Vec<f32> = squares.iter().map(|square| (square * scale).sqrt()).collect();
        let scale = 2.0 * hop as f32 / (length * size) as f32;
        let synthesis = short.iter().zip(&analysis[size - length..]).map(|(w, a)| w * scale / a.max(1e-12)).collect();
        Self { fft: Fft::new(size), analysis, synthesis }
    }

    /// The groups of bins that are corrected in a spectrum of `size` samples at `rate`.
    pub fn groups(size: usize, rate: u32) -> usize {
        (size / 2).min(TOP_HZ * size / rate as usize) / LANES + 1
    }

    /// Writes the spectrum of `signal` less `offset` to every `stride`th group of `spectra`.
    pub fn analyse(&mut self, signal: &[f32], offset: f32, spectra: &mut [Phasors], stride: usize) {
        vectorised! {
            for ((to, from), window) in self.fft.signal.iter_mut().zip(signal).zip(&self.analysis) {
                *to = (from - offset) * window;
            }
        }
        self.fft.forward_to_groups(spectra, stride);
    }

    /// Adds to `sum` the newest samples of the signal whose spectrum is every `stride`th group of `spectra`.
    pub fn synthesise(&mut self, spectra: &[Phasors], stride: usize, sum: &mut [f32]) {
        let newest = self.analysis.len() - self.synthesis.len();
        spectrum::add_product(sum, &self.fft.inverse_of_groups(spectra, stride)[newest..], &self.synthesis);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_round_trip_gives_the_signal_back() {
        let signal: Vec<f32> = (0..2000).map(|n| (n as f32 * 0.37).sin() + (n % 7) as f32).collect();
        for (size, length, hop) in [(256, 44, 22), (256, 256, 64)] {
            let (mut transform, mut sum) = (Transform::new(size, length, hop), vec![0.0; signal.len()]);
            let mut spectrum = vec![Phasors::ZERO; Transform::groups(size, 8000)];
            for end in (size..signal.len()).step_by(hop) {
                transform.analyse(&signal[end - size..], 0.0, &mut spectrum, 1);
                transform.synthesise(&spectrum, 1, &mut sum[end - length..]);
            }
            assert!((size..signal.len() - 2 * size).all(|n| (sum[n] - signal[n]).abs() < 1e-4), "{length} of {size}");
        }
    }
}
