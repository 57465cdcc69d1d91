//! Whether an output is better than its microphone, judged without the truth.
//!
//! An output y is its microphone x less a removed part r. If the row is right, y is one source and r the others, so the
//! two are incoherent in every band. Bleed that is left in y is coherent with r, and so is any of the source that went
//! into r. Either way the error is the coherent part of the weaker signal: |S_yr|² / max(S_yy, S_rr).
//!
//! The part of it that is in quadrature comes from delays, which no gains undo. It is weighed against y too, since the
//! difference of two close microphones takes out nearly everything, and what it keeps is no source.

use std::sync::Arc;

use nalgebra::{DMatrix, DVector};

use super::segments::Segment;

/// To remove less than this share of all the channels' power is to remove nothing.
const INAUDIBLE_SHARE: f64 = 1e-7;
/// What an error in quadrature counts for. A room's errors change sign within a band, so most of them go unseen.
const QUADRATURE_WEIGHT: f64 = 6.0;
/// An output counts as at least this share of what it removes, so that chance in an empty one is no error.
const LEAST_KEPT_SHARE: f64 = 0.003;

/// In a band, power below this share of what the row usually removes there is no bleed, and is not compared.
const NOISE_SHARE: f64 = 0.03;

/// Powers in a segment.
#[derive(Clone, Copy, Debug)]
pub struct Bleed {
    /// Of the error, and of its part in quadrature.
    left: f64,
    quadrature: f64,
    /// Below which nothing is audible.
    floor: f64,
    /// Of y.
    kept: f64,
    /// Of r.
    pub removed: f64,
}

impl Bleed {
    /// Measures the output `row`ᵀx, which is at the level of `microphone`, on at least two segments.
    ///
    /// Squares are taken across pairs of segments, so that chance averages out. If the input `may_be_room`, whose errors
    /// change with the sound, the pairs are successive and it takes the one with the median error, by removed power.
    ///
    /// A mixer's errors are in phase, and stay. So it takes the real part, and the mean over all pairs: two instruments
    /// on one note are coherent while it lasts, but at a phase that turns, and differs from note to note.
    pub fn of(row: &DVector<f64>, microphone: usize, segments: &[Arc<Segment>], may_be_room: bool) -> Self {
        let rest = removal(row, microphone);
        let amplitudes = |segment: &Arc<Segment>| {
            let of = |row| segment.cross_spectrum(row, row).map(|power| power.re.max(f64::MIN_POSITIVE).sqrt());
            let (kept, removed) = (of(row), of(&rest));
            (segment.cross_spectrum(row, &rest).zip_map(&kept.sup(&removed), |s, most| s / most), kept, removed)
        };
        if !may_be_room {
            let all: Vec<_> = segments.iter().map(amplitudes).collect();
            let floor = INAUDIBLE_SHARE * segments.iter().map(|segment| segment.power).sum::<f64>() / all.len() as f64;
            return Self {
                left: mean_product(all.iter().map(|(errors, ..)| errors.map(|error| error.re))),
                quadrature: 0.0,
                floor,
                kept: mean_product(all.iter().map(|(_, kept, _)| kept.clone())),
                removed: mean_product(all.iter().map(|(.., removed)| removed.clone())) + floor,
            };
        }
        let of_pair = |pair: &[Arc<Segment>]| {
            let ((errors, kept, removed), later) = (amplitudes(&pair[0]), amplitudes(&pair[1]));
            let floor = INAUDIBLE_SHARE * pair[1].power;
            Self {
                left: errors.dotc(&later.0).re,
                floor,
                quadrature: errors.iter().zip(&later.0).map(|(a, b)| a.im * b.im).sum::<f64>().abs(),
                kept: kept.dot(&later.1),
                removed: removed.dot(&later.2) + floor,
            }
        };
        let mut pairs: Vec<_> = segments.chunks_exact(2).map(of_pair).collect();
        pairs.sort_by(|a, b| a.error().total_cmp(&b.error()));
        let mut half = pairs.iter().map(|pair| pair.removed).sum::<f64>() / 2.0;
        let median = pairs.iter().position(|pair| {
            half -= pair.removed;
            half <= 0.0
        });
        pairs[median.unwrap_or(0)]
    }

