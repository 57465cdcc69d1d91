//! SI-SDR, SIR and the matching of outputs to sources.

use std::ops::{Bound, Range, RangeBounds};

use nalgebra::{DMatrix, DVector};
use serde::Serialize;

use super::Scene;
use crate::numerics::{best_assignment, convolve};

/// Added to energies that divide or go under a logarithm, so that silence gives a finite figure.
const TINY_ENERGY: f64 = 1e-30;
/// The least error energy. It caps the figure of a perfect copy, whose error is all rounding.
const LEAST_ERROR: f64 = 1e-12;
/// Microphones whose SI-SDR is this near the best, in dB, fit alike. All do under instantaneous mixing.
const ALIKE_DB: f64 = 0.5;

/// How well each source of a [`Scene`] came out.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Grade {
    /// In the scene's order.
    pub sources: Vec<SourceGrade>,
}

/// How well one source came out. Indices count from 0.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SourceGrade {
    /// The output that carries it.
    pub output: usize,
    /// The microphone at which its image fits that output best.
    pub microphone: usize,
    /// The output's SI-SDR against that image.
    pub si_sdr_db: f64,
    /// The scale-invariant ratio of that image to the other sources' images in the output (Le Roux et al., 2019).
    pub sir_db: f64,
    /// The SI-SDR of the raw microphone that hears it best.
    pub raw_si_sdr_db: f64,
    /// How far its level is from the one at a microphone; infinite if its polarity is inverted.
    pub level_error_db: f64,
}

impl SourceGrade {
    /// The SI-SDR gain over the best raw microphone.
    pub fn gain_db(&self) -> f64 {
        self.si_sdr_db - self.raw_si_sdr_db
    }
}

impl Grade {
    /// The mean SI-SDR gain over the best raw microphone. Passing the microphones through scores 0 at most.
    pub fn gain_db(&self) -> f64 {
        self.mean(SourceGrade::gain_db)
    }

    /// The mean of a figure over the sources.
    pub fn mean(&self, figure: impl Fn(&SourceGrade) -> f64) -> f64 {
        self.sources.iter().map(figure).sum::<f64>() / self.sources.len() as f64
    }

    /// The output that carries each source.
    pub fn matching(&self) -> Vec<usize> {
        self.sources.iter().map(|source| source.output).collect()
    }
}

impl Scene {
    /// Grades the frames `span` of `output`, which has `outputs` interleaved channels and is aligned with the mixture.
    ///
    /// Each source is matched to one output for the whole span, so a swap costs gain, as do distortion and delay.
    ///
    /// # Panics
    /// If there are fewer outputs than sources, or the span ends past the output or the scene.
    pub fn grade(&self, output: &[f32], outputs: usize, span: impl RangeBounds<usize>) -> Grade {
        let products = Products::new(self, output, outputs, span);
        let fit = |source, output| products.best_microphone(source, output).1;
        products.grade(&best_assignment(self.images.len(), outputs, fit))
    }

    /// As [`Scene::grade`], with the output of each source given, as by [`Grade::matching`] of an earlier span.
    pub fn grade_matched(
        &self,
        output: &[f32],
        outputs: usize,
        span: impl RangeBounds<usize>,
        matching: &[usize],
    ) -> Grade {
        Products::new(self, output, outputs, span).grade(matching)
    }
}

/// The inner products among the signals at each microphone: the sources' images, the mixture, then the outputs.
struct Products {
    sources: usize,
    at_microphone: Vec<DMatrix<f64>>,
}

impl Products {
    fn new(scene: &Scene, output: &[f32], outputs: usize, span: impl RangeBounds<usize>) -> Self {
        /// Frames converted to `f64` at a time.
        const BLOCK_FRAMES: usize = 4096;
        let span = resolve(span, scene.frames().min(output.len() / outputs));
        let (sources, channels) = (scene.images.len(), scene.channels);
        let signals = sources + 1 + outputs;
        let products = |microphone: usize| {
            span.clone().step_by(BLOCK_FRAMES).fold(DMatrix::zeros(signals, signals), |sum, start| {
                let block = DMatrix::from_fn(BLOCK_FRAMES.min(span.end - start), signals, |frame, signal| {
                    f64::from(match signal.checked_sub(sources + 1) {
                        Some(index) => output[(start + frame) * outputs + index],
                        None => {
                            scene.images.get(signal).unwrap_or(&scene.mixture)[(start + frame) * channels + microphone]
                        }
                    })
                });
                sum + block.tr_mul(&block)
            })
        };
        Self { sources, at_microphone: (0..channels).map(products).collect() }
    }

    /// The SI-SDR of a signal against a source's image at each microphone.
    fn fits(&self, source: usize, signal: usize) -> impl Iterator<Item = f64> {
        self.at_microphone.iter().map(move |p| ratio_db(p[(source, signal)], p[(source, source)], p[(signal, signal)]))
    }

    fn best_microphone(&self, source: usize, output: usize) -> (usize, f64) {
        let fits = self.fits(source, self.sources + 1 + output).enumerate();
        fits.reduce(|best, next| if next.1 > best.1 { next } else { best }).expect("a scene has a microphone")
    }

