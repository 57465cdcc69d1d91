//! The filter that turns a sound into its echo, fitted while the other side may be speaking.
//!
//! The echo's track y is h ∗ x plus a voice whose power σ² differs in every frame and bin. The likeliest h minimises
//! Σ |Y − H X|² / σ², with σ² taken from the last residual, so the moments when that voice rests count the most.
//! Each step moves H by Σ (E X* / σ²) / Σ (|X|² / σ²), as nearly as a filter of its length can.

use crate::numerics::{
    convolve,
    spectrum::{Complex, Fft, hann, smooth},
};

/// The filter starts this long before the echo's peak, in seconds, and lasts this long: a loudspeaker in a room.
const LEAD_SECONDS: f64 = 0.02;
const LENGTH_SECONDS: f64 = 0.25;
/// The least length of a frame, in seconds.
const FRAME_SECONDS: f64 = 0.5;
/// The residual's power is averaged over this many Hz to either side.
const SMOOTHING_HZ: f32 = 50.0;
/// No bin is trusted as if it were further than this below the track's mean power.
const FLOOR: f32 = 1e-5;
/// The precision of knowing nothing but that an echo is no louder than its source.
const LEAST_PRECISION: f32 = 10.0;

/// A stretch of a source, with enough of its past for any echo in that stretch.
pub struct Source {
    pub samples: Vec<f32>,
    /// The frames ahead of the stretch.
    pub past: usize,
}

#[derive(Clone)]
pub struct Path {
    rate: u32,
    /// That of the first tap, in frames.
    delay: usize,
    taps: Vec<f32>,
    /// Σ |X|² / σ² in each bin, of all that the taps were fitted to.
    precision: Vec<f32>,
}

impl Path {
    /// A path that predicts nothing yet, for an echo that peaks after `delay` frames.
    pub fn new(delay: usize, rate: u32) -> Self {
        let frames = |seconds: f64| (seconds * f64::from(rate)) as usize;
        let (taps, precision) = (vec![0.0; frames(LENGTH_SECONDS)], vec![0.0; frame_size(rate) / 2 + 1]);
        Self { rate, delay: delay.saturating_sub(frames(LEAD_SECONDS)), taps, precision }
    }

    /// How far back it reaches from an echo's peak, in frames.
    pub fn reach(rate: u32) -> usize {
        (LENGTH_SECONDS * f64::from(rate)) as usize
    }

    /// Takes the echo of `source` out of `residual`.
    pub fn subtract(&self, source: &Source, residual: &mut [f32]) {
        subtract(&self.taps, &source.samples[source.past - self.delay - self.taps.len()..], residual);
    }

    /// Trusts what it has learnt only as much as this `share` of it.
    pub fn forget(&mut self, share: f32) {
        self.precision.iter_mut().for_each(|precision| *precision *= share);
    }

    /// Takes a step, and takes what that explains out of `residual`. The `last` step adds the stretch to what is known.
    pub fn refine(&mut self, source: &Source, residual: &mut [f32], start: &Self, last: bool) {
        let size = frame_size(self.rate);
        let (mut fft, window) = (Fft::new(size), hann(size));
        let heard = &source.samples[source.past - self.delay..];
        let floor = FLOOR * size as f32 * residual.iter().map(|x| x * x).sum::<f32>() / residual.len() as f32 + 1e-20;
        let (mut gradient, mut precision) = (vec![Complex::ZERO; size / 2 + 1], vec![0.0; size / 2 + 1]);
        for first in (0..residual.len().saturating_sub(size / 2)).step_by(size / 4) {
            let frames = first..residual.len().min(first + size);
            let [x, e] = [heard, &*residual]
                .map(|signal| transform(&mut fft, signal[frames.clone()].iter().zip(&window).map(|(x, w)| x * w)));
            let mut powers: Vec<f32> = e.iter().map(Complex::norm_sqr).collect();
            smooth(&mut powers, (SMOOTHING_HZ * size as f32 / self.rate as f32) as usize);
            for (bin, power) in powers.iter().enumerate() {
                gradient[bin] += e[bin] * x[bin].conj() / (power + floor);
                precision[bin] += x[bin].norm_sqr() / (power + floor);
            }
        }
        // What was known before this stretch holds the taps back.
        let moved = transform(&mut fft, self.taps.iter().zip(&start.taps).map(|(now, then)| now - then));
        gradient
            .iter_mut()
            .zip(moved.iter().zip(&start.precision))
            .for_each(|(sum, (moved, known))| *sum -= moved * known);
        precision.iter_mut().zip(&start.precision).for_each(|(sum, known)| *sum += known);

        let step = solve(&mut fft, &precision, &gradient, self.taps.len());
        subtract(&step, &source.samples[source.past - self.delay - step.len()..], residual);
        self.taps.iter_mut().zip(step).for_each(|(tap, step)| *tap += step);
        if last {
            self.precision = precision;
        }
    }
}

/// The filter of so many `taps` that is nearest to `gradient / precision`, where each bin counts by its precision.
/// Its normal equations are Toeplitz, and are solved by conjugate gradients with a circulant preconditioner.
fn solve(fft: &mut Fft, precision: &[f32], gradient: &[Complex], taps: usize) -> Vec<f32> {
    const ITERATIONS: usize = 20;
    let size = fft.signal.len();
    let as_taps = |fft: &mut Fft, spectrum: &[Complex]| -> Vec<f32> {
        fft.inverse_of(spectrum)[..taps].iter().map(|x| x / size as f32).collect()
    };
    let mut remainder = as_taps(fft, gradient);
    let mut filtered = |signal: &[f32], gains: &[f32]| {
        let spectrum: Vec<_> =
            transform(fft, signal.iter().copied()).iter().zip(gains).map(|(bin, gain)| bin * gain).collect();
        as_taps(fft, &spectrum)
    };
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum::<f64>();
    let precision: Vec<_> = precision.iter().map(|precision| precision + LEAST_PRECISION).collect();
    let mut inverse = precision.clone();
    smooth(&mut inverse, 2 * size / taps);
    inverse.iter_mut().for_each(|value| *value = value.recip());

    let (mut solution, mut direction, mut last) = (vec![0.0; taps], vec![0.0; taps], f64::INFINITY);
    for _ in 0..ITERATIONS {
        let steepest = filtered(&remainder, &inverse);
        let now = dot(&remainder, &steepest);
        direction.iter_mut().zip(steepest).for_each(|(old, new)| *old = new + (now / last) as f32 * *old);
        let effect = filtered(&direction, &precision);
        let length = (now / dot(&direction, &effect)) as f32;
        if !length.is_normal() {
            break;
        }
        solution.iter_mut().zip(&direction).for_each(|(tap, step)| *tap += length * step);
        remainder.iter_mut().zip(effect).for_each(|(rest, effect)| *rest -= length * effect);
        last = now;
    }
    solution
}

fn frame_size(rate: u32) -> usize {
    ((FRAME_SECONDS * f64::from(rate)) as usize).next_power_of_two()
}

fn transform(fft: &mut Fft, samples: impl Iterator<Item = f32>) -> Vec<Complex> {
    fft.signal.fill(0.0);
    fft.signal.iter_mut().zip(samples).for_each(|(slot, sample)| *slot = sample);
    fft.forward().to_vec()
}

/// residual −= taps ∗ source, for a source that starts as many frames earlier as there are taps.
fn subtract(taps: &[f32], source: &[f32], residual: &mut [f32]) {
    let echo = convolve(&source[..taps.len() + residual.len()], taps);
    residual.iter_mut().zip(&echo[taps.len()..]).for_each(|(sample, echo)| *sample -= echo);
}
