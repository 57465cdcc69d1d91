//! Who rules each bin of each frame: a mixture of complex angular central Gaussians (Ito 2016), fitted by EM.
//!
//! A class is a place, with a full-rank spatial covariance R in each bin, which takes in the room's echoes and a moving
//! head. A bin's vector x has the likelihood det(R)⁻¹ (xᴴ R⁻¹ x)⁻ᴹ whatever its level. All bins of a frame share one
//! prior, who is speaking now, so a class is the same talker in every bin. Nothing limits the classes to the number of
//! microphones.

use std::ops::Range;

use super::expectation::{Expectation, Sums};
use crate::{
    learn::statistics::{archive::Archive, frames::Frame, layout::Layout},
    numerics::{
        Covariances, Precisions,
        hermitian::{self, TINY},
        lanes::Lanes,
        spectrum::{self, vectorised},
    },
};

/// The frames that one core takes at a time. Fixed, so that the result does not depend on the number of cores.
const FRAMES_PER_TASK: usize = 128;
/// The usual vote of a bin in a frame of speech.
const USUAL_VOTE: f32 = 0.4;

#[derive(Clone)]
pub struct Class {
    /// Later classes have greater ones.
    pub id: usize,
    /// Of trace one, with the channels in balance.
    pub covariance: Covariances,
    /// Its prior in each frame of the window.
    pub shares: Vec<f32>,
    /// The statistics of the frames that have left the window, and of those together with the window's.
    pub memory: Sums,
    pub sums: Sums,
    /// A distance from other classes at which it has been shown to be a source of its own.
    pub proven: Option<f32>,
}

impl Class {
    pub fn new(id: usize, covariance: Covariances, shares: Vec<f32>) -> Self {
        let sums = Sums::zeros(covariance.size, covariance.groups());
        Self { id, covariance, shares, memory: sums.clone(), sums, proven: None }
    }

    /// A class whose covariance rests on so many `frames` before the window, with these mean `powers`.
    pub fn remembered(id: usize, covariance: Covariances, frames: f32, powers: &[f32]) -> Self {
        let (mut outer, mass) = (covariance.clone(), Lanes::splat(USUAL_VOTE * frames));
        outer.scale(|_| mass);
        let (mass, energies) = (vec![mass; outer.groups()], powers.iter().map(|power| power * frames).collect());
        let sums = Sums { outer, mass, energies, frames };
        Self { id, covariance, shares: Vec::new(), memory: sums.clone(), sums, proven: None }
    }

    /// The class that has the part `mask` of each frame of the `window`. It knows nothing of the groups above the mask.
    pub fn from_masks(layout: Layout, window: &[Frame], balance: &[f32], mask: impl Fn(&Frame) -> Vec<Lanes>) -> Self {
        let (channels, groups) = (layout.channels, layout.groups());
        let (mut sums, mut outer) = (Sums::zeros(channels, groups), vec![Lanes::ZERO; channels * channels]);
        let share = |frame: &Frame| {
            let (mask, mut own, mut all) = (mask(frame), Lanes::splat(1e-3), Lanes::splat(2e-3));
            vectorised! {
                for (group, &mask) in mask.iter().enumerate().take(groups) {
                    let weight = mask * frame.votes[group] / frame.power(group, balance);
                    hermitian::outer(frame.group(group, channels), &mut outer);
                    hermitian::add_scaled(sums.outer.group_mut(group), weight, &outer);
                    (own, all) = (own + mask * frame.onsets[group], all + frame.onsets[group]);
                }
            }
            own.sum() / all.sum()
        };
        let shares = window.iter().map(share).collect();
        Self::new(0, sums.covariance(balance), shares)
    }

    /// Follows the microphones, whose powers have become `gains` times what they were.
    pub fn amplify(&mut self, gains: &[f32]) {
        for covariance in [&mut self.covariance, &mut self.memory.outer] {
            covariance.amplify(gains, 0..covariance.groups());
        }
        spectrum::multiply(&mut self.memory.energies, gains);
    }

