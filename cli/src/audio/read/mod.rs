//! Decoders. A file's first bytes decide which one reads it.
//!
//! Uncompressed samples in WAV, CAF, MP4 and MOV are found here and read in place, since no crate takes all their kinds (RF64,
//! Wave64, pipes, unfinished files, hundreds of channels). symphonia takes every other container apart.

pub mod caf;
mod codec;
mod demuxed;
mod link;
mod mp4;
mod opus;
mod samples;
mod source;
mod vorbis;
mod wav;

pub use demuxed::Demuxed;
pub use mp4::Movie;
pub use samples::{Encoding, Run, Samples};
pub use source::Source;
pub use wav::Wav;

/// A longer gap in a track, in seconds, is a damaged time stamp.
const LONGEST_GAP_SECONDS: f64 = 3600.0;

/// What is wrong with an input. The text follows its name.
#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    /// All the audio that it still holds was read.
    Damaged(String),
    /// It holds audio that could not be read.
    Undecodable(String),
}

impl Fault {
    fn cut_short() -> Self {
        Self::Damaged("is cut short".into())
    }
}

fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}
