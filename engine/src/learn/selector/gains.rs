//! Decides what each output of a matrix of gains is: the leading estimator's row, the row in use, or the microphone.
//!
//! Every decision rests on held-out segments, to which none of the three was fitted. Errors are those of
//! [`Bleed::error`].

use std::sync::Arc;

use nalgebra::{DMatrix, DVector};

use super::{leader::Leader, permutation::Permutation};
use crate::batch::update::{row_dots, unit_rows};
use crate::config::{Config, Method};
use crate::learn::statistics::{
    bleed::{Bleed, power_rise},
    cells::Cells,
    dependence::dependence,
    segments::Segment,
};
use crate::learn::unmixing::{FAINTEST_SHARE, NOISE_SHARE, Unmixing};

/// The error above which a proposed row never replaces a microphone. A mixer gives about 0.003, and a room 0.3.
const USABLE: f64 = 0.1;
/// The recent error of the proposals, for one output and for all together, below which it leaves its microphone.
const TRUSTED: f64 = 0.06;
/// One trial counts for at most this error in that mean, so that a poor start is soon made up for.
const FAILED: f64 = 0.3;
/// The mutual information, in nats, that they must also remove. Any rotation leaves white noises incoherent.
const LEAST_GAIN: f64 = 0.02;
/// The lasting error at which a row gives way to the microphone, and the weight of a pair of segments in it. Two instruments in
/// unison are coherent for as long as the note.
const HARMFUL: f64 = 0.35;
const LASTING_STEP: f64 = 0.1;
/// The lasting [`power_rise`] at which it does so too. A level that is off by 0.2 dB gives as much.
const LOUDER: f64 = 0.05;
/// The rise below which a row of `auto` may come into use. Faint bleed beside a steady source never shows, and only
/// `auto` is precise enough to have the benefit of that doubt. Any other method must show a fall.
const NO_LOUDER: f64 = 0.01;
/// Two errors within this of each other are the same, but for chance.
const CHANCE: f64 = 0.01;

/// Sound that no candidate was fitted to.
#[derive(Clone, Copy)]
pub struct HeldOut<'a> {
    /// Pairs of successive segments, at least one.
    pub segments: &'a [Arc<Segment>],
    /// False once the phases have shown the mixing to be instantaneous.
    pub may_be_room: bool,
}

impl HeldOut<'_> {
    /// The weight of this sound in a running mean that gives each pair of segments the weight `step`.
    fn weight(&self, step: f64) -> f64 {
        1.0 - (1.0 - step).powi(self.segments.len() as i32 / 2)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Microphone,
    Loaded,
    Learnt,
}

/// What an output holds.
#[derive(Clone)]
struct Output {
    row: DVector<f64>,
    microphone: usize,
    origin: Origin,
    lasting_error: f64,
}

impl Output {
    fn of_microphone(microphone: usize, channels: usize) -> Self {
        let row = DVector::from_fn(channels, |m, _| f64::from(m == microphone));
        Self { row, microphone, origin: Origin::Microphone, lasting_error: USABLE }
    }

    fn bleed(&self, held_out: HeldOut) -> Bleed {
        Bleed::of(&self.row, self.microphone, held_out.segments, held_out.may_be_room)
    }
}

/// The recent error of the proposals. It starts out too high, and changes slowly if the input may be a room.
#[derive(Clone, Copy)]
struct Record(f64);

impl Record {
    const NEW: Self = Self(USABLE);

    /// Adds a trial, and says whether the proposals are now to be trusted.
    fn add(&mut self, error: f64, held_out: HeldOut) -> bool {
        self.0 += held_out.weight(if held_out.may_be_room { LASTING_STEP } else { 0.5 }) * (error.min(FAILED) - self.0);
        self.0 < TRUSTED
    }
}

#[derive(Clone)]
pub struct GainSelector {
    channels: usize,
    leader: Leader,
    /// The leader, or while it proposes nothing, the first estimator that does.
    chosen: usize,
    permutation: Permutation,
    outputs: Vec<Output>,
    /// Of each output, and of all together. One row can suit a room by chance, and take another source's microphone.
    records: Vec<Record>,
    joint_record: Record,
    /// The lasting [`power_rise`] of each output's row, or of its proposals while it has none.
    rises: Vec<f64>,
    rise_limit: f64,
}

