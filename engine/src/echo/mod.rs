//! Predicts sound that comes too late for a separating filter, and subtracts it.
//!
//! The echo of the playback and late reverberation are settings of a run: [`Config::playback`](crate::Config::playback)
//! and [`Config::dereverb`](crate::Config::dereverb). The late echo of one track in another, as when a guest on a call
//! listens without headphones, goes one way only. [`find`] looks for it, and [`remove`] predicts it from the track that
//! it came from and subtracts it. Separation then deals with any other bleed.

mod cancel;
mod detect;
mod path;
pub(crate) mod prediction;

use std::io;

pub use cancel::remove;
pub(crate) use detect::{among, is_one_way};

use crate::align::{Channel, Track};

/// The delays that count as an echo, in seconds. Less may be the sound's own way across a hall.
pub(crate) const DELAYS_SECONDS: std::ops::Range<f64> = 0.05..0.8;

/// The sound of one channel, heard later in another. Channels count from 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Echo {
    /// The channel that has the sound itself.
    pub from: usize,
    /// The channel that holds the echo.
    pub to: usize,
    /// The usual delay.
    pub delay_frames: usize,
}

/// The echoes among the channels of a recording.
pub fn find(track: Track) -> io::Result<Vec<Echo>> {
    let channels: Vec<_> = (0..track.channels).map(|index| Channel { track, index }).collect();
    among(&channels.iter().map(Channel::as_track).collect::<Vec<_>>())
}

#[cfg(test)]
mod tests;
