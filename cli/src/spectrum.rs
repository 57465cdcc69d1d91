//! Short-time spectra of audio, and how much those of several tracks overlap.

use std::{f32::consts::PI, sync::Arc};

use realfft::{RealFftPlanner, RealToComplex};

/// The least length of a window, in milliseconds: enough to show a voice's harmonics.
const WINDOW_MS: usize = 32;
/// Less than this, −60 dB, is as good as none.
const LEAST_OVERLAP: f64 = 1e-6;

pub struct Spectrum {
    window: Vec<f32>,
    fft: Arc<dyn RealToComplex<f32>>,
}

impl Spectrum {
    pub fn new(rate: u32) -> Self {
        let frames = (WINDOW_MS * rate as usize / 1000).next_power_of_two();
        let window = (0..frames).map(|t| 4.0 * (PI * t as f32 / frames as f32).sin().powi(2) / frames as f32).collect();
        Self { window, fft: RealFftPlanner::new().plan_fft_forward(frames) }
    }

    /// The length of a window.
    pub fn frames(&self) -> usize {
        self.window.len()
    }

    /// The amplitude in each bin of the window that `samples` begin. A full-scale tone gives 1.
    pub fn amplitudes(&mut self, samples: impl Iterator<Item = f32>) -> Vec<f32> {
        let (mut windowed, mut bins) = (self.fft.make_input_vec(), self.fft.make_output_vec());
        windowed.iter_mut().zip(samples.zip(&self.window)).for_each(|(y, (x, w))| *y = x * w);
        self.fft.process(&mut windowed, &mut bins).expect("sized by the plan");
        bins.iter().map(|bin| bin.norm_sqr().sqrt()).collect()
    }
}

/// How much several tracks sound at the same time and frequency: the mean of |Yₖ||Yₗ| over the pairs of tracks, against
/// that of |Yₖ|². It needs no ground truth. Copies give 0 dB, and bleed raises it.
pub struct Overlap {
    spectrum: Spectrum,
    tracks: usize,
    pending: Vec<f32>,
    /// Of |Yₖ||Yₗ|, and of |Yₖ|² as many times.
    sums: [f64; 2],
}

impl Overlap {
    pub fn new(tracks: usize, rate: u32) -> Self {
        Self { spectrum: Spectrum::new(rate), tracks, pending: Vec::new(), sums: [0.0; 2] }
    }

    pub fn push(&mut self, interleaved: &[f32]) {
        self.pending.extend_from_slice(interleaved);
        let length = self.spectrum.frames() * self.tracks;
        for window in self.pending.chunks_exact(length) {
            let (mut sums, mut own) = (vec![0.0; self.spectrum.frames() / 2], 0.0);
            for track in 0..self.tracks {
                let amplitudes = self.spectrum.amplitudes(window[track..].iter().step_by(self.tracks).copied());
                // The first two bins hold any offset.
                for (sum, &amplitude) in sums.iter_mut().zip(&amplitudes).skip(2) {
                    *sum += f64::from(amplitude);
                    own += f64::from(amplitude).powi(2);
                }
            }
            self.sums[0] += sums.iter().map(|sum| sum * sum).sum::<f64>() - own;
            self.sums[1] += own * (self.tracks - 1) as f64;
        }
        self.pending.drain(..self.pending.len() / length * length);
    }

    /// The overlap of all that was pushed, in dB. NaN for silence or a single track.
    pub fn db(&self) -> f64 {
        10.0 * (self.sums[0] / self.sums[1] + LEAST_OVERLAP).log10()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_at_a_tenth_overlaps_by_twice_that() {
        let mut overlap = Overlap::new(2, 8000);
        let frames: Vec<f32> =
            unbraid::measure::speech_like(1, 8000, 24_000).iter().flat_map(|&x| [x, 0.1 * x]).collect();
        frames.chunks(2 * 333).for_each(|block| overlap.push(block));
        assert!((overlap.db() - 10.0 * (0.2f64 / 1.01).log10()).abs() < 1e-3);
    }
}
