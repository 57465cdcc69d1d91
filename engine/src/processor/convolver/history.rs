//! The recent input, a channel at a time.

use crate::processor::layout::TICK;

/// A ring per channel, stored twice over so that any window of it is one slice.
pub(super) struct History {
    /// A power of two, so that frame numbers may wrap.
    frames: usize,
    samples: Vec<f32>,
}

impl History {
    /// Keeps at least the last `frames`. Before the first frame there is silence.
    pub fn new(channels: usize, frames: usize) -> Self {
        let frames = frames.next_power_of_two();
        // Each is written, so that no callback is the first to touch a page.
        Self { frames, samples: (0..2 * frames * channels).map(|_| std::hint::black_box(0.0)).collect() }
    }

    pub fn clear(&mut self) {
        self.samples.fill(0.0);
    }

    /// Stores the first `count` frames from number `start` on. They must not cross a multiple of the ring's length.
    pub fn write(&mut self, start: usize, channels: &[[f32; TICK]], count: usize) {
        let at = start & (self.frames - 1);
        for (ring, channel) in self.samples.chunks_exact_mut(2 * self.frames).zip(channels) {
            ring[at..][..count].copy_from_slice(&channel[..count]);
            ring[at + self.frames..][..count].copy_from_slice(&channel[..count]);
        }
    }

    /// `length` samples that begin `back` frames before number `now`. Those not yet written are stale, but finite.
    pub fn window(&self, channel: usize, now: usize, back: usize, length: usize) -> &[f32] {
        &self.samples[2 * self.frames * channel + (now.wrapping_sub(back) & (self.frames - 1))..][..length]
    }
}
