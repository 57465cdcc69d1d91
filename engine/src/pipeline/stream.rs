//! The learner and the filter in lockstep, for files and pipes.

use super::{
    ChannelWatch, Event, Setup, SetupError, Status, delay::LeadIn, event::Events, meters::Meters, trainer::Trainer,
};
use crate::{Config, Filter, Layout, Unmixer, learn::State, processor::flush_denormals, sanitize};

/// The most frames that are handled at a time: few enough to stay in the cache.
const PIECE_FRAMES: usize = 1024;

/// The live engine on one thread: frames in, frames out.
///
/// It is causal and repeatable, runs in constant memory, and gives the same output however the input is cut. A call
/// lasts as long as the learner needs, so use [`start`](crate::start) in an audio callback.
///
/// ```
/// use unbraid::{Config, Stream};
///
/// let microphones = vec![0.0; 2 * 16_000];
/// let mut stream = Stream::new(&Config::new(2, 16_000))?;
/// let mut sources = Vec::new();
/// for block in microphones.chunks(2 * 500) {
///     stream.process_aligned(block, &mut sources);
/// }
/// stream.finish(&mut sources);
/// assert_eq!(sources.len(), microphones.len());
/// # Ok::<(), unbraid::SetupError>(())
/// ```
pub struct Stream {
    config: Config,
    layout: Layout,
    /// None if the filter is frozen.
    trainer: Option<Trainer>,
    filter: Filter,
    unmixer: Unmixer,
    meters: Meters,
    watch: ChannelWatch,
    events: Events,
    frames: u64,
    lead_in: LeadIn,
    clean: Vec<f32>,
}

impl Stream {
    /// A stream that passes the microphones through until it has learnt something better.
    pub fn new(config: &Config) -> Result<Self, SetupError> {
        Self::with(config, Setup::default())
    }

    /// A stream that starts from a filter, or with a learner of your own.
    pub fn with(config: &Config, mut setup: Setup) -> Result<Self, SetupError> {
        let (layout, filter) = setup.first_filter(config)?;
        let (config, events) = (&layout.config().clone(), Events::new());
        Ok(Self {
            config: config.clone(),
            unmixer: Unmixer::new(&layout, layout.prepare(&filter)?, config.duck),
            trainer: (!setup.frozen).then(|| Trainer::new(config, &layout, &events, setup.learner, setup.filter)),
            layout,
            filter,
            meters: Meters::new(config),
            watch: ChannelWatch::new(config.channels, config.rate),
            events,
            frames: 0,
            lead_in: LeadIn { frames_left: config.delay_frames() },
            clean: Vec::new(),
        })
    }

    /// The run's settings.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The frames by which the output of [`Stream::process`] lags its input.
    pub fn delay_frames(&self) -> usize {
        self.config.delay_frames()
    }

    /// Turns interleaved frames of microphones into as many frames of sources, which lag by the delay.
    ///
    /// # Panics
    /// If the slices do not hold the same whole number of frames.
    pub fn process(&mut self, mut input: &[f32], mut output: &mut [f32]) {
        let Config { channels, sources, .. } = self.config;
        assert!(
            input.len().is_multiple_of(channels) && input.len() / channels * sources == output.len(),
            "{} samples of {channels} microphones cannot become {} samples of {sources} sources",
            input.len(),
            output.len(),
        );
        while !input.is_empty() {
            // A piece ends where the learner's block does, so a new filter always arrives at the same frame.
            let room = self.trainer.as_ref().map_or(usize::MAX, Trainer::room);
            let frames = (input.len().min(room) / channels).min(PIECE_FRAMES);
            let (raw, separated);
            (raw, input) = input.split_at(frames * channels);
            (separated, output) = output.split_at_mut(frames * sources);
            self.process_piece(raw, separated);
            self.frames += frames as u64;
        }
    }

    /// As [`Stream::process`], but appends to `output` and takes the delay out. End with [`Stream::finish`].
    pub fn process_aligned(&mut self, input: &[f32], output: &mut Vec<f32>) {
        self.append_aligned(input, output, Self::process);
    }

    /// Appends the frames that the delay held back, so that the aligned output has the input's length. Call it once.
    pub fn finish(&mut self, output: &mut Vec<f32>) {
        let silence = vec![0.0; self.delay_frames() * self.config.channels];
        self.append_aligned(&silence, output, |stream, input, output| stream.unmixer.process(input, output));
        self.events.send_faults(self.watch.finish());
    }

    /// The run as of the last frame.
    pub fn status(&self) -> Status {
        Status {
            state: self.trainer.as_ref().map_or(State::Settled, Trainer::state),
            model: self.filter.model(),
            taps: self.filter.taps(),
            frozen: self.trainer.is_none(),
            microphones: self.meters.microphones(),
            sources: self.meters.sources(),
            ..Status::new(&self.config, self.frames)
        }
    }

    /// What has happened since the last call, oldest first.
    pub fn take_events(&mut self) -> Vec<Event> {
        self.events.receiver.try_iter().collect()
    }

    /// The latest filter.
    pub fn filter(&self) -> Filter {
        self.filter.clone()
    }

    fn append_aligned(&mut self, input: &[f32], output: &mut Vec<f32>, process: fn(&mut Self, &[f32], &mut [f32])) {
        let (start, frames, sources) = (output.len(), input.len() / self.config.channels, self.config.sources);
        output.resize(start + frames * sources, 0.0);
        process(self, input, &mut output[start..]);
        output.drain(start..start + self.lead_in.take(frames) * sources);
    }

    fn process_piece(&mut self, raw: &[f32], separated: &mut [f32]) {
        raw.clone_into(&mut self.clean);
        sanitize(&mut self.clean);
        self.unmixer.process(&self.clean, separated);
        flush_denormals(|| self.meters.observe(&self.clean, separated));
        self.events.send_faults(self.watch.observe(&self.clean));
        if let Some(filter) = self.trainer.as_mut().and_then(|trainer| trainer.feed(&self.clean)) {
            self.unmixer.offer(self.layout.prepare(&filter).expect("the trainer has checked it"));
            if filter.model() != self.filter.model() {
                self.events.send(Event::Model(filter.model()));
            }
            self.filter = filter;
        }
    }
}
