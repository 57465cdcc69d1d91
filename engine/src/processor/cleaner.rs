//! Subtracts a [`Prediction`] from the microphones, with no delay, and follows each new one.
//!
//! ```text
//! microphones ───────────────► − ─┬────────► − ─► cleaned
//! playback ─► delay ─► FIR ────┘  └─► FIR ───┘
//! ```

use std::sync::Arc;

use nalgebra::DMatrix;

use super::{
    FilterError, Layout, Prepared, Slot,
    convolver::Convolver,
    fractional::{Interpolator, REACH},
    layout::TICK,
    sanitize,
};
use crate::{
    config::Config,
    model::{Delay, EchoPath, Filter, Fir, Prediction, budget},
};

/// A prediction that seems older or newer than this, in seconds, comes from a trainer that counts other frames.
const OLDEST_SECONDS: u64 = 8;
/// A microphone is muted once it has given only zeros for this long, in milliseconds. No echo does that.
const MUTED_MS: usize = 4;

/// A delay, and the input frame at which it holds.
#[derive(Clone, Copy, Default)]
struct Timed {
    delay: Delay,
    at: u64,
}

/// The trainer's end of one of the two FIRs.
struct Source {
    layout: Layout,
    prepared: Arc<Prepared>,
    timed: Timed,
    followers: Vec<triple_buffer::Input<(Slot, Timed)>>,
}

impl Source {
    fn new(config: &Config, inputs: usize, taps: usize, fir: Option<&Fir>) -> Result<Self, FilterError> {
        let config = Config { sources: config.channels, latency_ms: 0.0, ..Config::new(inputs, config.rate) };
        let layout = Layout::with_max_taps(&config, taps);
        Ok(Self { prepared: Self::prepare(&layout, fir)?, layout, timed: Timed::default(), followers: Vec::new() })
    }

    /// Gains let the convolver rest.
    fn prepare(layout: &Layout, fir: Option<&Fir>) -> Result<Arc<Prepared>, FilterError> {
        let nothing = || Filter::Gains(DMatrix::zeros(layout.config.sources, layout.config.channels));
        layout.prepare(&fir.cloned().map_or_else(nothing, Filter::Fir))
    }

    /// Without `is_new`, only the delay changes.
    fn publish(&mut self, fir: Option<&Fir>, is_new: bool) {
        if is_new {
            self.prepared = Self::prepare(&self.layout, fir).expect("the estimators give finite FIRs that fit");
        }
        for follower in &mut self.followers {
            follower.write((Some(self.prepared.clone()), self.timed));
            // The slot that comes back holds a filter that was retired, or was never taken.
            follower.input_buffer_mut().0 = None;
        }
    }

    fn stage(&mut self) -> Stage {
        let (input, latest) = triple_buffer::triple_buffer(&(None, self.timed));
        self.followers.push(input);
        let outputs = vec![[0.0; TICK]; self.layout.config.sources];
        let convolver = Convolver::new(&self.layout, self.prepared.clone());
        Stage { convolver, latest, predicted: outputs.clone(), unused: outputs }
    }
}

/// Makes [`Cleaner`]s, and hands each prediction to all of them. It allocates, so it is not for a callback.
pub(crate) struct Cleaners {
    config: Config,
    prediction: Prediction,
    echo: Option<Source>,
    reverberation: Option<Source>,
}

impl Cleaners {
    /// The `prediction` must suit the settings.
    pub fn new(config: &Config, prediction: Prediction) -> Result<Self, FilterError> {
        let (path, late) = (prediction.echo.as_ref(), prediction.reverberation.as_ref());
        let echo = || Source::new(config, config.playback, budget::echo_taps(config.rate), path.map(|path| &path.fir));
        let mut echo = (config.playback > 0).then(echo).transpose()?;
        echo.iter_mut().zip(path).for_each(|(source, path)| source.timed.delay = path.delay);
        let reverberation = || Source::new(config, config.channels, budget::reverberation_taps(config), late);
        let reverberation = config.dereverb.then(reverberation).transpose()?;
        Ok(Self { config: config.clone(), prediction, echo, reverberation })
    }

