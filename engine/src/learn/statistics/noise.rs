//! The steady noise at the microphones, from the quietest moments of each bin.

use super::{
    frames::{Frame, plugged_in},
    layout::Layout,
};
use crate::numerics::{
    Covariances,
    hermitian::{self, TINY},
    lanes::{self, Lanes},
    spectrum::{LANES, vectorised},
};

/// The share of the frames that is taken to hold only noise, and by what factor a frame may be louder and still count.
const QUIET_SHARE: f32 = 0.025;
const QUIET_MARGIN: f32 = 1.3;
/// The most by which a microphone's noise can exceed its quietest frame, in a band.
const ABOVE_LEAST: f32 = 2.0;
/// The bins over which a frame's level is smoothed, so that a dip between two harmonics is not taken for a pause.
const LEVEL_REACH: usize = 8;
/// The bins over which the covariance is smoothed, and its loading, since it rests on few frames.
const REACH: usize = 4;
const LOADING: f32 = 0.01;
/// The frames, about 4 s, from which the quietest are sure to be pauses. With fewer, the estimate is scaled down.
pub const TRUSTED_FRAMES: usize = 60;
/// The rounds of smoothing over so many bins that find the floor under the peaks, and by what factor a bin may exceed it.
const FLOOR_ROUNDS: usize = 8;
const FLOOR_REACH: usize = 16;
const PEAK: f32 = 4.0;
/// Below this frequency, in Hz, a steady peak is taken for hum.
const HUM_HZ: f32 = 190.0;
/// The least that a channel's noise is taken to be, as a share of the noisiest channel's.
const QUIETEST: f32 = 1e-6;

#[derive(Clone)]
pub struct Noise {
    pub covariance: Covariances,
    /// For each channel, the factor that brings its noise up to the noisiest one's. A gain knob turns noise and voices
    /// alike, so powers that are weighted by it do not depend on the knobs. It is zero for a channel that is not used.
    pub balance: Vec<f32>,
    /// How sure the estimate is, from 0 to 1.
    pub trust: f32,
}

impl Noise {
    /// No noise, and channels that are alike.
    pub fn none(layout: Layout) -> Self {
        let balance = vec![1.0; layout.channels];
        let covariance = Covariances::zeros(layout.channels, layout.groups()).loaded(0.0, &balance);
        Self { covariance, balance, trust: 0.0 }
    }

    /// By channel, whether it is learnt from.
    pub fn used(&self) -> Vec<bool> {
        self.balance.iter().map(|&weight| weight > 0.0).collect()
    }

    /// As much of the covariance as may safely be taken out of the tracks. A held note is steady too, so peaks are left.
    pub fn trusted(&self, layout: Layout) -> Covariances {
        let logs: Vec<Lanes> = self.covariance.traces(&self.balance).into_iter().map(Lanes::log2).collect();
        let mut floor = logs.clone();
        for _ in 0..FLOOR_ROUNDS {
            lanes::smooth(&mut floor, FLOOR_REACH);
            floor.iter_mut().zip(&logs).for_each(|(floor, &log)| *floor = floor.min(log));
        }
        let hum = (HUM_HZ / layout.bin_hz) as usize;
        lanes::flat_mut(&mut floor).iter_mut().zip(lanes::flat(&logs)).take(hum).for_each(|(floor, log)| *floor = *log);
        let mut covariance = self.covariance.clone();
        covariance.scale(|group| ((floor[group] - logs[group]).exp2() * PEAK).min(1.0) * (self.trust * self.trust));
        covariance.loaded(0.0, &self.balance)
    }

    /// Its mean power at a microphone, in balance, summed over the band of a voice.
    pub fn power(&self, layout: Layout) -> f32 {
        let traces = self.covariance.traces(&self.balance);
        spectrum_sum(&traces[..layout.voice_groups()]) / layout.channels as f32
    }

