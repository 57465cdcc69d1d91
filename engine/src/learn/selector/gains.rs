//! Decides whether a new unmixing replaces the filter in use.

use std::sync::Arc;

use nalgebra::DMatrix;

use super::permutation::Permutation;
use crate::batch::negentropy_by_cumulants;
use crate::learn::statistics::{cells::Cells, samples, segments::Segment};
use crate::learn::unmixing::Unmixing;
use crate::{Config, Filter};

/// Leakage within this of another is the same, but for chance.
const CHANCE: f64 = 0.02;
/// The share of the leakage that the first matrix may leave. In a room gains remove less, and do harm.
const LEFT_BY_AUTO: f64 = 0.15;
/// The same for a method that was asked for by name. One that is less than halfway there has not yet settled which
/// source goes to which output.
const LEFT_BY_NAME: f64 = 0.4;
/// Under `auto`, the leakage times the segments before the first matrix. A room's rumble can pass for a faint bleed.
const EVIDENCE: f64 = 2.0;
/// The factor by which a later matrix may leak more than the one in use. It stops an estimate that has gone astray.
const SLACK: f64 = 1.2;
/// An output in which no source is heard holds only noise if it has less than this share of the power.
const EMPTY_SHARE: f64 = 1e-5;
/// The rise in negentropy, in nats, that shows a gain where the cells cannot: between steady, white sources.
const NEGENTROPY_GAIN: f64 = 0.002;
/// The segments on which that is measured.
const NEGENTROPY_SEGMENTS: usize = 16;

#[derive(Clone)]
pub struct GainSelector {
    permutation: Permutation,
    in_use: DMatrix<f64>,
    /// Whether the filter in use was learnt here, and was neither loaded nor the pass-through.
    is_learnt: bool,
    is_auto: bool,
}

impl GainSelector {
    pub fn new(config: &Config) -> Self {
        let in_use = DMatrix::identity(config.sources, config.channels);
        Self {
            permutation: Permutation::new(config.sources),
            in_use,
            is_learnt: false,
            is_auto: config.method.uses_firs(),
        }
    }

    pub fn start_from(&mut self, gains: &DMatrix<f32>) {
        self.in_use = gains.map(f64::from);
        (self.permutation, self.is_learnt) = (Permutation::following(&self.in_use), false);
    }

    pub fn gains(&self) -> DMatrix<f32> {
        self.in_use.map(|gain| gain as f32)
    }

    pub fn passes_through(&self) -> bool {
        self.in_use.is_identity(0.0)
    }

    /// Puts `candidate` to use if the segments speak for it. `by_distribution` says that it rests on more than their
    /// cells.
    pub fn consider(
        &mut self,
        candidate: &Unmixing,
        by_distribution: bool,
        segments: &[Arc<Segment>],
        cells: &Cells,
    ) -> Option<Filter> {
        let mut activity = cells.activity(candidate, cells.level);
        // Noise alone would decide how much of an empty direction the sources' rows take in, and so could make a
        // newcomer there far too loud.
        let is_empty =
            |k| activity.count(k) == 0 && activity.spectra.column(k).sum() < EMPTY_SHARE * activity.spectra.sum();
        let sources: Vec<_> = (0..candidate.rows.nrows()).filter(|&k| !is_empty(k)).collect();
        let tamed = (1..candidate.rows.nrows()).contains(&sources.len()).then(|| candidate.of_only(&sources)).flatten();
        if let Some(tamed) = &tamed {
            activity = cells.activity(tamed, cells.level);
        }
        let candidate = tamed.as_ref().unwrap_or(candidate);
        let (filter, permutation) = self.permutation.arrange(candidate, &activity);
        if !filter.iter().all(|&gain| (gain as f32).is_finite()) {
            return None;
        }
        // Against the microphones, all of them count and all outputs, or a single output would never leak.
        let microphones = Unmixing::identity(filter.ncols()).rows;
        let (before, after) = match self.passes_through() {
            true => (cells.leakage(&microphones), cells.leakage(&candidate.audible_rows())),
            false => (cells.leakage(&self.in_use), cells.leakage(&filter)),
        };
        let is_accepted = if self.is_learnt {
            after < SLACK * before.max(0.0) + CHANCE / 2.0
        } else {
            let is_clear = !self.is_auto || !self.passes_through() || before * segments.len() as f64 > EVIDENCE;
            let left = if self.is_auto { LEFT_BY_AUTO } else { LEFT_BY_NAME };
            is_clear && (after + CHANCE < before * left || after < CHANCE && before > after + 2.0 * CHANCE)
                || by_distribution && after < before.min(CHANCE) + CHANCE && self.is_less_gaussian(&filter, segments)
        };
        is_accepted.then(|| {
            (self.in_use, self.permutation, self.is_learnt) = (filter, permutation, true);
            Filter::Gains(self.gains())
        })
    }

    fn is_less_gaussian(&self, filter: &DMatrix<f64>, segments: &[Arc<Segment>]) -> bool {
        let spread = segments.iter().step_by(segments.len().div_ceil(NEGENTROPY_SEGMENTS));
        let samples = samples::joined(&spread.map(Arc::as_ref).collect::<Vec<_>>());
        let negentropy = |filter: &DMatrix<f64>| -> f64 {
            let outputs = &samples * filter.map(|gain| gain as f32).transpose();
            outputs.as_slice().chunks(outputs.nrows()).map(negentropy_by_cumulants).filter(|j| j.is_finite()).sum()
        };
        negentropy(filter) > SLACK * negentropy(&self.in_use) + NEGENTROPY_GAIN
    }
}
