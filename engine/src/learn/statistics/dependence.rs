//! The mutual information of an unmixing's outputs, up to a constant: the measure on which estimators are compared.

use std::sync::LazyLock;

use nalgebra::DMatrix;

use super::segments::Segment;
use crate::batch::contrast::standardised_variance;
use crate::batch::update::{Moments, row_dots, scale_rows, unit_rows};
use crate::config::Contrast;
use crate::numerics::table::Table;

/// An output below this share of the power holds rounding errors, whose distribution says nothing.
const EMPTY_SHARE: f64 = 1e-9;
/// n times the variance of γ over n Gaussian samples.
static GAMMA_VARIANCE: LazyLock<f64> =
    LazyLock::new(|| standardised_variance(|y| y * Contrast::LogCosh.g(y) - Contrast::LogCosh.slope(y)));

/// Σₖ h(yₖ) − ln |det W| in one segment, in nats per sample, for each square W.
///
/// An entropy h is that of a Gaussian with the output's variance in each band, less the negentropy γ² / 2 var γ of its
/// samples. So it sees both what the block-variance likelihood rests on and what the gradient rules do. Bands count
/// by their power.
pub fn dependence(segment: &Segment, unmixings: &[&DMatrix<f64>]) -> Vec<f64> {
    let covariance = segment.covariance();
    let samples: Table<f64> = segment.table();
    let of = |w: &&DMatrix<f64>| {
        let w = unit_rows((*w).clone());
        let floor = EMPTY_SHARE * covariance.trace();
        let scales =
            row_dots(&(&w * covariance), &w).map(|power| if power > floor { power.sqrt().recip() } else { 0.0 });
        let standard = scale_rows(&scales, w.clone());
        let moments = Moments::of(&samples, &standard, Contrast::LogCosh, None);
        let gamma = row_dots(&moments.cross, &standard) - moments.slope.zip_map(&scales, |g, s| g * f64::from(s > 0.0));
        let log_variance = |k: usize| {
            let row = w.row(k).transpose();
            let logarithms = segment.cross_spectrum(&row, &row).map(|variance| variance.re.max(f64::MIN_POSITIVE).ln());
            logarithms.dot(&segment.band_powers) / segment.power
        };
        let gaussian: f64 = (0..w.nrows()).map(log_variance).sum();
        (gaussian - gamma.norm_squared() / *GAMMA_VARIANCE) / 2.0 - w.determinant().abs().ln()
    };
    unmixings.iter().map(of).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::learn::fixtures::mixers::{PANNED, inverse_of, mixed, noises, segments, voices};

    #[test]
    fn the_true_unmixing_has_the_least_for_voices_and_for_white_noises() {
        let truth = inverse_of(&PANNED).rows;
        let rotated = DMatrix::from_row_slice(2, 2, &[1.0, 1.0, -1.0, 1.0])
            * DMatrix::from_row_slice(2, 2, &[1.0, -0.6, -0.5, 1.0]);
        for sources in [voices(2, 3), noises(3, |x| x)] {
            let mut sums = [0.0; 4];
            for segment in segments(&mixed(&sources, &PANNED)) {
                let costs = dependence(&segment, &[&truth, &(&truth * -7.0), &rotated, &DMatrix::identity(2, 2)]);
                sums.iter_mut().zip(costs).for_each(|(sum, cost)| *sum += cost);
            }
            assert!((sums[0] - sums[1]).abs() < 1e-6 && sums[0] + 1.0 < sums[2].min(sums[3]), "{sums:?}");
        }
    }
}
