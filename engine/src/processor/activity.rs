//! Tells which sources are sounding, and lowers the tracks of those that are not.

use std::f32::consts::TAU;

/// The time between decisions, in milliseconds: an onset loses no more than this.
const HOP_MS: usize = 4;
/// The detector ignores what lies below this frequency, in Hz, such as an offset or rumble.
const RUMBLE_HZ: f32 = 80.0;
/// The time constant of the level, in milliseconds: about a period of a low voice.
const LEVEL_MS: f32 = 12.0;
/// The time constant with which a track's bleed is expected to die away, in milliseconds: a reverberant room's.
const BLEED_MS: f32 = 60.0;
/// The time constant of a source's usual level, in milliseconds of its own sound.
const USUAL_MS: f32 = 2000.0;
/// The noise floor is the lowest level in one to two such spans, in milliseconds. Speech always dips within one.
const FLOOR_SPAN_MS: usize = 1500;
/// The floor is not sought in this first stretch, in milliseconds, which the engine's delay may fill with silence.
const START_MS: usize = 150;
/// A sound stands this far above the floor, as a ratio of powers (9 dB) …
const ABOVE_FLOOR: f32 = 8.0;
/// … unless it has this power (−50 dBFS), as a steady source has no dips.
const PLAINLY_AUDIBLE: f32 = 1e-5;
/// A sound below this share of the loudest track's power (−12 dB) is taken for its bleed …
const BLEED_SHARE: f32 = 0.063;
/// … unless it reaches this share of its own source's usual power (−6 dB), as a quiet talker does.
const USUAL_SHARE: f32 = 0.25;
/// A source counts as active for this long after its last sound, in milliseconds: the gap between words.
const HANG_MS: usize = 300;

/// The gain of a silent source's track (−18 dB): some room tone is left, so that it does not sound cut off.
const DUCKED_GAIN: f32 = 0.125;
/// The time constants with which a track opens and closes, in milliseconds.
const OPEN_MS: f32 = 2.0;
const CLOSE_MS: f32 = 100.0;

/// The share of the way that a one-pole smoother moves in a step.
fn smoothing(step_ms: f32, time_constant_ms: f32) -> f32 {
    1.0 - (-step_ms / time_constant_ms).exp()
}

/// What is known of one track. All levels are powers.
#[derive(Clone, Debug, Default)]
struct Track {
    rumble: f32,
    energy: f32,
    level: f32,
    /// The lowest level in this span of time and in the last.
    floors: [f32; 2],
    /// The mean level while it was the loudest track, and the weight of that mean; zero if it never was.
    usual: f32,
    usual_weight: f32,
    hops_active: usize,
}

/// Decides which separated tracks carry their own source, and not only noise or bleed.
#[derive(Clone, Debug)]
pub(crate) struct Activity {
    tracks: Vec<Track>,
    hop_frames: usize,
    rumble_step: f32,
    frames: usize,
    hops: usize,
    /// The loudest track's level, falling no faster than its reverberation.
    loudest: f32,
}

impl Activity {
    pub fn new(sources: usize, rate: u32) -> Self {
        Self {
            tracks: vec![Track { floors: [f32::INFINITY; 2], ..Track::default() }; sources],
            hop_frames: HOP_MS * rate as usize / 1000,
            rumble_step: TAU * RUMBLE_HZ / rate as f32,
            frames: 0,
            hops: 0,
            loudest: 0.0,
        }
    }

    pub fn reset(&mut self) {
        self.tracks.fill(Track { floors: [f32::INFINITY; 2], ..Track::default() });
        (self.frames, self.hops, self.loudest) = (0, 0, 0.0);
    }

    pub fn is_active(&self, source: usize) -> bool {
        self.tracks[source].hops_active > 0
    }

    #[inline]
    pub fn observe(&mut self, frame: &[f32]) {
        for (track, sample) in self.tracks.iter_mut().zip(frame) {
            let sound = sample - track.rumble;
            track.rumble += self.rumble_step * sound;
            track.energy += sound * sound;
        }
        self.frames += 1;
        if self.frames == self.hop_frames {
            self.decide();
        }
    }

    fn decide(&mut self) {
        let [level_step, bleed_step, usual_step] =
            [LEVEL_MS, BLEED_MS, USUAL_MS].map(|ms| smoothing(HOP_MS as f32, ms));
        (self.frames, self.hops) = (0, self.hops.wrapping_add(1));
        self.loudest *= 1.0 - bleed_step;
        for track in &mut self.tracks {
            track.level += level_step * (std::mem::take(&mut track.energy) / self.hop_frames as f32 - track.level);
            self.loudest = self.loudest.max(track.level);
            if self.hops.is_multiple_of(FLOOR_SPAN_MS / HOP_MS) {
                track.floors = [track.level, track.floors[0]];
            } else if self.hops > START_MS / HOP_MS {
                track.floors[0] = track.floors[0].min(track.level);
            }
        }
        for track in &mut self.tracks {
            let audible = track.level > (ABOVE_FLOOR * track.floors[0].min(track.floors[1])).min(PLAINLY_AUDIBLE);
            if audible && track.level == self.loudest {
                track.usual += usual_step * (track.level - track.usual);
                track.usual_weight += usual_step * (1.0 - track.usual_weight);
            }
            let is_own = track.level > BLEED_SHARE * self.loudest
                || track.level * track.usual_weight > USUAL_SHARE * track.usual;
            track.hops_active = if audible && is_own { HANG_MS / HOP_MS } else { track.hops_active.saturating_sub(1) };
        }
    }
}

/// Lowers each separated track by 18 dB while its source is silent.
#[derive(Clone, Debug)]
pub struct Ducker {
    activity: Activity,
    /// One minus each track's gain, which reaches zero exactly where a gain would stall short of one.
    reductions: Vec<f32>,
    open_step: f32,
    close_step: f32,
}

impl Ducker {
    /// A ducker for frames of `sources` samples.
    pub fn new(sources: usize, rate: u32) -> Self {
        let [open_step, close_step] = [OPEN_MS, CLOSE_MS].map(|ms| smoothing(1000.0 / rate as f32, ms));
        Self { activity: Activity::new(sources, rate), reductions: vec![0.0; sources], open_step, close_step }
    }

    /// Forgets the audio so far.
    pub fn reset(&mut self) {
        self.activity.reset();
        self.reductions.fill(0.0);
    }

    /// Ducks finite, interleaved frames in place. It never allocates.
    pub fn process(&mut self, separated: &mut [f32]) {
        for frame in separated.chunks_exact_mut(self.reductions.len()) {
            self.activity.observe(frame);
            for (source, (sample, reduction)) in frame.iter_mut().zip(&mut self.reductions).enumerate() {
                *reduction += match self.activity.is_active(source) {
                    true => -self.open_step * *reduction,
                    false => self.close_step * (1.0 - DUCKED_GAIN - *reduction),
                };
                *sample *= 1.0 - *reduction;
            }
        }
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
