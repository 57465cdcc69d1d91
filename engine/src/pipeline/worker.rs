//! The thread that learns.

use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError};
use thread_priority::{ThreadPriority, ThreadPriorityValue};

use super::{
    Trainer,
    threads::{POLL, Shared},
};

/// The worker's priority, on a scale of 0 to 99 where ordinary threads have about 50. On Linux it is nice 3: below
/// callbacks even where they were refused real-time priority, but not starved on a busy machine.
const PRIORITY: u8 = 40;

/// Polls the trainer until `relearn_requests` is disconnected, which the end of the run does.
pub(super) fn run(shared: &Shared, mut trainer: Trainer, relearn_requests: &Receiver<()>) {
    lower_priority();
    let mut wait = Duration::ZERO;
    loop {
        match relearn_requests.recv_timeout(wait) {
            Ok(()) => trainer.relearn(),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        let began = Instant::now();
        let frames = trainer.poll();
        let (state, load) = &mut *shared.learning.lock();
        *state = trainer.state();
        if frames > 0 {
            load.record(began.elapsed(), shared.duration(frames as u64));
        }
        wait = if frames == 0 { POLL } else { Duration::ZERO };
    }
}

/// A refusal is harmless: it means that the thread is lower already.
fn lower_priority() {
    let priority = ThreadPriority::Crossplatform(ThreadPriorityValue::try_from(PRIORITY).expect("it is on the scale"));
    // The policy is named, since a thread inherits a real-time one from the thread that starts it.
    #[cfg(unix)]
    let _ = thread_priority::set_thread_priority_and_policy(
        thread_priority::thread_native_id(),
        priority,
        thread_priority::ThreadSchedulePolicy::Normal(thread_priority::NormalThreadSchedulePolicy::Other),
    );
    #[cfg(not(unix))]
    let _ = thread_priority::set_current_thread_priority(priority);
}