impl GainSelector {
    pub fn new(config: &Config) -> Self {
        let &Config { sources, channels, .. } = config;
        Self {
            channels,
            leader: Leader::default(),
            chosen: 0,
            permutation: Permutation::new(sources),
            outputs: (0..sources).map(|k| Output::of_microphone(k, channels)).collect(),
            records: vec![Record::NEW; sources],
            joint_record: Record::NEW,
            rises: vec![0.0; sources],
            rise_limit: if config.method == Method::Auto { NO_LOUDER } else { 0.0 },
        }
    }

    /// Takes `gains` as in use. Each row stays until a clearly better one comes, or it proves worse than its microphone.
    pub fn start_from(&mut self, gains: &DMatrix<f32>) {
        let gains = gains.map(f64::from);
        self.permutation = Permutation::following(&gains);
        for (k, output) in self.outputs.iter_mut().enumerate() {
            *output = Output::of_microphone(self.permutation.microphone(k), self.channels);
            if gains.row(k).transpose() != output.row {
                (output.row, output.origin) = (gains.row(k).transpose(), Origin::Loaded);
            }
        }
    }

    /// Notes that the mixing changed: what the rows in use have shown so far no longer speaks for them.
    pub fn doubt(&mut self) {
        self.outputs.iter_mut().for_each(|output| output.lasting_error = HARMFUL);
        self.rises.fill(0.0);
        self.wake();
    }

    /// Whether the estimator at `index` keeps losing, and need not run for now.
    pub fn rests(&self, index: usize) -> bool {
        self.leader.rests(index)
    }

    /// Has every estimator run again, since the sound is of a new kind.
    pub fn wake(&mut self) {
        self.leader.wake();
    }

    pub fn gains(&self) -> DMatrix<f32> {
        DMatrix::from_fn(self.outputs.len(), self.channels, |k, m| self.outputs[k].row[m] as f32)
    }

    pub fn passes_through(&self) -> bool {
        self.outputs.iter().all(|output| output.origin == Origin::Microphone)
    }

    /// The index of the estimator whose proposals are used.
    pub fn chosen(&self) -> usize {
        self.chosen
    }

    /// Makes a candidate of a square unmixing, given the cells that it was fitted to. Noise alone would decide how much of
    /// an empty direction the sources' rows take in, and so could make a newcomer there far too loud.
    pub fn candidate(&self, unmixing: Unmixing, fitted: &Cells) -> Unmixing {
        let activity = fitted.activity(&unmixing, fitted.level);
        // Two rows that are nearly parallel give noise a large image, though a unit row takes in next to nothing of it.
        let (covariance, rows) = (fitted.covariance(), unit_rows(unmixing.rows.clone()));
        let (taken_in, images) = (row_dots(&(&rows * &covariance), &rows), activity.spectra.row_sum());
        let is_steady =
            |k: usize| images[k] > NOISE_SHARE * images.sum() && taken_in[k] > FAINTEST_SHARE * covariance.trace();
        let is_source = |&k: &usize| activity.count(k) > 0 || is_steady(k);
        let sources: Vec<_> = (0..self.channels).filter(is_source).collect();
        let reduced = match sources.len() {
            count if count == 0 || count == self.channels => None,
            count if count < self.outputs.len() => unmixing.of_only_at_microphones(&sources),
            _ => unmixing.of_only(&sources),
        };
        reduced.unwrap_or(unmixing)
    }

    /// Tries a candidate from each estimator. `cells` are those of all the sound that is remembered.
    pub fn consider(&mut self, candidates: &[Option<Unmixing>], held_out: HeldOut, cells: &Cells) {
        let gain = self.rank(candidates, held_out);
        self.judge(candidates[self.chosen].as_ref(), gain, CHANCE, held_out, cells);
    }

    /// Tries an earlier candidate on all the sound since, if brief trials leave an output in doubt. They take the
    /// coherence of instruments in harmony for bleed. Being old, the candidate replaces only a clearly worse row.
    pub fn reconsider(&mut self, candidate: &Unmixing, held_out: HeldOut, cells: &Cells) {
        let is_in_doubt = |output: &Output| output.origin == Origin::Microphone || output.lasting_error > USABLE;
        if !held_out.may_be_room && self.outputs.iter().any(is_in_doubt) {
            let microphones = DMatrix::identity(self.channels, self.channels);
            let costs = held_out.segments.iter().map(|segment| dependence(segment, &[&microphones, &candidate.rows]));
            let gain = costs.map(|costs| costs[0] - costs[1]).sum::<f64>() / held_out.segments.len() as f64;
            self.judge(Some(candidate), gain, -CHANCE, held_out, cells);
        }
    }

