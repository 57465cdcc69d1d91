//! Learners turn observed frames into unmixing filters.
//!
//! ```text
//! frames ─► statistics ─► estimators ─► selector ─► realiser ─► filter
//! ```
//!
//! Imports point against the arrows only. `gains` and `room` wire the parts together, and `auto` chooses between them.

mod auto;
pub(crate) mod demixing;
pub(crate) mod estimators;
#[cfg(test)]
mod fixtures;
pub(crate) mod gains;
pub(crate) mod paths;
pub(crate) mod realiser;
pub(crate) mod room;
pub(crate) mod selector;
pub(crate) mod statistics;
pub(crate) mod talkers;
pub(crate) mod unmixing;

use serde::Serialize;

use crate::{
    config::{Config, Direction, Method},
    model::Filter,
};

/// Turns observed frames into unmixing filters. It may take its time and allocate: audio never waits for it.
///
/// A learner is deterministic: the same blocks give the same filters.
pub trait Learner: Send {
    /// The frames in each block given to [`Learner::learn`]. Fixed for a run.
    fn block_frames(&self) -> usize;

    /// Observes one block of interleaved, finite frames, and returns a filter if it has a new one.
    ///
    /// The filter keeps each source on its output, at the level and polarity that it has at a microphone.
    fn learn(&mut self, block: &[f32]) -> Option<Filter>;

    /// Notes that input was skipped: the next block does not follow on from the last.
    fn skip(&mut self) {}

    /// Takes `filter` as the one in use: it stays until a better one is found, which keeps its order of outputs.
    fn start_from(&mut self, filter: &Filter);

    /// Forgets what has been observed. The filter in use stays until there is a new one.
    fn relearn(&mut self);

    /// By output, where its source is. Only a learner that uses [`Config::geometry`] has any.
    fn directions(&self) -> Vec<Option<Direction>> {
        Vec::new()
    }

    /// How far learning has come.
    fn state(&self) -> State;
}

/// The stage of learning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// No filter has been shown to help yet, and the microphones pass through.
    #[default]
    Listening,
    /// A filter is in use and still improving.
    Learning,
    /// The filter only follows small movements.
    Settled,
    /// The mixing changed, and what came before the change was dropped.
    Relearning,
}

/// The learner of `config.method`. The settings must have passed [`Config::validate`].
pub fn learner(config: &Config) -> Box<dyn Learner> {
    match config.method {
        _ if config.is_for_a_room() => Box::new(room::Room::new(config)),
        Method::Auto => Box::new(auto::Auto::new(config, room::Room::new(config))),
        _ => Box::new(gains::Gains::new(config)),
    }
}
