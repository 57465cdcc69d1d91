//! Predicts sound that comes too late for a separating filter, and subtracts it.
//!
//! The echo of the playback and late reverberation are settings of a run: [`Config::playback`](crate::Config::playback)
//! and [`Config::dereverb`](crate::Config::dereverb). The late echo of one track in another, as when a guest on a call
//! listens without headphones, goes one way only. [`find`] looks for it, and [`remove`] predicts it from the track that
//! it came from and subtracts it. Separation then deals with any other bleed.

mod cancel;
mod path;
pub(crate) mod prediction;

use std::io;

pub use cancel::remove;

pub use crate::align::echoes::Echo;
use crate::align::{Channel, Track, echoes::among};

/// The echoes among the channels of a recording.
pub fn find(track: Track) -> io::Result<Vec<Echo>> {
    let channels: Vec<_> = (0..track.channels).map(|index| Channel { track, index }).collect();
    among(&channels.iter().map(Channel::as_track).collect::<Vec<_>>())
}

#[cfg(test)]
mod tests;
