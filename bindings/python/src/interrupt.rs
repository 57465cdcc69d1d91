//! Long work that leaves Python free, and that Ctrl-C stops.

use std::{
    panic::{self, AssertUnwindSafe},
    sync::{
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc::{self, RecvTimeoutError},
    },
    time::Duration,
};

use pyo3::{exceptions::PyRuntimeError, prelude::*};

/// How often Python's signal handlers are run.
const POLL: Duration = Duration::from_millis(50);

/// Runs `work` on other threads. If a signal handler raises, the flag is set, and once `work` has given up that
/// exception is the result.
pub fn interruptible<T: Send>(py: Python, work: impl FnOnce(&AtomicBool) -> T + Send) -> PyResult<T> {
    let stop = &AtomicBool::new(false);
    // The threads of a lasting pool would be missing in a process that forks from this one.
    let pool = rayon::ThreadPoolBuilder::new().build().map_err(|error| PyRuntimeError::new_err(error.to_string()))?;
    py.detach(|| {
        pool.in_place_scope(|scope| {
            let (sender, receiver) = mpsc::channel();
            scope.spawn(move |_| drop(sender.send(without_panic(|| work(stop)))));
            loop {
                match receiver.recv_timeout(POLL) {
                    Err(RecvTimeoutError::Timeout) => {
                        Python::attach(|py| py.check_signals()).inspect_err(|_| stop.store(true, Relaxed))?;
                    }
                    result => return result.expect("the work always answers"),
                }
            }
        })
    })
}

/// Turns a panic into an exception that `except Exception` catches.
pub fn without_panic<T>(work: impl FnOnce() -> T) -> PyResult<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        PyRuntimeError::new_err(format!("unbraid failed, which is a bug: {}", text.unwrap_or("it gave no reason")))
    })
}
