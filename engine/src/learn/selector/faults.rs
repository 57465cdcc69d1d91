//! Notices a gain knob that is turned, or a plug that comes loose, at an array. Its microphones hear all talkers about
//! alike, so their levels against each other hardly change by themselves.

use std::collections::VecDeque;

use crate::learn::statistics::blocks::Block;
use crate::numerics::spectrum;

/// The blocks that show what is usual: the latest so many, and at least so many.
const USUAL_BLOCKS: usize = 16;
const LEAST_BLOCKS: usize = 6;
/// How far outside their range a level must lie, in dB.
const ODD_DB: f32 = 5.0;
/// By how much the levels of two talkers may differ at an array, in dB.
const ALIKE_DB: f32 = 6.0;
/// The most blocks that a fault may touch and still be a passing one.
const PASSING_BLOCKS: usize = 5;
/// The change, in dB, beyond which a microphone was plugged in or out, and not turned.
const PLUG_DB: f32 = 30.0;

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Usual,
    /// Nothing should be learnt until it is known what this is.
    Doubt,
    /// The blocks from this number on had a fault, which is over.
    Passed(usize),
    /// From this block on, each channel's power is so many times what it was.
    Turned(usize, Vec<f32>),
}

#[derive(Default)]
pub struct Faults {
    usual: VecDeque<Vec<f32>>,
    /// The number and the levels of each block since the first odd one.
    odd: Vec<(usize, Vec<f32>)>,
}

impl Faults {
    /// Takes a block of sound. Only if it `can_be_odd` is it held against the earlier ones.
    pub fn observe(&mut self, block: &Block, can_be_odd: bool) -> Verdict {
        let levels = levels(block);
        let is_outside = |index: usize| {
            // The latest may have heard the start of it.
            let leads = || self.usual.iter().rev().skip(2).map(|usual| levels[index] - usual[index]);
            leads().all(|lead| lead > ODD_DB) || leads().all(|lead| lead < -ODD_DB)
        };
        if !can_be_odd || self.usual.len() < LEAST_BLOCKS || !(0..levels.len()).any(is_outside) {
            self.usual.push_back(levels);
            self.usual.drain(..self.usual.len().saturating_sub(USUAL_BLOCKS));
            // One odd block may only have heard the start of a newcomer.
            return match std::mem::take(&mut self.odd)[..] {
                [(first, _), _, ..] => Verdict::Passed(first),
                _ => Verdict::Usual,
            };
        }
        self.odd.push((block.number, levels));
        if self.odd.len() <= PASSING_BLOCKS {
            return Verdict::Doubt;
        }
        let first = self.odd[0].0;
        // The first odd blocks also hold what came before.
        let before = std::mem::replace(&mut self.usual, self.odd.drain(..).skip(2).map(|odd| odd.1).collect());
        let mean = |of: &VecDeque<Vec<f32>>, m: usize| of.iter().map(|levels| levels[m]).sum::<f32>() / of.len() as f32;
        let changes: Vec<f32> = (0..block.spectra.rows).map(|m| mean(&self.usual, m) - mean(&before, m)).collect();
        let is_plug = changes.iter().any(|change| change.abs() > PLUG_DB);
        Verdict::Turned(first, changes.iter().map(|&db| if is_plug { 1.0 } else { 10f32.powf(db / 10.0) }).collect())
    }
}

/// Whether talkers with these `powers` at the microphones that are `used` are heard so alike that none seems a fault.
pub fn are_heard_alike(powers: &[Vec<f32>], used: &[bool]) -> bool {
    let are_alike = |a: &[f32], b: &[f32]| {
        let leads = || (0..used.len()).filter(|&m| used[m]).map(|m| 10.0 * (a[m] / b[m]).log10());
        leads().fold(f32::MIN, f32::max) - leads().fold(f32::MAX, f32::min) < ALIKE_DB
    };
    powers.iter().all(|a| powers.iter().all(|b| are_alike(a, b)))
}

/// In dB against the first channel that sounds: each channel, and then each one's difference from the next, which
/// vanishes where one has become a copy of the other.
fn levels(block: &Block) -> Vec<f32> {
    let channels: Vec<_> = block.spectra.entries().collect();
    let own = channels.iter().map(|channel| spectrum::sum_of_magnitudes(channel));
    let apart = channels.windows(2).map(|pair| {
        let mut difference = pair[0].to_vec();
        spectrum::add_scaled(&mut difference, -1.0, pair[1]);
        spectrum::sum_of_magnitudes(&difference)
    });
    let sums: Vec<f32> = own.chain(apart).collect();
    let unit = sums.iter().copied().find(|&sum| sum > 0.0).unwrap_or(1.0);
    // Only the vanishing of a difference counts, since it follows the talker's direction.
    let db = |(index, sum): (usize, &f32)| {
        20.0 * (sum / unit).clamp(1e-4, if index < channels.len() { 1e4 } else { 0.03 }).log10()
    };
    sums.iter().enumerate().map(db).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        learn::fixtures::rooms::{Heard, RATE, at_once},
        measure::Room,
    };

    /// The verdicts that end a doubt, when `change` is made to each frame of some `seconds`.
    fn verdicts(seconds: std::ops::Range<usize>, change: fn(&mut [f32])) -> Vec<Verdict> {
        let (mut scene, mut faults) = (at_once(&Room::around_a_table(2, 2), 24), Faults::default());
        scene.mixture[2 * seconds.start * RATE as usize..2 * seconds.end * RATE as usize]
            .chunks_mut(2)
            .for_each(change);
        let heard = Heard::new(&scene);
        let all = heard.blocks().into_iter().map(|block| faults.observe(block, true));
        all.filter(|verdict| !matches!(verdict, Verdict::Usual | Verdict::Doubt)).collect()
    }

    #[test]
    fn talkers_who_lean_to_different_microphones_are_not_heard_alike() {
        let powers = [vec![1.0, 2.0, 1.0], vec![10.0, 15.0, 1.0]];
        assert!(are_heard_alike(&powers, &[true, true, false]) && !are_heard_alike(&powers, &[true; 3]));
    }

    #[test]
    fn a_passing_fault_is_told_from_a_knob_that_stays_turned() {
        assert_eq!(verdicts(0..0, |_| {}), []);
        assert!(matches!(verdicts(10..15, |frame| frame[1] = frame[0])[..], [Verdict::Passed(10..=12)]));
        let turned = verdicts(10..24, |frame| frame[1] *= 4.0);
        assert!(
            matches!(&turned[..], [Verdict::Turned(9..=10, gains)] if (13.0..20.0).contains(&gains[1])),
            "{turned:?}"
        );
    }
}
