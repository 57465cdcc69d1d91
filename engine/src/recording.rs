//! Audio that is all there, and where results go.

use std::io;

use crate::processor::sanitize;

/// A finished recording that can be read in any order, any number of times.
pub trait Recording: Sync {
    /// Its length.
    fn frames(&self) -> usize;

    /// Fills `interleaved` with whole frames from `start` on. Nothing past the end is asked for.
    fn read(&self, start: usize, interleaved: &mut [f32]) -> io::Result<()>;
}

/// A recording in memory.
#[derive(Clone, Copy, Debug)]
pub struct Interleaved<'a> {
    /// Whole frames.
    pub samples: &'a [f32],
    /// Samples per frame.
    pub channels: usize,
}

impl Recording for Interleaved<'_> {
    fn frames(&self) -> usize {
        self.samples.len() / self.channels
    }

    fn read(&self, start: usize, interleaved: &mut [f32]) -> io::Result<()> {
        interleaved.copy_from_slice(&self.samples[start * self.channels..][..interleaved.len()]);
        Ok(())
    }
}

/// Where the result of [`separate`](crate::offline::separate) goes. An error from either method ends the run.
pub trait Sink {
    /// Takes the next interleaved frames of the sources.
    fn write(&mut self, interleaved: &[f32]) -> io::Result<()>;

    /// Hears how much of the work is done, from 0 to 1.
    fn progress(&mut self, _done: f64) -> io::Result<()> {
        Ok(())
    }
}

impl Sink for Vec<f32> {
    fn write(&mut self, interleaved: &[f32]) -> io::Result<()> {
        self.extend_from_slice(interleaved);
        Ok(())
    }
}

/// `frames` interleaved, finite frames from `start` on, with silence before and after the recording.
pub(crate) fn read_padded(
    recording: &dyn Recording,
    channels: usize,
    start: isize,
    frames: usize,
) -> io::Result<Vec<f32>> {
    let mut samples = vec![0.0; frames * channels];
    read_inside(recording, channels, start, &mut samples)?;
    sanitize(&mut samples);
    Ok(samples)
}

/// Reads the frames from `start` on that the recording has, and leaves the rest of `interleaved` as it is.
pub(crate) fn read_inside(
    recording: &dyn Recording,
    channels: usize,
    start: isize,
    interleaved: &mut [f32],
) -> io::Result<()> {
    let inside = start.max(0)..(start + (interleaved.len() / channels) as isize).min(recording.frames() as isize);
    if inside.is_empty() {
        return Ok(());
    }
    let part = &mut interleaved[(inside.start - start) as usize * channels..][..inside.len() * channels];
    recording.read(inside.start as usize, part)
}
