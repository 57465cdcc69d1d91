//! The trainer, and what the project file keeps of it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use base64::{Engine, prelude::BASE64_STANDARD};
use nice_plug::params::persist::PersistentField;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use unbraid::{Config, Feed, Filter, Processor, SavedFilter, Setup, SetupError, Trainer, bleed::Amount};

use crate::playhead::Playhead;

/// The callback's end of one trainer.
pub struct Path {
    pub processor: Processor,
    pub feed: Feed,
    pub amount: Amount,
    pub playhead: Playhead,
    /// How the relearn switch stood. A project that was saved with it on does not relearn when it is opened.
    pub relearn: Option<bool>,
}

/// Where the callback finds the path of a new trainer. It leaves the old one there, for another thread to free.
pub type Paths = triple_buffer::Output<Option<Path>>;

/// Shared by the host's main thread, the worker and the callback. In real time, the callback touches only the switches.
#[derive(Default)]
pub struct Learner {
    pub frozen: AtomicBool,
    pub dereverb: AtomicBool,
    pub relearn_request: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// From the project or from an earlier run, at the rate that it was learnt at.
    saved: Option<SavedFilter>,
    run: Option<Run>,
    paths: Option<triple_buffer::Input<Option<Path>>>,
}

struct Run {
    config: Config,
    trainer: Trainer,
    first_filter: Filter,
}

impl Learner {
    /// The queue of the paths from now on.
    pub fn paths(&self) -> Paths {
        let (input, output) = triple_buffer::TripleBuffer::default().split();
        self.state.lock().paths = Some(input);
        output
    }

    /// Starts a new trainer from what has been learnt.
    pub fn restart(&self, config: &Config) -> Result<(), SetupError> {
        let mut state = self.state.lock();
        state.remember();
        self.start(&mut state, config)
    }

    /// The trainer, once it has followed the switches. It waits for the lock.
    pub fn trainer(&self) -> Option<MappedMutexGuard<'_, Trainer>> {
        let state = self.state.lock();
        let mut trainer = MutexGuard::try_map(state, |state| Some(&mut state.run.as_mut()?.trainer)).ok()?;
        self.follow_switches(&mut trainer);
        Some(trainer)
    }

    fn follow_switches(&self, trainer: &mut Trainer) {
        trainer.dereverberate(self.dereverb.load(Relaxed));
        trainer.freeze(self.frozen.load(Relaxed));
        if self.relearn_request.swap(false, Relaxed) {
            trainer.relearn();
        }
    }

    fn start(&self, state: &mut State, config: &Config) -> Result<(), SetupError> {
        config.validate()?;
        let suitable = state.saved.as_ref().filter(|saved| saved.filter.channels() == config.channels);
        let setup = Setup { filter: suitable.map(|saved| saved.resampled(config).filter), ..Setup::default() };
        let mut trainer = Trainer::new(config, setup).or_else(|_| Trainer::new(config, Setup::default()))?;
        self.follow_switches(&mut trainer);
        let (processor, feed, playhead) = (trainer.processor(), trainer.feed(), Playhead::new(config.rate));
        if let Some(paths) = &mut state.paths {
            paths.write(Some(Path { processor, feed, amount: Amount::new(config), playhead, relearn: None }));
            *paths.input_buffer_mut() = None;
        }
        state.run = Some(Run { config: config.clone(), first_filter: trainer.filter(), trainer });
        Ok(())
    }
}

impl State {
    /// A run that has learnt nothing leaves what was saved, since a host may try other channels and rates on its way.
    fn remember(&mut self) {
        if let Some(run) = &self.run
            && let filter = run.trainer.filter()
            && filter != run.first_filter
        {
            self.saved = Some(SavedFilter::new(&run.config, filter));
        }
    }
}

/// The project holds a filter file in Base64, or nothing.
impl PersistentField<'_, String> for Learner {
    fn set(&self, text: String) {
        let loaded = BASE64_STANDARD.decode(text).ok().and_then(|bytes| SavedFilter::read(&bytes[..]).ok());
        let mut state = self.state.lock();
        state.remember();
        // Some hosts load again what they have just saved.
        if state.saved != loaded {
            // The callback has yet to pass on the project's switch, and until then the prediction must not be dropped.
            let is_cleaned = matches!(loaded, Some(SavedFilter { filter: Filter::Cleaned(_), .. }));
            self.dereverb.fetch_or(is_cleaned, Relaxed);
            state.saved = loaded;
            if let Some(Run { config, .. }) = state.run.take() {
                self.start(&mut state, &config).expect("these settings have run before");
            }
        }
    }

    fn map<F: Fn(&String) -> R, R>(&self, read: F) -> R {
        let mut state = self.state.lock();
        state.remember();
        read(&state.saved.as_ref().map(|saved| BASE64_STANDARD.encode(saved.to_bytes())).unwrap_or_default())
    }
}
