//! The chosen channels of inputs that share a clock, read side by side as they come.

use anyhow::{Result, bail};
use unbraid::{
    Config,
    take::{Span, padding_note},
};

use crate::{
    audio::{BLOCK_FRAMES, Input, Origin},
    console::Console,
    exit,
    file_options::FileOptions,
    names::Names,
    options::EngineOptions,
};

/// How often a pipe is read, per second of audio. A frame waits for the rest of its block, so they are short.
const PIPE_READS_PER_SECOND: usize = 200;

pub struct Microphones {
    inputs: Vec<Input>,
    /// The input and the channel within it.
    picked: Vec<(usize, usize)>,
    span: Span,
    /// One block for each input.
    blocks: Vec<Vec<f32>>,
    interleaved: Vec<f32>,
}

impl Microphones {
    pub fn new(inputs: Vec<Input>, engine: &EngineOptions, span: Span) -> Result<Self> {
        let first = &inputs[0];
        if let Some(other) = inputs.iter().find(|input| input.spec.rate != first.spec.rate) {
            bail!(
                "{} is at {} Hz and {} at {} Hz; stream needs microphones on one clock, but separate brings them into step",
                first.name,
                first.spec.rate,
                other.name,
                other.spec.rate
            );
        }
        let picked = engine.picked_across(inputs.iter().map(|input| input.spec.channels))?;
        let mut microphones = Self { inputs, picked, span, blocks: Vec::new(), interleaved: Vec::new() };
        let rate = microphones.rate();
        microphones.claimed_frames().map(|frames| span.within(frames as usize, rate)).transpose()?;
        let wanted = span.frames(rate);
        microphones.inputs.iter_mut().for_each(|input| input.limit(wanted.start as u64..wanted.end as u64));
        let frames = if microphones.are_files() { BLOCK_FRAMES } else { rate as usize / PIPE_READS_PER_SECOND };
        microphones.blocks = microphones.inputs.iter().map(|input| vec![0.0; frames * input.spec.channels]).collect();
        Ok(microphones)
    }

    pub fn channels(&self) -> usize {
        self.picked.len()
    }

    pub fn rate(&self) -> u32 {
        self.inputs[0].spec.rate
    }

    /// What the output is to say of its audio.
    pub fn labels(&self, files: &FileOptions, config: &Config) -> Result<(Names, Origin)> {
        let abouts: Vec<_> = self.inputs.iter().map(|input| &input.about).collect();
        let offset_seconds = self.span.frames(config.rate).start as f64 / f64::from(config.rate);
        let origin = Origin::among(abouts.iter().map(|&about| (about, offset_seconds)));
        Ok((files.names(&abouts, &self.picked, config)?, origin))
    }

    pub fn are_files(&self) -> bool {
        self.inputs.iter().all(|input| input.is_file)
    }

    /// Whether an input has ended before the others.
    pub fn is_padding(&self) -> bool {
        self.inputs.iter().any(|input| input.frames_read() != self.inputs[0].frames_read())
    }

    pub fn claimed_frames(&self) -> Option<u64> {
        self.inputs.iter().try_fold(0, |longest, input| Some(input.claimed_frames?.max(longest)))
    }

    /// The next frames, with silence for an input that has ended. Empty once all have.
    pub fn read(&mut self) -> &[f32] {
        let mut longest = 0;
        for (input, block) in self.inputs.iter_mut().zip(&mut self.blocks) {
            let frames = input.read(block);
            block[frames * input.spec.channels..].fill(0.0);
            longest = longest.max(frames);
        }
        self.interleaved.resize(longest * self.picked.len(), 0.0);
        for (slot, &(input, channel)) in self.picked.iter().enumerate() {
            let frames = self.blocks[input].chunks_exact(self.inputs[input].spec.channels);
            let pairs = self.interleaved.chunks_exact_mut(self.picked.len()).zip(frames);
            pairs.for_each(|(picked, all)| picked[slot] = all[channel]);
        }
        &self.interleaved
    }

    /// Judges the inputs, once they have given so many `frames`.
    pub fn finish(&self, frames: u64, console: &Console) -> Result<()> {
        for input in &self.inputs {
            input.verdict(input.frames_read(), console)?;
            let missing_frames = (frames - input.frames_read()) as usize;
            padding_note(&input.name, missing_frames, input.spec.rate).iter().for_each(|note| console.note(note));
        }
        // Only now is the length of a pipe known.
        let longest = self.inputs.iter().map(Input::frames_decoded).max().unwrap_or(0);
        if !exit::interrupted() {
            self.span.within(longest as usize, self.rate())?;
        }
        Ok(())
    }
}
