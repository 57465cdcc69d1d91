//! Ranks separations without ground truth.

use crate::numerics::spectrum::{Fft, hann};

/// The least length of a window, in milliseconds: enough to show a voice's harmonics.
const WINDOW_MS: usize = 32;
/// Less than this, −60 dB, is as good as none.
const LEAST_OVERLAP: f64 = 1e-6;

/// How much several tracks sound at the same time and frequency: the mean of |Yₖ||Yₗ| over the pairs of tracks, against
/// that of |Yₖ|². It needs no ground truth. Copies give 0 dB, and bleed raises it.
pub struct Overlap {
    fft: Fft,
    window: Vec<f32>,
    tracks: usize,
    pending: Vec<f32>,
    /// Of |Yₖ||Yₗ|, and of |Yₖ|² as many times.
    sums: [f64; 2],
}

impl Overlap {
    pub fn new(tracks: usize, rate: u32) -> Self {
        let size = (WINDOW_MS * rate as usize / 1000).next_power_of_two();
        Self { fft: Fft::new(size), window: hann(size), tracks, pending: Vec::new(), sums: [0.0; 2] }
    }

    pub fn push(&mut self, interleaved: &[f32]) {
        self.pending.extend_from_slice(interleaved);
        let length = self.window.len() * self.tracks;
        for window in self.pending.chunks_exact(length) {
            let (mut sums, mut own) = (vec![0.0; self.window.len() / 2], 0.0);
            for track in 0..self.tracks {
                let samples = window[track..].iter().step_by(self.tracks).zip(&self.window);
                self.fft.signal.iter_mut().zip(samples).for_each(|(slot, (x, w))| *slot = x * w);
                // The first two bins hold any offset.
                for (sum, bin) in sums.iter_mut().zip(self.fft.forward()).skip(2) {
                    let power = f64::from(bin.norm_sqr());
                    *sum += power.sqrt();
                    own += power;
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
            crate::measure::speech_like(1, 8000, 24_000).iter().flat_map(|&x| [x, 0.1 * x]).collect();
        frames.chunks(2 * 333).for_each(|block| overlap.push(block));
        assert!((overlap.db() - 10.0 * (0.2f64 / 1.01).log10()).abs() < 1e-3);
    }
}
