//! Feeds a learner whole blocks, and keeps its failures from the sound.

use std::{
    any::Any,
    panic::{self, AssertUnwindSafe},
};

use crate::{
    config::{Config, Direction},
    learn::{self, Learner, State},
    model::{FULL_FIR_MS, Filter},
    pipeline::{Event, event::Events},
    processor::{Layout, flush_denormals, sanitize},
};

/// How often a built-in learner is started afresh after a panic. One that keeps failing is left stopped.
const RESTARTS: usize = 3;

pub(super) struct Supervisor {
    config: Config,
    layout: Layout,
    events: Events,
    /// None once it has failed for good, and for one microphone.
    learner: Option<Box<dyn Learner>>,
    restarts_left: usize,
    /// The block being gathered, and the samples in a whole one.
    block: Vec<f32>,
    block_samples: usize,
    /// What a restarted learner starts from.
    last_filter: Option<Filter>,
    last_was_refused: bool,
    told_of_length: bool,
    state: State,
}

impl Supervisor {
    pub fn new(layout: &Layout, events: &Events, learner: Option<Box<dyn Learner>>, filter: Option<Filter>) -> Self {
        let config = layout.config();
        let mut supervisor = Self {
            config: config.clone(),
            layout: layout.clone(),
            events: events.clone(),
            learner: None,
            restarts_left: if learner.is_some() { 0 } else { RESTARTS },
            block: Vec::new(),
            block_samples: 0,
            last_filter: filter,
            last_was_refused: false,
            told_of_length: false,
            state: State::default(),
        };
        match learner {
            Some(learner) => supervisor.install(learner),
            None if config.channels > 1 => supervisor.install(learn::learner(config)),
            None => supervisor.block_samples = config.rate as usize,
        }
        supervisor
    }

    pub fn state(&self) -> State {
        self.state
    }

    /// By output, where its source is. None without a geometry, or once the learner has failed.
    pub fn directions(&mut self) -> Option<Vec<Option<Direction>>> {
        self.config.geometry.as_ref()?;
        self.call(|learner| learner.directions())
    }

    /// The most samples that the next call to [`Supervisor::feed`] may have.
    pub fn room(&self) -> usize {
        self.block_samples - self.block.len()
    }

    /// Takes whole frames. If they complete a block, returns any new filter, which suits the layout.
    pub fn feed(&mut self, samples: &[f32]) -> Option<Filter> {
        self.block.extend_from_slice(samples);
        if self.room() > 0 {
            return None;
        }
        let mut block = std::mem::take(&mut self.block);
        sanitize(&mut block);
        let filter = self.call(|learner| learner.learn(&block));
        block.clear();
        self.block = block;

        let filter = filter.flatten()?;
        let verdict = self.layout.check(&filter);
        if let (Err(why), false) = (&verdict, std::mem::replace(&mut self.last_was_refused, verdict.is_err())) {
            self.events.send(Event::LearnerFailed(why.to_string()));
        }
        verdict.ok()?;
        let ms = (filter.taps() * 1000).div_ceil(self.config.rate as usize);
        // A FIR that is no longer than its delay only passes microphones through.
        if filter.taps() > self.config.fir_delay_frames() + 1
            && ms < FULL_FIR_MS
            && !std::mem::replace(&mut self.told_of_length, true)
        {
            self.events.send(Event::FirShortened { ms });
        }
        self.last_filter = Some(filter.clone());
        Some(filter)
    }

    /// Notes that the next frames do not follow on from the last.
    pub fn skip(&mut self) {
        self.block.clear();
        self.call(|learner| learner.skip());
    }

    pub fn relearn(&mut self) {
        if self.learner.is_none() && self.config.channels > 1 {
            self.install(learn::learner(&self.config));
        }
        self.call(|learner| learner.relearn());
    }

    fn install(&mut self, learner: Box<dyn Learner>) {
        self.block.clear();
        self.block_samples = learner.block_frames().max(1) * self.config.channels;
        self.learner = Some(learner);
        if let Some(filter) = self.last_filter.clone() {
            self.call(|learner| learner.start_from(&filter));
        }
    }

    fn call<T>(&mut self, work: impl FnOnce(&mut dyn Learner) -> T) -> Option<T> {
        let learner = self.learner.as_deref_mut()?;
        match guarded(&self.events, || (work(learner), learner.state())) {
            Some((result, state)) => {
                if state != self.state {
                    self.events.send(Event::State(state));
                }
                self.state = state;
                Some(result)
            }
            None => {
                self.learner = None;
                if self.restarts_left > 0 {
                    self.restarts_left -= 1;
                    self.install(learn::learner(&self.config));
                }
                None
            }
        }
    }
}

/// Runs `work`, and reports a panic in it. The caller then drops what panicked, so that nothing sees its state.
pub(super) fn guarded<T>(events: &Events, work: impl FnOnce() -> T) -> Option<T> {
    let result = panic::catch_unwind(AssertUnwindSafe(|| flush_denormals(work)));
    let report = |panic: Box<dyn Any + Send>| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        events.send(Event::LearnerFailed(text.unwrap_or("it panicked").to_owned()));
    };
    result.map_err(report).ok()
}
