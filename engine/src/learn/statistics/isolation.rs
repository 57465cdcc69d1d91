//! Which microphones are close ones, and how little they hear of the rest, from their levels alone.
//!
//! Where bleed is faint, the classes cannot be trusted with it. One takes in bins of two who talk at once, and so has
//! far more bleed than the room; another is only the noise behind a talker. But bleed never pauses while its talker
//! speaks, so the least ratio between two microphones' levels is about the true one.

use super::{
    frames::{Frame, plugged_in},
    layout::Layout,
};
use crate::numerics::{Covariances, greatest, hermitian::TINY};

/// The factor by which the mean bleed may exceed the least.
const MARGIN: f32 = 6.0;
/// The part that is kept of a class at a close microphone which its sound is not seen to reach.
const MISSED: f32 = 1e-6;
/// By what factor a close microphone stands further above its floor than any other, and in how many frames.
const CLOSE_LEAD: f32 = 30.0;
const CLOSE_FRAMES: f32 = 3.0;
/// The same lead, in a class of that microphone's talker.
const OWN_LEAD: f32 = 10.0;

/// What the microphones have shown so far.
#[derive(Clone)]
pub struct Closeness {
    /// By microphone, its least recent energy in the band of a voice, and the frames in which it has led.
    floors: Vec<f32>,
    leads: Vec<f32>,
}

impl Closeness {
    pub fn new(channels: usize) -> Self {
        Self { floors: vec![TINY; channels], leads: vec![0.0; channels] }
    }

    /// Takes the recent `frames`, of which so many, one at least, are `fresh`.
    pub fn observe(&mut self, frames: &[Frame], fresh: usize) {
        let (first, frames) = (frames[frames.len() - fresh].number, plugged_in(frames, self.floors.len()));
        // A room's mode can give a microphone a long lead in one band.
        let energy = |levels: &[f32; 3]| levels.iter().map(|level| (level + TINY).cbrt()).product::<f32>();
        for (channel, floor) in self.floors.iter_mut().enumerate() {
            *floor = {
                let least =
                    |band: usize| frames.iter().map(|frame| frame.levels[channel][band]).fold(f32::MAX, f32::min);
                energy(&std::array::from_fn(least))
            };
        }
        for frame in frames.iter().filter(|frame| frame.number >= first) {
            if let Some(leader) = self.leader(&frame.levels.iter().map(energy).collect::<Vec<_>>(), CLOSE_LEAD) {
                self.leads[leader] += 1.0;
            }
        }
    }

    pub fn is_close(&self, channel: usize) -> bool {
        self.leads[channel] >= CLOSE_FRAMES
    }

    pub fn count(&self) -> usize {
        (0..self.leads.len()).filter(|&channel| self.is_close(channel)).count()
    }

    /// The close microphone of whoever has these `energies`, if any.
    pub fn own(&self, energies: &[f32]) -> Option<usize> {
        self.leader(energies, OWN_LEAD).filter(|&channel| self.is_close(channel))
    }

    fn leader(&self, energies: &[f32], lead: f32) -> Option<usize> {
        let mut heights: Vec<f32> = energies.iter().zip(&self.floors).map(|(energy, floor)| energy / floor).collect();
        let first = greatest(&heights);
        let height = std::mem::replace(&mut heights[first], 1.0);
        heights.iter().all(|other| height > lead * other).then_some(first)
    }
}

/// The least ratios between the microphones' levels in some frames.
pub struct Isolation {
    layout: Layout,
    /// By microphone, the one that it is compared with, and band.
    least: Vec<Vec<[f32; 3]>>,
}

impl Isolation {
    pub fn new(layout: Layout, frames: &[Frame]) -> Self {
        let frames = plugged_in(frames, layout.channels);
        let least = |a: usize, b: usize, band: usize| {
            let level = |pair: &[&Frame], m: usize| pair[0].levels[m][band] + pair[1].levels[m][band] + TINY;
            frames.windows(2).map(|pair| level(pair, a) / level(pair, b)).fold(TINY.recip(), f32::min)
        };
        let row = |a: usize| (0..layout.channels).map(|b| std::array::from_fn(|band| least(a, b, band))).collect();
        Self { layout, least: (0..layout.channels).map(row).collect() }
    }

    /// Scales down a talker's `covariance` at all but their `own` microphone, to what can be bleed. There is
    /// next to none at a microphone that `is_missed`.
    pub fn bound(&self, covariance: &mut Covariances, own: usize, is_missed: impl Fn(usize) -> bool) {
        self.layout.amplify_bands(covariance, |band, powers, m| {
            let most = (0..powers.len()).filter(|&r| r != m).map(|r| self.least[m][r][band] * powers[r]).sum::<f32>();
            if m == own { 1.0 } else { (MARGIN * most / powers[m]).min(if is_missed(m) { MISSED } else { 1.0 }) }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::learn::fixtures::rooms::{Heard, at_desks, in_turns};
    use crate::measure::Room;

    #[test]
    fn microphones_at_desks_are_close_and_those_of_an_array_are_not_whatever_the_gains() {
        for (room, are_close) in [(at_desks(2), true), (Room::around_a_table(2, 2), false)] {
            let mut scene = in_turns(&room, &[0, 1]);
            let faint = |(talker, image): (usize, &Vec<f32>)| {
                let gain = |channel: usize| if are_close && channel != talker { 0.2 } else { 1.0 };
                image.iter().enumerate().map(|(at, sample)| sample * gain(at % 2)).collect()
            };
            let images = scene.images.iter().enumerate().map(faint).collect();
            scene = crate::measure::Scene::from_images(images, 2, scene.rate).with_noise(-40.0, 0);
            scene.mixture.iter_mut().step_by(2).for_each(|sample| *sample *= 30.0);
            let (frames, mut closeness) = (Heard::new(&scene).frames, Closeness::new(2));
            closeness.observe(&frames, frames.len());
            assert_eq!([0, 1].map(|channel| closeness.is_close(channel)), [are_close; 2]);
        }
    }

    #[test]
    fn a_class_of_two_talkers_is_bounded_and_a_true_one_is_left_alone() {
        let heard = Heard::new(&in_turns(&at_desks(2), &[0, 1]));
        let isolation = Isolation::new(heard.layout, &heard.frames);
        let kept = |covariance: &Covariances| {
            let mut bounded = covariance.clone();
            isolation.bound(&mut bounded, 0, |_| false);
            [0, 1].map(|channel| bounded.levels()[channel] / covariance.levels()[channel])
        };
        let [whole, bleed] = kept(&heard.mixture(&[0, 0]).classes[0].covariance);
        assert!(whole == 1.0 && bleed < 0.5, "{bleed}");
        let [whole, bleed] = kept(&heard.mixture(&[0, 1]).classes[0].covariance);
        assert!(whole == 1.0 && bleed > 0.8, "{bleed}");
    }
}
