//! Chooses between gains and FIR filters, and runs only the learner that fits.

use super::{Learner, State, gains::Gains, room::Room, selector::mixing::Mixing, statistics::phase::Phase};
use crate::{Config, Filter, Model};

/// The sound that the choice rests on, in seconds.
const MEMORY_SECONDS: f32 = 6.0;
/// The matrices, about a second's worth of sound, that must come with no sign of a room before gains are heard. A
/// room's first syllable can pass for a mixer, and gains would make it worse.
const PROBATION: usize = 8;

/// A learner, and the filter that it takes to be in use.
struct Candidate {
    mixing: Mixing,
    learner: Box<dyn Learner>,
    filter: Option<Filter>,
    is_resting: bool,
}

pub(super) struct Auto {
    phase: Phase,
    /// Until there is a choice, both candidates learn and neither is heard.
    choice: Option<Mixing>,
    /// The matrices since the last sign of a room.
    probation: usize,
    candidates: [Candidate; 2],
    /// What is heard while the chosen learner has nothing, and whether that is so now.
    first_filter: Filter,
    is_first_in_use: bool,
}

impl Auto {
    pub fn new(config: &Config) -> Self {
        let candidate = |mixing, learner| Candidate { mixing, learner, filter: None, is_resting: false };
        Self {
            phase: Phase::new(config.channels, config.rate, MEMORY_SECONDS),
            choice: None,
            probation: 0,
            candidates: [
                candidate(Mixing::Instantaneous, Box::new(Gains::new(config))),
                candidate(Mixing::Room, Box::new(Room::new(config))),
            ],
            first_filter: Filter::pass_through(config.sources, config.channels),
            is_first_in_use: true,
        }
    }

    fn chosen(&self) -> Option<&Candidate> {
        self.candidates.iter().find(|candidate| Some(candidate.mixing) == self.choice)
    }
}

impl Learner for Auto {
    fn block_frames(&self) -> usize {
        self.phase.frames()
    }

    fn learn(&mut self, block: &[f32]) -> Option<Filter> {
        self.phase.observe(block);
        let (before, verdict) = (self.choice, Mixing::of(&self.phase));
        if verdict == Some(Mixing::Room) {
            (self.choice, self.probation) = (verdict, 0);
        } else if self.probation >= PROBATION {
            self.choice = Some(Mixing::Instantaneous);
        }
        let mut is_new = self.choice != before;
        for candidate in &mut self.candidates {
            let is_chosen = self.choice == Some(candidate.mixing);
            let rests = self.choice.is_some() && !is_chosen && verdict != Some(candidate.mixing);
            let was_resting = std::mem::replace(&mut candidate.is_resting, rests);
            if candidate.is_resting {
                continue;
            }
            if was_resting {
                candidate.learner.skip();
            }
            if let Some(filter) = candidate.learner.learn(block) {
                (candidate.filter, is_new) = (Some(filter), is_new || is_chosen);
                self.probation +=
                    usize::from(candidate.mixing == Mixing::Instantaneous && verdict == Some(candidate.mixing));
            }
        }
        let filter = self.chosen().filter(|_| is_new)?.filter.clone();
        let was_first_in_use = std::mem::replace(&mut self.is_first_in_use, filter.is_none());
        filter.or_else(|| (!was_first_in_use).then(|| self.first_filter.clone()))
    }

    fn skip(&mut self) {
        self.candidates.iter_mut().for_each(|candidate| candidate.learner.skip());
    }

    fn start_from(&mut self, filter: &Filter) {
        (self.first_filter, self.is_first_in_use) = (filter.clone(), true);
        for candidate in &mut self.candidates {
            candidate.filter = None;
            candidate.learner.start_from(filter);
        }
        // A filter speaks for its own kind of mixing until the sound says otherwise.
        self.probation = 0;
        self.choice = match filter.model() {
            Model::PassThrough => None,
            Model::Gains => Some(Mixing::Instantaneous),
            Model::Fir => Some(Mixing::Room),
        };
    }

    fn relearn(&mut self) {
        self.phase.forget();
        self.candidates.iter_mut().for_each(|candidate| candidate.learner.relearn());
    }

    fn state(&self) -> State {
        self.chosen().map_or(State::default(), |candidate| candidate.learner.state())
    }
}
