//! Separates a finished recording of a room.
//!
//! The listener runs ahead on one core. The output follows a chunk behind, on all of them.

use std::{
    io,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use crossbeam_channel::RecvTimeoutError;

use super::{Recording, Sink, Summary, listener::Listener, render::Renderer};
use crate::{config::Config, learn::statistics::layout::Layout};

/// How often the sink hears of progress while there is nothing to write.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(50);

pub(super) fn separate(
    config: &Config,
    recording: &dyn Recording,
    sink: &mut dyn Sink,
    fit_causal_filter: bool,
) -> io::Result<Summary> {
    let layout = Layout::new(config, true);
    let mut listener = Listener::new(config, layout, recording);
    let mut renderer = Renderer::new(config, layout.input(), recording)?;
    let (heard, is_stopped, mut pieces) = (AtomicUsize::new(0), AtomicBool::new(false), Vec::new());
    let proceed = |frames| {
        heard.store(frames, Relaxed);
        !is_stopped.load(Relaxed)
    };
    let progress = |written: usize| (heard.load(Relaxed) + written) as f64 / (2 * recording.frames().max(1)) as f64;
    while !(listener.has_ended() && pieces.is_empty()) {
        let (mut next, (is_listening, has_listened)) = (Ok(Vec::new()), crossbeam_channel::bounded::<()>(0));
        rayon::in_place_scope(|scope| {
            scope.spawn(|_| {
                next = listener.next_chunk(proceed);
                drop(is_listening);
            });
            let mut result = pieces.iter().try_for_each(|piece| renderer.render(piece, sink, progress));
            // A thread of the pool has better things to do than wait.
            while result.is_ok()
                && rayon::current_thread_index().is_none()
                && has_listened.recv_timeout(PROGRESS_INTERVAL) == Err(RecvTimeoutError::Timeout)
            {
                result = sink.progress(progress(renderer.done()));
            }
            result.inspect_err(|_| is_stopped.store(true, Relaxed))
        })?;
        pieces = next?;
    }
    sink.progress(1.0)?;
    Ok(listener.finish(fit_causal_filter))
}
