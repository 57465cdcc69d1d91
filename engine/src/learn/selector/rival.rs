//! Lets a blind unmixing compete with the classes. Talkers who never stop speaking at once have no moment to themselves
//! in which a class could be born, and their classes can settle with whole bands swapped.

use super::{bands, independence::Outputs, tracks::Seat};
use crate::{
    learn::{
        estimators::{
            blind::{self, BLIND_HZ, Views},
            mixture::{Class, Mixture},
        },
        statistics::{
            arrival::Arrivals,
            blocks::Block,
            frames::Frame,
            layout::{FRAMES, Layout},
        },
    },
    numerics::best_assignment,
};

/// The mean share of the frames that their strongest class has, squared, from which talkers are seen to take turns.
const TURNS_DOMINANCE: f32 = 0.85;
/// The same over a longer time, with the overlaps of a conversation in it.
const OWN_TURNS_DOMINANCE: f32 = 0.78;
/// The iterations of EM for the rival classes, which start from the low band alone, and for the known ones.
const RIVAL_ITERATIONS: usize = 5;
const KNOWN_ITERATIONS: usize = 3;
/// By how much the rival may be less likely and still win, in bits. Swapped bands hardly show in the likelihood.
const HANDICAP: f32 = 0.06;
/// What each further class must add to the likelihood, in bits: if the blind count tried one more, and if it could not.
const PRICE_IF_COUNTED: f32 = 0.15;
const PRICE: f32 = 0.05;
/// The frames in which a class must be heard to be at stake.
const HEARD_FRAMES: f32 = 2.0;

/// The difference of delays, in milliseconds, from which two classes are unlike, and the part of it that is no difference.
const APART_MS: f32 = 0.4;
const SAME_PLACE: f32 = 0.15;

/// What it counts for in the choice of an heir, against a likeness of up to 1, that a class has been proven.
const SENIORITY: f32 = 0.5;

/// Classes that have won.
pub struct Rival {
    /// Each with the index of the known class that it takes over from, if there is one left.
    pub heirs: Vec<(Class, Option<usize>)>,
    /// The indices of the known classes that were heard, and have no heir.
    pub beaten: Vec<usize>,
}

/// Whether the classes of `mixture` mostly have the frames of its `window` to themselves.
pub fn take_turns(mixture: &Mixture, window: &[Frame]) -> bool {
    dominance(mixture, window) > TURNS_DOMINANCE
}

fn dominance(mixture: &Mixture, window: &[Frame]) -> f32 {
    let heard: f32 = mixture.classes.iter().flat_map(|class| class.activity(window)).sum();
    heard / window.iter().map(|frame| frame.weight).sum::<f32>()
}

