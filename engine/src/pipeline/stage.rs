//! The one place where a threaded run is filtered: on the input's clock, for every output and the monitor alike.
//!
//! Each has a ring of its own, so that a fault in playback reaches neither a recording nor another output.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use ringbuf::{HeapProd, traits::*};

use super::{ring::Count, threads::Shared};
use crate::{
    config::Config,
    processor::{Processor, Turn, sanitize},
};

/// The most frames that are filtered at a time: few enough to stay in the cache.
pub(super) const PIECE_FRAMES: usize = 256;

/// The samples in a frame of the rings: the microphones, and then the sources.
pub(super) fn frame_width(config: &Config) -> usize {
    config.channels + config.sources
}

/// Takes the frames of a ring apart. What was not finite becomes zero.
pub(super) fn split(config: &Config, frames: &[f32], raw: &mut [f32], separated: &mut [f32]) {
    let parts = raw.chunks_exact_mut(config.channels).zip(separated.chunks_exact_mut(config.sources));
    for (frame, (raw, separated)) in frames.chunks_exact(frame_width(config)).zip(parts) {
        raw.iter_mut().chain(separated).zip(frame).for_each(|(to, &from)| *to = from);
    }
    sanitize(raw);
}

/// The tracks that are in a turn, a bit each.
#[derive(Default)]
pub(super) struct ActiveTracks(AtomicU32);

impl ActiveTracks {
    pub fn has(&self, track: usize) -> bool {
        self.0.load(Relaxed) >> track & 1 == 1
    }
}

/// No method allocates, frees, locks, logs, makes a system call or panics. The rings only ever hold whole frames.
pub(super) struct Stage {
    processor: Processor,
    pub outputs: Vec<HeapProd<f32>>,
    monitor: HeapProd<f32>,
    turns: HeapProd<Option<Turn>>,
    separated: Vec<f32>,
    frames: Vec<f32>,
}

impl Stage {
    pub fn new(processor: Processor, monitor: HeapProd<f32>, turns: HeapProd<Option<Turn>>) -> Self {
        let config = processor.config();
        let [separated, frames] = [config.sources, frame_width(config)].map(|width| vec![0.0; PIECE_FRAMES * width]);
        Self { processor, outputs: Vec::new(), monitor, turns, separated, frames }
    }

    /// Filters whole frames of the input, and hands them on.
    pub fn process(&mut self, input: &[f32], shared: &Shared) {
        for piece in input.chunks(PIECE_FRAMES * shared.config.inputs()) {
            let (length, width) = (self.filter(piece, shared), frame_width(&shared.config));
            let send = |ring: &mut HeapProd<f32>, overflow: &Count| {
                if ring.read_is_held() {
                    overflow.add(((length - ring.push_slice(&self.frames[..length])) / width) as u64);
                }
            };
            self.outputs.iter_mut().for_each(|ring| send(ring, &shared.counts.lost_in_playback));
            send(&mut self.monitor, &shared.counts.missed_by_monitor);
        }
    }

    /// Filters a piece of silence that no output hears, and gives its frames.
    pub fn flush(&mut self, silence: &[f32], shared: &Shared) -> &[f32] {
        let length = self.filter(silence, shared);
        &self.frames[..length]
    }

    /// Ends the turns that are open.
    pub fn end_turns(&mut self, shared: &Shared) {
        self.processor.unmixer.activity.end_turns();
        self.show_activity(shared);
    }

    /// The input frame up to which the learner of the filter in use had listened.
    pub fn learnt_at(&self) -> Option<u64> {
        self.processor.unmixer.learnt_at()
    }

    /// Gives the samples of `frames` that it has filled.
    fn filter(&mut self, piece: &[f32], shared: &Shared) -> usize {
        let (config, width) = (&shared.config, frame_width(&shared.config));
        self.processor.process_interleaved(piece, &mut self.separated);
        let parts = piece.chunks_exact(config.inputs()).zip(self.separated.chunks_exact(config.sources));
        for (frame, (input, separated)) in self.frames.chunks_exact_mut(width).zip(parts) {
            let (microphones, sources) = frame.split_at_mut(config.channels);
            microphones.iter_mut().zip(input).for_each(|(to, &from)| *to = from);
            sources.iter_mut().zip(separated).for_each(|(to, &from)| *to = from);
        }
        self.show_activity(shared);
        piece.len() / config.inputs() * width
    }

    /// The detector keeps only the last turn of each track, so it is read after every piece.
    fn show_activity(&mut self, shared: &Shared) {
        let bits = (0..shared.config.sources).map(|track| u32::from(self.processor.is_active(track)) << track);
        shared.active.0.store(bits.sum(), Relaxed);
        for turn in self.processor.unmixer.activity.take_turns() {
            let _ = self.turns.try_push(Some(turn));
        }
    }
}
