//! The amount and the bypass, for a callback.

use super::{kept, reference::Reference};
use crate::{config::Config, processor::sanitize};

/// A change of either control takes no longer than this, in seconds.
const FADE_SECONDS: f32 = 0.02;

/// Puts some of the bleed back into the tracks of a [`Processor`](crate::Processor), or the microphones in their place.
///
/// At a steady amount its samples are those of [`Bleed`](super::Bleed). Only [`Amount::new`] allocates.
pub struct Amount {
    channels: usize,
    references: Vec<Reference>,
    /// The last frames of the microphones, as many as the delay and one, in a circle.
    line: Vec<f32>,
    /// The frames since the start or a reset.
    frames: usize,
    /// The share of the bleed that is put back, and that of the microphones in the output: now, and as wanted.
    shares: [f32; 2],
    wanted: [f32; 2],
    step: f32,
}

impl Amount {
    /// For tracks that lag their microphones by [`Config::delay_frames`]. At first it changes nothing.
    pub fn new(config: &Config) -> Self {
        Self {
            channels: config.channels,
            references: (0..config.sources).map(|own| Reference::new(own, config.channels, config.rate)).collect(),
            line: vec![0.0; (config.delay_frames() + 1) * config.channels],
            frames: 0,
            shares: [0.0; 2],
            wanted: [0.0; 2],
            step: (FADE_SECONDS * config.rate as f32).recip(),
        }
    }

    /// Fades to lowering no bleed by more than `amount_db`, and with `bypass` to giving each track the microphone of its
    /// number. Before the first frame there is no fade.
    pub fn set(&mut self, amount_db: Option<f64>, bypass: bool) {
        self.wanted = [kept(amount_db), bypass.into()];
        if self.frames == 0 {
            self.shares = self.wanted;
        }
    }

    /// Forgets the audio so far, as [`Processor::reset`](crate::Processor::reset) does.
    pub fn reset(&mut self) {
        self.line.fill(0.0);
        self.frames = 0;
    }

    /// Takes the interleaved frames that the processor was given, and changes those that it gave.
    pub fn process(&mut self, microphones: &[f32], tracks: &mut [f32]) {
        let (channels, slots) = (self.channels, self.line.len() / self.channels);
        for (heard, tracks) in microphones.chunks_exact(channels).zip(tracks.chunks_exact_mut(self.references.len())) {
            let newest = &mut self.line[self.frames % slots * channels..][..channels];
            newest.copy_from_slice(heard);
            sanitize(newest);
            self.frames += 1;
            for (share, wanted) in self.shares.iter_mut().zip(self.wanted) {
                *share = wanted.clamp(*share - self.step, *share + self.step);
            }
            let (aligned, [kept, bypassed]) = (&self.line[self.frames % slots * channels..][..channels], self.shares);
            for (own, (sample, reference)) in tracks.iter_mut().zip(&mut self.references).enumerate() {
                if self.frames >= slots {
                    *sample += kept * (reference.next(aligned, *sample) - *sample);
                }
                *sample = (1.0 - bypassed) * *sample + bypassed * aligned.get(own).unwrap_or(&0.0);
            }
        }
    }
}
