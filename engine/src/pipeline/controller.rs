//! Steers and watches a threaded run.

use std::{
    sync::{Arc, atomic::Ordering},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;

use super::{
    Event, Lost, Statistics, Status, Tap,
    threads::{POLL, Shared},
};
use crate::{config::Config, model::Filter, processor::Turn};

/// How long the end of a run waits for the learner. One that is stuck must not keep a program from ending.
const LEARNER_LIMIT: Duration = Duration::from_secs(2);

/// What a run can be told. Sources count from 0, and a command that names one that is not there is ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Command {
    /// Plays one source on every output channel, or with `None` each on its own again. Playback only.
    Solo(Option<usize>),
    /// Silences a source, or lets it sound again. Playback only.
    Mute(usize, bool),
    /// Exchanges two outputs for the rest of the run: in playback, in the taps and in [`Controller::filter`].
    Swap(usize, usize),
    /// Plays the raw microphones, with the same delay, in place of the sources. Playback only.
    Bypass(bool),
    /// Keeps the filter as it is and rests the learner, or lets it go on.
    Freeze(bool),
    /// Forgets what has been learnt, and ends a freeze. The filter in use stays until there is a new one.
    Relearn,
}

/// Steers and watches a threaded run, from any thread but the callbacks'. Only stopping waits for the learner.
pub struct Controller {
    shared: Arc<Shared>,
    /// None once the run has stopped.
    threads: Mutex<Option<Threads>>,
}

struct Threads {
    /// Dropping it ends the worker.
    relearn: Sender<()>,
    worker: JoinHandle<()>,
    monitor: JoinHandle<()>,
}

impl Controller {
    pub(super) fn new(
        shared: Arc<Shared>,
        relearn: Sender<()>,
        worker: JoinHandle<()>,
        monitor: JoinHandle<()>,
    ) -> Self {
        let threads = Mutex::new(Some(Threads { relearn, worker, monitor }));
        Self { shared, threads }
    }

    /// The run's settings.
    pub fn config(&self) -> &Config {
        &self.shared.config
    }

    /// Carries out a command. Whatever is heard changes by a crossfade.
    pub fn send(&self, command: Command) {
        let exists = |source: usize| source < self.shared.config.sources;
        let routing = &self.shared.routing;
        match command {
            Command::Solo(solo) if solo.is_none_or(exists) => routing.change(|routing| routing.solo = solo),
            Command::Mute(source, muted) if exists(source) => routing.change(|routing| routing.muted[source] = muted),
            Command::Swap(a, b) if exists(a) && exists(b) => self.shared.publisher.lock().swap(a, b),
            Command::Solo(_) | Command::Mute(..) | Command::Swap(..) => {}
            Command::Bypass(bypass) => routing.change(|routing| routing.bypass = bypass),
            Command::Freeze(frozen) => self.shared.publisher.lock().freeze(frozen),
            Command::Relearn => {
                self.shared.publisher.lock().freeze(false);
                if let Some(threads) = &*self.threads.lock() {
                    // A full queue holds the same request already.
                    let _ = threads.relearn.try_send(());
                }
            }
        }
    }

    /// The run now.
    pub fn status(&self) -> Status {
        let (shared, routing) = (&*self.shared, self.shared.routing.get());
        let mut status = Status::new(&shared.config, shared.counts.frames.get());
        let (state, worker_load) = *shared.learning.lock();
        status.state = state;
        (status.worker_load, status.lost_frames) = (worker_load.recent(), self.lost().total());
        status.callback_load = shared.callbacks.lock().iter().map(|log| log.load.recent()).sum();
        (status.solo, status.bypass) = (routing.solo, routing.bypass);
        {
            let meters = shared.meters.lock();
            (status.microphones, status.sources) = (meters.microphones(), meters.sources());
        }
        status.sources.iter_mut().zip(routing.muted).for_each(|(source, muted)| source.muted = muted);
        shared.publisher.lock().describe(status)
    }

    /// The totals so far. They are complete after [`Controller::stop`].
    pub fn statistics(&self) -> Statistics {
        let (shared, counts) = (&*self.shared, &self.shared.counts);
        let filters = shared.publisher.lock().published;
        let worker_load = shared.learning.lock().1.total();
        let [input, output] = &*shared.callbacks.lock();
        Statistics {
            frames: counts.frames.get(),
            filters,
            input_callback: input.spent.clone(),
            output_callback: output.spent.clone(),
            filter_age: input.filter_age.clone(),
            callback_load: input.load.total() + output.load.total(),
            worker_load,
            lost: self.lost(),
            skipped_frames: shared.feed_counts.skipped(),
        }
    }

    /// What has happened, oldest first. The last 256 events are kept until they are read.
    pub fn events(&self) -> &Receiver<Event> {
        &self.shared.events.receiver
    }

    /// The turns that have ended since the last call, in frames of the input. [`Controller::stop`] ends the open ones.
    /// The last 4096 are kept until they are read.
    pub fn take_turns(&self) -> Vec<Turn> {
        self.shared.meters.lock().take_turns()
    }

    /// The filter in use, as it would be saved.
    pub fn filter(&self) -> Filter {
        self.shared.publisher.lock().filter()
    }

    /// The audio from now on. One opened before the first frame gets all of the input, at the input's length.
    pub fn tap(&self) -> Tap {
        self.shared.taps.lock().open()
    }

    /// Sends the taps all that has come in, and ends them and the threads. Stop the input first.
    ///
    /// The taps end first. The learner then has 2 s to finish its step, and has been dropped on return if it did.
    pub fn stop(&self) {
        self.shared.input_has_ended.store(true, Ordering::Release);
        self.end_threads();
    }

    fn end_threads(&self) {
        let mut threads = self.threads.lock();
        if let Some(Threads { relearn, worker, monitor }) = threads.take() {
            drop(relearn);
            self.shared.stopping.store(true, Ordering::Release);
            monitor.thread().unpark();
            // It has no result to give, and a panic in it has been printed.
            let _ = monitor.join();
            self.shared.taps.lock().close();
            let asked = Instant::now();
            while !worker.is_finished() && asked.elapsed() < LEARNER_LIMIT {
                thread::sleep(POLL);
            }
            if worker.is_finished() {
                let _ = worker.join();
            }
        }
    }

    fn lost(&self) -> Lost {
        let counts = &self.shared.counts;
        let recording = counts.missed_by_monitor.get() + counts.lost_in_taps.get();
        Lost { input: counts.lost_in_input.get(), playback: counts.lost_in_playback.get(), recording }
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        self.end_threads();
    }
}
