//! Hastens the end of a fixed-point iteration, which on finite data converges only linearly (Anderson, 1965).

use std::collections::VecDeque;

use nalgebra::{DMatrix, DVector};

/// The earlier iterations that are combined with the latest.
const MEMORY: usize = 5;
/// The turn, in radians, below which an iteration is nearly linear, even on sparse sources.
const LINEAR: f64 = 0.01;
/// The loading of the normal equations. With two sources there is one angle, and so all changes are parallel.
const LOADING: f64 = 1e-4;

/// The latest results F(W) of an iteration, each with its change F(W) − W.
#[derive(Default)]
pub(super) struct Anderson {
    earlier: VecDeque<(DMatrix<f64>, DMatrix<f64>)>,
}

impl Anderson {
    /// Where to go on from: the combination of the results, with weights that sum to 1, whose change is least. Unless
    /// the changes are small and shrinking it is `result` itself, so that the iteration still leaves saddle points.
    pub fn next(&mut self, result: DMatrix<f64>, change: DMatrix<f64>, turn: f64) -> DMatrix<f64> {
        if turn > LINEAR {
            self.earlier.clear();
            return result;
        }
        if self.earlier.front().is_some_and(|(_, last)| change.norm_squared() >= last.norm_squared()) {
            self.earlier.clear();
        }
        let gaps: Vec<_> = self.earlier.iter().map(|(_, earlier)| &change - earlier).collect();
        let normal = DMatrix::from_fn(gaps.len(), gaps.len(), |i, j| gaps[i].dot(&gaps[j]));
        let mut next = result.clone();
        if let Some(normal) = (DMatrix::from_diagonal(&normal.diagonal()) * LOADING + normal).cholesky() {
            let weights = normal.solve(&DVector::from_fn(gaps.len(), |i, _| gaps[i].dot(&change)));
            for ((earlier, _), &weight) in self.earlier.iter().zip(&weights) {
                next += (earlier - &result) * weight;
            }
        }
        self.earlier.push_front((result, change));
        self.earlier.truncate(MEMORY);
        next
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The distance from the fixed point 0 of W ← `rates` ∘ W, after so many iterations.
    fn distance(rates: [f64; 3], iterations: usize) -> f64 {
        let (mut anderson, mut w) = (Anderson::default(), DMatrix::from_element(1, 3, 1e-3));
        for _ in 0..iterations {
            let result = w.component_mul(&DMatrix::from_row_slice(1, 3, &rates));
            let change = &result - w;
            let turn = change.norm();
            w = anderson.next(result, change, turn);
        }
        w.norm()
    }

    #[test]
    fn a_slow_approach_is_hastened_and_a_saddle_point_is_left() {
        // Left alone, it would be 3e-4 away.
        assert!(distance([0.9, -0.8, 0.5], 12) < 1e-6);
        assert!(distance([3.0, 0.1, -0.1], 12) > 1.0);
    }
}
