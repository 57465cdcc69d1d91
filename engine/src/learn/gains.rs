//! The learner of a matrix of gains, for instantaneous mixtures. Only the estimators depend on the method.
//!
//! The estimators' proposals wait until more sound has come, on which the selector then tests them.

use std::{collections::VecDeque, sync::Arc};

use super::estimators::gains::{Estimator, Observed};
use super::selector::gains::{GainSelector, HeldOut};
use super::selector::mixing::{MEMORY_SECONDS, RoomWatch};
use super::selector::tracker::{Observation, Tracker};
use super::statistics::segments::{HOPS, Segment, Segmenter};
use super::{Learner, State, unmixing::Unmixing};
use crate::{config::Config, model::Filter};

/// The fewest segments that a proposal is fitted to, and the segments that it is tested on: about 0.25 s each.
const FEWEST_FITTED: usize = 2;
const HELD_OUT: usize = 2;
/// The segments of a long trial, which spans several notes or beats: about 2 s.
const LONG_HELD_OUT: usize = 16;
/// The segments of sound after a start, a change or a newcomer in which there are proposals each time: about 3 s.
const SETTLING_SEGMENTS: usize = 24;
/// After that they come once in this many segments.
const SETTLED_INTERVAL: usize = 4;

/// A proposal from each estimator, and the sound that has come since.
struct Trial {
    candidates: Vec<Option<Unmixing>>,
    held_out: Vec<Arc<Segment>>,
}

/// The learner of `config.method`; for `auto`, of its gains. It takes blocks of any length.
pub struct Gains {
    config: Config,
    segmenter: Segmenter,
    /// The start of the next segment.
    pending: Vec<f32>,
    frames: usize,
    tracker: Tracker,
    room_watch: RoomWatch,
    estimators: Vec<Estimator>,
    /// Oldest first.
    trials: VecDeque<Trial>,
    /// A chosen proposal that has had its trial, and the sound since it was made.
    long_trial: Option<(Unmixing, Vec<Arc<Segment>>)>,
    selector: GainSelector,
    /// The segments of sound since the start, a change or a newcomer.
    age: usize,
    was_changed: bool,
}

impl Gains {
    pub fn new(config: &Config) -> Self {
        Self {
            config: config.clone(),
            segmenter: Segmenter::new(config.channels, config.rate),
            pending: Vec::new(),
            frames: 0,
            tracker: Tracker::new(config),
            room_watch: RoomWatch::new(config, MEMORY_SECONDS),
            estimators: Estimator::all_of(config),
            trials: VecDeque::new(),
            long_trial: None,
            selector: GainSelector::new(config),
            age: 0,
            was_changed: false,
        }
    }

    fn learn_segment(&mut self, segment: Arc<Segment>) {
        match self.tracker.observe(segment.clone()) {
            Observation::Silence => return,
            Observation::Sound => self.age += 1,
            Observation::NewSource => {
                (self.age, self.was_changed, self.long_trial) = (0, false, None);
                self.selector.wake();
            }
            Observation::Change(_) => {
                (self.age, self.was_changed, self.long_trial) = (0, true, None);
                self.trials.clear();
                self.selector.doubt();
            }
        }
        let Tracker { history, cells: Some(cells), guide, known, .. } = &self.tracker else { return };
        self.trials.iter_mut().for_each(|trial| trial.held_out.push(segment.clone()));
        self.long_trial.iter_mut().for_each(|(_, held_out)| held_out.push(segment.clone()));
        let may_be_room = self.room_watch.may_be_room();
        if let Some((candidate, segments)) = self.long_trial.take_if(|(_, held_out)| held_out.len() == LONG_HELD_OUT) {
            self.selector.reconsider(&candidate, HeldOut { segments: &segments, may_be_room }, cells);
        }
        if let Some(mut trial) = self.trials.pop_front_if(|trial| trial.held_out.len() == HELD_OUT) {
            self.selector.consider(&trial.candidates, HeldOut { segments: &trial.held_out, may_be_room }, cells);
            if self.long_trial.is_none() {
                self.long_trial = trial.candidates.swap_remove(self.selector.chosen()).zip(Some(trial.held_out));
            }
        }
        if history.segments.len() < FEWEST_FITTED {
            return;
        }
        let interval = if self.age < SETTLING_SEGMENTS { 1 } else { SETTLED_INTERVAL };
        let cost = if self.estimators.iter().any(Estimator::is_costly) { 2 } else { 1 };
        let is_due = self.age.is_multiple_of(cost * interval);
        let seconds = (self.age * self.segmenter.frames()) as f64 / f64::from(self.config.rate);
        let observed = Observed { segments: &history.segments, cells, guide, sources: *known, seconds };
        let propose = |(index, estimator): (usize, &mut Estimator)| {
            let found = if self.selector.rests(index) { None } else { estimator.learn(&observed, is_due) };
            Some(self.selector.candidate(found?, cells))
        };
        let candidates = self.estimators.iter_mut().enumerate().map(propose).collect();
        self.trials.extend(is_due.then_some(Trial { candidates, held_out: Vec::new() }));
    }
}

impl Learner for Gains {
    fn block_frames(&self) -> usize {
        self.segmenter.frames() / HOPS
    }

    fn learn(&mut self, mut block: &[f32]) -> Option<Filter> {
        let (length, before) = (self.segmenter.frames() * self.config.channels, self.selector.gains());
        while !block.is_empty() {
            let taken;
            (taken, block) = block.split_at(block.len().min(length - self.pending.len()));
            self.pending.extend_from_slice(taken);
            if self.pending.len() == length {
                let segment = self.segmenter.analyse(self.frames, &self.pending);
                self.frames = self.frames.wrapping_add(self.segmenter.frames());
                self.room_watch.observe(&self.pending);
                self.pending.clear();
                self.learn_segment(Arc::new(segment));
            }
        }
        Some(self.selector.gains()).filter(|gains| *gains != before).map(Filter::Gains)
    }

    // A skip needs no care: a join in the input is the same in every channel, so the mixing holds across it.

    fn start_from(&mut self, filter: &Filter) {
        if let Filter::Gains(gains) = filter {
            self.selector.start_from(gains);
        }
    }

    fn relearn(&mut self) {
        (self.tracker, self.estimators) = (Tracker::new(&self.config), Estimator::all_of(&self.config));
        self.room_watch = RoomWatch::new(&self.config, MEMORY_SECONDS);
        (self.trials, self.long_trial, self.age, self.was_changed) = (VecDeque::new(), None, 0, true);
        self.selector.wake();
    }

    fn state(&self) -> State {
        match self.age {
            _ if self.selector.passes_through() => State::Listening,
            SETTLING_SEGMENTS.. => State::Settled,
            _ if self.was_changed => State::Relearning,
            _ => State::Learning,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::learn::fixtures::mixers::{PANNED, RATE, mixed, noises, voices};

    fn leader_on(sources: &[Vec<f32>]) -> usize {
        let mut gains = Gains::new(&Config::new(2, RATE));
        assert!(gains.learn(&mixed(sources, &PANNED).mixture).is_some());
        gains.selector.chosen()
    }

    #[test]
    fn auto_takes_the_likelihood_for_voices_and_a_gradient_rule_for_heavy_tailed_white_noises() {
        assert_eq!(leader_on(&voices(2, 20)), 0);
        assert_ne!(leader_on(&noises(20, |x| x / (1.0001 - x.abs()).sqrt())), 0);
    }
}
