//! Stretches of several signals, and their convolution with a matrix of FIRs.

use std::ops::Range;

use crate::{
    model::{Delay, Fir},
    numerics::spectrum::{self, Complex, Fft, fast_size},
    processor::fractional::Interpolator,
};

/// One or more signals of one length.
#[derive(Clone)]
pub struct Signals(pub Vec<Vec<f32>>);

impl Signals {
    pub fn zeros(channels: usize, frames: usize) -> Self {
        Self(vec![vec![0.0; frames]; channels])
    }

    pub fn deinterleaved(samples: &[f32], channels: usize) -> Self {
        Self((0..channels).map(|index| samples.chunks_exact(channels).map(|frame| frame[index]).collect()).collect())
    }

    pub fn interleaved(&self, frames: Range<usize>) -> Vec<f32> {
        let mut samples = vec![0.0; frames.len() * self.0.len()];
        for (index, signal) in self.0.iter().enumerate() {
            let pairs = samples.chunks_exact_mut(self.0.len()).zip(&signal[frames.clone()]);
            pairs.for_each(|(frame, &sample)| frame[index] = sample);
        }
        samples
    }

    /// The first so many `channels`, and the rest.
    pub fn split(mut self, channels: usize) -> (Self, Self) {
        let rest = self.0.split_off(channels);
        (self, Self(rest))
    }

    pub fn frames(&self) -> usize {
        self.0[0].len()
    }

    pub fn last(&self, frames: usize) -> Self {
        Self(self.0.iter().map(|signal| signal[signal.len() - frames..].to_vec()).collect())
    }

    pub fn is_silent(&self) -> bool {
        self.0.iter().flatten().all(|&sample| sample == 0.0)
    }

    /// The mean square of these `frames`, summed over the signals.
    pub fn power(&self, frames: Range<usize>) -> f32 {
        let energy = |signal: &Vec<f32>| spectrum::dot(&signal[frames.clone()], &signal[frames.clone()]);
        self.0.iter().map(energy).sum::<f32>() / frames.len() as f32
    }

    /// Appends `newer`, and drops as much from the start.
    pub fn slide(&mut self, newer: &Self) {
        for (signal, newer) in self.0.iter_mut().zip(&newer.0) {
            signal.drain(..newer.len());
            signal.extend(newer);
        }
    }

    /// The last so many `frames` once delayed, where `delay` is that just after the last of them.
    pub fn delayed(&self, delay: Delay, frames: usize) -> Self {
        let (interpolator, length) = (Interpolator::new(), self.frames());
        let delayed = |signal: &Vec<f32>| {
            let value = |back| interpolator.delayed(&signal[..=length - back], delay.after(-(back as f64)).frames);
            (1..=frames).rev().map(value).collect()
        };
        Self(self.0.iter().map(delayed).collect())
    }

    /// These signals less `fir` ∗ `inputs`, by overlap-save. The inputs end with them, and start the FIR's length earlier.
    pub fn less(mut self, fir: &Fir, inputs: &Self) -> Self {
        let (taps, frames) = (fir.taps(), self.frames());
        let size = fast_size(taps + frames.min(3 * taps));
        let (mut fft, first) = (Fft::new(size), inputs.frames() - frames - taps);
        let transform = |fft: &mut Fft, samples: &[f32], spectrum: &mut Vec<Complex>| {
            let (filled, rest) = fft.signal.split_at_mut(samples.len().min(size));
            filled.copy_from_slice(&samples[..filled.len()]);
            rest.fill(0.0);
            (*fft.forward()).clone_into(spectrum);
        };
        let mut responses = vec![Vec::new(); fir.sources() * fir.channels()];
        for ((output, input), response) in fir.entries().zip(&mut responses) {
            transform(&mut fft, fir.response(output, input), response);
        }
        let mut spectra = vec![Vec::new(); fir.channels()];
        for start in (0..frames).step_by(size - taps) {
            for (input, spectrum) in inputs.0.iter().zip(&mut spectra) {
                transform(&mut fft, &input[first + start..], spectrum);
            }
            for (signal, row) in self.0.iter_mut().zip(responses.chunks(fir.channels())) {
                fft.spectrum.fill(Complex::ZERO);
                row.iter().zip(&spectra).for_each(|(h, x)| spectrum::add_product(&mut fft.spectrum, h, x));
                spectrum::add_scaled(&mut signal[start..], -1.0 / size as f32, &fft.inverse()[taps..]);
            }
        }
        self
    }
}