    pub fn prediction(&self) -> &Prediction {
        &self.prediction
    }

    /// One that starts with the prediction in use, unless the run has nothing to take out.
    pub fn cleaner(&mut self) -> Option<Cleaner> {
        let &Config { channels, playback, rate, .. } = &self.config;
        let reach = budget::MAX_ECHO_DELAY_MS * rate as usize / 1000 + 2 * REACH;
        self.config.cleans().then(|| Cleaner {
            channels,
            oldest_frames: OLDEST_SECONDS * u64::from(rate),
            now: 0,
            timed: self.echo.as_ref().map_or(Timed::default(), |source| source.timed),
            lines: (0..playback).map(|_| Line::new(reach)).collect(),
            interpolator: Interpolator::new(),
            gates: vec![Gate { zeros: 0, open: [1.0; TICK] }; channels],
            muted_frames: MUTED_MS * rate as usize / 1000,
            echo: self.echo.as_mut().map(Source::stage),
            reverberation: self.reverberation.as_mut().map(Source::stage),
        })
    }

    /// Hands over a path whose delay is that at input frame `at`.
    pub fn cancel(&mut self, path: Option<EchoPath>, at: u64) {
        let Some(source) = self.echo.as_mut().filter(|_| path.is_some() || self.prediction.echo.is_some()) else {
            return;
        };
        let [old, new] = [&self.prediction.echo, &path].map(|path| path.as_ref().map(|path| &path.fir));
        source.timed = path.as_ref().map_or(source.timed, |path| Timed { delay: path.delay, at });
        source.publish(new, old != new);
        self.prediction.echo = path;
    }

    pub fn dereverberate(&mut self, fir: Option<Fir>) {
        if let Some(source) = self.reverberation.as_mut().filter(|_| fir != self.prediction.reverberation) {
            source.publish(fir.as_ref(), true);
            self.prediction.reverberation = fir;
        }
    }
}

/// The callback's end of one of the two FIRs.
struct Stage {
    convolver: Convolver,
    latest: triple_buffer::Output<(Slot, Timed)>,
    predicted: Vec<[f32; TICK]>,
    unused: Vec<[f32; TICK]>,
}

impl Stage {
    fn follow(&mut self) -> Option<Timed> {
        self.latest.update().then(|| {
            let (slot, timed) = self.latest.output_buffer_mut();
            *slot = slot.take().and_then(|filter| self.convolver.offer(filter));
            *timed
        })
    }

    fn predict(&mut self, inputs: &[[f32; TICK]], frames: usize) {
        self.convolver.process(inputs, frames, [&mut self.predicted, &mut self.unused]);
    }

    fn subtract(&self, microphones: &mut [[f32; TICK]], gates: &[Gate]) {
        for ((microphone, predicted), gate) in microphones.iter_mut().zip(&self.predicted).zip(gates) {
            let samples = microphone.iter_mut().zip(predicted).zip(&gate.open);
            samples.for_each(|((sample, predicted), open)| *sample -= open * predicted);
            sanitize(microphone);
        }
    }
}

/// Keeps a muted microphone silent, where subtracting would put the prediction itself on it.
#[derive(Clone)]
struct Gate {
    /// How many of the last samples were zero.
    zeros: usize,
    /// 1 or 0 for each frame.
    open: [f32; TICK],
}

impl Gate {
    fn observe(&mut self, samples: &[f32], muted_frames: usize) {
        for (&sample, open) in samples.iter().zip(&mut self.open) {
            self.zeros = if sample == 0.0 { self.zeros.saturating_add(1) } else { 0 };
            *open = f32::from(self.zeros < muted_frames);
        }
    }
}

/// The recent past of a playback channel: a ring, stored twice over so that all of it is one slice.
struct Line {
    samples: Vec<f32>,
    oldest: usize,
}

impl Line {
    fn new(frames: usize) -> Self {
        // Each is written, so that no callback is the first to touch a page.
        Self { samples: (0..2 * frames).map(|_| std::hint::black_box(0.0)).collect(), oldest: 0 }
    }