    /// Replaces what it knows of these `groups` of bins by what `other` does.
    pub fn take_band(&mut self, other: &Self, groups: Range<usize>) {
        for group in groups {
            self.covariance.group_mut(group).copy_from_slice(other.covariance.group(group));
            for (to, from) in [(&mut self.memory, &other.memory), (&mut self.sums, &other.sums)] {
                to.outer.group_mut(group).copy_from_slice(from.outer.group(group));
                to.mass[group] = from.mass[group];
            }
        }
    }

    /// How much it is heard in each frame of the `window`, from 0 to 1.
    pub fn activity<'a>(&'a self, window: &'a [Frame]) -> impl DoubleEndedIterator<Item = f32> + 'a {
        self.shares.iter().zip(window).map(|(share, frame)| share * share * frame.weight)
    }

    /// The weight of each frame of the `window`, and of the memory. What is known ages only while the class is heard.
    fn recency(&self, window: &[Frame], memory_frames: f32) -> (Vec<f32>, f32) {
        let (mut weights, mut weight) = (Vec::with_capacity(window.len()), 1.0);
        for activity in self.activity(window).rev() {
            weights.push(weight);
            weight *= 1.0 - activity / memory_frames;
        }
        weights.reverse();
        (weights, weight)
    }
}

/// The classes, over a window of frames that their caller keeps.
#[derive(Clone)]
pub struct Mixture {
    layout: Layout,
    pub classes: Vec<Class>,
    /// The frames of a class's own sound in which what is known of it falls to 1/e.
    memory_frames: f32,
}

impl Mixture {
    pub fn new(layout: Layout, memory_frames: f32) -> Self {
        Self { layout, classes: Vec::new(), memory_frames }
    }

    /// A copy that knows the band of a voice alone, and so is quicker to fit.
    pub fn narrowed(&self) -> Self {
        let groups = self.layout.voice_groups();
        let narrow = |class: &Class| {
            let mut narrow = Class::new(class.id, class.covariance.low(groups), class.shares.clone());
            narrow.memory.add(1.0, &class.memory);
            narrow
        };
        Self { classes: self.classes.iter().map(narrow).collect(), ..*self }
    }

    /// A copy for another `window`, in which nothing ages. It keeps the part `trust` of what is known.
    pub fn moved_to(&self, window: &[Frame], trust: f32) -> Self {
        let moved = |class: &Class| {
            let mut moved = Class::new(class.id, class.covariance.clone(), Vec::new());
            moved.memory.add(trust, &class.memory);
            moved
        };
        let mut mixture = Self::new(self.layout, f32::INFINITY);
        mixture.classes = self.classes.iter().map(moved).collect();
        mixture.extend(window);
        mixture
    }

    /// Makes room for the frames that the `window` has gained.
    pub fn extend(&mut self, window: &[Frame]) {
        let even = (self.classes.len() as f32).recip();
        self.classes.iter_mut().for_each(|class| class.shares.resize(window.len(), even));
    }

    /// So many `iterations` of EM. Returns the likelihood before the last, in bits per bin and microphone.
    pub fn fit(&mut self, window: &[Frame], balance: &[f32], iterations: usize) -> f32 {
        let mut likelihood = 0.0;
        for _ in 0..iterations {
            let (weights, kept) = self.recency(window);
            let parts;
            (parts, likelihood) = self.expect(window, 0, balance, |class, at| weights[class][at], FRAMES_PER_TASK);
            let mut parts: Vec<_> = parts.into_iter().map(Vec::into_iter).collect();
            for (class, kept) in self.classes.iter_mut().zip(kept) {
                let mut parts = parts.iter_mut().flat_map(Iterator::next);
                class.sums =
                    parts.next().unwrap_or_else(|| Sums::zeros(class.covariance.size, class.covariance.groups()));
                parts.for_each(|part| class.sums.add(1.0, &part));
                class.sums.add(kept, &class.memory);
                class.covariance = class.sums.covariance(balance);
            }
        }
        likelihood
    }

