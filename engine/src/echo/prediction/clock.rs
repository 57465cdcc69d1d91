//! Follows the echo's delay to a fraction of a frame, as the loudspeaker's clock drifts against the microphones'.

use std::f64::consts::TAU;

use nalgebra::{Matrix2, Vector2};

use super::{Shape, predictor::Trial, shape::BLOCK_HOPS};
use crate::{
    align::pair::Correlation,
    model::{Delay, budget::MAX_ECHO_DELAY_MS},
    numerics::{
        lanes::{self, Phasors},
        spectrum::{Complex, LANES},
    },
    processor::fractional::REACH,
};

/// The standard deviation of the drift between two crystals, and the most that is followed.
const LIKELY_DRIFT: f64 = 150e-6;
const MAX_DRIFT: f64 = 1e-3;
/// The standard deviations by which the delay, in seconds, and the drift wander in a block.
const DELAY_WANDER: f64 = 0.3e-6;
const DRIFT_WANDER: f64 = 0.2e-6;
/// How far from its prediction the echo is looked for, in seconds.
const REACH_SECONDS: f64 = 0.02;
/// The peak of their correlation counts if it is this many times the RMS.
const CLEAR: f32 = 7.0;
/// An error of more than this many standard deviations shows that the estimate was surer than it should have been.
const SURPRISE: f64 = 2.0;
/// The most by which one such error multiplies the covariance.
const MOST_INFLATION: f64 = 10.0;
/// The share of the bound's precision that is believed, since the FIR's own errors last from block to block.
const TRUST: f64 = 0.1;
/// A lag counts if the microphones hold this share of the predicted echo.
const LEAST_MATCH: f64 = 0.7;
/// An error of more than this, in seconds, is a jump that no drift explains.
pub const JUMP_SECONDS: f64 = 400e-6;

/// A Kalman filter of the delay and its drift.
#[derive(Clone)]
pub struct Clock {
    /// At the end of the last block.
    pub delay: Delay,
    covariance: Matrix2<f64>,
    rate: f64,
}

impl Clock {
    pub fn new(delay: Delay, rate: u32) -> Self {
        Self { delay, covariance: Matrix2::new(0.0, 0.0, 0.0, LIKELY_DRIFT.powi(2)), rate: rate.into() }
    }

    /// The same drift, from another delay.
    pub fn at(&self, frames: f64) -> Self {
        let covariance = Matrix2::new(0.0, 0.0, 0.0, self.covariance.m22);
        Self { delay: Delay { frames, ..self.delay }, covariance, rate: self.rate }
    }

    /// Whether the delay is long enough for the playback to be read between its samples.
    pub fn can_drift(&self) -> bool {
        self.delay.frames >= REACH as f64
    }

    pub fn advance(&mut self, frames: usize) {
        let step = Matrix2::new(1.0, frames as f64, 0.0, 1.0);
        let wander = Vector2::new(DELAY_WANDER * self.rate, DRIFT_WANDER);
        self.covariance = step * self.covariance * step.transpose() + Matrix2::from_diagonal(&wander.map(|x| x * x));
        self.set(self.delay.after(frames as f64));
    }

    /// Corrects the delay by how much later than predicted the echo came in a `trial`, and returns the correction. None
    /// if the predicted echo was not there.
    pub fn observe(&mut self, shape: &Shape, trial: &Trial) -> Option<f64> {
        let (error, variance) = self.lateness(shape, trial)?;
        if !self.can_drift() {
            return Some(0.0);
        }
        let middle = shape.ahead_frames() + (shape.window + (BLOCK_HOPS - 1 - shape.seen_windows()) * shape.hop) / 2;
        let seen = Vector2::new(1.0, -(middle as f64));
        if error.abs() > JUMP_SECONDS * self.rate {
            self.set(Delay { frames: self.delay.frames + error, ..self.delay });
            return Some(error);
        }
        let spread = seen.dot(&(self.covariance * seen));
        self.covariance *= (((error / SURPRISE).powi(2) - variance) / spread).clamp(1.0, MOST_INFLATION);
        let shared = self.covariance * seen;
        let gain = shared / (seen.dot(&shared) + variance);
        self.covariance -= gain * shared.transpose();
        self.set(Delay { frames: self.delay.frames + gain.x * error, drift: self.delay.drift + gain.y * error });
        Some(gain.x * error)
    }

    fn set(&mut self, delay: Delay) {
        let frames = delay.frames.clamp(0.0, (MAX_ECHO_DELAY_MS * self.rate as usize / 1000) as f64);
        self.delay = match frames >= REACH as f64 {
            true => Delay { frames, drift: delay.drift.clamp(-MAX_DRIFT, MAX_DRIFT) },
            false => Delay { frames: frames.round(), drift: 0.0 },
        };
    }

    /// The lag in frames at which the microphones best match the predicted echo, and its variance by Cramér and Rao.
    fn lateness(&self, shape: &Shape, trial: &Trial) -> Option<(f64, f64)> {
        let (unseen, mut cross) = (BLOCK_HOPS - shape.seen_windows(), vec![Complex::ZERO; shape.judged_groups * LANES]);
        let mut expected = 0.0;
        for (group, bins) in cross.chunks_mut(LANES).enumerate() {
            let (pairs, mut sum) =
                (trial.outputs.last(group, unseen).iter().zip(trial.errors.last(group, unseen)), Phasors::ZERO);
            for (index, (&heard, &error)) in pairs.enumerate() {
                // A bin's own residual would favour the bins in which a voice happens to hide the lag.
                let power = trial.powers.at(shape.seen_windows() + index / shape.outputs, group) + trial.floors[group];
                let (predicted, weight) = (heard - error, LANES as f32 / power.sum());
                sum = sum + heard.cross(predicted).scaled(weight);
                expected += f64::from(predicted.power().sum() * weight);
            }
            lanes::collect(&[sum], 1, bins);
        }
        let correlation = Correlation::of(&cross, shape.window);
        let [far, near] = [REACH_SECONDS, JUMP_SECONDS].map(|seconds| correlation.peak_within(seconds * self.rate));
        // At the edge of the near range lies only the slope of some other peak.
        let is_near = near.lag.abs() < JUMP_SECONDS * self.rate - 1.0;
        let lag = (far.height > CLEAR).then_some(far.lag).or(is_near.then_some(near.lag))?;
        let [mut matched, mut curvature] = [0.0; 2];
        for (bin, sum) in cross.iter().enumerate() {
            let radians = TAU * bin as f64 / shape.window as f64;
            let agreement = f64::from((sum * Complex::cis((radians * lag) as f32)).re);
            (matched, curvature) = (matched + agreement, curvature + radians * radians * agreement);
        }
        let precision = curvature * (shape.hop as f64 / shape.window as f64) * TRUST;
        (matched > LEAST_MATCH * expected && precision > 0.0).then(|| (lag, precision.recip()))
    }
}
