//! The thread that feeds the meters and the taps, and keeps the callbacks' books.
//!
//! It is apart from the worker so that it never waits for the learner.

use std::{
    sync::{Arc, atomic::Ordering},
    thread,
};

use ringbuf::{HeapCons, traits::*};

use super::{
    ChannelWatch, Timing,
    delay::{DelayLine, LeadIn},
    ends::CallbackTime,
    stage::{PIECE_FRAMES, Stage, frame_width, split},
    statistics::Load,
    threads::{POLL, Shared},
};
use crate::{
    config::Config,
    processor::{Turn, flush_denormals},
};

/// The most frames in a tap's block.
const BLOCK_FRAMES: usize = 2048;
/// How often the end of a run asks for the stage, which an input that was not stopped has during each callback.
const TRIES_FOR_THE_STAGE: usize = 100;

/// All the callbacks of one end.
#[derive(Default)]
pub(super) struct CallbackLog {
    pub spent: Timing,
    pub filter_age: Timing,
    pub load: Load,
}

pub(super) struct Monitor {
    shared: Arc<Shared>,
    audio: HeapCons<f32>,
    turns: HeapCons<Option<Turn>>,
    /// From the input and from the output.
    times: [HeapCons<CallbackTime>; 2],
    watch: ChannelWatch,
    delay: DelayLine,
    lead_in: LeadIn,
    /// A block of the ring, and its two parts.
    frames: Vec<f32>,
    raw: Vec<f32>,
    separated: Vec<f32>,
    frames_sent: u64,
    /// The frames that did not fit in the ring and have been made up with silence.
    made_up: u64,
}

impl Monitor {
    pub fn new(
        shared: Arc<Shared>,
        audio: HeapCons<f32>,
        turns: HeapCons<Option<Turn>>,
        times: [HeapCons<CallbackTime>; 2],
    ) -> Self {
        let config = &shared.config;
        Self {
            audio,
            turns,
            times,
            watch: ChannelWatch::new(config.channels, config.rate),
            delay: DelayLine::new(config.delay_frames() * config.channels),
            lead_in: LeadIn { frames_left: config.delay_frames() },
            frames: vec![0.0; BLOCK_FRAMES * frame_width(config)],
            raw: vec![0.0; BLOCK_FRAMES * config.channels],
            separated: vec![0.0; BLOCK_FRAMES * config.sources],
            frames_sent: 0,
            made_up: 0,
            shared,
        }
    }

    pub fn run(mut self) {
        while !self.shared.stopping.load(Ordering::Acquire) {
            self.drain();
            thread::park_timeout(POLL);
        }
        self.drain();
        let shared = self.shared.clone();
        for _ in 0..TRIES_FOR_THE_STAGE {
            match shared.with_stage(|stage| self.finish(stage)) {
                Some(()) => break,
                None => thread::sleep(POLL),
            }
        }
        self.follow_activity();
        self.shared.events.send_faults(self.watch.finish());
    }

    /// Pushes the last frames through the engine's delay, if the input has ended or a tap waits for them, and ends the turns.
    fn finish(&mut self, stage: &mut Stage) {
        let shared = self.shared.clone();
        let (config, is_over) =
            (&shared.config, shared.input_has_ended.load(Ordering::Acquire) || shared.taps.lock().any());
        self.drain();
        let silence = vec![0.0; if is_over { config.delay_frames() * config.inputs() } else { 0 }];
        for piece in silence.chunks(PIECE_FRAMES * config.inputs()) {
            split(config, stage.flush(piece, &shared), &mut self.raw, &mut self.separated);
            self.send(piece.len() / config.inputs());
        }
        stage.end_turns(&shared);
    }

    fn follow_activity(&mut self) {
        let mut meters = self.shared.meters.lock();
        meters.set_active(|track| self.shared.active.has(track));
        self.turns.pop_iter().flatten().for_each(|turn| meters.keep(turn));
    }

    fn drain(&mut self) {
        let Config { channels, sources, .. } = self.shared.config;
        let width = frame_width(&self.shared.config);
        // Frames go missing when the ring is full, so their place is after those that wait.
        let missed = self.shared.counts.missed_by_monitor.get();
        for frames in blocks(self.audio.occupied_len() / width) {
            let (raw, separated) = (&mut self.raw[..frames * channels], &mut self.separated[..frames * sources]);
            self.audio.pop_slice(&mut self.frames[..frames * width]);
            split(&self.shared.config, &self.frames, raw, separated);
            flush_denormals(|| self.shared.meters.lock().measure(raw, separated));
            self.shared.events.send_faults(self.watch.observe(raw));
            self.send(frames);
        }
        for frames in blocks((missed - self.made_up) as usize) {
            self.raw.fill(0.0);
            self.separated.fill(0.0);
            self.send(frames);
        }
        self.made_up = missed;
        self.follow_activity();

        for (times, log) in self.times.iter_mut().zip(&mut *self.shared.callbacks.lock()) {
            for time in times.pop_iter() {
                log.spent.record(time.spent);
                log.load.record(time.spent, time.period);
                time.filter_age.into_iter().for_each(|age| log.filter_age.record(age));
            }
        }
    }

    /// Brings the first `frames` of the two buffers into line, and sends them to the taps.
    fn send(&mut self, frames: usize) {
        let Config { channels, sources, .. } = self.shared.config;
        self.delay.process(&mut self.raw[..frames * channels]);
        let first = self.lead_in.take(frames);
        if first < frames {
            let raw = &self.raw[first * channels..frames * channels];
            let separated = &self.separated[first * sources..frames * sources];
            let sent = (frames - first) as u64;
            self.shared.counts.lost_in_taps.add(self.shared.taps.lock().send(self.frames_sent, sent, raw, separated));
            self.frames_sent += sent;
        }
    }
}

/// The lengths of the blocks that make up `frames`.
fn blocks(frames: usize) -> impl Iterator<Item = usize> {
    (0..frames).step_by(BLOCK_FRAMES).map(move |start| BLOCK_FRAMES.min(frames - start))
}