    /// A step of online EM: adds the `fresh` frames at the end of the `window` to the sums, and leaves the others be.
    pub fn follow(&mut self, window: &[Frame], fresh: usize, balance: &[f32]) {
        let (first, (weights, _)) = (window.len() - fresh, self.recency(window));
        let parts = self.expect(window, first, balance, |class, at| weights[class][at], usize::MAX).0;
        for (class, mut sums) in self.classes.iter_mut().zip(parts.into_iter().flatten()) {
            if sums.frames > 0.0 {
                sums.add(1.0 - sums.frames / self.memory_frames, &class.sums);
                (class.covariance, class.sums) = (sums.covariance(balance), sums);
            }
        }
    }

    /// Moves the `oldest` frames of the window into the memory.
    pub fn retire(&mut self, oldest: &[Frame], balance: &[f32]) {
        let (weights, kept) = self.recency(oldest);
        let Some(sums) = self.expect(oldest, 0, balance, |class, at| weights[class][at], usize::MAX).0.pop() else {
            return;
        };
        for ((class, mut sums), kept) in self.classes.iter_mut().zip(sums).zip(kept) {
            sums.add(kept, &class.memory);
            class.memory = sums;
            class.shares.drain(..oldest.len());
        }
    }

    /// For each `piece` of frames in the `window`, each class's covariance around it. A piece that is n pieces away
    /// counts for `decay`ⁿ, and the class's own sums for `whole`.
    pub fn local(
        &mut self,
        window: &[Frame],
        balance: &[f32],
        piece: usize,
        [decay, whole]: [f32; 2],
    ) -> Vec<Vec<Covariances>> {
        let pieces = self.expect(window, 0, balance, |_, _| 1.0, piece).0;
        let around = |at: usize, class: usize| {
            let mut sums = Sums::zeros(self.layout.channels, self.layout.groups());
            sums.add(whole, &self.classes[class].sums);
            let weights = (0..pieces.len()).map(|index| decay.powi(index.abs_diff(at) as i32));
            pieces
                .iter()
                .zip(weights)
                .filter(|&(_, weight)| weight > whole)
                .for_each(|(p, weight)| sums.add(weight, &p[class]));
            sums.covariance(balance)
        };
        self.layout.map((0..pieces.len()).collect(), |at| (0..self.classes.len()).map(|c| around(at, c)).collect())
    }

    /// For each of the `newest` frames of the window, the posteriors in the band of a voice, by group and class.
    pub fn posteriors(&self, newest: &[Frame], balance: &[f32]) -> Vec<Vec<Lanes>> {
        let precisions = self.precisions(balance, self.layout.voice_groups());
        let mut step = Expectation::new(self.layout, &precisions);
        let posteriors = |(index, frame): (usize, &Frame)| {
            let share = |class: &Class| class.shares[class.shares.len() - newest.len() + index];
            step.posteriors(frame, &mut self.classes.iter().map(share).collect::<Vec<f32>>())
        };
        newest.iter().enumerate().map(posteriors).collect()
    }

    /// Notes in `archive` who is heard in the blocks that the `window` covers.
    pub fn label(&self, window: &[Frame], archive: &mut Archive) {
        for class in &self.classes {
            let activity: Vec<_> = window.iter().map(|frame| frame.number).zip(class.activity(window)).collect();
            archive.label(class.id, &activity);
        }
    }

    fn recency(&self, window: &[Frame]) -> (Vec<Vec<f32>>, Vec<f32>) {
        self.classes.iter().map(|class| class.recency(window, self.memory_frames)).unzip()
    }

    fn precisions(&self, balance: &[f32], groups: usize) -> Vec<Precisions> {
        self.classes.iter().map(|class| class.covariance.precisions(groups, balance)).collect()
    }

