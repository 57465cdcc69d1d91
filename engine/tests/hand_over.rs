//! Model-checks the one hand-over between threads that is not a library's: the input's count of its frames.
//!
//! Samples pass through ringbuf, filters through triple_buffer, and the rest through channels and locks.

#[path = "../src/devices/arrivals.rs"]
#[expect(dead_code, reason = "only the readings that depend on an order are checked")]
mod arrivals;

use std::time::Instant;

use arrivals::Arrivals;
use loom::{
    sync::{Arc, atomic},
    thread,
};

/// The output works out where it stands from the count less what the ring holds, so the count must never be ahead.
#[test]
fn the_output_never_counts_a_frame_that_is_not_in_the_ring() {
    loom::model(|| {
        let now = Instant::now();
        // The ring's index is relaxed here, so that it is the count's own ordering that is put to the test.
        let shared = Arc::new((Arrivals::new(now, 48_000), atomic::AtomicU64::new(0)));
        let (input, output) = (shared.clone(), shared);
        // The reader is the thread that loom runs second, so that it is given every stale value that it could see.
        let reader = thread::spawn(move || {
            let arrival = output.0.read(now);
            assert!(arrival.pushed <= output.1.load(atomic::Ordering::Relaxed));
            // Once there are frames there is a period and a time for them, or the cushion would be sized for nothing.
            assert!(arrival.pushed == 0 || (arrival.period == 64 && arrival.origin <= -(arrival.pushed as f64)));
        });
        for frames in [64, 32] {
            input.1.fetch_add(frames, atomic::Ordering::Relaxed);
            input.0.note(frames as usize, now);
        }
        reader.join().unwrap();
    });
}
