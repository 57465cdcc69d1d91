//! The thread that filters on the input's clock, for meters and taps, and keeps the callbacks' books.
//!
//! It is apart from playback so that a fault there never reaches a recording, and apart from the worker so that it
//! never waits for the learner.

use std::{
    sync::{Arc, atomic::Ordering},
    thread,
};

use ringbuf::{HeapCons, traits::*};

use super::{
    ChannelWatch, Timing,
    delay::{DelayLine, LeadIn},
    ends::CallbackTime,
    statistics::Load,
    threads::{POLL, Shared},
};
use crate::{Config, Processor, processor::flush_denormals, sanitize};

/// The most frames in a tap's block. At the lowest rate they are shorter than the pause between two turns.
const BLOCK_FRAMES: usize = 2048;

/// All the callbacks of one end.
#[derive(Default)]
pub(super) struct CallbackLog {
    pub spent: Timing,
    pub filter_age: Timing,
    pub load: Load,
}

pub(super) struct Monitor {
    shared: Arc<Shared>,
    processor: Processor,
    audio: HeapCons<f32>,
    /// From the input and from the output.
    times: [HeapCons<CallbackTime>; 2],
    watch: ChannelWatch,
    delay: DelayLine,
    lead_in: LeadIn,
    raw: Vec<f32>,
    separated: Vec<f32>,
    frames_sent: u64,
    /// The frames that did not fit in the ring and have been made up with silence.
    made_up: u64,
}

impl Monitor {
    pub fn new(
        shared: Arc<Shared>,
        processor: Processor,
        audio: HeapCons<f32>,
        times: [HeapCons<CallbackTime>; 2],
    ) -> Self {
        let config = &shared.config;
        Self {
            processor,
            audio,
            times,
            watch: ChannelWatch::new(config.channels, config.rate),
            delay: DelayLine::new(config.delay_frames() * config.channels),
            lead_in: LeadIn { frames_left: config.delay_frames() },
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
        self.send_silence(self.shared.config.delay_frames());
        self.shared.meters.lock().finish(&mut self.processor);
        self.shared.events.send_faults(self.watch.finish());
    }

    fn drain(&mut self) {
        let Config { channels, sources, .. } = self.shared.config;
        // Frames go missing when the ring is full, so their place is after those that wait.
        let missed = self.shared.counts.missed_by_monitor.get();
        for frames in blocks(self.audio.occupied_len() / channels) {
            let (raw, separated) = (&mut self.raw[..frames * channels], &mut self.separated[..frames * sources]);
            self.audio.pop_slice(raw);
            sanitize(raw);
            self.processor.process_interleaved(raw, separated);
            flush_denormals(|| self.shared.meters.lock().observe(raw, separated, &mut self.processor));
            self.shared.events.send_faults(self.watch.observe(raw));
            self.send(frames);
        }
        self.send_silence((missed - self.made_up) as usize);
        self.made_up = missed;

        for (times, log) in self.times.iter_mut().zip(&mut *self.shared.callbacks.lock()) {
            for time in times.pop_iter() {
                log.spent.record(time.spent);
                log.load.record(time.spent, time.period);
                time.filter_age.into_iter().for_each(|age| log.filter_age.record(age));
            }
        }
    }

    fn send_silence(&mut self, frames: usize) {
        for frames in blocks(frames) {
            let raw = &mut self.raw[..frames * self.shared.config.channels];
            raw.fill(0.0);
            self.processor.process_interleaved(raw, &mut self.separated);
            self.shared.meters.lock().follow(&mut self.processor);
            self.send(frames);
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
