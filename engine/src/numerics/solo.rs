//! Tells a sound that only one microphone hears: static, a loose plug, or a room of its own.

use super::{
    Covariances,
    hermitian::TINY,
    lanes::{Lanes, Phasors},
    spectrum::LANES,
};

/// The lead of one channel, in dB, from which a sound begins to be its alone, and by how much that must exceed the lead
/// that any talker has at their own microphone.
const LEAST_LEAD_DB: f32 = 30.0;
const BEYOND_TALKERS_DB: f32 = 15.0;
/// How far below the noise a channel counts as silent, in dB.
const NOISE_MARGIN_DB: f32 = 20.0;

/// The test, for one room.
#[derive(Clone, Copy)]
pub(crate) struct Solo {
    from_db: f32,
    /// The level of the noise. Beside a channel that is gated to silence, that alone is no sound.
    noise_db: f32,
}

impl Solo {
    pub fn new<'a>(talkers: impl Iterator<Item = &'a Covariances>, noise: &Covariances, balance: &[f32]) -> Self {
        let levels = |of: &Covariances| levels_db(of.groups(), balance, |group, m| of.group(group)[m * (of.size + 1)]);
        let leads = talkers.map(levels).map(|[first, second]| first - second + BEYOND_TALKERS_DB);
        Self { from_db: leads.fold(LEAST_LEAD_DB, f32::max), noise_db: levels(noise)[0] }
    }

    /// How far `spectra`, by group and then channel, are one channel's alone, from 0 to 1.
    #[inline(always)]
    pub fn of(self, spectra: &[Phasors], balance: &[f32]) -> f32 {
        let power = |group: usize, channel: usize| spectra[group * balance.len() + channel].power();
        let [first, second] = levels_db(spectra.len() / balance.len(), balance, power);
        ((first - second.max(self.noise_db - NOISE_MARGIN_DB) - self.from_db) / 3.0).clamp(0.0, 1.0)
    }
}

/// The levels of the loudest channel and of the next, in the geometric mean of all bins and in `balance`.
#[inline(always)]
fn levels_db(groups: usize, balance: &[f32], power: impl Fn(usize, usize) -> Lanes) -> [f32; 2] {
    let (mut first, mut second) = (f32::MIN, f32::MIN);
    for (channel, weight) in balance.iter().enumerate() {
        let mut sum = Lanes::ZERO;
        // The last group holds hardly a bin.
        for group in 0..groups - 1 {
            sum += (power(group, channel) + TINY).log2();
        }
        let level = 3.01 * (sum.sum() / ((groups - 1) * LANES) as f32 + weight.log2());
        (first, second) = (first.max(level), second.max(first.min(level)));
    }
    [first, second]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lead_that_no_room_gives_counts_and_a_gain_knob_is_not_one() {
        let at = |levels: [f32; 3], balance: [f32; 3]| {
            Solo::new([].iter(), &Covariances::zeros(3, 4), &balance)
                .of(&levels.map(|level| Phasors { re: Lanes::splat(level), im: Lanes::ZERO }).repeat(4), &balance)
        };
        assert_eq!([at([0.1, 1.0, 0.0], [1.0; 3]), at([0.01, 1.0, 0.0], [1.0; 3])], [0.0, 1.0]);
        assert_eq!([at([0.01, 1.0, 0.0], [1e4, 1.0, 1.0]), at([0.01, 1.0, 0.01], [1.0, 0.0, 1.0])], [0.0, 0.0]);
    }
}
