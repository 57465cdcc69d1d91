//! Chooses among estimators by a sign test on held-out segments.

/// The segments that the test remembers: about 16 s.
const MEMORY: f64 = 128.0;
/// The standard deviations by which a rival's wins must outnumber its losses.
const SIGNIFICANT: f64 = 3.0;

/// Which estimator is in the lead. The first is, until another proves better.
#[derive(Clone, Default)]
pub struct Leader {
    pub index: usize,
    /// By estimator, its wins less its losses against the leader, and the variance that chance would give that.
    records: Vec<(f64, f64)>,
    /// The start of the last segment. Trials overlap, and a segment counts once.
    last: Option<usize>,
}

impl Leader {
    /// Takes each estimator's cost on the segment at `start`, to which none was fitted.
    pub fn observe(&mut self, start: usize, costs: &[f64]) {
        if self.last.replace(start) == Some(start) {
            return;
        }
        self.records.resize(costs.len(), (0.0, 0.0));
        let (kept, to_beat) = (1.0 - 1.0 / MEMORY, costs[self.index]);
        for ((lead, variance), &cost) in self.records.iter_mut().zip(costs) {
            let sign = f64::from(cost < to_beat) - f64::from(cost > to_beat);
            (*lead, *variance) = (kept * *lead + sign, kept * kept * *variance + sign * sign);
        }
        if let Some(index) = self.records.iter().position(|(lead, variance)| *lead > SIGNIFICANT * variance.sqrt()) {
            (self.index, self.records) = (index, Vec::new());
        }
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
}
