//! The two ends of the pipeline, which run in the audio callbacks.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use ringbuf::{HeapCons, HeapProd, traits::*};

use super::{
    Feed,
    ring::ring,
    routing::{Mix, Router},
    stage::{PIECE_FRAMES, frame_width, split},
    threads::Shared,
};
use crate::{config::Config, processor::flush_denormals};

/// The audio that may wait for an output's callback, in seconds: more than any device's buffer.
const PLAYBACK_SECONDS: usize = 2;

/// One callback, for the statistics.
#[derive(Clone, Copy, Default)]
pub(super) struct CallbackTime {
    pub spent: Duration,
    pub period: Duration,
    pub filter_age: Option<Duration>,
}

/// Where the microphones go in, and are filtered. Only [`Input::add_call_output`] allocates, and no other method frees,
/// locks, logs, makes a system call or panics.
pub struct Input {
    shared: Arc<Shared>,
    feed: Feed,
    times: HeapProd<CallbackTime>,
}

impl Input {
    pub(super) fn new(shared: Arc<Shared>, feed: Feed, times: HeapProd<CallbackTime>) -> Self {
        Self { shared, feed, times }
    }

    /// A further output, for virtual microphones: each source that is not muted, and then one more channel with the
    /// solo or the sum of them all. Call it before the audio starts.
    pub fn add_call_output(&mut self) -> Output {
        self.add_output(Mix::Call, None)
    }

    pub(super) fn add_output(&mut self, mix: Mix, times: Option<HeapProd<CallbackTime>>) -> Output {
        let (shared, config) = (self.shared.clone(), &self.shared.config);
        let (to_output, audio) = ring(PLAYBACK_SECONDS * config.rate as usize * frame_width(config));
        shared.with_stage(|stage| stage.outputs.push(to_output));
        let [frames, raw, separated] =
            [frame_width(config), config.channels, config.sources].map(|width| vec![0.0; PIECE_FRAMES * width]);
        Output { router: Router::new(config, mix), shared, audio, frames, raw, separated, times }
    }

    /// The run's settings.
    pub fn config(&self) -> &Config {
        &self.shared.config
    }

    /// Takes any number of interleaved frames. Part of a frame at the end is ignored.
    pub fn push(&mut self, microphones: &[f32]) {
        let began = Instant::now();
        let (shared, counts) = (&*self.shared, &self.shared.counts);
        let frames = microphones.len() / shared.config.inputs();
        counts.frames.add(frames as u64);
        self.feed.push_interleaved(microphones);
        let learnt_at = shared.with_stage(|stage| {
            stage.process(&microphones[..frames * shared.config.inputs()], shared);
            stage.learnt_at()
        });
        let age = |learnt_at| shared.duration(counts.frames.get().saturating_sub(learnt_at));
        let (period, filter_age) = (shared.duration(frames as u64), learnt_at.flatten().map(age));
        let _ = self.times.try_push(CallbackTime { spent: began.elapsed(), period, filter_age });
    }

    /// Notes that the next frames do not follow on from the last, as after an overrun or a reconnection.
    /// `lost_frames` is zero if it is not known.
    pub fn gap(&mut self, lost_frames: usize) {
        self.shared.counts.lost_in_input.add(lost_frames as u64);
        self.feed.gap();
    }
}

/// Where the sources come out. No method allocates, frees, locks, logs, makes a system call or panics.
///
/// With one callback for input and output, call [`Output::process`]. With two clocks, wrap the callback in
/// [`Output::timed`], keep a cushion of [`Output::available`] frames, and resample what [`Output::pull`] gives.
pub struct Output {
    shared: Arc<Shared>,
    audio: HeapCons<f32>,
    /// A piece of the ring, and its two parts.
    frames: Vec<f32>,
    raw: Vec<f32>,
    separated: Vec<f32>,
    router: Router,
    /// Only the run's own output is timed.
    times: Option<HeapProd<CallbackTime>>,
}

impl Output {
    /// The run's settings.
    pub fn config(&self) -> &Config {
        &self.shared.config
    }

    /// The samples in each frame that it gives: one for each source, and one more in a call's output.
    pub fn channels(&self) -> usize {
        self.router.outputs()
    }

    /// Fills `sources` with interleaved frames. If too few have come in, the rest is silence and counts as lost.
    pub fn process(&mut self, sources: &mut [f32]) {
        let width = self.channels();
        let wanted = sources.len() / width;
        self.timed(self.shared.duration(wanted as u64), |output| {
            let frames = output.pull(sources);
            sources[frames * width..].fill(0.0);
            output.count_lost(wanted - frames);
        });
    }

    /// Runs a whole callback that lasts `period`: flushes denormals, and records its time.
    pub fn timed<T>(&mut self, period: Duration, callback: impl FnOnce(&mut Self) -> T) -> T {
        let began = Instant::now();
        let result = flush_denormals(|| callback(self));
        if let Some(times) = &mut self.times {
            let _ = times.try_push(CallbackTime { spent: began.elapsed(), period, filter_age: None });
        }
        result
    }

    /// The frames that have come in and wait to be pulled.
    pub fn available(&self) -> usize {
        self.audio.occupied_len() / frame_width(&self.shared.config)
    }

    /// Moves waiting frames into `sources` until either runs out, and returns how many that was.
    pub fn pull(&mut self, sources: &mut [f32]) -> usize {
        let (config, width) = (&self.shared.config, self.channels());
        let frames = self.available().min(sources.len() / width);
        for played in sources[..frames * width].chunks_mut(PIECE_FRAMES * width) {
            let count = played.len() / width;
            let (piece, raw) =
                (&mut self.frames[..count * frame_width(config)], &mut self.raw[..count * config.channels]);
            self.audio.pop_slice(piece);
            split(config, piece, raw, &mut self.separated);
            self.router.process(&self.shared.routing.get(), raw, &self.separated, played);
        }
        frames
    }

    /// Drops up to `frames` that wait, to shorten the delay.
    pub fn skip(&mut self, frames: usize) {
        self.audio.skip(frames.min(self.available()) * frame_width(&self.shared.config));
    }

    /// Counts frames that the listener did not get.
    pub fn count_lost(&mut self, frames: usize) {
        self.shared.counts.lost_in_playback.add(frames as u64);
    }
}
