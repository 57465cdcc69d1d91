//! A finished recording that can be read in any order, in bounded memory.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use unbraid::offline::Recording;

use super::{
    About, BLOCK_FRAMES, Broadcast, Input, Spec,
    pcm::Pcm,
    read::{Encoding, Samples},
    write::{Header, PcmWriter},
};
use crate::{
    console::{Console, quoted},
    exit,
};

/// Uncompressed audio on disk. The system's cache is all the memory that it takes.
pub struct Stored {
    pub name: String,
    pub about: About,
    pub spec: Spec,
    frames: usize,
    /// One after another.
    parts: Vec<Samples>,
}

impl Stored {
    /// Reads an uncompressed file in place, and decodes any other input once into a nameless file in `scratch`.
    pub fn new(input: Input, scratch: &Path, console: &Console) -> Result<Self> {
        let bar =
            if input.is_seekable() { ProgressBar::hidden() } else { console.progress("Reading", input.claimed_frames) };
        Self::of(input, scratch, bar, |input, frames| input.verdict(frames, console))
    }

    /// As [`Self::new`], without a word about what is wrong with the input.
    pub fn unjudged(input: Input, scratch: &Path) -> Result<Self> {
        Self::of(input, scratch, ProgressBar::hidden(), |_, _| Ok(()))
    }

    fn of(
        mut input: Input,
        scratch: &Path,
        bar: ProgressBar,
        judge: impl Fn(&Input, u64) -> Result<()>,
    ) -> Result<Self> {
        let (name, about, spec) = (input.name.clone(), input.about.clone(), input.spec);
        if let Some(frames) = input.claimed_frames.filter(|_| input.is_seekable()) {
            judge(&input, frames)?;
            return Ok(Self { name, about, spec, frames: frames as usize, parts: input.into_samples() });
        }
        let stored = Self::filled(name, spec, scratch, |block| {
            bar.set_position(input.frames_read());
            Ok(input.read(block))
        })?;
        drop(bar);
        judge(&input, stored.frames as u64)?;
        Ok(Self { about, ..stored })
    }

    /// Stores the frames that `fill` puts in each block and counts, until it gives none.
    pub fn filled(
        name: String,
        spec: Spec,
        scratch: &Path,
        mut fill: impl FnMut(&mut [f32]) -> io::Result<usize>,
    ) -> Result<Self> {
        let (mut spool, mut block) = (Spool::new(name, spec, scratch)?, vec![0.0; BLOCK_FRAMES * spec.channels]);
        while let frames @ 1.. = exit::unless_interrupted().and_then(|()| fill(&mut block))? {
            spool.write(&block[..frames * spec.channels])?;
        }
        spool.into_stored()
    }

    /// Whether it has several channels that are all the same, as when an editor saves one microphone as stereo.
    pub fn is_repeated_mono(&self) -> io::Result<bool> {
        let channels = self.spec.channels;
        let mut block = Vec::new();
        for start in (0..self.frames).step_by(BLOCK_FRAMES).filter(|_| channels > 1) {
            block.resize(BLOCK_FRAMES.min(self.frames - start) * channels, 0.0);
            self.read(start, &mut block)?;
            if block.chunks_exact(channels).any(|frame| frame.iter().any(|&x| x != frame[0])) {
                return Ok(false);
            }
        }
        Ok(channels > 1)
    }
}

/// A [`Stored`] in the making, in a nameless file.
pub struct Spool {
    name: String,
    spec: Spec,
    failure: String,
    file: File,
    writer: PcmWriter,
}

impl Spool {
    pub fn new(name: String, spec: Spec, scratch: &Path) -> Result<Self> {
        let failure = format!("cannot keep a working copy of {name} in {}", quoted(scratch));
        let file = tempfile::tempfile_in(scratch).context(failure.clone())?;
        let writer = PcmWriter::new(file.try_clone()?, spec, Pcm::F32le, Header::None, false);
        Ok(Self { name, spec, failure, file, writer })
    }

    pub fn write(&mut self, interleaved: &[f32]) -> io::Result<()> {
        self.writer.write(interleaved).map_err(|error| io::Error::other(format!("{}: {error}", self.failure)))
    }

    pub fn into_stored(self) -> Result<Stored> {
        let Self { name, spec, file, .. } = self;
        let samples = Samples::new(file, 0, None, Encoding::LittleEndian(Pcm::F32le), spec)?;
        let about = About { path: PathBuf::new(), track: 0, spec, broadcast: Broadcast::default() };
        Ok(Stored { name, about, spec, frames: samples.frames.unwrap_or(0) as usize, parts: vec![samples] })
    }
}

/// Gives `take` each block of a recording in turn, with its first frame.
pub fn for_each_block(
    recording: &dyn Recording,
    channels: usize,
    mut take: impl FnMut(usize, &[f32]) -> io::Result<()>,
) -> io::Result<()> {
    let mut block = Vec::new();
    (0..recording.frames()).step_by(BLOCK_FRAMES).try_for_each(|start| {
        block.resize(BLOCK_FRAMES.min(recording.frames() - start) * channels, 0.0);
        recording.read(start, &mut block)?;
        take(start, &block)
    })
}

impl Recording for Stored {
    fn frames(&self) -> usize {
        self.frames
    }

    fn read(&self, mut start: usize, mut interleaved: &mut [f32]) -> io::Result<()> {
        exit::unless_interrupted()?;
        for part in &self.parts {
            let length = part.frames.unwrap_or(0) as usize;
            let frames = length.saturating_sub(start).min(interleaved.len() / self.spec.channels);
            let piece = interleaved.split_off_mut(..frames * self.spec.channels).expect("the range is within it");
            if frames > 0 && part.read_at(start as u64, piece).ok() != Some(frames) {
                return Err(io::Error::other(format!("cannot read {} any more; has it changed?", self.name)));
            }
            start = start.saturating_sub(length);
        }
        Ok(())
    }
}
