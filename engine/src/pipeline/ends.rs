//! The two ends of the pipeline, which run in the audio callbacks.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use ringbuf::{HeapCons, HeapProd, traits::*};

use super::{
    Feed,
    routing::{Router, Routing},
    threads::Shared,
};
use crate::{Config, Processor, processor::flush_denormals, sanitize};

/// The most frames that are taken from the ring at a time: few enough to stay in the cache.
const PIECE_FRAMES: usize = 256;

/// One callback, for the statistics.
#[derive(Clone, Copy, Default)]
pub(super) struct CallbackTime {
    pub spent: Duration,
    pub period: Duration,
    pub filter_age: Option<Duration>,
}

/// Where the microphones go in. No method allocates, frees, locks, logs, makes a system call or panics.
pub struct Input {
    shared: Arc<Shared>,
    feed: Feed,
    /// To playback and the monitor. They only ever hold whole frames.
    rings: [HeapProd<f32>; 2],
    times: HeapProd<CallbackTime>,
}

impl Input {
    pub(super) fn new(
        shared: Arc<Shared>,
        feed: Feed,
        rings: [HeapProd<f32>; 2],
        times: HeapProd<CallbackTime>,
    ) -> Self {
        Self { shared, feed, rings, times }
    }

    /// The run's settings.
    pub fn config(&self) -> &Config {
        &self.shared.config
    }

    /// Takes any number of interleaved frames. Part of a frame at the end is ignored.
    pub fn push(&mut self, microphones: &[f32]) {
        let began = Instant::now();
        let (counts, channels) = (&self.shared.counts, self.shared.config.channels);
        let frames = microphones.len() / channels;
        counts.frames.add(frames as u64);
        self.feed.push_interleaved(microphones);
        let overflows = [&counts.lost_in_playback, &counts.missed_by_monitor];
        for (ring, overflow) in self.rings.iter_mut().zip(overflows).filter(|(ring, _)| ring.read_is_held()) {
            overflow.add((frames - ring.push_slice(&microphones[..frames * channels]) / channels) as u64);
        }
        let period = self.shared.duration(frames as u64);
        let _ = self.times.try_push(CallbackTime { spent: began.elapsed(), period, filter_age: None });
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
    raw: Vec<f32>,
    processor: Processor,
    routing: triple_buffer::Output<Routing>,
    router: Router,
    times: HeapProd<CallbackTime>,
}

impl Output {
    pub(super) fn new(
        shared: Arc<Shared>,
        audio: HeapCons<f32>,
        processor: Processor,
        routing: triple_buffer::Output<Routing>,
        times: HeapProd<CallbackTime>,
    ) -> Self {
        let (raw, router) = (vec![0.0; PIECE_FRAMES * shared.config.channels], Router::new(&shared.config));
        Self { shared, audio, raw, processor, routing, router, times }
    }

    /// The run's settings.
    pub fn config(&self) -> &Config {
        &self.shared.config
    }

    /// Fills `sources` with interleaved frames. If too few have come in, the rest is silence and counts as lost.
    pub fn process(&mut self, sources: &mut [f32]) {
        let width = self.shared.config.sources;
        let wanted = sources.len() / width;
        self.timed(self.shared.duration(wanted as u64), |output| {
            let frames = output.pull(sources);
            sources[frames * width..].fill(0.0);
            output.count_lost(wanted - frames);
        });
    }

    /// Runs a whole callback that lasts `period`: flushes denormals, and records its time and the filter's age.
    pub fn timed<T>(&mut self, period: Duration, callback: impl FnOnce(&mut Self) -> T) -> T {
        let began = Instant::now();
        let result = flush_denormals(|| callback(self));
        let age = |learnt_at| self.shared.duration(self.shared.counts.frames.get().saturating_sub(learnt_at));
        let filter_age = self.processor.unmixer.learnt_at().map(age);
        let _ = self.times.try_push(CallbackTime { spent: began.elapsed(), period, filter_age });
        result
    }

    /// The frames that have come in and wait to be pulled.
    pub fn available(&self) -> usize {
        self.audio.occupied_len() / self.shared.config.channels
    }

    /// Filters waiting frames into `sources` until either runs out, and returns how many that was.
    pub fn pull(&mut self, sources: &mut [f32]) -> usize {
        let Config { channels, sources: width, .. } = self.shared.config;
        let frames = self.available().min(sources.len() / width);
        for separated in sources[..frames * width].chunks_mut(PIECE_FRAMES * width) {
            let raw = &mut self.raw[..separated.len() / width * channels];
            self.audio.pop_slice(raw);
            sanitize(raw);
            self.processor.process_interleaved(raw, separated);
            self.router.process(self.routing.read(), raw, separated);
        }
        frames
    }

    /// Drops up to `frames` that wait, to shorten the delay.
    pub fn skip(&mut self, frames: usize) {
        self.audio.skip(frames.min(self.available()) * self.shared.config.channels);
    }

    /// Counts frames that the listener did not get.
    pub fn count_lost(&mut self, frames: usize) {
        self.shared.counts.lost_in_playback.add(frames as u64);
    }
}
