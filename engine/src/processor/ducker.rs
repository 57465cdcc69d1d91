//! Lowers the tracks whose sources are silent.

use super::activity::{Activity, smoothing};

/// The gain of a silent source's track (−18 dB): some room tone is left, so that it does not sound cut off.
const DUCKED_GAIN: f32 = 0.125;
/// The time constants with which a track opens and closes, in milliseconds.
const OPEN_MS: f32 = 2.0;
const CLOSE_MS: f32 = 100.0;

/// A gain for each track, which follows an [`Activity`].
#[derive(Clone, Debug)]
pub(super) struct Faders {
    /// One minus each track's gain, which reaches zero exactly where a gain would stall short of one.
    reductions: Vec<f32>,
    open_step: f32,
    close_step: f32,
}

impl Faders {
    pub fn new(sources: usize, rate: u32) -> Self {
        let [open_step, close_step] = [OPEN_MS, CLOSE_MS].map(|ms| smoothing(1000.0 / rate as f32, ms));
        Self { reductions: vec![0.0; sources], open_step, close_step }
    }

    pub fn reset(&mut self) {
        self.reductions.fill(0.0);
    }

    /// Shows finite, interleaved frames to `activity`, and ducks them in place.
    pub fn process(&mut self, activity: &mut Activity, separated: &mut [f32]) {
        for frame in separated.chunks_exact_mut(self.reductions.len()) {
            activity.observe_frame(frame);
            for (source, (sample, reduction)) in frame.iter_mut().zip(&mut self.reductions).enumerate() {
                *reduction += match activity.may_be_active(source) {
                    true => -self.open_step * *reduction,
                    false => self.close_step * (1.0 - DUCKED_GAIN - *reduction),
                };
                *sample *= 1.0 - *reduction;
            }
        }
    }
}

/// Lowers each separated track by 18 dB while its source is silent.
#[derive(Clone, Debug)]
pub struct Ducker {
    activity: Activity,
    faders: Faders,
}

impl Ducker {
    /// A ducker for frames of `sources` samples.
    pub fn new(sources: usize, rate: u32) -> Self {
        Self { activity: Activity::new(sources, rate), faders: Faders::new(sources, rate) }
    }

    /// Ducks finite, interleaved frames in place. It never allocates.
    pub fn process(&mut self, separated: &mut [f32]) {
        self.faders.process(&mut self.activity, separated);
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_pcg::Pcg32;

    use super::*;

    const RATE: usize = 8000;

    /// For each second of two noise tracks with these amplitudes, each track's gain in dB over its last 0.3 s.
    fn gains_db(amplitudes: &[[f32; 2]]) -> Vec<[f32; 2]> {
        let (mut ducker, mut rng) = (Ducker::new(2, RATE as u32), Pcg32::seed_from_u64(1));
        let second = |amplitudes: &[f32; 2]| {
            let input: Vec<f32> = (0..2 * RATE).map(|i| amplitudes[i % 2] * rng.random_range(-1.0..1.0)).collect();
            let mut output = input.clone();
            ducker.process(&mut output);
            let energy =
                |audio: &[f32], track: usize| audio[11_200 + track..].iter().step_by(2).map(|x| x * x).sum::<f32>();
            [0, 1].map(|track| 10.0 * (energy(&output, track) / energy(&input, track)).log10())
        };
        amplitudes.iter().map(second).collect()
    }

    #[test]
    fn noise_and_bleed_are_lowered_and_talkers_are_not() {
        let gains = gains_db(&[[1e-4, 1e-4], [0.3, 0.03], [0.03, 0.3], [0.3, 0.3], [1e-4, 1e-4]]);
        let lowered: Vec<_> = gains.iter().map(|gains| gains.map(|gain| gain < -15.0)).collect();
        assert_eq!(lowered, [[true, true], [false, true], [true, false], [false, false], [true, true]], "{gains:?}");
        assert!(gains.as_flattened().iter().all(|&gain| !(-15.0..-0.01).contains(&gain)), "{gains:?}");
    }

    #[test]
    fn a_quiet_talker_stays_open_under_a_loud_one() {
        let gains = gains_db(&[[1e-5, 1e-5], [1e-4, 1e-3], [1e-5, 1e-5], [1e-2, 1e-3]]);
        assert!(gains[1][1] > -0.01 && gains[3][1] > -0.01, "{gains:?}");
    }
}
