//! Short-time spectra of audio.

use std::{f32::consts::PI, sync::Arc};

use realfft::{RealFftPlanner, RealToComplex};

/// The least length of a window, in milliseconds: enough to show a voice's harmonics.
const WINDOW_MS: usize = 32;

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
