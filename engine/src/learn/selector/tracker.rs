//! Keeps the history of an instantaneous mixture true to its present mixing, for a stream and for a recording alike.

use std::sync::Arc;

use super::change::{Change, ChangeDetector};
use crate::config::Config;
use crate::learn::estimators::block_variance::BlockVariance;
use crate::learn::statistics::{cells::Cells, history::History, segments::Segment};

/// The sweeps over the history after each segment. The next segment takes up where they left off.
const SWEEPS: usize = 3;
/// The same while the history has no more segments than this.
const FIRST_SWEEPS: usize = 8;

/// What a segment turned out to be.
pub enum Observation {
    Silence,
    /// More of the same.
    Sound,
    NewSource,
    /// Proof that the mixing changed. These segments were dropped from the history.
    Change(Vec<Arc<Segment>>),
}

pub struct Tracker {
    pub history: History,
    /// The cells of the history, if there is any.
    pub cells: Option<Cells>,
    /// Whatever the method, it finds the changes, the outliers and the number of sources.
    pub guide: BlockVariance,
    /// The number of sources in the history.
    pub known: usize,
    changes: ChangeDetector,
}

impl Tracker {
    pub fn new(config: &Config) -> Self {
        let (guide, changes) = (BlockVariance::new(config.channels), ChangeDetector::new(config.sources));
        Self { history: History::default(), cells: None, guide, known: 0, changes }
    }

    pub fn observe(&mut self, segment: Arc<Segment>) -> Observation {
        if !self.history.push(segment) {
            return Observation::Silence;
        }
        let segments = &mut self.history.segments;
        let (observation, start) = match self.changes.test(segments, &self.guide.unmixing, self.known) {
            None => (Observation::Sound, self.guide.unmixing.clone()),
            Some(Change::NewSource(start)) => (Observation::NewSource, start),
            Some(Change::Mixing(first, start)) => (Observation::Change(segments.drain(..first).collect()), start),
        };
        let cells = self.cells.insert(Cells::new(segments));
        let sweeps = if segments.len() <= FIRST_SWEEPS { FIRST_SWEEPS } else { SWEEPS };
        self.guide =
            BlockVariance::fit(cells, &start, sweeps).unwrap_or_else(|| BlockVariance::new(start.rows.nrows()));
        let activity = cells.activity(&self.guide.unmixing, cells.level);
        self.known = activity.known().len();
        self.history.prune(&activity);
        observation
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::learn::fixtures::mixers::{PANNED, RATE, mixed, segments, voices};

    #[test]
    fn a_newcomer_keeps_the_history_and_a_change_of_mixing_drops_it() {
        let (mut voices, second) = (voices(2, 12), RATE as usize);
        voices[1][..4 * second].fill(0.0);
        let scene = mixed(&voices, &PANNED).changing_to(&mixed(&voices, &[1.0, -0.4, 0.9, 1.0]), 8 * second);
        let (mut tracker, mut changes) = (Tracker::new(&Config::new(2, RATE)), Vec::new());
        for segment in segments(&scene) {
            let at = segment.start / second;
            if let Observation::Change(_) = tracker.observe(segment) {
                changes.push(at);
            }
            assert!(!matches!(at, 3 | 7) || tracker.known == (at + 1) / 4, "{} sources at {at} s", tracker.known);
        }
        assert!(changes == [8] && tracker.history.segments[0].start >= 8 * second, "{changes:?}");
    }
}
