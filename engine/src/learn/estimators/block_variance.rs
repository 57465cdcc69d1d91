//! The block-variance likelihood: each source is Gaussian, with a variance of its own in each segment and band.
//!
//! With C the covariance of the microphones in such a cell, it minimises the mean over the cells of
//! Σₖ ln(wₖᵀ C wₖ) − 2 ln |det W| (Pham and Cardoso, 2001). Sources that come and go differ from segment to segment,
//! and steady tones from band to band.

use std::sync::Arc;

use nalgebra::{DMatrix, DVector};

use crate::batch::{Algorithm, CumulantSet, Ica, ambiguity::linked, update::unit_rows};
use crate::batch::{sphering::Sphering, update::eigen};
use crate::learn::statistics::{
    cells::Cells,
    samples::{joined, without_outliers},
    segments::Segment,
};
use crate::learn::unmixing::{NOISE_SHARE, Unmixing};
use crate::numerics::table::upper_pairs;

/// The fit stops once a sweep lowers the cost by less than this, in nats per cell.
const CONVERGED: f64 = 1e-4;
/// A cell below this share of a loud segment's power counts for less in the fit. Beside a few pure tones, the many cells
/// of mere noise would otherwise hold the rows orthogonal.
const FAINT_SHARE: f64 = 1e-4;
/// It still counts for this much, since pauses show best what a row lets through besides its source.
const LEAST_WORTH: f64 = 0.02;
/// Outputs with less diversity than this are alike to the block-variance likelihood. Chance alone gives about 1.2.
const DISTINCT: f64 = 2.0;

#[derive(Clone)]
pub struct BlockVariance {
    /// Square, with unit rows.
    pub unmixing: Unmixing,
    /// For each pair of outputs, E{σₗ²/σₖ²} E{σₖ²/σₗ²}, which is near 1 if the likelihood cannot tell them apart.
    diversity: DMatrix<f64>,
}

impl BlockVariance {
    /// The microphones as they are.
    pub fn new(channels: usize) -> Self {
        Self { unmixing: Unmixing::identity(channels), diversity: DMatrix::zeros(channels, channels) }
    }

    /// Improves a square unmixing by at most `sweeps` sweeps of Pham's (2001) algorithm. None if it became singular.
    pub fn fit(cells: &Cells, start: &Unmixing, sweeps: usize) -> Option<Self> {
        let size = start.rows.nrows();
        let (mut w, mut diversity) = (start.rows.clone(), DMatrix::from_element(size, size, 1.0));
        let worths: Vec<f64> =
            cells.powers.iter().map(|power| LEAST_WORTH.max(power / (power + FAINT_SHARE * cells.level))).collect();
        for _ in 0..sweeps {
            // At the optimum wₖᵀ Vₖ wₗ = 0 for every l ≠ k.
            let weighted = cells.weighted_covariances(&w, &worths);
            let (mut rows, mut decrease) = (w.transpose(), 0.0);
            let (mut own, mut other) = (DVector::zeros(size), DVector::zeros(size));
            for (k, l) in upper_pairs(size).filter(|(k, l)| k != l) {
                let mut slope_and_curvature = |k: usize, l: usize| {
                    weighted[k].mul_to(&rows.column(k), &mut own);
                    weighted[k].mul_to(&rows.column(l), &mut other);
                    let variance = own.dot(&rows.column(k));
                    (own.dot(&rows.column(l)) / variance, other.dot(&rows.column(l)) / variance)
                };
                let ((g_kl, h_kl), (g_lk, h_lk)) = (slope_and_curvature(k, l), slope_and_curvature(l, k));
                (diversity[(k, l)], diversity[(l, k)]) = (h_kl * h_lk, h_kl * h_lk);
                // Newton's step. Without diversity a rotation is free, and the damping leaves it be.
                let (h_kl, h_lk) = (h_kl * (1.0 + 1e-3), h_lk * (1.0 + 1e-3));
                let determinant = h_kl * h_lk - 1.0;
                let (a, b) = ((h_lk * g_kl - g_lk) / determinant, (h_kl * g_lk - g_kl) / determinant);
                let stretch = 2.0 / (1.0 + (1.0 - 4.0 * a * b).max(0.0).sqrt());
                if determinant > 0.0 && (stretch * stretch * a * b) < 0.99 && (a + b).is_finite() {
                    decrease += a * g_kl + b * g_lk;
                    for m in 0..size {
                        let (x, y) = (rows[(m, k)], rows[(m, l)]);
                        (rows[(m, k)], rows[(m, l)]) = (x - stretch * a * y, y - stretch * b * x);
                    }
                }
            }
            w = unit_rows(rows.transpose());
            if decrease < CONVERGED {
                break;
            }
        }
        Some(Self { unmixing: Unmixing::from_rows(w)?, diversity })
    }

