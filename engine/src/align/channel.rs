//! One microphone of a track.

use std::io;

use super::Track;
use crate::recording::Recording;

/// One channel of a [`Track`], as a mono recording.
#[derive(Clone, Copy)]
pub struct Channel<'a> {
    /// All the channels.
    pub track: Track<'a>,
    /// Counted from 0.
    pub index: usize,
}

impl Channel<'_> {
    /// The channel as a track of its own.
    pub fn as_track(&self) -> Track<'_> {
        Track { recording: self, channels: 1, rate: self.track.rate }
    }
}

impl Recording for Channel<'_> {
    fn frames(&self) -> usize {
        self.track.recording.frames()
    }

    fn read(&self, start: usize, mono: &mut [f32]) -> io::Result<()> {
        /// It is read in pieces of so many frames, since there may be hundreds of channels.
        const PIECE: usize = 8192;
        let (channels, mut all) = (self.track.channels, Vec::new());
        for (index, piece) in mono.chunks_mut(PIECE).enumerate() {
            all.resize(piece.len() * channels, 0.0);
            self.track.recording.read(start + index * PIECE, &mut all)?;
            piece.iter_mut().zip(all.chunks_exact(channels)).for_each(|(sample, frame)| *sample = frame[self.index]);
        }
        Ok(())
    }
}
