//! A run at one moment.

use serde::Serialize;

use crate::{
    config::{Config, Direction},
    learn::State,
    model::{EchoPath, Model},
};

/// A run at one moment: all that a display or a script needs.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// The audio that has come in.
    pub seconds: f64,
    /// The stage of learning.
    pub state: State,
    /// The kind of filter in use.
    pub model: Model,
    /// The length of its FIRs, in frames; zero for gains.
    pub taps: usize,
    /// Whether late reverberation is being taken out. With a dry voice it is not.
    pub dereverberating: bool,
    /// The echo of the playback, if one is being taken out.
    pub echo: Option<EchoStatus>,
    /// Whether the filter is kept as it is.
    pub frozen: bool,
    /// Whether the raw microphones are played in place of the sources.
    pub bypass: bool,
    /// The source that is played alone, from 0.
    pub solo: Option<usize>,
    /// Each input's level.
    pub microphones: Vec<Level>,
    /// Each output, before solo and mute.
    pub sources: Vec<SourceStatus>,
    /// The engine's delay, in frames. Device buffers and the cushion between callbacks are not in it.
    pub delay_frames: usize,
    /// The same delay, in milliseconds.
    pub delay_ms: f64,
    /// The share of the last seconds that the callbacks took, from 0 to 1.
    pub callback_load: f64,
    /// The learner's time over the audio's, in the last seconds. Above 1 it is falling behind.
    pub worker_load: f64,
    /// The frames lost so far, wherever that was.
    pub lost_frames: u64,
}

impl Status {
    /// What follows from the settings, after `frames` of input.
    pub(super) fn new(config: &Config, frames: u64) -> Self {
        let (rate, delay_frames) = (f64::from(config.rate), config.delay_frames());
        let delay_ms = delay_frames as f64 * 1000.0 / rate;
        Self { seconds: frames as f64 / rate, delay_frames, delay_ms, ..Self::default() }
    }
}

/// The echo of the playback channels.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct EchoStatus {
    /// From the playback to the strongest part of its echo, in milliseconds.
    pub delay_ms: f64,
    /// How fast that delay grows, in parts per million.
    pub drift_ppm: f64,
}

impl EchoStatus {
    pub(crate) fn of(path: &EchoPath, rate: u32) -> Self {
        let (fir, mut peak) = (&path.fir, (0, 0.0));
        for (microphone, playback) in fir.entries() {
            let taps = fir.response(microphone, playback).iter().map(|tap| tap.abs());
            peak = taps.enumerate().fold(peak, |peak, tap| if tap.1 > peak.1 { tap } else { peak });
        }
        let delay_ms = (path.delay.frames + peak.0 as f64) * 1000.0 / f64::from(rate);
        Self { delay_ms, drift_ppm: path.delay.drift * 1e6 }
    }
}

/// A meter's reading, in dB relative to full scale. Silence reads [`Level::SILENCE_DB`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Level {
    /// The mean power over the last 50 ms.
    pub rms_db: f32,
    /// The recent peak, falling by 20 dB a second.
    pub peak_db: f32,
}

impl Level {
    /// The lowest reading.
    pub const SILENCE_DB: f32 = -120.0;
}

impl Default for Level {
    fn default() -> Self {
        Self { rms_db: Self::SILENCE_DB, peak_db: Self::SILENCE_DB }
    }
}

/// One separated track.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SourceStatus {
    /// Its level.
    pub level: Level,
    /// Whether it is in a [`Turn`](crate::Turn): its source is sounding, as against noise or another's bleed.
    pub active: bool,
    /// Whether it is left out of playback.
    pub muted: bool,
    /// Where its source is, once that is known. It takes a [`Config::geometry`].
    #[serde(flatten)]
    pub direction: Option<Direction>,
}
