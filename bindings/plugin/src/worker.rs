//! The thread that learns while the host plays in real time.

use std::{
    io,
    sync::{
        Arc,
        mpsc::{self, RecvTimeoutError, Sender},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use crate::parameters::Parameters;

/// How long it sleeps when there is nothing to learn from. The callback must not wake it.
const POLL: Duration = Duration::from_millis(10);

/// Dropping it ends the thread, and waits for that, since the host may then unload the code.
pub struct Worker(Option<(Sender<()>, JoinHandle<()>)>);

impl Worker {
    pub fn start(parameters: Arc<Parameters>) -> io::Result<Self> {
        let (stop, stopped) = mpsc::channel();
        let thread = thread::Builder::new().name("unbraid-learner".into()).spawn(move || {
            let mut wait = Duration::ZERO;
            while stopped.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                let frames = parameters.learner.trainer().map_or(0, |mut trainer| trainer.poll());
                wait = if frames == 0 { POLL } else { Duration::ZERO };
            }
        })?;
        Ok(Self(Some((stop, thread))))
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
