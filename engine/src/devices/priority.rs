//! Real-time priority for a device's thread.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

#[cfg(target_os = "linux")]
use super::rtkit;

/// The priority of JACK's clients: above all ordinary work, below any sound server, and within usual limits.
#[cfg(all(unix, not(target_vendor = "apple")))]
pub(super) const PRIORITY: u8 = 5;

/// Asks for real-time priority for this thread, and says whether it has it. On Linux, where the system refuses, it
/// waits for rtkit's answer, so call it before the audio starts.
pub fn request_realtime() -> bool {
    #[cfg(target_os = "linux")]
    return promote() || rtkit::promote(rtkit::this_thread());
    #[cfg(not(target_os = "linux"))]
    promote()
}

/// The priority of a callback's thread, which cannot wait for an answer.
#[derive(Default)]
pub(super) struct Priority {
    granted: AtomicBool,
    #[cfg(target_os = "linux")]
    petition: rtkit::Petition,
}

impl Priority {
    /// Called once, on that thread.
    pub fn request(&self) {
        self.granted.store(promote(), Relaxed);
        #[cfg(target_os = "linux")]
        self.petition.settle(!self.granted.load(Relaxed));
    }

    pub fn is_realtime(&self) -> bool {
        #[cfg(target_os = "linux")]
        if self.petition.is_granted() {
            return true;
        }
        self.granted.load(Relaxed)
    }
}

#[cfg(all(unix, not(target_vendor = "apple")))]
fn promote() -> bool {
    use thread_priority::{RealtimeThreadSchedulePolicy::Fifo, ThreadPriority, ThreadSchedulePolicy::Realtime};

    let promote = |priority| {
        let thread = thread_priority::thread_native_id();
        thread_priority::set_thread_priority_and_policy(thread, ThreadPriority::Crossplatform(priority), Realtime(Fifo))
    };
    matches!(thread_priority::thread_schedule_policy(), Ok(Realtime(_)))
        || PRIORITY.try_into().is_ok_and(|priority| promote(priority).is_ok())
}

/// Core Audio's threads are real-time from the start.
#[cfg(target_vendor = "apple")]
fn promote() -> bool {
    true
}

/// Only the multimedia class scheduler gives an ordinary program's thread a real-time priority. Without its service,
/// the thread gets the highest of the others.
#[cfg(windows)]
fn promote() -> bool {
    use windows_sys::{Win32::System::Threading::*, w};

    // SAFETY: the name ends in a zero, the index may be written, and the handle of the current thread is always valid.
    unsafe {
        let is_scheduled = !AvSetMmThreadCharacteristicsW(w!("Pro Audio"), &mut 0).is_null();
        if !is_scheduled {
            SetThreadPriority(GetCurrentThread(), THREAD_PRIORITY_TIME_CRITICAL);
        }
        is_scheduled
    }
}
