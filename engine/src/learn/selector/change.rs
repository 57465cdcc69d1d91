//! Tells a change of mixing from a new source, and both from more of the same.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::learn::estimators::block_variance::BlockVariance;
use crate::learn::statistics::cells::{Cells, KNOWN_SEGMENTS};
use crate::learn::statistics::segments::{Segment, loud_level};
use crate::learn::unmixing::Unmixing;
use crate::numerics::best_assignment;

/// The newest segments, which are tested against the mixing before them. All but one must show a change.
const PROBE: usize = 5;
/// The sweeps that find the probe's own mixing.
const PROBE_SWEEPS: usize = 8;
/// The gain in likelihood, in nats per cell and channel, that shows a change where the model otherwise fits.
const CHANGE_GAIN: f64 = 0.025;
/// Where the model does not fit, as in a room, the gain must also be this many times the usual one.
const CHANGE_FACTOR: f64 = 4.0;
/// The segments over which the usual gain is averaged.
const USUAL_SEGMENTS: f64 = 32.0;
/// The sweeps that seek one unmixing for the probe and the history together.
const JOINT_SWEEPS: usize = 20;
/// It does not fit an earlier segment in which it costs this many nats per cell more. Mere noise can cost about 2.
const MISFIT: f64 = 4.0;
/// Nor does it fit the probe if it leaves this share of the gain there.
const LEFT_SHARE: f64 = 0.3;

/// What the newest segments show. Each has the unmixing to go on from.
pub enum Change {
    /// A new source, for which there was room.
    NewSource(Unmixing),
    /// Another mixing, which holds from this segment of the history on. The last few before it may be of either.
    Mixing(usize, Unmixing),
}

pub struct ChangeDetector {
    sources: usize,
    /// The unmixing before each of the probe's segments, and the number of sources that were known then.
    earlier: VecDeque<(Unmixing, usize)>,
    usual_gain: f64,
}

impl ChangeDetector {
    /// More than `sources` sources are taken for a change.
    pub fn new(sources: usize) -> Self {
        Self { sources, earlier: VecDeque::new(), usual_gain: 0.0 }
    }

    /// Asks whether the probe is much likelier with the columns of its own sources put into the earlier mixing. The
    /// other columns stay, since noise alone would decide them.
    ///
    /// Call it for each segment that joins the `history`, with the unmixing of those before and its `known` sources.
    pub fn test(&mut self, history: &[Arc<Segment>], current: &Unmixing, known: usize) -> Option<Change> {
        self.earlier.push_back((current.clone(), known));
        if self.earlier.len() > PROBE {
            self.earlier.pop_front();
        }
        let first = history.len().checked_sub(PROBE).filter(|&first| first >= KNOWN_SEGMENTS)?;
        let (probe, &(ref old, known)) = (Cells::new(&history[first..]), self.earlier.front()?);
        let own = BlockVariance::fit(&probe, current, PROBE_SWEEPS)?.unmixing;
        let activity = probe.activity(&own, probe.level.max(loud_level(history)));
        let heard: Vec<usize> = (0..own.rows.nrows()).filter(|&j| activity.count(j) > PROBE / 2).collect();

        let in_old_terms = &old.rows * &own.columns;
        let places = best_assignment(heard.len(), old.rows.nrows(), |j, k| in_old_terms[(k, heard[j])].abs().ln());
        let mut columns = old.columns.clone();
        heard.iter().zip(places).for_each(|(&j, k)| columns.set_column(k, &own.columns.column(j)));
        let moved = Unmixing::from_rows(columns.try_inverse()?)?;
        let gains: Vec<f64> = probe.costs(&old.rows).iter().zip(probe.costs(&moved.rows)).map(|(a, b)| a - b).collect();

        let mut sorted = gains.clone();
        sorted.sort_by(f64::total_cmp);
        let (gain, threshold) = (sorted[1], CHANGE_GAIN * old.rows.nrows() as f64 + CHANGE_FACTOR * self.usual_gain);
        if gain.is_finite() {
            self.usual_gain += (gain.clamp(0.0, threshold) - self.usual_gain) / USUAL_SEGMENTS;
        }
        if !(gain > threshold && gains[PROBE - 1] > threshold) {
            return None;
        }
        if known == 0 {
            return Some(Change::NewSource(current.clone()));
        }
        let joint = |start: &Unmixing| self.joint_unmixing(history, start, [old, &moved], known);
        if let Some(joint) = joint(current).or_else(|| joint(&moved)) {
            return Some(Change::NewSource(joint));
        }
        // The first segment that shows the change may also hold the moment of it.
        let kept = first + gains.iter().position(|&gain| gain > threshold)? + 1;
        Some(Change::Mixing(kept, own))
    }

    /// An unmixing that suits both the probe and what came before it, with at most one more source than the `known`.
    /// If there is one, the mixing has not changed.
    fn joint_unmixing(
        &self,
        history: &[Arc<Segment>],
        start: &Unmixing,
        [old, moved]: [&Unmixing; 2],
        known: usize,
    ) -> Option<Unmixing> {
        let (cells, first) = (Cells::new(history), history.len() - PROBE);
        let joint = BlockVariance::fit(&cells, start, JOINT_SWEEPS)?.unmixing;
        let [costs, old_costs, moved_costs] = [&joint, old, moved].map(|unmixing| cells.costs(&unmixing.rows));
        let misfits = (0..first).filter(|&index| costs[index] > old_costs[index] + MISFIT).count();
        let excess = |costs: &[f64]| costs.iter().zip(&moved_costs).skip(first).map(|(a, b)| a - b).sum::<f64>();
        let sources = cells.activity(&joint, cells.level).known().len();
        let fits = misfits < KNOWN_SEGMENTS && excess(&costs) < LEFT_SHARE * excess(&old_costs);
        (fits && sources <= self.sources.min(known + 1)).then_some(joint)
    }
}