    /// Settles each output, given the mutual information that the candidate removes, and the `slack` by which its error
    /// may exceed a learnt row's.
    fn judge(&mut self, candidate: Option<&Unmixing>, gain: f64, slack: f64, held_out: HeldOut, cells: &Cells) {
        let arranged = candidate.and_then(|candidate| self.arrange(candidate, cells));
        let (proposals, permutation) = arranged.unwrap_or_else(|| {
            let microphones = self.outputs.iter().map(|output| Output::of_microphone(output.microphone, self.channels));
            (microphones.collect(), self.permutation.clone())
        });
        let bleeds: Vec<_> = proposals.iter().map(|proposal| proposal.bleed(held_out)).collect();
        let sum = |of: fn(&Bleed) -> f64| bleeds.iter().map(of).sum::<f64>();
        let joint_error = sum(|bleed| bleed.error() * bleed.removed) / sum(|bleed| bleed.removed);
        let is_separating = self.joint_record.add(joint_error, held_out) && gain > LEAST_GAIN;

        let (usual, step, mut is_adopted) = (cells.covariance(), held_out.weight(LASTING_STEP), false);
        let usual_error = |of: &Output, bleed: Bleed| bleed.against_usual(&of.row, of.microphone, &usual).error();
        for (k, (proposal, bleed)) in proposals.into_iter().zip(bleeds).enumerate() {
            let (output, rise) = (&mut self.outputs[k], &mut self.rises[k]);
            let Output { row, microphone, .. } = if output.origin == Origin::Microphone { &proposal } else { &*output };
            *rise += step * (power_rise(row, *microphone, held_out.segments, &usual) - *rise);
            // No source is louder than the microphone that it is part of. Twice that leaves room for noise.
            let is_level =
                proposal.row.dot(&(&usual * &proposal.row)) <= 2.0 * usual[(proposal.microphone, proposal.microphone)];
            let proposed = usual_error(&proposal, bleed);
            let is_trusted = self.records[k].add(proposed, held_out);
            let (wins, stays) = if output.origin == Origin::Microphone {
                (is_separating && is_trusted && bleed.error() < USABLE && *rise < self.rise_limit, false)
            } else {
                let in_use = usual_error(output, output.bleed(held_out));
                output.lasting_error += step * (in_use - output.lasting_error);
                let slack = if output.origin == Origin::Loaded { -CHANCE } else { slack };
                let stays = output.lasting_error.min(in_use) < HARMFUL && *rise < LOUDER;
                (proposed < HARMFUL.min(in_use + slack) && (stays || proposed < in_use - CHANCE), stays)
            };
            if wins && is_level {
                (*output, is_adopted) = (Output { lasting_error: output.lasting_error, ..proposal }, true);
            } else if !stays {
                *output = Output::of_microphone(proposal.microphone, self.channels);
            }
        }
        if is_adopted {
            self.permutation = permutation;
        } else if self.passes_through() {
            self.outputs = (0..self.outputs.len()).map(|k| Output::of_microphone(k, self.channels)).collect();
        }
    }

    /// Gives the outputs that the leader won the rows of its `refit` to all the segments, unless those fail.
    pub fn refine(&mut self, refit: &Unmixing, held_out: HeldOut, cells: &Cells) {
        let Some((proposals, _)) = self.arrange(refit, cells) else { return };
        let usual = cells.covariance();
        for (output, proposal) in self.outputs.iter_mut().zip(proposals) {
            let bound = USABLE.max(output.bleed(held_out).error() + CHANCE);
            let rise = power_rise(&proposal.row, proposal.microphone, held_out.segments, &usual);
            if output.origin == Origin::Learnt && rise < self.rise_limit && proposal.bleed(held_out).error() < bound {
                *output = proposal;
            }
        }
    }

