//! Repeats an [`Update`] on all the data until it comes to rest.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use nalgebra::DMatrix;

use super::update::{Moments, Update, gram_schmidt, row_dots, scale_rows};
use crate::config::Orthogonalisation;
use crate::numerics::{kernels::Real, table::Table};

/// The furthest that a gradient step moves a row of W, in radians or thereabouts. Further, it would pass other optima.
pub(crate) const LONGEST_MOVE: f64 = 0.4;
/// The largest step that the adaptation may choose, as a multiple of the safe one.
const LARGEST_STEP: f64 = 100.0;

/// The first step, and when to stop.
#[derive(Clone, Copy)]
pub(super) struct Schedule<'a> {
    pub step: f64,
    pub tolerance: f64,
    pub max_iterations: usize,
    pub stop: &'a AtomicBool,
}

impl Schedule<'_> {
    /// The numbers of the iterations that are allowed, from 1.
    pub fn iterations(self) -> impl Iterator<Item = usize> {
        (1..=self.max_iterations).take_while(move |_| !self.stop.load(Relaxed))
    }
}

/// An unmixing of sphered data, and how it was reached.
pub(super) struct Solution {
    pub w: DMatrix<f64>,
    pub iterations: usize,
    pub converged: bool,
}

pub(super) fn solve<T: Real>(
    schedule: Schedule,
    update: Update,
    z: &Table<T>,
    noise: Option<&DMatrix<f64>>,
    start: DMatrix<f64>,
) -> Solution {
    let moments = |w: &DMatrix<f64>| Moments::of(z, w, update.contrast, noise);
    if update.orthogonalisation != Some(Orthogonalisation::Deflation) {
        return settle(schedule, update, start, &moments, &|w| update.constrain(w));
    }
    let mut all = Solution { w: start, iterations: 0, converged: true };
    for p in 0..all.w.nrows() {
        let deflate = |unit: DMatrix<f64>| {
            let mut rows = all.w.rows(0, p + 1).into_owned();
            rows.set_row(p, &unit.row(0));
            gram_schmidt(rows, p).rows(p, 1).into_owned()
        };
        let unit = settle(schedule, update, all.w.rows(p, 1).into_owned(), &moments, &deflate);
        all.w.set_row(p, &unit.w.row(0));
        all.iterations = all.iterations.max(unit.iterations);
        all.converged &= unit.converged;
    }
    all
}

fn settle(
    schedule: Schedule,
    update: Update,
    start: DMatrix<f64>,
    moments: &dyn Fn(&DMatrix<f64>) -> Moments,
    constrain: &dyn Fn(DMatrix<f64>) -> DMatrix<f64>,
) -> Solution {
    let white = DMatrix::identity(start.ncols(), start.ncols());
    let mut w = constrain(start);
    let mut step = if update.is_gradient() { schedule.step } else { 1.0 };
    let mut last: Option<DMatrix<f64>> = None;
    for iteration in schedule.iterations() {
        let moments = moments(&w);
        let direction = update.direction(&w, &moments, &moments.gamma(&w), &white);
        let next = constrain(&w + &direction);
        // A fixed point may flip a row's sign at each turn, which is no change.
        let next = scale_rows(&row_dots(&next, &w).map(f64::signum), next);
        let change = &next - &w;
        let squared_turn = row_dots(&change, &change).max();
        if squared_turn / 2.0 < schedule.tolerance {
            return Solution { w: next, iterations: iteration, converged: true };
        }
        if !update.is_gradient() {
            w = next;
            continue;
        }
        // The step of Barzilai and Borwein (1988) fits the curvature met on the last move.
        if let Some(last) = last {
            let bend = &last - &change;
            let ratio = last.dot(&bend) / bend.norm_squared();
            step = (step * if ratio > 0.0 { ratio } else { 2.0 }).clamp(step.min(0.1), LARGEST_STEP);
        }
        step = step.min(LONGEST_MOVE / squared_turn.sqrt());
        w = constrain(w + &change * step);
        last = Some(change);
    }
    Solution { w, iterations: schedule.max_iterations, converged: false }
}
