//! Levels, activity and turns, for the status.

use std::collections::VecDeque;

use super::{Level, SourceStatus};
use crate::{
    config::Config,
    processor::{Processor, Turn},
};

/// The time between readings, in milliseconds: a display's frame.
const WINDOW_MS: usize = 50;
/// How far a peak falls between readings, in dB: 20 dB a second.
const PEAK_FALL_DB: f32 = 1.0;
/// The turns that are kept for a reader who is slow or absent. Older ones are dropped.
const KEPT_TURNS: usize = 4096;

#[derive(Clone, Default)]
struct Meter {
    energy: f32,
    peak: f32,
    reading: Level,
}

/// A meter for each channel of a signal.
struct Bank {
    meters: Vec<Meter>,
    window_frames: usize,
    frames: usize,
}

impl Bank {
    fn new(channels: usize, rate: u32) -> Self {
        Self { meters: vec![Meter::default(); channels], window_frames: WINDOW_MS * rate as usize / 1000, frames: 0 }
    }

    fn observe(&mut self, mut interleaved: &[f32]) {
        let channels = self.meters.len();
        while !interleaved.is_empty() {
            let frames = (self.window_frames - self.frames).min(interleaved.len() / channels);
            let (part, rest) = interleaved.split_at(frames * channels);
            for (channel, meter) in self.meters.iter_mut().enumerate() {
                let (mut energy, mut peak) = (meter.energy, meter.peak);
                for sample in part.chunks_exact(channels).map(|frame| frame[channel].abs()) {
                    energy += sample * sample;
                    peak = if sample > peak { sample } else { peak };
                }
                (meter.energy, meter.peak) = (energy, peak);
            }
            (interleaved, self.frames) = (rest, self.frames + frames);
            if self.frames == self.window_frames {
                self.read();
            }
        }
    }

    fn read(&mut self) {
        for meter in &mut self.meters {
            let rms_db = (10.0 * (meter.energy / self.frames as f32).log10()).max(Level::SILENCE_DB);
            let peak_db = (20.0 * meter.peak.log10()).max(meter.reading.peak_db - PEAK_FALL_DB).max(Level::SILENCE_DB);
            *meter = Meter { reading: Level { rms_db, peak_db }, ..Meter::default() };
        }
        self.frames = 0;
    }
}

pub(super) struct Meters {
    microphones: Bank,
    sources: Bank,
    delay_frames: u64,
    active: Vec<bool>,
    turns: VecDeque<Turn>,
}

impl Meters {
    pub fn new(config: &Config) -> Self {
        Self {
            microphones: Bank::new(config.channels, config.rate),
            sources: Bank::new(config.sources, config.rate),
            delay_frames: config.delay_frames() as u64,
            active: vec![false; config.sources],
            turns: VecDeque::new(),
        }
    }

    /// Takes the whole, finite frames that `processor` has just handled.
    pub fn observe(&mut self, raw: &[f32], separated: &[f32], processor: &mut Processor) {
        self.measure(raw, separated);
        self.follow(processor);
    }

    /// Takes whole, finite frames, for their levels alone.
    pub fn measure(&mut self, raw: &[f32], separated: &[f32]) {
        self.microphones.observe(raw);
        self.sources.observe(separated);
    }

    /// Reads the processor's detector, which keeps only the last turn of each track.
    fn follow(&mut self, processor: &mut Processor) {
        self.set_active(|track| processor.is_active(track));
        processor.unmixer.activity.take_turns().for_each(|turn| self.keep(turn));
    }

    pub fn set_active(&mut self, is_active: impl Fn(usize) -> bool) {
        self.active.iter_mut().enumerate().for_each(|(track, active)| *active = is_active(track));
    }

    /// Keeps a turn that a processor has found, in frames of the input.
    pub fn keep(&mut self, turn: Turn) {
        let [start, end] = [turn.start, turn.end].map(|frame| frame.saturating_sub(self.delay_frames));
        if self.turns.len() == KEPT_TURNS {
            self.turns.pop_front();
        }
        self.turns.extend((start < end).then_some(Turn { start, end, ..turn }));
    }

    /// Ends the turns that are open.
    pub fn finish(&mut self, processor: &mut Processor) {
        self.follow(processor);
        processor.unmixer.activity.end_turns();
        self.follow(processor);
    }

    pub fn take_turns(&mut self) -> Vec<Turn> {
        self.turns.drain(..).collect()
    }

    pub fn microphones(&self) -> Vec<Level> {
        self.microphones.meters.iter().map(|meter| meter.reading).collect()
    }

    pub fn sources(&self) -> Vec<SourceStatus> {
        let status = |(source, meter): (usize, &Meter)| SourceStatus {
            level: meter.reading,
            active: self.active[source],
            ..SourceStatus::default()
        };
        self.sources.meters.iter().enumerate().map(status).collect()
    }
}
