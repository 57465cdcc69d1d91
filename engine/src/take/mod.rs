//! All that `unbraid separate` does between reading and writing, for recordings as people make them.
//!
//! ```text
//! inputs ─► one clock ─► slips undone ─► late echoes removed ─► separation ─► turns, ducking, amount ─► destination
//! ```
//!
//! ```
//! use unbraid::{Config, measure::{Room, Scene, speech_like}, offline::Interleaved, take::{Input, Options, Take}};
//!
//! let voices = [1, 2].map(|seed| speech_like(seed, 8000, 80_000));
//! let scene = Scene::convolved(&voices, &Room::around_a_table(2, 2).responses(8000), 8000);
//! let recording = Interleaved { samples: &scene.mixture, channels: 2 };
//!
//! let take = Take::new(vec![Input::new("the recorder", recording, 2, 8000)], &[])?;
//! let (config, mut sources) = (Config::new(take.channels(), take.rate()), Vec::new());
//! let outcome = take.separate(&config, &Options::default(), &mut sources)?;
//! assert!(scene.grade(&sources, 2, ..).gain_db() > 12.0 && !outcome.turns.is_empty());
//! # Ok::<(), unbraid::take::TakeError>(())
//! ```

mod destination;
mod devices;
mod findings;
mod input;
mod options;
mod overlap;
mod seeded;
mod span;
mod timeline;

use std::io;

pub use destination::{Destination, Stage};
pub use findings::{Findings, FoundEcho, FoundSlip, Placement, padding_note};
pub use input::{Input, Microphone};
pub use options::{Options, Proceed};
pub use span::{Span, SpanError};

pub use crate::offline::Spool;
use crate::{
    bleed::TrackBleed,
    config::{Config, ConfigError},
    echo,
    offline::{self, Recording, SeparateError, Summary},
    pipeline::SetupError,
    processor::Turn,
};
use destination::{Finisher, Staged};
use timeline::Timeline;

/// The frames that are read at a time.
const BLOCK_FRAMES: usize = 8192;

/// What one or several devices recorded at one sitting, and which of their channels count as microphones.
pub struct Take<'a> {
    inputs: Vec<Input<'a>>,
    microphones: Vec<Microphone>,
    notes: Vec<String>,
}

/// What [`Take::separate`] found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// What was done to the inputs before the separation.
    pub findings: Findings,
    /// What the separation found.
    pub summary: Summary,
    /// Who spoke when, in the order of the starts.
    pub turns: Vec<Turn>,
    /// What became of each track's bleed.
    pub bleed: Vec<TrackBleed>,
}

