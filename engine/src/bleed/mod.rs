//! How much bleed each track had and how much went, without ground truth; and a limit on how much goes.
//!
//! A track is its source as one microphone hears it. That microphone less the track is what was taken out: the other
//! talkers, and noise. Its level is the bleed that there was, and adding some of it back leaves some room.
//!
//! ```
//! use unbraid::{Config, bleed::Bleed, measure::{Room, Scene, speech_like}, offline};
//!
//! let voices = [1, 2].map(|seed| speech_like(seed, 8000, 80_000));
//! let scene = Scene::convolved(&voices, &Room::around_a_table(2, 2).responses(8000), 8000);
//! let (config, mut sources) = (Config::new(2, 8000), Vec::new());
//! offline::separate(&config, &offline::Interleaved { samples: &scene.mixture, channels: 2 }, &mut sources, false)?;
//!
//! let mut bleed = Bleed::new(&config, Some(6.0));
//! bleed.process(&scene.mixture, &mut sources);
//! let levels = bleed.tracks()[0].levels.expect("the track was separated");
//! assert!((5.0..=6.0).contains(&(levels.before_db - levels.after_db)));
//! # Ok::<(), offline::SeparateError>(())
//! ```

mod amount;
mod meter;
mod reference;

use serde::Serialize;

use crate::{config::Config, processor::sanitize};
pub use amount::Amount;
use meter::Meter;
use reference::Reference;

/// Compares the tracks with the microphones as they pass, in bounded memory and whatever the size of the blocks.
pub struct Bleed {
    channels: usize,
    /// The share of the bleed's amplitude that is put back.
    kept: f32,
    /// Samples of the microphones whose sources have not come yet.
    waiting: Vec<f32>,
    tracks: Vec<(Reference, Meter)>,
}

/// What became of one track's bleed.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TrackBleed {
    /// The microphone at which the track gives its source, counted from 0.
    pub microphone: usize,
    /// False if the track holds next to nothing, as a spare one does.
    pub has_voice: bool,
    /// Over the whole recording. None if the track is that microphone unchanged, or has no voice.
    pub levels: Option<Levels>,
    /// The same over time, each at its middle in seconds, and still against the voice's mean over the whole recording.
    pub over_time: Vec<(f64, Levels)>,
}

/// The power of all but a track's own voice, in dB against that voice. Negated, each estimates an SI-SDR.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Levels {
    /// At the microphone.
    pub before_db: f64,
    /// In the track. Damage to the voice counts too.
    pub after_db: f64,
}

impl Bleed {
    /// With `amount_db`, no bleed is lowered by more than that.
    pub fn new(config: &Config, amount_db: Option<f64>) -> Self {
        let track = |own| (Reference::new(own, config.channels, config.rate), Meter::new(config.rate));
        Self {
            channels: config.channels,
            kept: kept(amount_db),
            waiting: Vec::new(),
            tracks: (0..config.sources).map(track).collect(),
        }
    }

    /// Takes the next interleaved frames of the microphones and of the aligned sources, which may come later but not
    /// sooner. The sources change only if there is an amount.
    pub fn process(&mut self, microphones: &[f32], sources: &mut [f32]) {
        let (known, stride) = (self.waiting.len(), self.tracks.len());
        self.waiting.extend_from_slice(microphones);
        sanitize(&mut self.waiting[known..]);
        let count = (sources.len() / stride * self.channels).min(self.waiting.len());
        for (index, (reference, meter)) in self.tracks.iter_mut().enumerate() {
            let frames = self.waiting[..count].chunks_exact(self.channels).zip(sources.chunks_exact_mut(stride));
            meter.observe(frames.map(|(microphones, sources)| {
                let track = sources[index];
                let removed = reference.next(microphones, track) - track;
                if self.kept > 0.0 {
                    sources[index] += self.kept * removed;
                }
                [track, removed]
            }));
        }
        self.waiting.drain(..count);
    }

    /// The estimates so far, for each track.
    pub fn tracks(&self) -> Vec<TrackBleed> {
        let track = |(reference, meter): &(Reference, Meter)| {
            let (levels, over_time) = meter.levels(self.kept.into());
            TrackBleed { microphone: reference.microphone(), has_voice: meter.has_voice(), levels, over_time }
        };
        self.tracks.iter().map(track).collect()
    }
}

/// The share of the bleed's amplitude that an amount leaves.
fn kept(amount_db: Option<f64>) -> f32 {
    amount_db.map_or(0.0, |db| 10f64.powf(-db.max(0.0) / 20.0) as f32)
}

#[cfg(test)]
mod tests;