    fn grade(&self, matching: &[usize]) -> Grade {
        let grade = |(source, &output): (usize, &usize)| {
            let signal = self.sources + 1 + output;
            let (microphone, si_sdr_db) = self.best_microphone(source, output);
            let level_error_db = (self.fits(source, signal).zip(&self.at_microphone))
                .map(|(fit, p)| (fit, p[(source, signal)] / (p[(source, source)] + TINY_ENERGY)))
                .filter(|&(fit, scale)| fit > si_sdr_db - ALIKE_DB && scale > 0.0)
                .fold(f64::INFINITY, |least, (_, scale)| least.min((20.0 * scale.log10()).abs()));
            let p = &self.at_microphone[microphone];
            SourceGrade {
                output,
                microphone,
                si_sdr_db,
                sir_db: ratio_db(p[(source, signal)], p[(source, source)], self.energy_of_images(p, signal)),
                raw_si_sdr_db: self.fits(source, self.sources).fold(f64::NEG_INFINITY, f64::max),
                level_error_db,
            }
        };
        Grade { sources: matching.iter().enumerate().map(grade).collect() }
    }

    /// The energy of a signal's projection on all the images at one microphone: cᵀG⁻¹c.
    fn energy_of_images(&self, products: &DMatrix<f64>, signal: usize) -> f64 {
        /// Keeps G invertible when a source is silent or repeats another.
        const LOADING: f64 = 1e-13;
        let cross = DVector::from_fn(self.sources, |source, _| products[(source, signal)]);
        let gram = DMatrix::from_fn(self.sources, self.sources, |row, column| {
            products[(row, column)] + if row == column { LOADING * products[(row, row)] + TINY_ENERGY } else { 0.0 }
        });
        gram.cholesky().map_or(f64::NAN, |factor| factor.solve(&cross).dot(&cross))
    }
}

fn resolve(span: impl RangeBounds<usize>, frames: usize) -> Range<usize> {
    let edge = |bound: Bound<&usize>, included: usize, open: usize| match bound {
        Bound::Included(&at) => at + included,
        Bound::Excluded(&at) => at + 1 - included,
        Bound::Unbounded => open,
    };
    edge(span.start_bound(), 0, 0)..edge(span.end_bound(), 1, frames)
}

/// The part of an estimate that is a multiple of the reference, over the rest, in dB.
fn ratio_db(cross: f64, reference_energy: f64, estimate_energy: f64) -> f64 {
    let target = cross * cross / (reference_energy + TINY_ENERGY);
    10.0 * ((target + TINY_ENERGY) / ((estimate_energy - target).max(0.0) + LEAST_ERROR)).log10()
}

/// The scale-invariant signal-to-distortion ratio in dB (Le Roux et al., 2019), over the length that both signals have:
/// ‖αs‖² / ‖αs − ŝ‖² with α = ŝᵀs / ‖s‖².
pub fn si_sdr(reference: &[f32], estimate: &[f32]) -> f64 {
    let pairs = reference.iter().zip(estimate).map(|(&s, &e)| (f64::from(s), f64::from(e)));
    let sums = pairs.fold([0.0; 3], |[cross, ss, ee], (s, e)| [cross + s * e, ss + s * s, ee + e * e]);
    ratio_db(sums[0], sums[1], sums[2])
}

/// The frames by which mono `signal` lags mono `reference`: the peak of their cross-correlation, of either polarity.
pub fn lag(reference: &[f32], signal: &[f32]) -> isize {
    let reversed: Vec<f32> = reference.iter().rev().copied().collect();
    let correlation = convolve(signal, &reversed);
    let peak = correlation.iter().enumerate().max_by(|a, b| a.1.abs().total_cmp(&b.1.abs()));
    peak.map_or(0, |(at, _)| at as isize + 1 - reference.len() as isize)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whole periods of a tone, so that different tones are orthogonal.
    fn tone(periods: usize) -> Vec<f32> {
        (0..8000).map(|n| (std::f64::consts::TAU * (periods * n) as f64 / 8000.0).sin() as f32).collect()
    }

    #[test]
    fn figures_match_those_worked_out_by_hand() {
        let (a, b, noise) = (tone(50), tone(77), tone(301));
        let scene = Scene::mixed(&[&a, &b], &DMatrix::from_row_slice(2, 2, &[1.0, 0.5, 0.5, 1.0]), 8000);
        let output: Vec<f32> =
            (0..8000).flat_map(|n| [-b[n] + 0.1 * a[n], a[n] + 0.01 * b[n] + 0.1 * noise[n]]).collect();
        let grade = scene.grade(&output, 2, ..);
        assert_eq!(grade.matching(), [1, 0]);
        let [first, second] = grade.sources[..] else { panic!() };
        let found = [first.sir_db, first.si_sdr_db, first.raw_si_sdr_db, first.level_error_db, second.gain_db()];
        for (found, wanted) in found.into_iter().zip([40.0, 19.957, 6.021, 0.0, 13.979]) {
            assert!((found - wanted).abs() < 1e-3, "{found} is not {wanted}");
        }
        assert_eq!(second.level_error_db, f64::INFINITY);
        assert!(scene.grade_matched(&output, 2, 4000.., &[0, 1]).gain_db() < -20.0);
    }

    #[test]
    fn lag_has_the_sign_of_the_delay() {
        let voice = crate::measure::speech_like(1, 8000, 9000);
        assert_eq!(lag(&voice[123..], &voice[..7000]), 123);
        assert_eq!(lag(&voice, &voice[40..]), -40);
    }
}