    /// The past, up to `sample`.
    fn push(&mut self, sample: f32) -> &[f32] {
        let frames = self.samples.len() / 2;
        (self.samples[self.oldest], self.samples[self.oldest + frames]) = (sample, sample);
        self.oldest = if self.oldest + 1 == frames { 0 } else { self.oldest + 1 };
        &self.samples[self.oldest..][..frames]
    }
}

/// The real-time part. No method allocates, frees, locks or panics, and the output does not depend on how the input is
/// cut.
pub(crate) struct Cleaner {
    channels: usize,
    oldest_frames: u64,
    /// The number of the next input frame.
    pub now: u64,
    timed: Timed,
    lines: Vec<Line>,
    interpolator: Interpolator,
    gates: Vec<Gate>,
    muted_frames: usize,
    echo: Option<Stage>,
    reverberation: Option<Stage>,
}

impl Cleaner {
    /// Takes up any new prediction.
    pub fn follow(&mut self) {
        if let Some(timed) = self.echo.as_mut().and_then(Stage::follow) {
            self.now = if self.now.abs_diff(timed.at) > self.oldest_frames { timed.at } else { self.now };
            self.timed = timed;
        }
        self.reverberation.as_mut().and_then(Stage::follow);
    }

    /// Forgets the audio so far.
    pub fn reset(&mut self) {
        self.lines.iter_mut().for_each(|line| line.samples.fill(0.0));
        self.gates.iter_mut().for_each(|gate| gate.zeros = 0);
        self.echo.iter_mut().chain(&mut self.reverberation).for_each(|stage| stage.convolver.reset());
    }

    /// Cleans the first `frames` of the microphones in `inputs`, and overwrites the playback after them. The frames are
    /// finite, and end by the convolvers' next tick.
    pub(super) fn process(&mut self, inputs: &mut [[f32; TICK]], frames: usize) {
        let (microphones, playback) = inputs.split_at_mut(self.channels);
        for (gate, microphone) in self.gates.iter_mut().zip(&*microphones) {
            gate.observe(&microphone[..frames], self.muted_frames);
        }
        if let Some(stage) = &mut self.echo {
            let age = self.now as f64 - self.timed.at as f64;
            for (line, channel) in self.lines.iter_mut().zip(&mut *playback) {
                for (frame, sample) in channel[..frames].iter_mut().enumerate() {
                    let delay = self.timed.delay.after(age + frame as f64);
                    *sample = self.interpolator.delayed(line.push(*sample), delay.frames);
                }
            }
            stage.predict(playback, frames);
            stage.subtract(microphones, &self.gates);
        }
        if let Some(stage) = &mut self.reverberation {
            stage.predict(microphones, frames);
            stage.subtract(microphones, &self.gates);
        }
        self.now += frames as u64;
    }

    /// Turns any number of finite, interleaved input frames into `cleaned` microphones. This one allocates.
    pub fn clean(&mut self, input: &[f32], cleaned: &mut Vec<f32>) {
        let (width, mut rest) = (self.channels + self.lines.len(), input);
        let mut inputs = vec![[0.0; TICK]; width];
        cleaned.clear();
        while let Some(stage) = self.echo.as_ref().or(self.reverberation.as_ref())
            && let frames @ 1.. = stage.convolver.frames_to_tick().min(rest.len() / width)
        {
            deinterleave(&rest[..frames * width], &mut inputs);
            self.process(&mut inputs, frames);
            let start = cleaned.len();
            cleaned.resize(start + frames * self.channels, 0.0);
            interleave(&inputs[..self.channels], &mut cleaned[start..]);
            rest = &rest[frames * width..];
        }
    }
}

pub(super) fn deinterleave(frames: &[f32], channels: &mut [[f32; TICK]]) {
    let width = channels.len();
    for (index, channel) in channels.iter_mut().enumerate() {
        channel.iter_mut().zip(frames.chunks_exact(width)).for_each(|(sample, frame)| *sample = frame[index]);
    }
}

pub(super) fn interleave(channels: &[[f32; TICK]], frames: &mut [f32]) {
    for (index, channel) in channels.iter().enumerate() {
        frames.chunks_exact_mut(channels.len()).zip(channel).for_each(|(frame, &sample)| frame[index] = sample);
    }
}
