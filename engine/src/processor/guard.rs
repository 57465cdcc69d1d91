//! The guards of the audio path. They need no worker.

use crate::numerics::{simd, spectrum::peak};

/// The largest sample that is taken for audio. It is far above unscaled 32-bit integers, and its square is finite.
const LARGEST_SAMPLE: f32 = 1e12;
/// The output's limit as a multiple of the input's recent peak: just under 6 dB.
const CEILING: f32 = 1.99;
/// The input's peak is held for one to two such spans, in milliseconds. One outlasts the longest FIR's ringing.
const HOLD_MS: usize = 1250;
/// The time constant with which the limiter lets go, in milliseconds: slow enough not to distort a low voice.
const RELEASE_MS: f32 = 50.0;
/// A reduction below this is dropped, so that the limiter ends up exactly idle.
const NEGLIGIBLE_REDUCTION: f32 = 1e-6;
/// The frames that are passed at once if they need no limiting.
const PIECE_FRAMES: usize = 256;

/// Turns what is not audio into zero: NaN, infinity, denormals and absurdly large values.
pub fn sanitize(samples: &mut [f32]) {
    for sample in samples {
        *sample = if (f32::MIN_POSITIVE..=LARGEST_SAMPLE).contains(&sample.abs()) { *sample } else { 0.0 };
    }
}

/// Runs `work` with denormals taken as zero, where the processor has such a mode. They can be 100 times slower.
pub(crate) fn flush_denormals<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64"))]
    // SAFETY: the compiler assumes the default mode, so a result below 1e-38 may come out as either that or zero.
    // No memory access in the engine depends on which. The crate restores the mode on return and on a panic.
    return unsafe { no_denormals::no_denormals(work) };
    #[cfg(not(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64")))]
    work()
}

/// Holds each output within 6 dB of the input's recent peak, without look-ahead.
///
/// A correct filter can add far more when a microphone is unplugged. On a healthy signal nothing is changed.
#[derive(Clone, Debug)]
pub struct Limiter {
    channels: usize,
    hold_frames: usize,
    release: f32,
    frames_held: usize,
    /// The input's peak in this span, and in this one and the last together.
    span_peak: f32,
    recent_peak: f32,
    /// One minus each output's gain.
    reductions: Vec<f32>,
}

impl Limiter {
    /// A limiter for `sources` outputs made from `channels` inputs.
    pub fn new(channels: usize, sources: usize, rate: u32) -> Self {
        simd::detect();
        Self {
            channels,
            hold_frames: HOLD_MS * rate as usize / 1000,
            release: (-1000.0 / (RELEASE_MS * rate as f32)).exp(),
            frames_held: 0,
            span_peak: 0.0,
            recent_peak: 0.0,
            reductions: vec![0.0; sources],
        }
    }

    /// Forgets the audio so far.
    pub fn reset(&mut self) {
        (self.frames_held, self.span_peak, self.recent_peak) = (0, 0.0, 0.0);
        self.reductions.fill(0.0);
    }

    /// Limits `output` in place, given the finite `input` frames that it came from. It never allocates.
    pub fn process(&mut self, input: &[f32], output: &mut [f32]) {
        sanitize(output);
        for (input, output) in
            input.chunks(PIECE_FRAMES * self.channels).zip(output.chunks_mut(PIECE_FRAMES * self.reductions.len()))
        {
            let frames = (input.len() / self.channels).min(output.len() / self.reductions.len());
            let is_idle = self.reductions.iter().all(|&reduction| reduction <= NEGLIGIBLE_REDUCTION);
            if is_idle && self.frames_held + frames <= self.hold_frames && peak(output) <= CEILING * self.recent_peak {
                self.span_peak = self.span_peak.max(peak(&input[..frames * self.channels]));
                (self.recent_peak, self.frames_held) =
                    (self.recent_peak.max(self.span_peak), self.frames_held + frames);
            } else {
                self.limit(input, output);
            }
        }
    }

    fn limit(&mut self, input: &[f32], output: &mut [f32]) {
        for (input, output) in input.chunks_exact(self.channels).zip(output.chunks_exact_mut(self.reductions.len())) {
            if self.frames_held == self.hold_frames {
                (self.recent_peak, self.span_peak, self.frames_held) = (self.span_peak, 0.0, 0);
            }
            self.frames_held += 1;
            for sample in input {
                if sample.abs() > self.span_peak {
                    self.span_peak = sample.abs();
                    self.recent_peak = self.recent_peak.max(self.span_peak);
                }
            }
            let ceiling = CEILING * self.recent_peak;
            for (sample, reduction) in output.iter_mut().zip(&mut self.reductions) {
                if *reduction > NEGLIGIBLE_REDUCTION || sample.abs() > ceiling {
                    *reduction = (*reduction * self.release).max(1.0 - ceiling / sample.abs());
                    *sample = (*sample * (1.0 - *reduction)).min(ceiling).max(-ceiling);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;

    use super::*;

    const RATE: u32 = 8000;

    fn tone(amplitude: f32, seconds: usize) -> Vec<f32> {
        (0..seconds * RATE as usize).map(|frame| amplitude * (frame as f32 * 0.17).cos()).collect()
    }

    #[test]
    fn what_is_not_audio_becomes_zero() {
        let mut samples = [f32::NAN, f32::NEG_INFINITY, 1e-40, 3e38, -0.5, 2e9];
        sanitize(&mut samples);
        assert_eq!(samples, [0.0, 0.0, 0.0, 0.0, -0.5, 2e9]);
    }

    #[test]
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    fn denormals_are_flushed_only_inside_the_guard() {
        let halved = || black_box(black_box(f32::MIN_POSITIVE) * 0.5).to_bits();
        assert_eq!(flush_denormals(halved), 0);
        assert_ne!(halved(), 0);
    }

    #[test]
    fn the_limiter_holds_a_burst_and_is_idle_before_and_after() {
        let wanted = [tone(0.19, 1), tone(30.0, 1), tone(0.19, 2)].concat();
        let mut output = wanted.clone();
        Limiter::new(1, 1, RATE).process(&tone(0.1, 4), &mut output);
        assert!(output.iter().all(|sample| sample.abs() < 0.2));
        assert!(output[12_000..16_000].iter().any(|sample| sample.abs() > 0.19), "it limits and does not mute");
        assert_eq!(output[..8000], wanted[..8000]);
        assert_eq!(output[24_000..], wanted[24_000..]);
    }

    #[test]
    fn the_limiter_forgets_an_old_bang() {
        let mut input = tone(0.01, 4);
        input[0] = 1.0;
        let mut output = tone(1.0, 4);
        Limiter::new(1, 1, RATE).process(&input, &mut output);
        assert!(output[20_000..].iter().all(|sample| sample.abs() < 0.02));
    }
}
