//! Measures harmonic distortion and noise (THD+N), with a tone on each output in turn.

use std::{
    f64::consts::{PI, TAU},
    ops::Range,
};

use realfft::RealFftPlanner;

use super::{AUDIBLE_HZ, decibels, frames_within, probe::windowed_spectrum};

/// The customary frequency, which shares no factor with any rate and so visits every code of a converter.
const TONE_HZ: f64 = 997.0;
/// The tone's peak over the noise probe's RMS, which is that of the probe's own peaks: 14 dB.
const CREST: f32 = 5.0;
/// Each output's turn, and the longest stretch in its middle that is measured, in seconds.
const TURN_S: f64 = 0.5;
const MEASURED_S: f64 = 0.25;
/// The bins on either side of the tone that belong to it. Beyond them the window leaks less than `f32` holds.
const NOTCH_BINS: usize = 12;

/// The timetable of the tones.
#[derive(Clone, Copy)]
pub(super) struct Tone {
    outputs: usize,
    rate: u32,
    peak: f32,
    turn: usize,
}

impl Tone {
    pub fn new(outputs: usize, rate: u32, probe_rms: f32) -> Self {
        Self { outputs, rate, peak: CREST * probe_rms, turn: (TURN_S * f64::from(rate)) as usize }
    }

    pub fn frames(&self) -> usize {
        self.outputs * self.turn
    }

    /// The output that sounds at this frame, and its sample.
    pub fn at(&self, frame: usize) -> Option<(usize, f32)> {
        let phase = TAU * TONE_HZ * (frame % self.turn) as f64 / f64::from(self.rate);
        (frame < self.frames()).then(|| (frame / self.turn, self.peak * phase.sin() as f32))
    }

    /// The power of all but the tone against the whole, in dB, in an output's turn. `heard` starts with the first turn.
    pub fn thd_n_db(&self, output: usize, heard: &[f32]) -> f64 {
        let length = frames_within(MEASURED_S, self.rate);
        let middle = &heard[output * self.turn + (self.turn - length) / 2..][..length];
        // With the transform's own Hann window, this makes sin⁸.
        let taper = |(at, sample): (usize, &f32)| sample * (PI * at as f64 / length as f64).sin().powi(6) as f32;
        let tapered: Vec<_> = middle.iter().enumerate().map(taper).collect();
        let spectrum = windowed_spectrum(&*RealFftPlanner::new().plan_fft_forward(length), &tapered);
        let bin = |hz: f64| ((hz * length as f64 / f64::from(self.rate)).round() as usize).min(spectrum.len());
        let power = |bins: Range<usize>| spectrum[bins].iter().map(|bin| f64::from(bin.norm_sqr())).sum::<f64>();
        let (low, tone, high) = (bin(AUDIBLE_HZ.start), bin(TONE_HZ), bin(AUDIBLE_HZ.end));
        let (rest, whole) = (power(low..tone - NOTCH_BINS) + power(tone + NOTCH_BINS + 1..high), power(low..high));
        // Where the tone did not come back, none of what did is the tone.
        if whole > 0.0 { decibels(rest / whole) } else { 0.0 }
    }
}
