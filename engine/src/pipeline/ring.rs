//! What carries audio and counts between threads.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ringbuf::{HeapCons, HeapProd, HeapRb, traits::*};

/// The audio that may wait for the trainer or the monitor, in seconds: a learner's longest refit, with room to spare.
pub(super) const BACKLOG_SECONDS: usize = 6;

/// A ring that has been written once, so that no callback is the first to touch a page of it.
pub(super) fn ring<T: Default>(capacity: usize) -> (HeapProd<T>, HeapCons<T>) {
    let mut ring = HeapRb::new(capacity);
    ring.push_iter(std::iter::repeat_with(|| std::hint::black_box(T::default())));
    ring.clear();
    ring.split()
}

/// A number of frames. No other memory is handed over by way of it, so it needs no ordering.
#[derive(Default)]
pub(super) struct Count(AtomicU64);

impl Count {
    pub fn add(&self, frames: u64) {
        if frames > 0 {
            self.0.fetch_add(frames, Relaxed);
        }
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}
