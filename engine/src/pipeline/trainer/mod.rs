//! Learns from the microphones, and hands each filter to the processors.

mod cleaning;
mod feed;
mod publisher;
mod supervisor;

use std::sync::Arc;

use cleaning::Cleaning;
pub use feed::Feed;
pub(super) use feed::FeedCounts;
use feed::{Backlog, Delivery};
use parking_lot::Mutex;
pub(super) use publisher::Publisher;
use supervisor::Supervisor;

use super::{Event, Setup, SetupError, event::Events};
use crate::{config::Config, learn::State, model::Filter, processor::Processor};

/// Learns from the microphones, and hands each filter to its [`Processor`]s, which never wait for it.
///
/// It starts no thread. Its methods take their time and allocate, so they are not for a callback. Either give it audio
/// with [`Trainer::learn`], or let a callback push audio into its [`Feed`] and call [`Trainer::poll`] elsewhere:
///
/// ```
/// use unbraid::{Config, Setup, Trainer};
///
/// let mut trainer = Trainer::new(&Config::new(2, 48_000), Setup::default())?;
/// let (mut feed, mut processor) = (trainer.feed(), trainer.processor());
///
/// // In the audio callback: a buffer per channel, of any length.
/// let (microphones, mut tracks) = ([[0.25; 512]; 2], [[0.0; 512]; 2]);
/// feed.push(&microphones);
/// processor.process(&microphones, &mut tracks);
/// assert_eq!(tracks[0][processor.delay_frames()], 0.25);
///
/// // On any other thread, every few milliseconds.
/// while trainer.poll() > 0 {}
/// # Ok::<(), unbraid::SetupError>(())
/// ```
pub struct Trainer {
    config: Config,
    /// None unless [`Config::cleans`].
    cleaning: Option<Cleaning>,
    supervisor: Supervisor,
    pub(super) publisher: Arc<Mutex<Publisher>>,
    pub(super) events: Events,
    backlog: Option<Backlog>,
    /// The frames given to [`Trainer::learn`].
    frames: u64,
    was_frozen: bool,
}

impl Trainer {
    /// A trainer that starts from `setup`.
    pub fn new(config: &Config, mut setup: Setup) -> Result<Self, SetupError> {
        let ((layout, prediction, filter), events) = (setup.first_filter(config)?, Events::new());
        let mut publisher = Publisher::new(&layout, &events, prediction, filter, setup.frozen)?;
        let mut supervisor = Supervisor::new(&layout, &events, setup.learner, setup.filter);
        publisher.directions = supervisor.directions().unwrap_or_default();
        Ok(Self {
            config: layout.config().clone(),
            cleaning: Cleaning::new(config, &events, &mut publisher.cleaners),
            publisher: Arc::new(Mutex::new(publisher)),
            supervisor,
            events,
            backlog: None,
            frames: 0,
            was_frozen: false,
        })
    }

    /// The run's settings. They are [`Config::linear`] if its first filter is a plain FIR.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// A processor that starts with the filter in use, and crossfades to each later one.
    pub fn processor(&mut self) -> Processor {
        self.publisher.lock().processor()
    }

    /// The queue that [`Trainer::poll`] reads from now on.
    pub fn feed(&mut self) -> Feed {
        let (backlog, feed) = Backlog::new(&self.config);
        self.backlog = Some(backlog);
        feed
    }

    /// Learns from the next piece that waits in the feed, and returns its frames: zero if there is nothing to do.
    ///
    /// If the feed has filled up, it skips to the present and reports [`Event::LearnerBehind`].
    pub fn poll(&mut self) -> usize {
        let rests = self.rests();
        if rests && let Some(backlog) = &mut self.backlog {
            backlog.discard();
            return 0;
        }
        let Some(mut backlog) = self.backlog.take() else { return 0 };
        let frames = self.take_from(&mut backlog);
        self.backlog = Some(backlog);
        frames
    }

