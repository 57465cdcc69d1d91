//! Counts the talkers: a class is born when the newest sound comes from a place of its own, and two that have come to
//! stand for one place are merged.

use super::place::Place;
use crate::{
    learn::{
        estimators::mixture::{Class, Mixture},
        statistics::{frames::Frame, layout::Layout},
    },
    numerics::{Covariances, pairs},
};

/// The distance, in bits, from which two classes are two talkers at a pair of microphones. It grows with this power of
/// their number, since more of them tell smaller moves apart.
const LEAST_DISTANCE: f32 = 0.42;
const DISTANCE_POWER: f32 = 0.8;
/// The factor on it when more tracks than microphones were asked for, so that there are talkers to be found.
const TOLD: f32 = 0.6;
/// It is also at least a part of the greatest distance between the classes once the tracks are full, or else, untold, of the median.
/// Two dense sounds at once can look like a third place between theirs.
const OF_MEDIAN: f32 = 0.25;
const OF_GREATEST: f32 = 0.45;
/// The parts of it from which a trial is made, and below which two classes are merged.
const TRIED_FROM: f32 = 0.7;
const MERGED_BELOW: f32 = 0.6;
/// A class of so many frames must be twice as far, since few frames look like a place of their own by chance.
const DOUBT_FRAMES: f32 = 3.0;
/// The newest frames, a quarter of a second, on which a class is started, and the sound that it needs, in frames.
const SEED_FRAMES: usize = 4;
const SEED_SOUND: f32 = 2.0;
const BIRTH_SOUND: f32 = 2.5;
/// The bins over which the seed is smoothed, and its loading, so that it also fits frames that it has not seen.
const SEED_REACH: usize = 4;
const SEED_LOADING: f32 = 0.02;
/// Its first prior in the frames of the seed and in the others, against a sum of one for the known classes.
const SEED_SHARE: f32 = 3.0;
const OTHER_SHARE: f32 = 0.2;
const TRIAL_ITERATIONS: usize = 4;

/// The distances between classes: each pair of indices, the older first, from the nearest up.
struct Pairs(Vec<([usize; 2], f32)>);

impl Pairs {
    fn new(places: &[Place]) -> Self {
        let mut pairs: Vec<_> = pairs(places.len()).map(|(a, b)| ([a, b], places[a].distance(&places[b]))).collect();
        pairs.sort_by(|a, b| a.1.total_cmp(&b.1));
        Self(pairs)
    }

    /// The distance from which two of these classes are two talkers.
    fn least(&self, layout: Layout) -> f32 {
        let least = LEAST_DISTANCE * (layout.channels as f32 / 2.0).powf(DISTANCE_POWER);
        let is_told = layout.tracks > layout.channels;
        let least = least * if is_told { TOLD } else { 1.0 };
        let relative = match self.0[..] {
            [] | [_] => 0.0,
            [.., (_, greatest)] if self.0.len() > layout.tracks * (layout.tracks - 1) / 2 => OF_GREATEST * greatest,
            _ if is_told => 0.0,
            _ => OF_MEDIAN * self.0[self.0.len() / 2].1,
        };
        least.max(relative)
    }
}

fn places(layout: Layout, mixture: &Mixture, balance: &[f32]) -> Vec<Place> {
    mixture.classes.iter().map(|class| Place::new(layout, class, balance)).collect()
}

#[derive(Debug, PartialEq)]
pub enum Change {
    Born,
    /// The class with the id `dropped` has become part of `kept`.
    Merged {
        kept: usize,
        dropped: usize,
    },
}

/// Merges the two classes that are most alike if they are one place, or else tries a further class with this `id`.
pub fn update(layout: Layout, mixture: &mut Mixture, window: &[Frame], balance: &[f32], id: usize) -> Option<Change> {
    let places = places(layout, mixture, balance);
    let pairs = Pairs::new(&places);
    let is_one = |&&([a, b], distance): &&([usize; 2], f32)| {
        let proven = mixture.classes[a].proven.zip(mixture.classes[b].proven).map_or(f32::MAX, |(a, b)| a.max(b));
        distance < MERGED_BELOW * pairs.least(layout).min(proven)
    };
    if let Some(&([kept, dropped], _)) = pairs.0.iter().find(is_one) {
        let dropped = mixture.classes.remove(dropped);
        let kept = &mut mixture.classes[kept];
        kept.shares.iter_mut().zip(&dropped.shares).for_each(|(share, more)| *share += more);
        kept.memory.add(1.0, &dropped.memory);
        kept.sums.add(1.0, &dropped.sums);
        kept.covariance = kept.sums.covariance(balance);
        return Some(Change::Merged { kept: kept.id, dropped: dropped.id });
    }

    // Once every track has a class, a newcomer is rare, and every other step is soon enough.
    if places.len() >= layout.tracks && (window.last()?.number / SEED_FRAMES) % 2 == 1 {
        return None;
    }
    let seed = seed(layout, window, balance, id)?;
    let (newest, least) = (Place::new(layout, &seed, balance), Pairs(Vec::new()).least(layout));
    if places.iter().any(|place| place.distance(&newest) < TRIED_FROM * least) {
        return None;
    }
    let trial = trial(layout, mixture, seed, window, balance)?;
    mixture.classes.push(Class::new(id, Covariances::broad(balance, layout.groups()), Vec::new()));
    for (class, narrow) in mixture.classes.iter_mut().zip(trial.classes) {
        // Above the band of the trial, every class starts over from who speaks when.
        class.covariance = Covariances::broad(balance, layout.groups());
        class.covariance.values[..narrow.covariance.values.len()].copy_from_slice(&narrow.covariance.values);
        class.shares = narrow.shares;
    }
    mixture.fit(window, balance, 2);
    Some(Change::Born)
}

