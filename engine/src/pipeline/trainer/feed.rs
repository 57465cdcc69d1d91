//! The queue that takes audio from a callback to the trainer.

use std::sync::Arc;

use ringbuf::{HeapCons, HeapProd, traits::*};

use crate::{
    config::{CHANNELS, Config, MAX_PLAYBACK},
    pipeline::ring::{BACKLOG_SECONDS, Count, ring},
};

/// The most frames that are taken from the ring at a time: a small part of it.
const PIECE_FRAMES: usize = 1024;
/// The gaps that may wait: more than any usable input has in the seconds that the ring holds.
const QUEUED_GAPS: usize = 1024;

#[derive(Default)]
pub(in crate::pipeline) struct FeedCounts {
    /// The frames that did not fit in the ring.
    missed: Count,
    /// The frames that the trainer threw away to catch up.
    dropped: Count,
}

impl FeedCounts {
    /// The frames that the learner did not see because it was behind.
    pub fn skipped(&self) -> u64 {
        self.missed.get() + self.dropped.get()
    }
}

/// Queues microphones for a [`Trainer`](crate::Trainer) on another thread, which may fall 6 s behind and lose nothing.
///
/// No method allocates, frees, locks, logs, makes a system call or panics. Drop it outside the callback.
pub struct Feed {
    channels: usize,
    /// It only ever holds whole frames.
    ring: HeapProd<f32>,
    /// How many frames had gone into the ring at each gap, and have now.
    gaps: HeapProd<u64>,
    frames_queued: u64,
    pub(in crate::pipeline) counts: Arc<FeedCounts>,
}

impl Feed {
    /// Takes a buffer per microphone and then per playback channel, for as many frames as the shortest has. One without
    /// a buffer is silent.
    pub fn push(&mut self, microphones: &[impl AsRef<[f32]>]) {
        let buffers = || microphones.iter().take(self.channels).map(AsRef::as_ref);
        let frames = buffers().map(<[f32]>::len).min().unwrap_or(0);
        let fitting = frames.min(self.ring.vacant_len() / self.channels);
        let frame = |index: usize| {
            let mut frame = [0.0; *CHANNELS.end() + MAX_PLAYBACK];
            frame.iter_mut().zip(buffers()).for_each(|(sample, buffer)| *sample = buffer[index]);
            frame.into_iter().take(self.channels)
        };
        self.ring.push_iter((0..fitting).flat_map(frame));
        self.count(fitting, frames);
    }

    /// Takes any number of interleaved frames. Part of a frame at the end is ignored.
    pub fn push_interleaved(&mut self, microphones: &[f32]) {
        let frames = microphones.len() / self.channels;
        let queued = self.ring.push_slice(&microphones[..frames * self.channels]) / self.channels;
        self.count(queued, frames);
    }

    /// Notes that the next frames do not follow on from the last, as after an overrun or a jump in playback.
    pub fn gap(&mut self) {
        let _ = self.gaps.try_push(self.frames_queued);
    }

    fn count(&mut self, queued: usize, offered: usize) {
        self.frames_queued += queued as u64;
        if self.ring.read_is_held() {
            self.counts.missed.add((offered - queued) as u64);
        }
    }
}

/// What the trainer finds in its queue.
pub(super) enum Delivery<'a> {
    Audio {
        samples: &'a [f32],
        follows_gap: bool,
    },
    /// The queue had filled up, and so many frames have been lost.
    Overflow(u64),
}

/// The trainer's end of a [`Feed`].
pub(super) struct Backlog {
    channels: usize,
    ring: HeapCons<f32>,
    gaps: HeapCons<u64>,
    counts: Arc<FeedCounts>,
    piece: Vec<f32>,
    /// The frames taken from the ring.
    frames_taken: u64,
    /// The frames that had not fitted in the ring when it was last emptied.
    missed: u64,
}

impl Backlog {
    pub fn new(config: &Config) -> (Self, Feed) {
        let (channels, counts) = (config.inputs(), Arc::<FeedCounts>::default());
        let (to_gaps, gaps) = ring(QUEUED_GAPS);
        let (producer, ring) = ring(BACKLOG_SECONDS * config.rate as usize * channels);
        let feed = Feed { channels, ring: producer, gaps: to_gaps, frames_queued: 0, counts: counts.clone() };
        let piece = vec![0.0; PIECE_FRAMES * channels];
        (Self { channels, ring, gaps, counts, piece, frames_taken: 0, missed: 0 }, feed)
    }

    /// The number in the input of the next frame to be taken.
    pub fn position(&self) -> u64 {
        self.frames_taken + self.missed
    }

    /// Takes up to `samples`, and stops short of a gap.
    pub fn take(&mut self, samples: usize) -> Delivery<'_> {
        // A ring that overflowed was full, and has lost a piece at most since: no gap gets past this.
        if self.ring.vacant_len() <= self.piece.len() {
            let before = self.position();
            let dropped = self.discard();
            self.counts.dropped.add(dropped);
            return Delivery::Overflow(self.position() - before);
        }
        // The audio is counted first, so that any gap within it is already in its queue.
        let mut wanted = samples.min(self.piece.len()).min(self.ring.occupied_len());
        let mut follows_gap = false;
        while let Some(&gap) = self.gaps.try_peek() {
            if gap > self.frames_taken {
                wanted = wanted.min((gap - self.frames_taken) as usize * self.channels);
                break;
            }
            follows_gap = self.gaps.try_pop().is_some();
        }
        let samples = self.ring.pop_slice(&mut self.piece[..wanted]);
        self.frames_taken += (samples / self.channels) as u64;
        Delivery::Audio { samples: &self.piece[..samples], follows_gap }
    }

    /// Jumps to the present, and returns the frames that were waiting.
    pub fn discard(&mut self) -> u64 {
        let frames = (self.ring.clear() / self.channels) as u64;
        self.frames_taken += frames;
        self.missed = self.counts.missed.get();
        frames
    }
}