/// The classes of a blind unmixing of `blocks`, if they explain the `window` over them as well as `known` does.
pub fn challenge(
    layout: Layout,
    (known, seats): (&Mixture, &[Seat]),
    blocks: &[&Block],
    window: &[Frame],
    balance: &[f32],
) -> Option<Rival> {
    let is_proven: Vec<bool> = known.classes.iter().map(|class| class.proven.is_some()).collect();
    let band = layout.below(BLIND_HZ);
    let channels = balance.iter().filter(|&&weight| weight > 0.0).count();
    // Each further source takes about two more blocks to tell from the others.
    let most = channels.min(layout.tracks.max(known.classes.len()).max(2)).min(blocks.len().div_ceil(2) + 1);
    let views = Views::new(band, blocks);
    let outputs = |sources| Outputs::new(band, &blind::fit(&views, sources), blocks, window);
    let outputs = (2..=most).map(outputs).take_while(Outputs::are_sources).last()?;
    let mask = |output, frame: &Frame| {
        let block = blocks.binary_search_by_key(&(frame.number / FRAMES), |block| block.number);
        block.map_or(Vec::new(), |block| outputs.mask(output, block * FRAMES + frame.number % FRAMES))
    };
    let (mut rival, mut known) = (Mixture::new(layout, f32::INFINITY), known.narrowed().moved_to(window, 1.0));
    let class = |output| Class::from_masks(layout, window, balance, |frame| mask(output, frame));
    rival.classes = (0..outputs.count()).map(class).collect();
    let lead = rival.fit(window, balance, RIVAL_ITERATIONS) - known.fit(window, balance, KNOWN_ITERATIONS);

    let is_heard = |&index: &usize| known.classes[index].activity(window).sum::<f32>() > HEARD_FRAMES;
    let (heard, count): (Vec<usize>, _) = ((0..known.classes.len()).filter(is_heard).collect(), outputs.count());
    let price = if count < most { PRICE_IF_COUNTED } else { PRICE };
    let saved = heard.len().saturating_sub(count);
    // With more tracks than microphones, there are more talkers than it can find.
    if lead + HANDICAP + price * (saved as f32) < 0.0 || saved > 0 && layout.tracks > layout.channels {
        return None;
    }
    // A gain knob changes a class altogether, and leaves its delays.
    let arrivals: Vec<_> =
        rival.classes.iter().map(|class| Arrivals::new(layout, &class.covariance, class.sums.frames)).collect();
    let apart = |new: usize, old: usize| arrivals[new].apart(&seats[old].arrivals).min(APART_MS) / APART_MS;
    let is_at_stake = |&old: &usize| heard.contains(&old) || (0..count).any(|new| apart(new, old) < SAME_PLACE);
    let olds: Vec<usize> = (0..seats.len()).filter(is_at_stake).collect();
    let most_heard = seats.iter().map(|seat| seat.heard).fold(1.0, f32::max);
    let likeness = |new: usize, old: usize| {
        let Some(&old) = olds.get(old) else { return -1.0 };
        let both = rival.classes[new].activity(window).zip(known.classes[old].activity(window));
        let [shared, all] = both.fold([0.0, 1e-3], |[shared, all], (a, b)| [shared + a.min(b), all + a]);
        // Those that have a track to themselves, and then those that were found before or heard most, are the ones to keep.
        let seniority = SENIORITY * f32::from(is_proven[old]) + seats[old].heard / most_heard;
        f64::from(shared / all - apart(new, old) - f32::from(seats[old].is_guest) + seniority)
    };
    let heirs = best_assignment(count, olds.len().max(count), likeness);
    let heirs: Vec<Option<usize>> = heirs.iter().map(|&old| olds.get(old).copied()).collect();
    let beaten: Vec<usize> = heard.into_iter().filter(|&old| !heirs.contains(&Some(old))).collect();
    // A blind count misses those who say little, but a microphone or turns of their own show that they are there.
    let has_turns = dominance(&known, window) > OWN_TURNS_DOMINANCE;
    // Nor does a count that could go no higher speak against those whom an earlier one has found.
    let is_there = |old: usize| has_turns || seats[old].arrivals.own().is_some() || is_proven[old] && count == most;
    if beaten.iter().any(|&old| !seats[old].is_guest && is_there(old)) {
        return None;
    }
    bands::put_in_order(layout, &mut rival.classes);
    Some(Rival { heirs: rival.classes.into_iter().zip(heirs).collect(), beaten })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        learn::{
            fixtures::rooms::{Heard, at_once, in_turns},
            selector::tracks::Tracks,
        },
        measure::Room,
    };

    #[test]
    fn one_class_gives_way_to_two_talkers_at_once_and_not_to_one() {
        let heirs = [2, 1].map(|talkers| {
            let heard = Heard::new(&at_once(&Room::around_a_table(talkers, 2), 8));
            let (known, mut tracks) = (heard.mixture(&[0, 0]), Tracks::new(heard.layout));
            tracks.update(&known.classes, &heard.frames, 0, &heard.noise);
            let rival =
                challenge(heard.layout, (&known, &tracks.seats), &heard.blocks(), &heard.frames, &heard.noise.balance);
            rival.map(|rival| (rival.heirs.len(), rival.heirs.iter().filter(|heir| heir.1.is_some()).count()))
        });
        assert_eq!(heirs, [Some((2, 1)), None]);
    }

    #[test]
    fn turns_are_told_from_classes_that_share_every_frame() {
        let heard = Heard::new(&in_turns(&Room::around_a_table(2, 2), &[0, 1]));
        let mut mixture = heard.mixture(&[0, 1]);
        assert!(take_turns(&mixture, &heard.frames));
        mixture.classes.iter_mut().for_each(|class| class.shares.fill(0.5));
        assert!(!take_turns(&mixture, &heard.frames));
    }
}