    /// The same error, against at least the powers that the row has in a segment of the `usual` covariance. While the
    /// other sources pause, there is only noise to remove.
    pub fn against_usual(self, row: &DVector<f64>, microphone: usize, usual: &DMatrix<f64>) -> Self {
        let power = |row: &DVector<f64>| row.dot(&(usual * row));
        Self { kept: self.kept.max(power(row)), removed: self.removed.max(power(&removal(row, microphone))), ..self }
    }

    /// The error as a share of what is removed: 0 for a perfect row, and 1 for one that is no better than the microphone.
    pub fn error(&self) -> f64 {
        let weaker = self.removed.min(self.kept + LEAST_KEPT_SHARE * self.removed);
        ((self.left.abs() + self.floor) / self.removed + QUADRATURE_WEIGHT * self.quadrature / weaker).min(1.0)
    }
}

/// The mean logarithm of the output's power over its microphone's, in each segment and band. Faint bleed shows only
/// where the source pauses, and there a row that adds more of it than it removes makes this positive.
pub fn power_rise(row: &DVector<f64>, microphone: usize, segments: &[Arc<Segment>], usual: &DMatrix<f64>) -> f64 {
    let (rest, bands) = (removal(row, microphone), segments[0].band_powers.len() as f64);
    let floor = (NOISE_SHARE * rest.dot(&(usual * &rest)) + INAUDIBLE_SHARE * usual.trace()) / bands;
    let level = |row: &DVector<f64>| -> f64 {
        let of = |segment: &Arc<Segment>| {
            segment.cross_spectrum(row, row).map(|power| (power.re.max(0.0) + floor).ln()).mean()
        };
        segments.iter().map(of).sum()
    };
    (level(row) - level(&(row + &rest))) / segments.len() as f64
}

/// The mean of aᵀb over all pairs of different vectors, of which there must be at least two.
fn mean_product(mut vectors: impl ExactSizeIterator<Item = DVector<f64>>) -> f64 {
    let pairs = vectors.len() * (vectors.len() - 1) / 2;
    let (mut earlier, mut sum) = (vectors.next().unwrap_or_default(), 0.0);
    for vector in vectors {
        sum += vector.dot(&earlier);
        earlier += vector;
    }
    sum / pairs as f64
}

/// The row that gives what `row` takes out of `microphone`.
fn removal(row: &DVector<f64>, microphone: usize) -> DVector<f64> {
    DVector::from_fn(row.len(), |m, _| f64::from(m == microphone) - row[m])
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::learn::fixtures::mixers::{PANNED, mixed, room, segments, voices};

    #[test]
    fn the_error_grows_with_the_bleed_that_is_left() {
        let segments = segments(&mixed(&voices(2, 6), &PANNED));
        // The first microphone less a share of the second voice in it, which is 0.6 (x₂ − 0.5 x₁) / 0.7.
        let error = |share: f64| {
            Bleed::of(&DVector::from_vec(vec![1.0 + share * 3.0 / 7.0, -share * 6.0 / 7.0]), 0, &segments, false)
                .error()
        };
        let errors = [1.0, 0.7, 0.0, -1.0].map(error);
        assert!(
            errors[0] < 0.01 && (0.05..0.3).contains(&errors[1]) && errors[2] == 1.0 && errors[3] > 0.5,
            "{errors:?}"
        );
    }

    #[test]
    fn the_difference_of_two_microphones_in_a_room_is_no_source() {
        let error = Bleed::of(&DVector::from_vec(vec![0.5, -0.5]), 0, &segments(&room(6)), true).error();
        assert!(error > 0.1, "{error}");
    }
}
