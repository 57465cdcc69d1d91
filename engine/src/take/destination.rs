//! Where the tracks go, and what is done to them on the way.

use std::{fmt, io};

use super::{Findings, Spool};
use crate::{
    bleed::{Bleed, TrackBleed},
    config::Config,
    offline::{Recording, Sink},
    processor::{Ducker, Turn, TurnFinder},
};

/// Where the result of [`Take::separate`](super::Take::separate) goes. An error from any method ends the run.
pub trait Destination {
    /// Hears what was done to the inputs, once, before the first frames.
    fn begin(&mut self, _findings: &Findings) -> io::Result<()> {
        Ok(())
    }

    /// Takes the next interleaved frames of the sources, and the same frames of the microphones in step.
    fn write(&mut self, microphones: &[f32], sources: &[f32]) -> io::Result<()>;

    /// Hears what is being done, and if that is known how much of it is, from 0 to 1.
    fn progress(&mut self, _stage: Stage, _done: Option<f64>) -> io::Result<()> {
        Ok(())
    }
}

impl Destination for Vec<f32> {
    fn write(&mut self, _microphones: &[f32], sources: &[f32]) -> io::Result<()> {
        self.extend_from_slice(sources);
        Ok(())
    }
}

/// A part of the work. `Display` gives a label for a progress bar.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Finding each input's start and drift.
    Comparing,
    /// Bringing an input to the common clock.
    Resampling,
    /// Finding where an input paused or dropped out.
    Following,
    /// Finding steps in a microphone's delay, late echoes and faulty channels.
    Listening,
    /// Removing the late echoes.
    RemovingEcho,
    /// The separation itself.
    Separating,
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Comparing => "Comparing the clocks",
            Self::Resampling => "Resampling",
            Self::Following => "Following the clocks",
            Self::Listening => "Listening for slips and echoes",
            Self::RemovingEcho => "Removing the echo",
            Self::Separating => "Separating",
        })
    }
}

/// Finds the turns in the separated tracks, ducks them, and limits how much bleed goes.
pub(super) struct Finisher<'a> {
    config: &'a Config,
    /// In step, but with any echoes and the playback.
    microphones: &'a dyn Recording,
    destination: &'a mut dyn Destination,
    /// The frames written so far.
    frames: usize,
    turns: TurnFinder,
    ducker: Option<Ducker>,
    bleed: Bleed,
}

impl<'a> Finisher<'a> {
    pub fn new(
        config: &'a Config,
        amount_db: Option<f64>,
        microphones: &'a dyn Recording,
        destination: &'a mut dyn Destination,
    ) -> Self {
        Self {
            config,
            microphones,
            destination,
            frames: 0,
            turns: TurnFinder::new(config.sources, config.rate),
            ducker: config.duck.then(|| Ducker::new(config.sources, config.rate)),
            bleed: Bleed::new(config, amount_db),
        }
    }

    pub fn finish(self) -> (Vec<Turn>, Vec<TrackBleed>) {
        (self.turns.finish(), self.bleed.tracks())
    }
}

impl Sink for Finisher<'_> {
    fn write(&mut self, interleaved: &[f32]) -> io::Result<()> {
        let (frames, sources) = (interleaved.len() / self.config.sources, &mut interleaved.to_vec());
        self.turns.push(sources);
        self.ducker.iter_mut().for_each(|ducker| ducker.process(sources));
        let mut inputs = vec![0.0; frames * self.config.inputs()];
        self.microphones.read(self.frames, &mut inputs)?;
        let microphones = self.config.microphones(&inputs);
        self.bleed.process(&microphones, sources);
        self.frames += frames;
        self.destination.write(&microphones, sources)
    }

    fn progress(&mut self, done: f64) -> io::Result<()> {
        self.destination.progress(Stage::Separating, Some(done))
    }
}

/// Fills a working copy, and passes the progress on.
pub(super) struct Staged<'a, F> {
    pub spool: &'a mut Spool,
    pub progress: F,
}

impl<F: FnMut(f64) -> io::Result<()>> Sink for Staged<'_, F> {
    fn write(&mut self, interleaved: &[f32]) -> io::Result<()> {
        self.spool.write(interleaved)
    }

    fn progress(&mut self, done: f64) -> io::Result<()> {
        (self.progress)(done)
    }
}
