//! Repeats an [`Update`] on all the data until it comes to rest.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use nalgebra::{DMatrix, DVector};

use super::anderson::Anderson;
use super::update::{Moments, Update, gram_schmidt, row_dots, scale_rows};
use crate::config::Orthogonalisation;
use crate::numerics::kernels::{Real, TILE};
use crate::numerics::table::Table;

/// The furthest that a gradient step moves a row of W, in radians or thereabouts. Further, it would pass other optima.
pub(crate) const LONGEST_MOVE: f64 = 0.4;
/// The largest step that the adaptation may choose, as a multiple of the safe one.
const LARGEST_STEP: f64 = 100.0;

/// A turn, in radians, over which γ stays as it was: at an optimum it changes only with the turn's square.
const SLIGHT_TURN: f64 = 0.02;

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
    /// Each row's non-Gaussianity, if the last iteration has measured it.
    pub gamma: Option<DVector<f64>>,
}

impl Solution {
    pub fn new(w: DMatrix<f64>, iterations: usize, converged: bool) -> Self {
        Self { w, iterations, converged, gamma: None }
    }
}

/// A start for a symmetric fixed point, which spends most of its iterations in finding which source is where. A
/// subsample shows that as well as all the data, where there is enough for one. `start` gives the subsample's own.
pub(super) fn rough_start<T: Real>(
    schedule: Schedule,
    update: Update,
    z: &Table<T>,
    start: impl Fn(&Table<T>) -> DMatrix<f64>,
) -> DMatrix<f64> {
    /// The least share of the samples. A smaller subsample saves little more, and leaves a worse start.
    const LEAST_SHARE: f64 = 1.0 / 16.0;
    /// The least samples for each component, and tiles in all. With fewer, chance looks less Gaussian than the sources.
    const LEAST_PER_COMPONENT: usize = 80;
    const LEAST_TILES: usize = 4;
    /// The share above which it saves nothing.
    const MOST_SHARE: f64 = 0.4;
    /// About the subsample's own error, as 1 − cos θ.
    const TOLERANCE: f64 = 2e-3;
    /// What it has not found after so many iterations, it does not show.
    const MOST_ITERATIONS: usize = 30;
    let share = |share: f64| (share * z.tiles() as f64) as usize;
    let tiles = share(LEAST_SHARE).max(LEAST_PER_COMPONENT * z.signals / TILE).max(LEAST_TILES);
    let is_suited = !update.is_gradient() && update.orthogonalisation == Some(Orthogonalisation::Symmetric);
    if !is_suited || tiles > share(MOST_SHARE) {
        return start(z);
    }
    let subsample = z.subsample(tiles);
    // It is not quite white, and its excess covariance biases the moments as that of noise does.
    let excess = subsample.covariance() - DMatrix::identity(z.signals, z.signals);
    let schedule =
        Schedule { tolerance: TOLERANCE, max_iterations: MOST_ITERATIONS.min(schedule.max_iterations), ..schedule };
    solve(schedule, update, &subsample, Some(&excess), start(&subsample)).w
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
    let mut all = Solution::new(start, 0, true);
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
    let mut anderson = Anderson::default();
    for iteration in schedule.iterations() {
        let moments = moments(&w);
        let gamma = moments.gamma(&w);
        let direction = update.direction(&w, &moments, &gamma, &white);
        let next = constrain(&w + &direction);
        // A fixed point may flip a row's sign at each turn, which is no change.
        let next = scale_rows(&row_dots(&next, &w).map(f64::signum), next);
        let change = &next - &w;
        let squared_turn = row_dots(&change, &change).max();
        if squared_turn / 2.0 < schedule.tolerance {
            let holds = update.orthogonalisation.is_some() && squared_turn.sqrt() < SLIGHT_TURN;
            return Solution { gamma: holds.then_some(gamma), ..Solution::new(next, iteration, true) };
        }
        if !update.is_gradient() {
            w = anderson.next(next, change, squared_turn.sqrt());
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
    Solution::new(constrain(w), schedule.max_iterations, false)
}