    fn take_from(&mut self, backlog: &mut Backlog) -> usize {
        let start = backlog.position();
        match backlog.take(self.frames_to_update() * self.config.inputs()) {
            Delivery::Overflow(frames) => {
                self.gap();
                self.events.send(Event::LearnerBehind { frames });
                0
            }
            Delivery::Audio { samples, follows_gap } => {
                if follows_gap {
                    self.gap();
                }
                self.step(samples, start)
            }
        }
    }

    /// Learns from no more than [`Trainer::frames_to_update`], the first of which is number `start`, and counts them.
    fn step(&mut self, samples: &[f32], start: u64) -> usize {
        let frames = samples.len() / self.config.inputs();
        let microphones = match &mut self.cleaning {
            Some(cleaning) => cleaning.feed(samples, start, &self.publisher),
            None => Some(samples),
        };
        match microphones.map(|microphones| self.supervisor.feed(microphones)) {
            Some(Some(filter)) => self.publisher.lock().offer(filter, start + frames as u64),
            Some(None) => {}
            None => self.supervisor.skip(),
        }
        if let Some(directions) = self.supervisor.directions() {
            self.publisher.lock().directions = directions;
        }
        frames
    }

    /// Learns from any number of interleaved frames. Part of a frame at the end is ignored.
    pub fn learn(&mut self, microphones: &[f32]) {
        let channels = self.config.inputs();
        let mut rest = &microphones[..microphones.len() / channels * channels];
        if self.rests() {
            self.frames += (rest.len() / channels) as u64;
            return;
        }
        while !rest.is_empty() {
            let piece;
            (piece, rest) = rest.split_at(rest.len().min(self.frames_to_update() * channels));
            self.frames += self.step(piece, self.frames) as u64;
        }
    }

    /// The frames after which the next filter may come. A caller who cuts the input there, and processes each piece
    /// before learning from it, gets an output that does not depend on how the input is cut elsewhere.
    pub fn frames_to_update(&self) -> usize {
        let frames = self.supervisor.room() / self.config.channels;
        self.cleaning.as_ref().map_or(frames, |cleaning| frames.min(cleaning.frames_to_update()))
    }

    /// Notes that the next frames given to [`Trainer::learn`] do not follow on from the last.
    pub fn gap(&mut self) {
        self.cleaning.iter_mut().for_each(Cleaning::skip);
        self.supervisor.skip();
    }

    /// Switches dereverberation off or on again, by a crossfade. While it is off, it takes next to no time.
    ///
    /// It does nothing unless the run has [`Config::dereverb`], with which it starts as on.
    pub fn dereverberate(&mut self, on: bool) {
        self.cleaning.iter_mut().for_each(|cleaning| cleaning.dereverberate(on, &self.publisher));
    }

    /// Keeps the filter as it is and ignores the input, or goes on learning.
    pub fn freeze(&mut self, frozen: bool) {
        self.publisher.lock().freeze(frozen);
    }

    /// Forgets what has been learnt. The filter in use stays until there is a new one.
    pub fn relearn(&mut self) {
        self.cleaning.iter_mut().for_each(|cleaning| cleaning.relearn(&self.publisher));
        self.supervisor.relearn();
    }

    /// The stage of learning.
    pub fn state(&self) -> State {
        match &self.cleaning {
            Some(cleaning) if self.config.channels == 1 => cleaning.state(),
            _ => self.supervisor.state(),
        }
    }

    /// The filter in use, as it would be saved.
    pub fn filter(&self) -> Filter {
        self.publisher.lock().filter()
    }

    /// What has happened since the last call, oldest first. The last 256 events are kept.
    pub fn take_events(&mut self) -> Vec<Event> {
        self.events.receiver.try_iter().collect()
    }

    /// Whether the filter is frozen. At a thaw, the learner is told that it has missed something.
    fn rests(&mut self) -> bool {
        let frozen = self.publisher.lock().is_frozen();
        if std::mem::replace(&mut self.was_frozen, frozen) && !frozen {
            self.gap();
        }
        frozen
    }
}
