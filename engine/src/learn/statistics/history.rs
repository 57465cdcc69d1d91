//! The segments that are worth learning from: no silence, and always something of each source, however long ago it
//! was heard.

use std::collections::VecDeque;
use std::sync::Arc;

use super::{cells::Activity, segments::Segment};

/// The newest segments, which are all kept: about 8 s.
const RECENT: usize = 64;
/// The segments kept of each source, however old: about 1.5 s.
const KEPT_PER_SOURCE: usize = 12;
/// The segments over which the floor is the least power: about 4 s.
const FLOOR_SEGMENTS: usize = 32;
/// Silence is within this factor of the floor, since noise wavers.
const FLOOR_MARGIN: f64 = 4.0;
/// Silence is also below this share of the history's median power, or a steady source would pass for it.
const SILENT_SHARE: f64 = 0.1;
/// The segments of history before its median is trusted. A long bang fills fewer than half as many.
const TRUSTED: usize = 24;
/// The likeness of cells above which a quiet segment is the same steady sound, turned down.
const SAME_SOUND: f64 = 0.95;

#[derive(Default)]
pub struct History {
    /// Oldest first.
    pub segments: Vec<Arc<Segment>>,
    recent_powers: VecDeque<f64>,
}

impl History {
    /// Adds the segment unless it is silence, and says whether it did.
    pub fn push(&mut self, segment: Arc<Segment>) -> bool {
        let is_sound = !self.is_silent(&segment);
        self.segments.extend(is_sound.then_some(segment));
        is_sound
    }

    /// Drops the old segments that no source needs. `activity` is that of the segments as they are.
    pub fn prune(&mut self, activity: &Activity) {
        let (known, mut counts) = (activity.known(), vec![0; activity.spectra.ncols()]);
        for (age, (index, heard)) in activity.heard.iter().enumerate().rev().enumerate() {
            let speakers = || known.iter().filter(|&&k| heard >> k & 1 == 1);
            if age >= RECENT && speakers().all(|&k| counts[k] >= KEPT_PER_SOURCE) {
                self.segments.remove(index);
            }
            speakers().for_each(|&k| counts[k] += 1);
        }
    }

    fn is_silent(&mut self, segment: &Segment) -> bool {
        if segment.power == 0.0 {
            return true;
        }
        self.recent_powers.push_front(segment.power);
        self.recent_powers.truncate(FLOOR_SEGMENTS);
        if self.segments.len() < TRUSTED || self.recent_powers.iter().any(|floor| segment.power > FLOOR_MARGIN * floor)
        {
            return false;
        }
        let mut history: Vec<&Segment> = self.segments.iter().map(Arc::as_ref).collect();
        let median = *history.select_nth_unstable_by(self.segments.len() / 2, |a, b| a.power.total_cmp(&b.power)).1;
        let likeness = || segment.cells.dot(&median.cells) / segment.cells.norm() / median.cells.norm();
        segment.power < SILENT_SHARE * median.power && likeness() < SAME_SOUND
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::learn::fixtures::mixers::{PANNED, RATE, inverse_of, mixed, segments, voices};
    use crate::learn::statistics::cells::Cells;

    #[test]
    fn silence_is_left_out_and_a_source_that_left_is_kept() {
        let (mut voices, second) = (voices(2, 40), RATE as usize);
        voices[1][4 * second..].fill(0.0);
        voices[0][30 * second..].fill(0.0);
        let mut history = History::default();
        segments(&mixed(&voices, &PANNED)).into_iter().for_each(|segment| _ = history.push(segment));
        let cells = Cells::new(&history.segments);
        history.prune(&cells.activity(&inverse_of(&PANNED), cells.level));
        let early = history.segments.iter().filter(|segment| segment.start < 4 * second).count();
        assert_eq!((early, history.segments.len()), (KEPT_PER_SOURCE, RECENT + KEPT_PER_SOURCE));
        assert!(history.segments.iter().all(|segment| segment.start < 30 * second));
    }
}
