//! When a talker's sound reaches each microphone. Unlike a level, that does not depend on any gain.

use super::layout::Layout;
use crate::numerics::{
    Covariances, greatest, hermitian, pairs,
    spectrum::{Fft, LANES},
};

/// The longest delay between two microphones of one room, in milliseconds. A firmware's processed channel is later.
const LONGEST_MS: f32 = 15.0;
/// The least peak of a correlation that is more than chance. The direct sound in a room gives 0.15 and more.
const LEAST_PEAK: f32 = 0.06;
/// The peak that chance may give on one frame. It falls with the root of their number.
const CHANCE_PEAK: f32 = 0.25;
/// By how much a talker's own microphone is ahead of any other, in milliseconds: half a metre.
const OWN_LEAD_MS: f32 = 1.5;
/// By how much the delays of one talker differ as they lean, in milliseconds.
const LEAN_MS: f32 = 0.5;

/// By microphone, how much later than at the first a sound arrives, in milliseconds, if it does.
#[derive(Clone, Debug)]
pub struct Arrivals(pub Vec<Option<f32>>);

impl Arrivals {
    /// From the peaks of the cross-correlations of a coherence over so many `frames` (Knapp and Carter 1976).
    pub fn new(layout: Layout, covariance: &Covariances, frames: f32) -> Self {
        let least = LEAST_PEAK.max(CHANCE_PEAK / frames.max(1.0).sqrt());
        let (channels, groups) = (layout.channels, layout.voice_groups());
        let mut fft = Fft::new((4 * groups * LANES).next_power_of_two());
        let sample_ms = 1000.0 / (layout.bin_hz * fft.signal.len() as f32);
        let reach = (LONGEST_MS / sample_ms) as usize;
        let mut peak = |a: usize, b: usize| {
            covariance.coherence([a, b], 0..groups, &mut fft.spectrum);
            let correlation = fft.inverse();
            correlation.rotate_right(reach);
            let lag = greatest(&correlation[..=2 * reach]);
            ((lag as f32 - reach as f32) * sample_ms, correlation[lag] / (2 * groups * LANES) as f32)
        };
        // Each is timed against the channel that has most in common with a neighbour.
        let mut tie = |m: usize| (1..channels.min(3)).map(|step| peak(m, (m + step) % channels).1).fold(0.0, f32::max);
        let anchor = greatest(&(0..channels).map(&mut tie).collect::<Vec<f32>>());
        let mut lag = |m: usize| Some(peak(m, anchor)).filter(|peak| peak.1 > least).map(|peak| peak.0);
        let lags: Vec<Option<f32>> = (0..channels).map(&mut lag).collect();
        let first = lags.iter().flatten().copied().fold(0.0, f32::min);
        let is_shared = lags.iter().flatten().count() > 1;
        Self(lags.iter().map(|lag| lag.filter(|_| is_shared).map(|lag| lag - first)).collect())
    }

    /// The greatest difference from `other` at a microphone, in milliseconds.
    pub fn apart(&self, other: &Self) -> f32 {
        self.0.iter().zip(&other.0).filter_map(|(a, b)| Some(((*a)? - (*b)?).abs())).fold(0.0, f32::max)
    }

    /// The microphone that is well ahead of all others, if any.
    pub fn own(&self) -> Option<usize> {
        let mut near = (0..self.0.len()).filter(|&m| self.0[m].is_some_and(|delay| delay < OWN_LEAD_MS));
        near.next().filter(|_| near.next().is_none())
    }

    /// Whether several microphones are reached at about the same time, as in an array.
    pub fn are_together(&self) -> bool {
        self.own().is_none() && self.0.iter().any(Option::is_some)
    }

    /// Whether both are one talker at a microphone of their own.
    pub fn share_a_microphone(&self, other: &Self) -> bool {
        self.own().is_some() && self.own() == other.own() && self.apart(other) < LEAN_MS
    }
}

/// Whether a `covariance` is that of a talker with delays in loud noise: only partly coherent, and out of phase. Gains
/// leave nothing in quadrature but held notes, which beat slowly and are very coherent.
pub fn has_delays_in_noise(layout: Layout, covariance: &Covariances) -> bool {
    /// The bins over which it is smoothed, so that chance leaves little.
    const REACH: usize = 32;
    /// The mean squared coherence in the band of a voice: the least in quadrature, and the most in all.
    const LEAST_QUADRATURE: f32 = 0.01;
    const MOST_COHERENCE: f32 = 0.5;
    let (channels, covariance) = (layout.channels, covariance.low(layout.voice_groups()).smoothed(REACH));
    let (mut imaginary, mut whole) = (0.0, 0.0);
    for matrix in covariance.values.chunks_exact(channels * channels) {
        for (a, b) in pairs(channels) {
            let coherence = hermitian::coherence(matrix, channels, a, b);
            (imaginary, whole) = (imaginary + (coherence.im * coherence.im).sum(), whole + coherence.power().sum());
        }
    }
    let count = (covariance.groups() * LANES * pairs(channels).count()) as f32;
    imaginary > LEAST_QUADRATURE * count && whole < MOST_COHERENCE * count
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::learn::fixtures::rooms::{Heard, at_desks, in_turns};
    use crate::measure::{Room, Scene};

    #[test]
    fn delays_are_those_of_the_paths_and_a_dead_channel_has_none() {
        let room = at_desks(3);
        let mut scene = in_turns(&room, &[0, 1, 0]);
        scene.mixture.iter_mut().skip(2).step_by(3).for_each(|sample| *sample = 0.0);
        let heard = Heard::new(&scene);
        let classes = heard.mixture(&[0, 1, 2]).classes;
        let [first, second, again] =
            [0, 1, 2].map(|class| Arrivals::new(heard.layout, &classes[class].covariance, 30.0));
        let metres = |m: usize| (0..3).map(|i| (room.seats[0][i] - room.microphones[m][i]).powi(2)).sum::<f64>().sqrt();
        let expected_ms = (metres(1) - metres(0)) as f32 / 0.343;
        assert!(matches!(first.0[..], [Some(0.0), Some(ms), None] if (ms - expected_ms).abs() < 0.1), "{first:?}");
        assert!(first.share_a_microphone(&again) && !first.share_a_microphone(&second));
    }

    #[test]
    fn a_talker_in_noise_has_delays_at_an_array_and_none_on_a_mixer() {
        let of = |scene: Scene| {
            let heard = Heard::new(&scene.with_noise(-3.0, 1));
            has_delays_in_noise(heard.layout, &heard.mixture(&[0]).classes[0].covariance)
        };
        let mut scene = in_turns(&Room::around_a_table(2, 2), &[0]);
        assert!(of(scene.clone()));
        scene.mixture.chunks_mut(2).for_each(|frame| frame[1] = -frame[0]);
        assert!(!of(scene));
    }
}
