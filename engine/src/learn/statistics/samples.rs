//! The samples of the history, for methods that rest on moments, which one bang would outweigh.

use std::sync::Arc;

use nalgebra::DMatrix;

use super::segments::{Segment, loud_level};
use crate::batch::update::eigen;
use crate::learn::unmixing::{FAINTEST_SHARE, NOISE_SHARE, Unmixing};
use crate::numerics::table::upper_pairs;

/// A segment with this many times the power of a loud one is a bang, unless one source has this share of it.
const BANG: f64 = 30.0;
const LONE_SHARE: f64 = 0.95;
/// A frame that is this many deviations out in two outputs at once fits no source.
const OUTLIER_DEVIATIONS: f64 = 10.0;
/// Nor does a segment in which two outputs have this correlation, while they are above their mean power.
const OUTLIER_CORRELATION: f64 = 0.7;

/// The segments without bangs, clipping and dropouts, unless most have them. `guide` is a fair unmixing of them.
pub fn without_outliers<'a>(segments: &'a [Arc<Segment>], guide: &Unmixing) -> Vec<&'a Segment> {
    let level = loud_level(segments);
    let mut kept: Vec<&Segment> = segments.iter().map(Arc::as_ref).collect();
    let keep_if = |kept: &mut Vec<&Segment>, is_sound: &dyn Fn(&Segment) -> bool| {
        let sound: Vec<_> = kept.iter().copied().filter(|segment| is_sound(segment)).collect();
        if 2 * sound.len() > kept.len() {
            *kept = sound;
        }
    };
    let audible = guide.audible_rows();
    keep_if(&mut kept, &|segment| {
        let powers = || (&audible * segment.covariance() * audible.transpose()).diagonal();
        segment.power <= BANG * level || powers().max() > LONE_SHARE * powers().sum()
    });
    keep_if(&mut kept, &|segment| !segment.extremes().is_flat);
    let (w, transposed) = (&guide.rows, guide.rows.transpose());
    let deviations = (w * covariance(&kept) * &transposed).diagonal().map(f64::sqrt);
    keep_if(&mut kept, &|segment| {
        let (peak, y) =
            ((w * &segment.extremes().peak).component_div(&deviations), w * segment.covariance() * &transposed);
        !upper_pairs(w.nrows()).filter(|(k, l)| k != l).any(|(k, l)| {
            let bound = (OUTLIER_CORRELATION * (y[(k, k)] * y[(l, l)]).sqrt()).max(2.0 * deviations[k] * deviations[l]);
            y[(k, l)].abs() > bound || peak[k].abs().min(peak[l].abs()) > OUTLIER_DEVIATIONS
        })
    });
    kept
}

/// E{x xᵀ}.
pub fn covariance(segments: &[&Segment]) -> DMatrix<f64> {
    segments[1..].iter().fold(segments[0].covariance().clone(), |sum, segment| sum + segment.covariance())
        / segments.len() as f64
}

/// The samples end to end, a column per channel.
pub fn joined(segments: &[&Segment]) -> DMatrix<f32> {
    let (frames, channels) = segments[0].samples.shape();
    let mut samples = Vec::with_capacity(frames * segments.len() * channels);
    for channel in 0..channels {
        segments.iter().for_each(|segment| samples.extend_from_slice(segment.samples.column(channel).as_slice()));
    }
    DMatrix::from_vec(frames * segments.len(), channels, samples)
}

/// How many principal components hold sources, up to `most`, given that `known` sources have been heard. Sphering the
/// others would raise the microphones' noise to the level of a source, and with it whoever speaks there next.
pub fn components(covariance: &DMatrix<f64>, known: usize, most: usize) -> usize {
    let powers = eigen(covariance.clone()).0;
    let above = |share: f64| powers.iter().filter(|&&power| power > share * powers[0]).count();
    above(NOISE_SHARE).max(known.min(above(FAINTEST_SHARE))).clamp(1, most)
}

#[cfg(test)]
mod tests {
    use nalgebra::DVector;

    use super::*;
    use crate::learn::fixtures::mixers::{PANNED, inverse_of, mixed, segments, voices};

    #[test]
    fn the_segment_with_a_click_is_left_out() {
        let mut scene = mixed(&voices(2, 4), &PANNED);
        scene.mixture[2 * 10_500] = 20.0;
        let segments = segments(&scene);
        let kept = without_outliers(&segments, &inverse_of(&PANNED));
        assert!(kept.len() > segments.len() - 4 && kept.iter().all(|segment| segment.start != segments[10].start));
    }

    #[test]
    fn a_faint_component_counts_only_if_a_source_was_heard_there() {
        let covariance = DMatrix::from_diagonal(&DVector::from_vec(vec![1.0, 1e-4, 1e-9]));
        assert_eq!([0, 2, 3].map(|known| components(&covariance, known, 3)), [1, 2, 2]);
    }
}