    /// Updates the shares from the frame `first` on. Returns each class's sums in each `piece` of those, and the likelihood.
    fn expect(
        &mut self,
        window: &[Frame],
        first: usize,
        balance: &[f32],
        weight: impl Fn(usize, usize) -> f32 + Sync,
        piece: usize,
    ) -> (Vec<Vec<Sums>>, f32) {
        let Some(class) = self.classes.first().filter(|_| !window.is_empty()) else { return (Vec::new(), 0.0) };
        let precisions = self.precisions(balance, class.covariance.groups());
        let parts = self.layout.map(window[first..].chunks(piece).enumerate().collect(), |(index, frames)| {
            let (mut step, start) = (Expectation::new(self.layout, &precisions), first + index * piece);
            let of_frame = |at: usize| self.classes.iter().map(move |class| class.shares[at]);
            let mut shares: Vec<f32> = (start..start + frames.len()).flat_map(of_frame).collect();
            step.add(frames, &mut shares, |class, at| weight(class, start + at));
            (step.sums, shares, step.fit)
        });
        let mut shares = parts.iter().flat_map(|part| &part.1);
        for at in first..window.len() {
            self.classes.iter_mut().zip(shares.by_ref()).for_each(|(class, share)| class.shares[at] = *share);
        }
        let [fit, votes] = [0, 1].map(|index| parts.iter().map(|part| part.2[index]).sum::<f32>());
        (parts.into_iter().map(|part| part.0).collect(), fit / (votes + TINY))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        learn::fixtures::rooms::{Heard, TURN, in_turns},
        measure::Room,
    };

    #[test]
    fn three_talkers_on_two_microphones_are_known_again_in_their_later_turns() {
        let speakers = [0, 1, 2, 1, 2, 0];
        let Heard { frames, noise, layout, .. } = Heard::new(&in_turns(&Room::around_a_table(3, 2), &speakers));
        let first = Heard::new(&in_turns(&Room::around_a_table(3, 2), &speakers[..3]));
        let mut mixture = first.mixture(&speakers).moved_to(&frames[3 * TURN..], 0.0);
        assert_eq!(mixture.classes[0].covariance.groups(), layout.groups());
        mixture.fit(&frames[3 * TURN..], &noise.balance, 1);
        for (turn, &speaker) in speakers[3..].iter().enumerate() {
            let heard = |class: &Class| class.activity(&frames[3 * TURN..]).skip(turn * TURN).take(TURN).sum::<f32>();
            assert!(heard(&mixture.classes[speaker]) > 0.9 * mixture.classes.iter().map(heard).sum::<f32>());
        }
    }

    #[test]
    fn following_gives_fresh_frames_to_their_talker_and_leaves_the_older_ones() {
        let heard = Heard::new(&in_turns(&Room::around_a_table(2, 2), &[0, 1, 0]));
        let (frames, mut mixture) = (&heard.frames[..3 * TURN - 4], heard.mixture(&[0, 1, 0]));
        for class in &mut mixture.classes {
            class.shares.truncate(2 * TURN);
        }
        let before = mixture.classes.clone();
        mixture.extend(frames);
        mixture.follow(frames, TURN - 4, &heard.noise.balance);
        let gained = |index: usize| mixture.classes[index].sums.frames - before[index].sums.frames;
        assert!(gained(0) > 10.0 && gained(1) < 0.1 * gained(0), "{} and {}", gained(0), gained(1));
        assert_eq!(mixture.classes[1].shares[..2 * TURN], before[1].shares);
    }

    #[test]
    fn the_true_classes_are_likelier_than_one_and_a_silent_one_does_not_age() {
        let heard = Heard::new(&in_turns(&Room::around_a_table(2, 2), &[0, 1, 1, 1]));
        let (frames, balance) = (&heard.frames[..], &heard.noise.balance);
        let [mut one, mut two] = [[0; 4], [0, 1, 1, 1]].map(|classes| heard.mixture(&classes));
        assert!(two.fit(frames, balance, 1) > one.fit(frames, balance, 1) + 0.1);

        two.memory_frames = 20.0;
        two.retire(&frames[..TURN], balance);
        let before = two.classes[0].memory.frames;
        two.retire(&frames[TURN..], balance);
        assert!(before > 10.0 && (two.classes[0].memory.frames / before - 1.0).abs() < 0.1);
        assert!(two.classes[1].memory.frames < 21.0);
    }
}