/// Why a take could not be separated.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TakeError {
    /// The settings are outside the limits.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The filter does not suit the settings.
    #[error(transparent)]
    Setup(#[from] SetupError),
    /// The span is empty, or lies outside the recording.
    #[error(transparent)]
    Span(#[from] SpanError),
    /// A channel was picked that is not there, or was picked twice.
    #[error("the channel of index {index} is picked twice or is not there; the input has {available}")]
    Channel {
        /// Counted from 0, through all the inputs.
        index: usize,
        /// The channels of all the inputs.
        available: usize,
    },
    /// The settings were made for another input.
    #[error("the take has {channels} channels at {rate} Hz; make the settings for those")]
    Shape {
        /// [`Take::channels`].
        channels: usize,
        /// [`Take::rate`].
        rate: u32,
    },
    /// An input, the destination or a working copy failed, or the run was stopped.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<SeparateError> for TakeError {
    fn from(error: SeparateError) -> Self {
        match error {
            SeparateError::Config(error) => error.into(),
            SeparateError::Io(error) => error.into(),
        }
    }
}

impl<'a> Take<'a> {
    /// Picks the `channels`, counted from 0 through all the inputs. With none given every channel is a microphone,
    /// except that one of several inputs counts once if its channels are all the same.
    pub fn new(inputs: Vec<Input<'a>>, channels: &[usize]) -> Result<Self, TakeError> {
        let (microphones, notes) = input::pick(&inputs, channels)?;
        Ok(Self { inputs, microphones, notes })
    }

    /// The number of channels that were picked: the microphones, and then any [`Config::playback`].
    pub fn channels(&self) -> usize {
        self.microphones.len()
    }

    /// The highest of the inputs' rates, which the output has.
    pub fn rate(&self) -> u32 {
        self.inputs.iter().map(|input| input.rate).max().unwrap_or(0)
    }

    /// Where each microphone comes from.
    pub fn microphones(&self) -> &[Microphone] {
        &self.microphones
    }

    /// Brings the inputs into step and separates them, in bounded memory.
    pub fn separate(
        self,
        config: &Config,
        options: &Options<'a>,
        destination: &mut dyn Destination,
    ) -> Result<Outcome, TakeError> {
        options.validate(config)?;
        let (channels, rate) = (self.channels(), self.rate());
        if (config.inputs(), config.rate) != (channels, rate) {
            return Err(TakeError::Shape { channels, rate });
        }
        let inputs = self.inputs.into_iter().map(|input| input.guarded(options.proceed)).collect();
        // The canceller finds the playback's delay and drift itself, and needs it no later than its echo.
        let first = self.microphones[0].input;
        let is_one_device = config.playback > 0 && self.microphones[..config.channels].iter().all(|m| m.input == first);
        let placing = Options { in_step: options.in_step || is_one_device, ..options.clone() };
        let devices = devices::place(inputs, rate, &placing, destination)?;
        let mut timeline = Timeline::new(devices, self.microphones, rate, options.span)?;
        destination.progress(Stage::Listening, None)?;
        if !options.in_step {
            timeline.undo_steps(config)?;
        }
        let keeps_echo = options.keep_echo || options.frozen || config.playback > 0 || config.channels == 1;
        let echoes = || if keeps_echo { Ok(Vec::new()) } else { echo::find(timeline.track()) };
        let (echoes, faults) = rayon::join(echoes, || timeline.faults(config));
        let echoes = echoes?;
        let findings = Findings::new(&timeline, &echoes, faults?, options.span.is_all(), self.notes);
        destination.begin(&findings)?;

        let without_echoes = (!echoes.is_empty()).then(|| remove(&echoes, &timeline, options, destination));
        let without_echoes = without_echoes.transpose()?;
        let recording: &dyn Recording = without_echoes.as_ref().map_or(&timeline, |input| &*input.recording);

        destination.progress(Stage::Separating, Some(0.0))?;
        let mut finisher = Finisher::new(config, options.amount_db, &timeline, destination);
        // The turns are found before the tracks are ducked, so the finisher ducks them.
        let config = &Config { duck: false, ..config.clone() };
        let summary = match &options.filter {
            None => offline::separate_in(config, recording, &mut finisher, options.wants_filter, &options.scratch())?,
            Some(filter) if options.frozen => seeded::frozen(config, filter, recording, &mut finisher)?,
            Some(filter) => seeded::refitted(config, filter, recording, &mut finisher, options)?,
        };
        let (turns, bleed) = finisher.finish();
        Ok(Outcome { findings, summary, turns, bleed })
    }
}

/// A working copy of the microphones without these echoes.
fn remove<'a>(
    echoes: &[echo::Echo],
    timeline: &Timeline,
    options: &Options<'a>,
    destination: &mut dyn Destination,
) -> io::Result<Input<'a>> {
    let track = timeline.track();
    let mut spool = options.spool(track.channels)?;
    let progress = |done| destination.progress(Stage::RemovingEcho, Some(done));
    echo::remove(track, echoes, &mut Staged { spool: &mut spool, progress })?;
    Ok(Input::new("the microphones", spool, track.channels, track.rate).guarded(options.proceed))
}

/// Gives `take` each block of a recording in turn, with its first frame.
fn for_each_block(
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

#[cfg(test)]
mod tests;
