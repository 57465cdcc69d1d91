//! Builds the threaded pipeline.

use std::{
    sync::{Arc, atomic::AtomicBool},
    thread,
    time::Duration,
};

use crossbeam_utils::atomic::AtomicCell;
use parking_lot::Mutex;

use super::{
    Controller, Input, Output, Setup, SetupError,
    event::Events,
    meters::Meters,
    monitor::{CallbackLog, Monitor},
    ring::{BACKLOG_SECONDS, Count, ring},
    routing::{Mix, SharedRouting},
    stage::{ActiveTracks, Stage, frame_width},
    statistics::Load,
    tap::Taps,
    trainer::{FeedCounts, Publisher, Trainer},
    worker,
};
use crate::{config::Config, learn::State};

/// The callback times that may wait for the monitor: seconds' worth at the smallest buffers.
const QUEUED_TIMES: usize = 8192;
/// The turns that may wait for the monitor: more than all tracks can have in the seconds that it may be behind.
const QUEUED_TURNS: usize = 1024;
/// How long the worker and the monitor sleep when they are idle. They poll, as waking them would take a system call.
pub(super) const POLL: Duration = Duration::from_millis(5);

/// The three parts of a threaded run, each for a thread of its own.
pub struct Pipeline {
    /// For the input callback.
    pub input: Input,
    /// For the output callback. Drop it if nothing is played.
    pub output: Output,
    /// For the rest of the program. Dropping it stops the threads, and the sound goes on with the last filter.
    pub controller: Controller,
}

/// Starts the engine for use in audio callbacks. A worker thread learns, and the callbacks only filter.
///
/// The methods of [`Input`] and [`Output`] never allocate, free, lock, log, make a system call or panic.
///
/// ```
/// use unbraid::{Config, Pipeline};
///
/// let Pipeline { mut input, mut output, controller } = unbraid::start(&Config::new(2, 48_000))?;
///
/// // Your audio callback: interleaved frames of any length.
/// let mut callback = move |microphones: &[f32], sources: &mut [f32]| {
///     input.push(microphones);
///     output.process(sources);
/// };
///
/// let mut sources = [0.0; 2 * 512];
/// callback(&[0.25; 2 * 512], &mut sources);
///
/// // Until something has been learnt, the microphones pass through, 10 ms late.
/// let delay = controller.status().delay_frames;
/// assert_eq!((delay, sources[2 * delay - 1], sources[2 * delay]), (480, 0.0, 0.25));
/// # Ok::<(), unbraid::SetupError>(())
/// ```
pub fn start(config: &Config) -> Result<Pipeline, SetupError> {
    start_with(config, Setup::default())
}

/// As [`start`], but from a filter, or with a learner of your own.
pub fn start_with(config: &Config, setup: Setup) -> Result<Pipeline, SetupError> {
    let mut trainer = Trainer::new(config, setup)?;
    let (to_monitor, monitor_audio) = ring(BACKLOG_SECONDS * config.rate as usize * frame_width(config));
    let (feed, (to_turns, turns)) = (trainer.feed(), ring(QUEUED_TURNS));
    let stage = Stage::new(trainer.processor(), to_monitor, to_turns);
    let shared = Arc::new(Shared {
        config: trainer.config().clone(),
        events: trainer.events.clone(),
        counts: Counts::default(),
        stage: AtomicCell::new(Some(Box::new(stage))),
        routing: SharedRouting::default(),
        active: ActiveTracks::default(),
        feed_counts: feed.counts.clone(),
        stopping: AtomicBool::new(false),
        input_has_ended: AtomicBool::new(false),
        publisher: trainer.publisher.clone(),
        learning: Mutex::new((trainer.state(), Load::default())),
        meters: Mutex::new(Meters::new(config)),
        callbacks: Mutex::default(),
        taps: Mutex::default(),
    });

    let ((input_times, from_input), (output_times, from_output)) = (ring(QUEUED_TIMES), ring(QUEUED_TIMES));
    let (relearn, relearn_requests) = crossbeam_channel::bounded(1);

    let for_worker = shared.clone();
    let monitor = Monitor::new(shared.clone(), monitor_audio, turns, [from_input, from_output]);
    let named = |name: &str| thread::Builder::new().name(name.to_owned());
    let worker = named("unbraid-worker")
        .spawn(move || worker::run(&for_worker, trainer, &relearn_requests))
        .map_err(SetupError::Thread)?;
    let monitor = named("unbraid-monitor").spawn(|| monitor.run()).map_err(SetupError::Thread)?;

    let mut input = Input::new(shared.clone(), feed, input_times);
    let output = input.add_output(Mix::Listener, Some(output_times));
    Ok(Pipeline { input, output, controller: Controller::new(shared, relearn, worker, monitor) })
}

/// What the threads of a run have in common. Callbacks use nothing that is behind a lock.
pub(super) struct Shared {
    pub config: Config,
    pub events: Events,
    pub counts: Counts,
    /// The input's callback takes it for each call, and the monitor once, for the last frames of the run.
    stage: AtomicCell<Option<Box<Stage>>>,
    pub routing: SharedRouting,
    pub active: ActiveTracks,
    pub feed_counts: Arc<FeedCounts>,
    pub stopping: AtomicBool,
    /// Set by [`Controller::stop`]. When the controller is only dropped, the sound may go on.
    pub input_has_ended: AtomicBool,
    pub publisher: Arc<Mutex<Publisher>>,
    pub learning: Mutex<(State, Load)>,
    pub meters: Mutex<Meters>,
    pub callbacks: Mutex<[CallbackLog; 2]>,
    pub taps: Mutex<Taps>,
}

const _: () = assert!(AtomicCell::<Option<Box<Stage>>>::is_lock_free());

impl Shared {
    /// `None`, at once, while another thread has the stage.
    pub fn with_stage<T>(&self, work: impl FnOnce(&mut Stage) -> T) -> Option<T> {
        let mut stage = self.stage.take()?;
        let result = work(&mut stage);
        self.stage.store(Some(stage));
        Some(result)
    }

    pub fn duration(&self, frames: u64) -> Duration {
        Duration::from_secs_f64(frames as f64 / f64::from(self.config.rate))
    }
}

#[derive(Default)]
pub(super) struct Counts {
    pub frames: Count,
    pub lost_in_input: Count,
    pub lost_in_playback: Count,
    pub lost_in_taps: Count,
    /// The frames that did not fit in the monitor's ring.
    pub missed_by_monitor: Count,
}
