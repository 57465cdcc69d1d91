//! The best result for a finished recording, from its first frame.

mod cleaning;
mod gains;
mod listener;
mod render;
mod room;
mod spool;
mod wiener;

use std::{env, io, path::Path};

pub use spool::Spool;

pub use crate::recording::{Interleaved, Recording, Sink};
use crate::{
    config::{Config, ConfigError, Direction, Method},
    learn::{selector::mixing::Mixing, statistics::phase::Phase},
    model::{Filter, Model},
    pipeline::EchoStatus,
    processor::Ducker,
    recording::read_padded,
};

/// The most frames of analysis, spread over the recording, on which `auto` chooses between gains and FIR filters.
const SURVEYED: usize = 600;

/// What [`separate`] found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Summary {
    /// The kind of filter that was applied.
    pub model: Model,
    /// The frames at which the mixing was found to change.
    pub changes: Vec<usize>,
    /// With [`Config::geometry`], where each track's source was for most of the time. Else it is empty.
    pub directions: Vec<Option<Direction>>,
    /// The last echo of the playback that was taken out.
    pub echo: Option<EchoStatus>,
    /// Whether late reverberation was taken out.
    pub dereverberated: bool,
    /// What the user should be told, such as that the recording was too short to learn from.
    pub notes: Vec<String>,
    /// If asked for, a causal filter for the end of the recording, with the delay of the settings.
    pub filter: Option<Filter>,
}

/// Why [`separate`] failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SeparateError {
    /// The settings are outside the limits.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The recording or the sink failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Separates a whole recording in bounded memory. The output has the input's length and is aligned with it.
///
/// Its frames have [`Config::inputs`] samples. Where [`Config::cleans`], working copies go to the temporary folder.
pub fn separate(
    config: &Config,
    recording: &dyn Recording,
    sink: &mut dyn Sink,
    fit_causal_filter: bool,
) -> Result<Summary, SeparateError> {
    separate_in(config, recording, sink, fit_causal_filter, &env::temp_dir())
}

/// As [`separate`], with any working copies in `scratch`.
pub(crate) fn separate_in(
    config: &Config,
    recording: &dyn Recording,
    sink: &mut dyn Sink,
    fit_causal_filter: bool,
    scratch: &Path,
) -> Result<Summary, SeparateError> {
    config.validate_offline()?;
    let sink = &mut Ducked { sink, ducker: config.duck.then(|| Ducker::new(config.sources, config.rate)) };
    let summary = match config.cleans() {
        true => cleaning::separate(config, recording, sink, fit_causal_filter, scratch)?,
        false => separate_microphones(config, recording, sink, fit_causal_filter)?,
    };
    Ok(Summary { filter: summary.filter.filter(|_| fit_causal_filter), ..summary })
}

/// Separates a recording of the microphones alone.
fn separate_microphones(
    config: &Config,
    recording: &dyn Recording,
    sink: &mut dyn Sink,
    fit_causal_filter: bool,
) -> io::Result<Summary> {
    let config = &Config { dereverb: false, playback: 0, ..config.clone() };
    let is_room = config.is_for_a_room() || config.method == Method::Auto && is_room(config, recording)?;
    match is_room {
        true => room::separate(config, recording, sink, fit_causal_filter),
        false => gains::separate(config, recording, sink),
    }
}

/// Whether the recording may have delays between its channels. FIR filters do fairly well on a mixer too.
fn is_room(config: &Config, recording: &dyn Recording) -> io::Result<bool> {
    let mut phase = Phase::new(config.channels, config.rate, f32::INFINITY);
    let step = phase.frames().max(recording.frames() / SURVEYED);
    for start in (0..recording.frames()).step_by(step) {
        phase.observe(&read_padded(recording, config.channels, start as isize, phase.frames())?);
    }
    Ok(Mixing::of(&phase) != Some(Mixing::Instantaneous))
}

/// Applies [`Config::duck`] on the way to a sink.
struct Ducked<'a> {
    sink: &'a mut dyn Sink,
    ducker: Option<Ducker>,
}

impl Sink for Ducked<'_> {
    fn write(&mut self, interleaved: &[f32]) -> io::Result<()> {
        let Some(ducker) = &mut self.ducker else { return self.sink.write(interleaved) };
        let mut ducked = interleaved.to_vec();
        ducker.process(&mut ducked);
        self.sink.write(&ducked)
    }

    fn progress(&mut self, done: f64) -> io::Result<()> {
        self.sink.progress(done)
    }
}
