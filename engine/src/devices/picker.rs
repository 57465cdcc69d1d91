//! Some of a device's channels.

use super::MAX_CALLBACK_FRAMES;

/// Copies some channels out of a callback's frames, without allocating.
pub struct Picker {
    channels: Vec<usize>,
    picked: Vec<f32>,
}

impl Picker {
    /// For these channels, counted from 0, in this order.
    pub fn new(channels: Vec<usize>) -> Self {
        Self { picked: vec![0.0; MAX_CALLBACK_FRAMES * channels.len()], channels }
    }

    /// The picked channels of frames that are `width` wide.
    ///
    /// # Panics
    /// If there are more than [`MAX_CALLBACK_FRAMES`], or they lack one of the channels.
    pub fn pick(&mut self, samples: &[f32], width: usize) -> &[f32] {
        let picked = &mut self.picked[..samples.len() / width * self.channels.len()];
        for (frame, picked) in samples.chunks_exact(width).zip(picked.chunks_exact_mut(self.channels.len())) {
            picked.iter_mut().zip(&self.channels).for_each(|(sample, &channel)| *sample = frame[channel]);
        }
        picked
    }
}
