//! How a stream is doing, as told by its callbacks and its errors.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use cpal::ErrorKind;
use serde::Serialize;

use super::priority::Priority;

/// A device that has not called for this long is gone. PulseAudio's longest healthy pause is 2 s, at the start.
const SILENCE_LIMIT: Duration = Duration::from_secs(3);
/// The same, for a device that has reported errors ever since its last call. An xrun is over far sooner.
const FAILING_LIMIT: Duration = Duration::from_millis(700);
/// The rest after an error that follows another. cpal otherwise retries a dead device a million times a second.
const ERROR_REST: Duration = Duration::from_millis(1);

/// When a callback runs.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    /// The start of the call.
    pub at: Instant,
    /// Whether the device dropped audio since the call before.
    pub after_xrun: bool,
}

/// How a stream is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Health {
    /// The frames that have passed.
    pub frames: u64,
    /// The frames in the largest callback so far.
    pub callback_frames: usize,
    /// The overruns or underruns that the device reported. A burst counts once.
    pub xruns: u64,
    /// Whether the callback has real-time priority.
    pub realtime: bool,
    /// The time between the callback and the converter, as the device last reported it, in milliseconds.
    pub delay_ms: f64,
    /// Whether the device has gone away, or has stopped calling.
    pub gone: bool,
}

/// Written by the device's threads and read by any other. Each value stands alone, so no ordering is needed.
pub(super) struct Counters {
    opened: Instant,
    /// When the last callback began, in microseconds after `opened`.
    called_us: AtomicU64,
    delay_us: AtomicU64,
    frames: AtomicU64,
    callback_frames: AtomicU64,
    xruns: AtomicU64,
    priority: Priority,
    /// Set by an error and cleared by the next callback.
    failing: AtomicBool,
    /// The same, for an xrun alone.
    dropped: AtomicBool,
    gone: AtomicBool,
}

impl Counters {
    pub fn new() -> Self {
        Self {
            opened: Instant::now(),
            called_us: 0.into(),
            delay_us: 0.into(),
            frames: 0.into(),
            callback_frames: 0.into(),
            xruns: 0.into(),
            priority: Priority::default(),
            failing: false.into(),
            dropped: false.into(),
            gone: false.into(),
        }
    }

    pub fn health(&self) -> Health {
        let quiet = self.opened.elapsed().saturating_sub(Duration::from_micros(self.called_us.load(Relaxed)));
        let frames = self.frames.load(Relaxed);
        let limit = if frames > 0 && self.failing.load(Relaxed) { FAILING_LIMIT } else { SILENCE_LIMIT };
        Health {
            frames,
            callback_frames: self.callback_frames.load(Relaxed) as usize,
            xruns: self.xruns.load(Relaxed),
            realtime: self.priority.is_realtime(),
            delay_ms: self.delay_us.load(Relaxed) as f64 / 1000.0,
            gone: self.gone.load(Relaxed) || quiet > limit,
        }
    }

    pub fn note(&self, error: &cpal::Error, rests: bool) {
        match error.kind() {
            ErrorKind::DeviceChanged | ErrorKind::RealtimeDenied => {}
            ErrorKind::DeviceNotAvailable | ErrorKind::StreamInvalidated => self.gone.store(true, Relaxed),
            kind => {
                if kind == ErrorKind::Xrun && !self.dropped.swap(true, Relaxed) {
                    self.xruns.fetch_add(1, Relaxed);
                }
                if self.failing.swap(true, Relaxed) && rests {
                    thread::sleep(ERROR_REST);
                }
            }
        }
    }
}

/// What a device's thread tells of each callback.
pub(super) struct Call {
    counters: Arc<Counters>,
    channels: usize,
    /// False for JACK, whose xruns are the whole graph's and come by another thread: they mark no place in the audio.
    xruns_drop_audio: bool,
    started: bool,
}

impl Call {
    pub fn new(counters: Arc<Counters>, channels: usize, xruns_drop_audio: bool) -> Self {
        Self { counters, channels, xruns_drop_audio, started: false }
    }

    pub fn begin(&mut self, samples: usize, delay: Duration) -> Moment {
        let counters = &self.counters;
        if !std::mem::replace(&mut self.started, true) {
            counters.priority.request();
        }
        let (at, frames) = (Instant::now(), (samples / self.channels) as u64);
        counters.called_us.store((at - counters.opened).as_micros() as u64, Relaxed);
        counters.delay_us.store(delay.as_micros() as u64, Relaxed);
        counters.frames.fetch_add(frames, Relaxed);
        counters.callback_frames.fetch_max(frames, Relaxed);
        counters.failing.store(false, Relaxed);
        Moment { at, after_xrun: counters.dropped.swap(false, Relaxed) && self.xruns_drop_audio }
    }
}