    /// Updates the leader, and gives the mutual information that the chosen candidate takes out of the microphones.
    fn rank(&mut self, candidates: &[Option<Unmixing>], held_out: HeldOut) -> f64 {
        let microphones = DMatrix::identity(self.channels, self.channels);
        let rows: Vec<_> = candidates.iter().flatten().map(|found| &found.rows).chain([&microphones]).collect();
        // An estimator without a proposal costs what the microphones do, which come last.
        let costs_in = |segment: &Arc<Segment>| -> Vec<f64> {
            let mut costs = dependence(segment, &rows).into_iter();
            let unmixed = costs.next_back().unwrap_or_default();
            let cost = |candidate: &Option<_>| candidate.as_ref().and_then(|_| costs.next()).unwrap_or(unmixed);
            candidates.iter().map(cost).chain([unmixed]).collect()
        };
        let costs: Vec<_> = held_out.segments.iter().map(costs_in).collect();
        for (segment, costs) in held_out.segments.iter().zip(&costs) {
            self.leader.observe(segment.start, &costs[..candidates.len()]);
        }
        if candidates[self.leader.index].is_none() {
            self.wake();
        }
        let mut order = [self.leader.index].into_iter().chain(0..candidates.len());
        self.chosen = order.find(|&index| candidates[index].is_some()).unwrap_or(0);
        costs.iter().map(|costs| costs[candidates.len()] - costs[self.chosen]).sum::<f64>() / costs.len() as f64
    }

    /// The candidate's sources on their outputs, and the permutation once those are in use.
    fn arrange(&self, candidate: &Unmixing, cells: &Cells) -> Option<(Vec<Output>, Permutation)> {
        let (filter, permutation) = self.permutation.arrange(candidate, &cells.activity(candidate, cells.level));
        let output = |k| Output {
            row: filter.row(k).transpose(),
            origin: Origin::Learnt,
            ..Output::of_microphone(permutation.microphone(k), self.channels)
        };
        let outputs = (0..filter.nrows()).map(output).collect();
        filter.iter().all(|&gain| (gain as f32).is_finite()).then_some((outputs, permutation))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::learn::fixtures::mixers::{PANNED, RATE, inverse_of, mixed, segments, voices};

    /// Tries the same candidates on each pair of segments of a mixer.
    fn try_out(selector: &mut GainSelector, mixing: &[f32; 4], candidates: &[Option<Unmixing>]) {
        let segments = segments(&mixed(&voices(2, 6), mixing));
        let cells = Cells::new(&segments);
        segments
            .windows(2)
            .for_each(|segments| selector.consider(candidates, HeldOut { segments, may_be_room: false }, &cells));
    }

    fn selector() -> GainSelector {
        GainSelector::new(&Config::new(2, RATE))
    }

    #[test]
    fn the_best_estimator_is_chosen_wherever_it_stands() {
        let (mut selector, near) = (selector(), inverse_of(&[1.0, 0.55, 0.5, 1.0]));
        try_out(&mut selector, &PANNED, &[Some(near), None, Some(inverse_of(&PANNED))]);
        assert_eq!(selector.chosen(), 2);
        assert!((selector.gains() * DMatrix::from_row_slice(2, 2, &PANNED)).is_identity(1e-4), "{}", selector.gains());
    }

    #[test]
    fn a_source_that_is_cleaner_at_its_microphone_keeps_it_while_the_other_is_separated() {
        let mut selector = selector();
        try_out(&mut selector, &[1.0, 0.003, 0.6, 1.0], &[Some(inverse_of(&[1.0, 0.03, 0.6, 1.0]))]);
        let gains = selector.gains();
        assert!(gains.rows(0, 1).is_identity(0.0) && (gains[(1, 0)] + 0.6).abs() < 0.02, "{gains}");
    }

    #[test]
    fn a_filter_that_has_come_to_do_harm_gives_way_to_the_microphones() {
        let (mut selector, candidates) = (selector(), [Some(inverse_of(&PANNED))]);
        try_out(&mut selector, &PANNED, &candidates);
        assert!(!selector.passes_through());
        try_out(&mut selector, &[1.0, 0.0, 0.0, 1.0], &candidates);
        assert!(selector.gains().is_identity(0.0), "{}", selector.gains());
    }

    #[test]
    fn a_loaded_filter_stays_until_a_better_one_comes() {
        let (mut selector, loaded) = (selector(), DMatrix::from_row_slice(2, 2, &PANNED).try_inverse().unwrap());
        selector.start_from(&loaded);
        try_out(&mut selector, &PANNED, &[Some(inverse_of(&[1.0, 0.599, 0.501, 1.0]))]);
        assert_eq!(selector.gains(), loaded);
        let moved = [1.0, 0.3, 0.2, 1.0];
        try_out(&mut selector, &moved, &[Some(inverse_of(&moved))]);
        assert!((selector.gains() * DMatrix::from_row_slice(2, 2, &moved)).is_identity(1e-4), "{}", selector.gains());
    }
}
