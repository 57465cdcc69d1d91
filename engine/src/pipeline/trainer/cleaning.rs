//! Learns what to take out of the microphones, and gives the separating learner what is left.

use parking_lot::Mutex;

use super::{Publisher, supervisor::guarded};
use crate::{
    config::Config,
    echo::prediction::Estimator,
    learn::State,
    pipeline::event::Events,
    processor::{
        cleaner::{Cleaner, Cleaners},
        flush_denormals, sanitize,
    },
};

pub(super) struct Cleaning {
    /// Its `dereverb` says whether that is on now.
    config: Config,
    may_dereverberate: bool,
    events: Events,
    estimator: Estimator,
    /// The processors' twin, so that the learner hears just what their unmixing is given.
    cleaner: Cleaner,
    /// The block being gathered.
    block: Vec<f32>,
    cleaned: Vec<f32>,
    state: State,
}

impl Cleaning {
    pub fn new(config: &Config, events: &Events, cleaners: &mut Cleaners) -> Option<Self> {
        Some(Self {
            cleaner: cleaners.cleaner()?,
            config: config.clone(),
            may_dereverberate: config.dereverb,
            events: events.clone(),
            estimator: Estimator::new(config, cleaners.prediction()),
            block: Vec::new(),
            cleaned: Vec::new(),
            state: State::Listening,
        })
    }

    pub fn state(&self) -> State {
        self.state
    }

    pub fn frames_to_update(&self) -> usize {
        self.estimator.block_frames() - self.block.len() / self.config.inputs()
    }

    /// Takes up to [`Cleaning::frames_to_update`], from frame `start` on, and returns the cleaned microphones. There are
    /// none while an echo is still being learnt, lest the loudspeaker be taken for a talker.
    pub fn feed(&mut self, samples: &[f32], start: u64, publisher: &Mutex<Publisher>) -> Option<&[f32]> {
        let (first, has_echo) = (self.block.len(), self.estimator.is_finding_echo());
        self.block.extend_from_slice(samples);
        sanitize(&mut self.block[first..]);
        self.cleaner.follow();
        self.cleaner.now = start;
        flush_denormals(|| self.cleaner.clean(&self.block[first..], &mut self.cleaned));
        if self.frames_to_update() == 0 {
            self.learn(publisher);
        }
        (!has_echo).then_some(&self.cleaned)
    }

    fn learn(&mut self, publisher: &Mutex<Publisher>) {
        let learnt = guarded(&self.events, || self.estimator.learn(&self.block));
        self.block.clear();
        let Some(prediction) = learnt else { return self.relearn(publisher) };
        self.state = if prediction == Default::default() { State::Listening } else { State::Settled };
        let mut publisher = publisher.lock();
        if !publisher.is_frozen() {
            publisher.cleaners.cancel(prediction.echo, self.cleaner.now);
            publisher.cleaners.dereverberate(prediction.reverberation);
        }
    }

    /// Notes that the next frames do not follow on from the last.
    pub fn skip(&mut self) {
        self.block.clear();
        self.estimator.skip();
    }

    pub fn relearn(&mut self, publisher: &Mutex<Publisher>) {
        self.estimator = Estimator::new(&self.config, publisher.lock().cleaners.prediction());
    }

    pub fn dereverberate(&mut self, on: bool, publisher: &Mutex<Publisher>) {
        if self.may_dereverberate && std::mem::replace(&mut self.config.dereverb, on) != on {
            self.estimator.dereverberate(&self.config, None);
            publisher.lock().cleaners.dereverberate(None);
        }
    }
}
