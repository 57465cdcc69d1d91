//! A track on the common timeline.

use std::{f64::consts::PI, io, ops::Range};

use super::{Timing, Track};
use crate::{
    numerics::spectrum::{LANES, dot},
    processor::sanitize,
    recording::{Recording, read_inside, read_padded},
};

/// The least length of the windowed sinc, in frames at the lower of the two rates. It keeps the error under -90 dB up
/// to 90% of the Nyquist frequency.
const SINC_FRAMES: usize = 96;
/// At low rates a voice has energy right up to that frequency, so the sinc is as long as this many products a second
/// allow: 500 frames at 16 kHz.
const PRODUCTS_PER_SECOND: usize = 8_000_000;
/// The places between two frames for which the sinc is tabulated. Those between are interpolated.
const PHASES: usize = 512;

/// A [`Track`] as a recording at another rate and with its [`Timing`] removed. It is silent outside the track.
///
/// Unlike a streaming resampler it can be read from any frame. If only the start differs, samples are copied exactly.
pub struct Retimed<'a> {
    pub(super) track: Track<'a>,
    pub(super) rate: u32,
    pub(super) timing: Timing,
    /// The track's frames per frame of the timeline.
    step: f64,
    /// `PHASES + 1` rows of taps. Empty if `step` is 1.
    sinc: Vec<f32>,
}

impl<'a> Retimed<'a> {
    /// Lays `track` on a timeline of `rate` frames per second.
    pub fn new(track: Track<'a>, rate: u32, timing: Timing) -> Self {
        let step = f64::from(track.rate) / f64::from(rate) * (1.0 + timing.drift_ppm * 1e-6);
        let sinc = if step == 1.0 { Vec::new() } else { sinc_table(track.rate, rate) };
        Self { track, rate, timing, step, sinc }
    }

    /// Whether reading takes arithmetic, and not only copying.
    pub fn resamples(&self) -> bool {
        !self.sinc.is_empty()
    }

    /// The timeline's frames that the track covers.
    pub(super) fn span(&self) -> Range<isize> {
        self.timing.start..self.timing.start + (self.track.recording.frames() as f64 / self.step).round() as isize
    }

    /// The sum of the channels.
    pub(super) fn mono(&self, start: isize, frames: usize) -> io::Result<Vec<f32>> {
        let mut interleaved = vec![0.0; frames * self.track.channels];
        self.read_from(start, &mut interleaved)?;
        sanitize(&mut interleaved);
        Ok(match self.track.channels {
            1 => interleaved,
            channels => interleaved.chunks_exact(channels).map(|frame| frame.iter().sum()).collect(),
        })
    }

    fn read_from(&self, start: isize, interleaved: &mut [f32]) -> io::Result<()> {
        let Track { recording, channels, .. } = self.track;
        if !self.resamples() {
            interleaved.fill(0.0);
            return read_inside(recording, channels, start - self.timing.start, interleaved);
        }
        let taps = self.sinc.len() / (PHASES + 1);
        let position = |frame: usize| (start + frame as isize - self.timing.start) as f64 * self.step;
        let first = position(0).floor();
        let frames = (position(interleaved.len() / channels) - first) as usize + taps;
        let around = read_padded(recording, channels, first as isize + 1 - taps as isize / 2, frames)?;
        for channel in 0..channels {
            let samples: Vec<f32> = around[channel..].iter().step_by(channels).copied().collect();
            for (frame, result) in interleaved.chunks_exact_mut(channels).enumerate() {
                let phase = ((position(frame) - first) * PHASES as f64).max(0.0);
                let (whole, between) = (phase as usize, (phase - (phase as usize) as f64) as f32);
                let (before, after) = self.sinc[whole % PHASES * taps..][..2 * taps].split_at(taps);
                let [before, after] = [before, after].map(|row| dot(row, &samples[whole / PHASES..]));
                result[channel] = before + between * (after - before);
            }
        }
        Ok(())
    }
}

impl Recording for Retimed<'_> {
    fn frames(&self) -> usize {
        self.span().end.max(0) as usize
    }

    fn read(&self, start: usize, interleaved: &mut [f32]) -> io::Result<()> {
        self.read_from(start as isize, interleaved)
    }
}

/// A sinc under a Blackman-Harris window, which passes what both rates can hold.
fn sinc_table(from: u32, to: u32) -> Vec<f32> {
    let band = (f64::from(to) / f64::from(from)).min(1.0);
    let taps = ((SINC_FRAMES as f64 / band) as usize).max(PRODUCTS_PER_SECOND / to as usize).next_multiple_of(LANES);
    let tap = |phase: usize, index: usize| {
        let distance = (index + 1) as f64 - (taps / 2) as f64 - phase as f64 / PHASES as f64;
        let sinc = if distance == 0.0 { band } else { (PI * band * distance).sin() / (PI * distance) };
        let wave = |periods: f64| (2.0 * PI * periods * distance / taps as f64).cos();
        (sinc * (0.35875 + 0.48829 * wave(1.0) + 0.14128 * wave(2.0) + 0.01168 * wave(3.0))) as f32
    };
    (0..=PHASES).flat_map(|phase| (0..taps).map(move |index| tap(phase, index))).collect()
}
