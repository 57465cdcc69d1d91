//! The stochastic gradient rules, on running centring and sphering.
//!
//! Each step takes frames drawn at random from the history. Consecutive frames of speech hold one talker and one vowel,
//! so that steps on them would mostly undo one another.

use nalgebra::{DMatrix, DVector};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg32;

use crate::batch::iterate::LONGEST_MOVE;
use crate::batch::sphering::Sphering;
use crate::batch::update::{Moments, Update, gram_schmidt, row_dots, symmetric, unit_rows};
use crate::config::Config;
use crate::learn::statistics::{samples, segments::Segment};
use crate::learn::unmixing::Unmixing;
use crate::numerics::{kernels::TILE, table::Table};

/// The default first step, as a share of the largest safe one.
const STEP: f64 = 0.5;
/// The default seconds of sound after which the step has halved.
const STEP_DECAY: f64 = 1.0;
/// The step decays no further than to this share of the first, so that it still follows a slow drift.
const LEAST_STEP: f64 = 0.02;
/// The steps for each segment, and the frames in each.
const STEPS: usize = 16;
const BATCH_FRAMES: usize = 2 * TILE;
/// The weight of one batch in the running estimate of each source's non-Gaussianity (6.12).
const GAMMA_STEP: f64 = 0.1;
/// The correlation of two outputs past which W is sphered afresh, as after a newcomer.
const GREATEST_CORRELATION: f64 = 0.5;

pub struct Online {
    update: Update,
    sources: usize,
    step: f64,
    decay_seconds: f64,
    /// The unmixing of the microphones, which stays put when the sphering moves.
    rows: DMatrix<f64>,
    gamma: Option<DVector<f64>>,
    random: Pcg32,
}

impl Online {
    pub fn new(config: &Config, update: Update) -> Self {
        Self {
            update,
            sources: config.sources,
            step: config.step.unwrap_or(STEP),
            decay_seconds: config.step_decay.unwrap_or(STEP_DECAY),
            rows: DMatrix::zeros(0, config.channels),
            gamma: None,
            random: Pcg32::seed_from_u64(0),
        }
    }

    /// Takes a segment's steps, `seconds` of sound after the schedule last opened, and gives their mean.
    pub fn learn(&mut self, segments: &[&Segment], known: usize, seconds: f64) -> Option<Unmixing> {
        let covariance = samples::covariance(segments);
        let sphering = Sphering::of_covariance(&covariance, samples::components(&covariance, known, self.sources))?;
        let step = self.step * (1.0 + seconds / self.decay_seconds).recip().max(LEAST_STEP);
        let mut w = self.sphered_rows(&sphering);
        let (mut sum, mut batch) = (w.clone() * 0.0, Table::zeros(BATCH_FRAMES, self.rows.ncols()));
        for _ in 0..STEPS {
            self.draw(segments, &mut batch);
            let z = batch.mixed(&sphering.matrix);
            let moments = Moments::of(&z, &w, self.update.contrast, None);
            let gamma = self.gamma.insert(match &self.gamma {
                Some(gamma) => gamma.lerp(&moments.gamma(&w), GAMMA_STEP),
                None => moments.gamma(&w),
            });
            let direction = self.update.direction(&w, &moments, gamma, &z.covariance());
            let longest = row_dots(&direction, &direction).max().sqrt();
            w = self.update.constrain(w + direction * step.min(LONGEST_MOVE / longest));
            sum += &w;
        }
        self.rows = w * &sphering.matrix;
        let mean = Unmixing::from_rows(sum)?;
        Some(Unmixing { rows: mean.rows * sphering.matrix, columns: sphering.inverse * mean.columns })
    }

    /// W for the new sphering. When sources come or go, the rows that there are stay.
    fn sphered_rows(&mut self, sphering: &Sphering) -> DMatrix<f64> {
        let size = sphering.matrix.nrows();
        if self.rows.nrows() != size || !self.rows.sum().is_finite() {
            let kept = (&self.rows * &sphering.inverse).map(|x| if x.is_finite() { x } else { 0.0 });
            (self.rows, self.gamma) = (gram_schmidt(kept.resize_vertically(size, 0.0), 0) * &sphering.matrix, None);
        }
        let w = &self.rows * &sphering.inverse;
        let unit = unit_rows(w.clone());
        let correlation = (&unit * unit.transpose() - DMatrix::identity(size, size)).amax();
        // The likelihood sets the scales itself, within these variances for all but the rarest sources.
        let is_scaled = row_dots(&w, &w).iter().all(|variance| (0.3..100.0).contains(variance));
        match self.update.orthogonalisation {
            None if self.gamma.is_some() && is_scaled && correlation < GREATEST_CORRELATION => w,
            None => symmetric(&unit),
            Some(_) => self.update.constrain(unit),
        }
    }

    fn draw(&mut self, segments: &[&Segment], batch: &mut Table<f64>) {
        for index in 0..batch.tiles() {
            let tile = batch.tile_mut(index);
            for t in 0..TILE {
                let samples = &segments[self.random.random_range(..segments.len())].samples;
                let frame = samples.row(self.random.random_range(..samples.nrows()));
                tile.iter_mut().zip(&frame).for_each(|(row, &sample)| row.0[t] = sample.into());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::Algorithm;
    use crate::learn::fixtures::mixers::{PANNED, RATE, index_of, mixed, noises, segments};

    #[test]
    fn the_decayed_step_comes_closer_than_the_first() {
        let segments = segments(&mixed(&noises(30, |x| x.powi(3)), &PANNED));
        let segments: Vec<&Segment> = segments.iter().map(AsRef::as_ref).collect();
        let mut online = Online::new(&Config::new(2, RATE), Algorithm::NaturalGradient.update().unwrap());
        let mut mean_index = |seconds| {
            (0..80).map(|_| index_of(&online.learn(&segments, 2, seconds).unwrap(), &PANNED)).skip(20).sum::<f64>()
                / 60.0
        };
        let (first, decayed) = (mean_index(0.0), mean_index(30.0));
        assert!(decayed < 0.7 * first && decayed < 0.03, "{first} and {decayed}");
    }
}
