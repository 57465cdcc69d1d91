//! Chooses among estimators by a sign test on held-out segments.

/// The segments that the test remembers: about 16 s.
const MEMORY: f64 = 128.0;
/// The standard deviations by which a rival's wins must outnumber its losses.
const SIGNIFICANT: f64 = 3.0;
/// The segments for which a rival rests once its losses outnumber its wins by as much: about 16 s of a settled stream.
const REST: usize = 64;

/// How an estimator has done against the leader.
#[derive(Clone, Copy, Default)]
struct Record {
    /// Its wins less its losses, and the variance that chance would give that.
    lead: f64,
    variance: f64,
    /// The segments of rest that it has left.
    rest: usize,
}

/// Which estimator is in the lead. The first is, until another proves better.
#[derive(Clone, Default)]
pub struct Leader {
    pub index: usize,
    records: Vec<Record>,
    /// The start of the last segment. Trials overlap, and a segment counts once.
    last: Option<usize>,
}

impl Leader {
    /// Takes each estimator's cost on the segment at `start`, to which none was fitted.
    pub fn observe(&mut self, start: usize, costs: &[f64]) {
        if self.last.replace(start) == Some(start) {
            return;
        }
        self.records.resize(costs.len(), Record::default());
        let (kept, to_beat) = (1.0 - 1.0 / MEMORY, costs[self.index]);
        for (record, &cost) in self.records.iter_mut().zip(costs) {
            if record.rest > 0 {
                record.rest -= 1;
                continue;
            }
            let sign = f64::from(cost < to_beat) - f64::from(cost > to_beat);
            (record.lead, record.variance) = (kept * record.lead + sign, kept * kept * record.variance + sign * sign);
        }
        let is_significant = |record: &Record| record.lead.abs() > SIGNIFICANT * record.variance.sqrt();
        if let Some(index) = self.records.iter().position(|record| record.lead > 0.0 && is_significant(record)) {
            (self.index, self.records) = (index, Vec::new());
        }
        // The first estimator never rests: its fit is made anyway, to follow the mixing.
        for beaten in self.records.iter_mut().skip(1).filter(|record| is_significant(record)) {
            *beaten = Record { rest: REST, ..Record::default() };
        }
    }

    /// Whether an estimator has lost so often that it need not run for now.
    pub fn rests(&self, index: usize) -> bool {
        self.records.get(index).is_some_and(|record| record.rest > 0)
    }

    /// Ends every rest.
    pub fn wake(&mut self) {
        self.records.iter_mut().for_each(|record| record.rest = 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lead_goes_to_a_steady_winner_and_not_to_luck_or_one_huge_win() {
        let mut leader = Leader::default();
        for start in 0..200 {
            leader.observe(start, &[0.0, if start % 2 == 0 { -100.0 } else { 0.1 }, f64::NAN]);
        }
        (0..50).for_each(|_| leader.observe(200, &[0.0, 0.0, -0.1]));
        assert_eq!(leader.index, 0);
        (201..212).for_each(|start| leader.observe(start, &[0.0, 0.0, -0.1]));
        assert_eq!(leader.index, 2);
    }

    #[test]
    fn a_steady_loser_rests_and_can_win_afterwards() {
        let mut leader = Leader::default();
        (0..10).for_each(|start| leader.observe(start, &[0.0, 0.1]));
        assert!(leader.rests(1) && !leader.rests(0));
        (10..10 + REST).for_each(|start| leader.observe(start, &[0.0, 9.0]));
        assert!(!leader.rests(1));
        (100..110).for_each(|start| leader.observe(start, &[0.0, -0.1]));
        assert_eq!(leader.index, 1);
    }
}
