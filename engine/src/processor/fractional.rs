//! Reads a signal between its samples, by a short windowed sinc.

use std::{f64::consts::PI, sync::LazyLock};

use crate::numerics::spectrum::{LANES, total};

/// The samples to either side that a value is made from. The error is under −60 dB up to 85% of the Nyquist frequency.
pub(crate) const REACH: usize = LANES;
/// The places between two samples for which the sinc is tabulated. Those between are interpolated.
const PHASES: usize = 128;

static SINC: LazyLock<Vec<[f32; 2 * REACH]>> = LazyLock::new(|| {
    let tap = |distance: f64| {
        let sinc = if distance == 0.0 { 1.0 } else { (PI * distance).sin() / (PI * distance) };
        let wave = |periods: f64| (PI * periods * distance / REACH as f64).cos();
        (sinc * (0.468 + 0.49 * wave(1.0) + 0.042 * wave(2.0))) as f32
    };
    let row = |phase: usize| std::array::from_fn(|i| tap(i as f64 - REACH as f64 + phase as f64 / PHASES as f64));
    (0..=PHASES).map(row).collect()
});

/// An interpolator that neither allocates nor locks, once it has been made.
#[derive(Clone, Copy)]
pub(crate) struct Interpolator(&'static [[f32; 2 * REACH]]);

impl Interpolator {
    pub fn new() -> Self {
        Self(&SINC)
    }

    /// The value `delay` frames before the last of `past`, or silence if that is out of its reach. Under [`REACH`], where
    /// the sinc would need samples that are yet to come, the delay is rounded.
    pub fn delayed(self, past: &[f32], delay: f64) -> f32 {
        if delay < REACH as f64 {
            return past.len().checked_sub(1 + (delay + 0.5) as usize).map_or(0.0, |at| past[at]);
        }
        let phase = delay.fract() * PHASES as f64;
        let Some(first) = past.len().checked_sub((delay as usize).saturating_add(1 + REACH)) else { return 0.0 };
        let (samples, between) = (&past[first..][..2 * REACH], phase.fract() as f32);
        let (before, after) = (&self.0[phase as usize], &self.0[phase as usize + 1]);
        let product = |i: usize| samples[i] * (before[i] + between * (after[i] - before[i]));
        total(std::array::from_fn(|lane| product(lane) + product(lane + REACH)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tone_is_delayed_by_any_fraction_of_a_frame() {
        for radians in [0.1, 1.0, 0.85 * PI] {
            let tone: Vec<_> = (0..=200).map(|frame| (radians * f64::from(frame)).sin() as f32).collect();
            for delay in [0.0, 3.0, 16.0, 16.004, 40.5, 77.999] {
                let error = f64::from(Interpolator::new().delayed(&tone, delay)) - (radians * (200.0 - delay)).sin();
                assert!(error.abs() < 1e-3, "{error} at {radians} rad and {delay} frames");
            }
            assert_eq!(Interpolator::new().delayed(&tone, 1e30), 0.0);
        }
    }
}
