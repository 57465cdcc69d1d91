//! Learns from the microphones, and hands each filter to the processors.

mod feed;
mod publisher;
mod supervisor;

use std::sync::Arc;

pub use feed::Feed;
pub(super) use feed::FeedCounts;
use feed::{Backlog, Delivery};
use parking_lot::Mutex;
pub(super) use publisher::Publisher;
use supervisor::Supervisor;

use super::{Event, Setup, SetupError, event::Events};
use crate::{Config, Filter, Processor, learn::State};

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
        let ((layout, filter), events) = (setup.first_filter(config)?, Events::new());
        Ok(Self {
            config: layout.config().clone(),
            publisher: Arc::new(Mutex::new(Publisher::new(&layout, &events, filter, setup.frozen)?)),
            supervisor: Supervisor::new(&layout, &events, setup.learner, setup.filter),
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
        let Some(backlog) = &mut self.backlog else { return 0 };
        if rests {
            backlog.discard();
            return 0;
        }
        match backlog.take(self.supervisor.room()) {
            Delivery::Overflow(frames) => {
                self.supervisor.skip();
                self.events.send(Event::LearnerBehind { frames });
                0
            }
            Delivery::Audio { samples, follows_gap } => {
                if follows_gap {
                    self.supervisor.skip();
                }
                let frames = samples.len() / self.config.channels;
                if let Some(filter) = self.supervisor.feed(samples) {
                    self.publisher.lock().offer(filter, backlog.position());
                }
                frames
            }
        }
    }

    /// Learns from any number of interleaved frames. Part of a frame at the end is ignored.
    pub fn learn(&mut self, microphones: &[f32]) {
        let channels = self.config.channels;
        let mut rest = &microphones[..microphones.len() / channels * channels];
        if self.rests() {
            self.frames += (rest.len() / channels) as u64;
            return;
        }
        while !rest.is_empty() {
            let piece;
            (piece, rest) = rest.split_at(rest.len().min(self.supervisor.room()));
            self.frames += (piece.len() / channels) as u64;
            if let Some(filter) = self.supervisor.feed(piece) {
                self.publisher.lock().offer(filter, self.frames);
            }
        }
    }

    /// The frames after which the next filter may come. A caller who cuts the input there, and processes each piece
    /// before learning from it, gets an output that does not depend on how the input is cut elsewhere.
    pub fn frames_to_update(&self) -> usize {
        self.supervisor.room() / self.config.channels
    }

    /// Notes that the next frames given to [`Trainer::learn`] do not follow on from the last.
    pub fn gap(&mut self) {
        self.supervisor.skip();
    }

    /// Keeps the filter as it is and ignores the input, or goes on learning.
    pub fn freeze(&mut self, frozen: bool) {
        self.publisher.lock().freeze(frozen);
    }

    /// Forgets what has been learnt. The filter in use stays until there is a new one.
    pub fn relearn(&mut self) {
        self.supervisor.relearn();
    }

    /// The stage of learning.
    pub fn state(&self) -> State {
        self.supervisor.state()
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
            self.supervisor.skip();
        }
        frozen
    }
}