    /// Estimates it afresh from `frames`, of which there is at least one.
    pub fn update(&mut self, layout: Layout, frames: &[Frame]) {
        let (channels, groups, voiced) = (layout.channels, layout.groups(), layout.voice_groups());
        let frames = &plugged_in(frames, channels);
        let (powers, mut levels) = (powers(frames, groups, &self.balance), vec![Lanes::ZERO; frames.len()]);
        let (mut sum, mut outer) = (Covariances::zeros(channels, groups), vec![Lanes::ZERO; channels * channels]);
        let mut counts = vec![Lanes::ZERO; groups];
        vectorised! {
            for (group, powers) in powers.chunks_exact(frames.len() | 1).enumerate() {
                for (index, level) in levels.iter_mut().enumerate() {
                    *level = powers[index.saturating_sub(1)] + powers[index] + powers[(index + 1).min(frames.len() - 1)];
                }
                let bound = quantile(&levels, QUIET_SHARE) * QUIET_MARGIN;
                for (frame, level) in frames.iter().zip(&levels) {
                    let is_quiet = level.is_below(bound);
                    if is_quiet.is_nought() {
                        continue;
                    }
                    hermitian::outer(frame.group(group, channels), &mut outer);
                    hermitian::add_scaled(sum.group_mut(group), is_quiet, &outer);
                    counts[group] += is_quiet;
                }
            }
        }
        self.trust = (frames.len() as f32 / TRUSTED_FRAMES as f32).min(1.0);
        sum.scale(|group| counts[group].max(1.0).recip() * self.trust);

        let level = |(channel, used): (usize, bool)| {
            let logs: Vec<Lanes> = sum.diagonal(channel).take(voiced).map(|power| (power + TINY).log2()).collect();
            used.then(|| (spectrum_sum(&logs) / (voiced * LANES) as f32).exp2())
        };
        let levels: Vec<Option<f32>> = self.used().into_iter().enumerate().map(level).collect();
        let greatest = levels.iter().flatten().copied().fold(0.0, f32::max);
        let weight = |level: f32| (level / greatest).max(QUIETEST).recip();
        self.balance = levels.iter().map(|level| level.map_or(0.0, weight)).collect();
        // Where one talker or another is always speaking, the quietest moments of the whole are not each microphone's.
        // The balance does not follow this, since a moment of muting would throw it.
        layout.amplify_bands(&mut sum, |band, powers, m| {
            let least = frames.iter().map(|frame| frame.levels[m][band]).fold(f32::MAX, f32::min);
            (ABOVE_LEAST * least / powers[m]).min(1.0)
        });
        self.covariance = sum.smoothed(REACH).loaded(LOADING, &self.balance);
    }
}

fn spectrum_sum(groups: &[Lanes]) -> f32 {
    lanes::flat(groups).iter().sum()
}

/// By group and then frame, the power around each bin. Rows have an odd length, so that they do not collide in the cache.
fn powers(frames: &[&Frame], groups: usize, balance: &[f32]) -> Vec<Lanes> {
    let mut powers = vec![Lanes::ZERO; groups * (frames.len() | 1)];
    let mut row = vec![Lanes::ZERO; groups];
    vectorised! {
        for (index, frame) in frames.iter().enumerate() {
            for (group, power) in row.iter_mut().enumerate() {
                *power = frame.power(group, balance);
            }
            lanes::smooth(&mut row, LEVEL_REACH);
            for (powers, &power) in powers.chunks_exact_mut(frames.len() | 1).zip(&row) {
                powers[index] = power;
            }
        }
    }
    powers
}

/// In each lane, a value that `share` of the positive `values` lie below, by bisection of its logarithm.
#[inline(always)]
fn quantile(values: &[Lanes], share: f32) -> Lanes {
    let mut least = Lanes::splat(f32::MAX);
    for &value in values {
        least = least.min(value);
    }
    // From a range of 96 dB down to one of 0.4.
    let (mut log, mut step) = (least.log2(), 16.0);
    for _ in 0..8 {
        let (bound, mut below) = ((log + step).exp2(), Lanes::ZERO);
        for value in values {
            below += value.is_below(bound);
        }
        log += below.is_below(Lanes::splat(share * values.len() as f32)) * step;
        step *= 0.5;
    }
    (log + 2.0 * step).exp2()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        learn::fixtures::rooms::{Heard, at_once},
        measure::Room,
    };

    #[test]
    fn the_noise_is_found_under_a_talker_and_the_balance_undoes_a_gain_knob() {
        let mut scene = at_once(&Room::around_a_table(1, 2), 16).with_noise(-15.0, 1);
        let noise = scene.mixture.iter().zip(&scene.images[0]).map(|(all, talker)| (all - talker).powi(2));
        let variance = noise.sum::<f32>() / scene.mixture.len() as f32;
        scene.mixture.iter_mut().skip(1).step_by(2).for_each(|sample| *sample *= 0.1);
        let Heard { layout, noise, .. } = Heard::new(&scene);
        let found = noise.power(layout) / (layout.voice_groups() * LANES) as f32;
        assert!((0.6..1.4).contains(&(found / variance)), "{found} for {variance}");
        assert!(noise.balance[0] == 1.0 && (80.0..125.0).contains(&noise.balance[1]), "{:?}", noise.balance);
    }
}
