//! A trainer and a processor in lockstep, for files and pipes.

use super::{ChannelWatch, Event, Setup, SetupError, Status, Trainer, delay::LeadIn, meters::Meters};
use crate::{
    config::{Config, Direction},
    learn::State,
    model::Filter,
    processor::{Processor, Turn, flush_denormals, sanitize},
};

/// The most frames that are handled at a time: few enough to stay in the cache, and to hold one turn of a track.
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
    trainer: Trainer,
    processor: Processor,
    meters: Meters,
    watch: ChannelWatch,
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
    pub fn with(config: &Config, setup: Setup) -> Result<Self, SetupError> {
        let mut trainer = Trainer::new(config, setup)?;
        Ok(Self {
            config: trainer.config().clone(),
            processor: trainer.processor(),
            trainer,
            meters: Meters::new(config),
            watch: ChannelWatch::new(config.channels, config.rate),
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

    /// Turns interleaved frames of microphones, with any playback after them, into as many frames of sources, which lag
    /// by the delay.
    ///
    /// # Panics
    /// If the slices do not hold the same whole number of frames.
    pub fn process(&mut self, mut input: &[f32], mut output: &mut [f32]) {
        let (channels, sources) = (self.config.inputs(), self.config.sources);
        assert!(
            input.len().is_multiple_of(channels) && input.len() / channels * sources == output.len(),
            "{} samples of {channels} channels cannot become {} samples of {sources} sources",
            input.len(),
            output.len(),
        );
        while !input.is_empty() {
            // A piece ends where the learner's block does, so a new filter always arrives at the same frame.
            let frames = (input.len() / channels).min(self.trainer.frames_to_update()).min(PIECE_FRAMES);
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
        let silence = vec![0.0; self.delay_frames() * self.config.inputs()];
        self.append_aligned(&silence, output, |stream, input, output| {
            stream.processor.process_interleaved(input, output)
        });
        self.meters.finish(&mut self.processor);
        self.trainer.events.send_faults(self.watch.finish());
    }

    /// The run as of the last frame.
    pub fn status(&self) -> Status {
        let publisher = self.trainer.publisher.lock();
        publisher.describe(Status {
            state: if publisher.is_frozen() { State::Settled } else { self.trainer.state() },
            microphones: self.meters.microphones(),
            sources: self.meters.sources(),
            ..Status::new(&self.config, self.frames)
        })
    }

    /// With [`Config::geometry`], where each track's source is. Else it is empty.
    pub fn directions(&self) -> Vec<Option<Direction>> {
        self.status().sources.iter().filter(|_| self.config.geometry.is_some()).map(|source| source.direction).collect()
    }

    /// What has happened since the last call, oldest first.
    pub fn take_events(&mut self) -> Vec<Event> {
        self.trainer.take_events()
    }

    /// The turns that have ended since the last call, in frames of the input. [`Stream::finish`] ends the open ones.
    /// The last 4096 are kept until they are read.
    pub fn take_turns(&mut self) -> Vec<Turn> {
        self.meters.take_turns()
    }

    /// As [`Trainer::dereverberate`].
    pub fn dereverberate(&mut self, on: bool) {
        self.trainer.dereverberate(on);
    }

    /// The latest filter.
    pub fn filter(&self) -> Filter {
        self.trainer.filter()
    }

    fn append_aligned(&mut self, input: &[f32], output: &mut Vec<f32>, process: fn(&mut Self, &[f32], &mut [f32])) {
        let (start, frames, sources) = (output.len(), input.len() / self.config.inputs(), self.config.sources);
        output.resize(start + frames * sources, 0.0);
        process(self, input, &mut output[start..]);
        output.drain(start..start + self.lead_in.take(frames) * sources);
    }

    fn process_piece(&mut self, raw: &[f32], separated: &mut [f32]) {
        raw.clone_into(&mut self.clean);
        sanitize(&mut self.clean);
        self.processor.process_interleaved(&self.clean, separated);
        let microphones = self.config.microphones(&self.clean);
        flush_denormals(|| self.meters.observe(&microphones, separated, &mut self.processor));
        self.trainer.events.send_faults(self.watch.observe(&microphones));
        self.trainer.learn(&self.clean);
    }
}
