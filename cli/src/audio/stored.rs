//! A finished recording that can be read in any order, in bounded memory.

use std::{io, path::Path};

use anyhow::Result;
use indicatif::ProgressBar;
use unbraid::{
    offline::{Recording, Sink},
    take::Spool,
};

use super::{BLOCK_FRAMES, Input, Spec, read::Samples};
use crate::{console::Console, exit};

/// Uncompressed audio on disk. The system's cache is all the memory that it takes.
pub struct Stored {
    pub name: String,
    pub spec: Spec,
    frames: usize,
    place: Place,
}

enum Place {
    /// The input's own parts, one after another.
    Parts(Vec<Samples>),
    Decoded(Spool),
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
        let (name, spec) = (input.name.clone(), input.spec);
        if let Some(frames) = input.claimed_frames.filter(|_| input.is_seekable()) {
            judge(&input, frames)?;
            return Ok(Self { name, spec, frames: frames as usize, place: Place::Parts(input.into_samples()) });
        }
        let (mut spool, mut block) = (Spool::new(spec.channels, scratch)?, vec![0.0; BLOCK_FRAMES * spec.channels]);
        while let frames @ 1.. = exit::unless_interrupted().map(|()| input.read(&mut block))? {
            spool.write(&block[..frames * spec.channels])?;
            bar.set_position(input.frames_read());
        }
        drop(bar);
        judge(&input, spool.frames() as u64)?;
        Ok(Self { name, spec, frames: spool.frames(), place: Place::Decoded(spool) })
    }
}

impl Recording for Stored {
    fn frames(&self) -> usize {
        self.frames
    }

    fn read(&self, mut start: usize, mut interleaved: &mut [f32]) -> io::Result<()> {
        exit::unless_interrupted()?;
        let parts = match &self.place {
            Place::Parts(parts) => parts,
            Place::Decoded(spool) => return spool.read(start, interleaved),
        };
        for part in parts {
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