/// A class for the newest frames alone, if they hold a sound.
fn seed(layout: Layout, window: &[Frame], balance: &[f32], id: usize) -> Option<Class> {
    let newest = &window[window.len().saturating_sub(SEED_FRAMES)..];
    if newest.iter().map(|frame| frame.weight).sum::<f32>() < SEED_SOUND {
        return None;
    }
    let mut alone = Mixture::new(layout, f32::INFINITY);
    alone.classes.push(Class::new(id, Covariances::broad(balance, layout.voice_groups()), vec![1.0; newest.len()]));
    alone.fit(newest, balance, 2);
    alone.classes.pop()
}

/// The mixture with `seed` as a further class, in the band of a voice, if that class comes to stand apart.
fn trial(layout: Layout, mixture: &Mixture, seed: Class, window: &[Frame], balance: &[f32]) -> Option<Mixture> {
    let (mut trial, index) = (mixture.narrowed(), mixture.classes.len());
    let mut shares = vec![OTHER_SHARE; window.len()];
    shares[window.len() - seed.shares.len()..].fill(SEED_SHARE);
    trial.classes.push(Class::new(seed.id, seed.covariance.smoothed(SEED_REACH).loaded(SEED_LOADING, balance), shares));
    trial.fit(window, balance, TRIAL_ITERATIONS);

    let (pairs, frames) = (Pairs::new(&places(layout, &trial, balance)), trial.classes[index].sums.frames);
    let nearest = pairs.0.iter().find(|pair| pair.0[1] == index);
    let least = pairs.least(layout) * (1.0 + DOUBT_FRAMES / frames);
    nearest.is_none_or(|&(_, distance)| distance > least && frames > BIRTH_SOUND).then_some(trial)
}

/// Notes that the classes `ids` are different sources, however near they seem.
pub fn prove(layout: Layout, mixture: &mut Mixture, balance: &[f32], ids: &[usize]) {
    let is_in = |index: usize| ids.contains(&mixture.classes[index].id);
    let pairs = Pairs::new(&places(layout, mixture, balance));
    let nearest = pairs.0.iter().find(|(pair, _)| is_in(pair[0]) && is_in(pair[1])).map(|pair| pair.1);
    mixture.classes.iter_mut().filter(|class| ids.contains(&class.id)).for_each(|class| class.proven = nearest);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        learn::fixtures::rooms::{Heard, TURN, in_turns},
        measure::Room,
    };

    #[test]
    fn a_class_is_born_within_a_second_of_each_new_talker_and_never_for_one_who_returns() {
        let Heard { layout, frames, noise, .. } = Heard::new(&in_turns(&Room::around_a_table(2, 4), &[0, 1, 0, 1]));
        let (mut mixture, mut births) = (Mixture::new(layout, f32::INFINITY), Vec::new());
        for end in (4..frames.len()).step_by(4) {
            mixture.extend(&frames[..end]);
            mixture.fit(&frames[..end], &noise.balance, 1);
            births
                .extend(update(layout, &mut mixture, &frames[..end], &noise.balance, end).map(|change| (end, change)));
        }
        assert!(
            matches!(births[..], [(..=16, Change::Born), (at, Change::Born)] if at.abs_diff(TURN + 8) <= 8),
            "{births:?}"
        );
    }

    #[test]
    fn two_classes_of_one_talker_are_merged_unless_they_were_shown_to_differ() {
        let heard = Heard::new(&in_turns(&Room::around_a_table(2, 2), &[0, 1, 0]));
        let (mut mixture, balance) = (heard.mixture(&[0, 1, 2]), &heard.noise.balance);
        let mut proven = mixture.clone();
        prove(heard.layout, &mut proven, balance, &[0, 2]);
        let change = |mixture: &mut Mixture| update(heard.layout, mixture, &heard.frames, balance, 3);
        assert_eq!([change(&mut mixture), change(&mut proven)], [Some(Change::Merged { kept: 0, dropped: 2 }), None]);
    }
}