    /// Unmixes further the outputs that the likelihood cannot tell apart, such as steady white noises: by
    /// their cumulants, and failing that into principal components, so that a lone one is not split.
    /// None if all the sources are alike: the likelihood then has nothing to offer, and the gradient rules do better.
    pub fn resolved(&self, segments: &[Arc<Segment>], cells: &Cells) -> Option<Unmixing> {
        /// The most segments that the cumulants are taken from.
        const SEGMENTS: usize = 128;
        let Self { unmixing, diversity } = self;
        let groups = linked(diversity.nrows(), |k, l| diversity[(k, l)] < DISTINCT);
        let (mut resolved, covariance) = (unmixing.clone(), cells.covariance());
        // Turns the outputs into the principal components of their image, and gives those that are more than noise.
        let to_principal = |unmixing: &mut Unmixing, group: &[usize]| -> Option<Vec<usize>> {
            let (rows, columns) = (unmixing.rows.select_rows(group), unmixing.columns.select_columns(group));
            let white = Sphering::of_covariance(&(&rows * &covariance * rows.transpose()), group.len())?;
            let image = columns * &white.inverse;
            let (powers, axes) = eigen(image.transpose() * image);
            let within = Unmixing { rows: axes.transpose() * white.matrix, columns: white.inverse * axes };
            within.rows.is_square().then(|| unmixing.refine(group, &within))?;
            let loud = (0..group.len()).filter(|&i| powers[i] > NOISE_SHARE * covariance.trace());
            Some(loud.map(|i| group[i]).collect())
        };
        for group in groups {
            let Some(loud) = to_principal(&mut resolved, &group).filter(|loud| loud.len() > 1) else { continue };
            let powers = (&resolved.rows * &covariance * resolved.rows.transpose()).diagonal();
            let images = powers.zip_map(&resolved.sizes(), |power, size| power * size * size);
            if images.sum() - images.select_rows(&group).sum() < NOISE_SHARE * images.sum() {
                return None;
            }
            let spread: Vec<_> = segments.iter().step_by(segments.len().div_ceil(SEGMENTS)).cloned().collect();
            let outputs = joined(&without_outliers(&spread, unmixing))
                * resolved.rows.select_rows(&loud).map(|w| w as f32).transpose();
            let jade = Ica { parallel: false, max_iterations: 10, ..Ica::new(Algorithm::Jade(CumulantSet::Parallel)) };
            let Ok(fit) = jade.fit(&outputs) else { continue };
            resolved.refine(&loud, &Unmixing::from_fit(&fit));
            for gaussian in fit.indistinct {
                to_principal(&mut resolved, &gaussian.components.iter().map(|&i| loud[i]).collect::<Vec<_>>());
            }
        }
        Some(resolved)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::performance_index;
    use crate::learn::fixtures::mixers::{PANNED, mixed, noises, segments, voices};

    /// The performance index of the resolved fit, if there is one.
    fn index(sources: &[Vec<f32>], mixing: &[f32]) -> Option<f64> {
        let (segments, size) = (segments(&mixed(sources, mixing)), sources.len());
        let cells = Cells::new(&segments);
        let resolved =
            BlockVariance::fit(&cells, &Unmixing::identity(size), 30).unwrap().resolved(&segments, &cells)?;
        Some(performance_index(
            &(unit_rows(resolved.rows * DMatrix::from_row_slice(size, size, mixing).map(f64::from))),
        ))
    }

    #[test]
    fn voices_are_separated_and_so_are_white_noises_beside_one_but_not_alone() {
        let three = [voices(1, 4), noises(4, |x| x)].concat();
        let indices = [index(&voices(2, 4), &PANNED), index(&three, &[1.0, 0.6, 0.2, 0.5, 1.0, -0.4, 0.3, -0.5, 1.0])];
        assert!(indices[0].unwrap() < 0.005 && indices[1].unwrap() < 0.2, "{indices:?}");
        assert_eq!(index(&noises(4, |x| x), &PANNED), None);
    }
}
