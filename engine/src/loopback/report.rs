//! What a test finds. Channels count from 1 here, as on a device's panel.

use std::fmt;

use serde::Serialize;

/// The result of a test.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// Frames per second.
    pub rate: u32,
    /// The time from a frame's place in an output callback to its place in an input callback: the median of `repeats`.
    pub round_trip_ms: f64,
    /// The same, in frames.
    pub round_trip_frames: f64,
    /// The standard deviation of `repeats`.
    pub spread_ms: f64,
    /// The round trip in each half second.
    pub repeats: Vec<Repeat>,
    /// How much faster the input's clock is than the output's, in parts per million.
    pub drift_ppm: f64,
    /// The RMS of each input while nothing was played, without its offset, in dB below full scale.
    pub noise_floor_db: Vec<f64>,
    /// Every way from an output to an input on which the probe was heard.
    pub paths: Vec<Path>,
    /// The strongest crosstalk, in dB against the connection from the same output. `None` if there is none to hear.
    pub crosstalk_db: Option<f64>,
    /// The output and the input between which the round trip, the drift and the glitches were measured.
    pub watched: [usize; 2],
    /// For how long.
    pub seconds: f64,
    /// The number of glitches.
    pub glitch_count: usize,
    /// The first 10,000 of them.
    pub glitches: Vec<Glitch>,
    /// How the engine did on a mixture that went round the loop, if that was asked for.
    pub separation: Option<Separation>,
}

/// The round trip in one half second.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Repeat {
    /// When that began, from the start of the watch.
    pub seconds: f64,
    /// The median in it.
    pub round_trip_ms: f64,
}

/// The way from one output to one input.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Path {
    /// The output's number.
    pub output: usize,
    /// The input's number.
    pub input: usize,
    /// The gain from 500 to 2000 Hz.
    pub gain_db: f64,
    /// Whether the signal comes back upside down.
    pub inverted: bool,
    /// Whether it is a connection: within 12 dB of its output's strongest path, and 40 dB of the strongest of all.
    /// Any other path is crosstalk.
    pub connected: bool,
    /// Whether the input reached full scale.
    pub clipped: bool,
    /// The gain in third-octave bands, where it stands above the noise.
    pub response: Vec<Band>,
    /// The highest of those gains less the lowest, up to 20 kHz. `None` if a band is lost in the noise.
    pub ripple_db: Option<f64>,
    /// A connection's harmonic distortion and noise (THD+N) against its whole signal, if that was asked for.
    pub thd_n_db: Option<f64>,
}

/// One point of a frequency response.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Band {
    /// The middle of the band.
    pub hz: f64,
    /// The gain in it.
    pub gain_db: f64,
}

/// A break in what came back.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Glitch {
    /// When it began, from the start of the watch.
    pub seconds: f64,
    /// What happened.
    pub kind: GlitchKind,
    /// To how many frames.
    pub frames: u64,
}

/// What happened in a [`Glitch`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum GlitchKind {
    /// Frames were left out, and the rest came earlier.
    Lost,
    /// Frames came twice, and the rest came later.
    Repeated,
    /// Silence or other sound was put in, and the rest came later.
    Inserted,
    /// Frames were silenced or damaged, and the rest came on time.
    Dropout,
}

impl fmt::Display for GlitchKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Lost => "lost",
            Self::Repeated => "repeated",
            Self::Inserted => "inserted",
            Self::Dropout => "dropped out",
        })
    }
}

/// How well two voices that went round the loop were parted. Each figure is the mean over the voices of the ratio of
/// one to the other, on the channel that suits it best.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Separation {
    /// As they came back.
    pub before_db: f64,
    /// After the engine.
    pub after_db: f64,
    /// The difference.
    pub gain_db: f64,
}
