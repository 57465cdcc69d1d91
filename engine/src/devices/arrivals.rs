//! What the input callback tells the output callback about its clock.

use std::time::Instant;

// From the parent, so that a model checker can compile this file with atomics of its own.
use super::atomic::{
    AtomicU64, AtomicUsize,
    Ordering::{Acquire, Relaxed, Release},
};

/// When frames arrived. One thread writes it. No value depends on another, so a reader needs no consistent view.
pub(super) struct Arrivals {
    epoch: Instant,
    rate: f64,
    pushed: AtomicU64,
    /// The bits of an `f64`.
    origin: AtomicU64,
    period: AtomicUsize,
    gaps: AtomicU64,
}

/// A reading of [`Arrivals`]. Times are on the system's clock, counted in input frames.
#[derive(Clone, Copy, Debug)]
pub(super) struct Arrival {
    /// The time of the reading.
    pub now: f64,
    /// The frames pushed so far, or fewer; never more.
    pub pushed: u64,
    /// The time of the last callback less the frames pushed by then: level for a true clock, and raised by lateness.
    pub origin: f64,
    /// The frames in the input's largest callback.
    pub period: usize,
    /// How often the input has dropped audio.
    pub gaps: u64,
}

impl Arrivals {
    pub fn new(epoch: Instant, rate: u32) -> Self {
        Self { epoch, rate: rate.into(), pushed: 0.into(), origin: 0.into(), period: 0.into(), gaps: 0.into() }
    }

    /// Notes frames, after they have been pushed.
    pub fn note(&self, frames: usize, at: Instant) {
        let pushed = self.pushed.load(Relaxed) + frames as u64;
        self.origin.store((self.time(at) - pushed as f64).to_bits(), Relaxed);
        self.period.fetch_max(frames, Relaxed);
        self.pushed.store(pushed, Release);
    }

    /// Notes frames that were pushed and had not been captured. They say nothing of the clock.
    pub fn note_padding(&self, frames: usize) {
        self.pushed.fetch_add(frames as u64, Release);
    }

    /// Notes that the next frames do not follow on from the last.
    pub fn note_gap(&self) {
        self.gaps.fetch_add(1, Relaxed);
    }

    pub fn read(&self, at: Instant) -> Arrival {
        Arrival {
            now: self.time(at),
            pushed: self.pushed.load(Acquire),
            origin: f64::from_bits(self.origin.load(Relaxed)),
            period: self.period.load(Relaxed),
            gaps: self.gaps.load(Relaxed),
        }
    }

    fn time(&self, at: Instant) -> f64 {
        (at - self.epoch).as_secs_f64() * self.rate
    }
}
