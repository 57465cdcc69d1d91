//! Joint diagonalisation of symmetric matrices by Jacobi rotations (9.2.2; Cardoso and Souloumiac, 1993 and 1996).

use nalgebra::DMatrix;

use super::iterate::{Schedule, Solution};
use crate::numerics::pairs;

/// The rotation W that maximises Σ ‖diag(W M Wᵀ)‖² (9.11). An iteration is a sweep over all pairs of rows.
pub(super) fn diagonalise(schedule: Schedule, matrices: &[DMatrix<f64>], start: DMatrix<f64>) -> Solution {
    let (size, count) = (start.nrows(), matrices.len());
    // Column i + j·size holds entry (i, j) of every matrix, so that a rotation runs along memory.
    let mut entries = DMatrix::zeros(count, size * size);
    for (m, matrix) in matrices.iter().enumerate() {
        entries.row_mut(m).copy_from_slice((&start * matrix * start.transpose()).as_slice());
    }
    let mut axes = start.transpose();
    for sweep in schedule.iterations() {
        let mut turned = false;
        for (p, q) in pairs(size) {
            let gap = entries.column(p + p * size) - entries.column(q + q * size);
            let off = entries.column(p + q * size) * 2.0;
            let angle = (2.0 * gap.dot(&off)).atan2(gap.norm_squared() - off.norm_squared()) / 4.0;
            if angle * angle / 2.0 < schedule.tolerance {
                continue;
            }
            turned = true;
            let turn = angle.sin_cos();
            rotate(axes.as_mut_slice(), size, p, q, turn);
            rotate(entries.as_mut_slice(), count * size, p, q, turn);
            entries.as_mut_slice().chunks_mut(count * size).for_each(|column| rotate(column, count, p, q, turn));
        }
        if !turned {
            return Solution::new(axes.transpose(), sweep, true);
        }
    }
    Solution::new(axes.transpose(), schedule.max_iterations, false)
}

/// Rotates runs p < q of `length` values into each other.
fn rotate(values: &mut [f64], length: usize, p: usize, q: usize, (sin, cos): (f64, f64)) {
    let (before, from_q) = values.split_at_mut(q * length);
    for (a, b) in before[p * length..][..length].iter_mut().zip(from_q) {
        (*a, *b) = (cos * *a + sin * *b, cos * *b - sin * *a);
    }
}
