//! Settles what ICA leaves open: which output a source has, and its level and polarity there.

use nalgebra::{DMatrix, DVector};

use crate::learn::{statistics::cells::Activity, unmixing::Unmixing};
use crate::numerics::best_assignment;

/// The segments in which a source must be heard to outrank noise, and to be given its output for good.
const PRESENT: usize = 2;
const SETTLED: usize = 8;
/// The places remembered of each output's source, so that it is recognised when a fault is over or a move is undone.
const PLACES: usize = 4;
/// The squared cosine above which a direction is the latest place, better measured.
const SAME_PLACE: f64 = 0.98;
/// What a match with an earlier place counts, against one with the latest.
const EARLIER_PLACE: f64 = 0.85;
/// What the likeness of the spectra counts. It decides when sources have all moved, but yields to an exact place.
const VOICE_WEIGHT: f64 = 2.0;
/// What it counts that a source is nearest an output's microphone, once that output has had a source.
const OWN_MICROPHONE: f64 = 0.3;
/// What it counts to stay on a free output, so that a source midway between two microphones does not hop between them.
/// A hundredth of it breaks a tie in favour of the first output.
const STAYING: f64 = 0.05;
/// The share of a new spectrum in the one that is remembered.
const VOICE_UPDATE: f64 = 0.1;
/// A microphone sets a source's level unless another one hears it this many times louder.
const LOUDER: f64 = 2.5;

/// What is known of the source on one output.
#[derive(Clone, Default)]
struct Track {
    /// Unit mixing columns, latest first. Empty while the output is free.
    places: Vec<DVector<f64>>,
    /// The amplitude in each band, at unit length.
    voice: Option<DVector<f64>>,
    /// The microphone that it keeps, once it has this output for good.
    microphone: Option<usize>,
    /// The microphone at which the output is given now.
    reference: Option<usize>,
    /// The unit mixing column of a source that is on this output, but has not been given it for good.
    tentative: Option<DVector<f64>>,
}

#[derive(Clone)]
pub struct Permutation {
    tracks: Vec<Track>,
}

impl Permutation {
    pub fn new(outputs: usize) -> Self {
        Self { tracks: vec![Track::default(); outputs] }
    }

    /// A permutation that keeps the order of `filter`'s outputs.
    pub fn following(filter: &DMatrix<f64>) -> Self {
        let inverse =
            filter.clone().try_svd(true, true, f64::EPSILON, 1000).and_then(|svd| svd.pseudo_inverse(1e-9).ok());
        let track = |k: usize| {
            let column = inverse.as_ref().map(|inverse| inverse.column(k));
            let place = column.and_then(|column| column.try_normalize(0.0));
            // An output is its source as heard at a microphone, so its column is 1 there.
            let microphone = column.map(|column| column.add_scalar(-1.0).iamin());
            // A row that passes one microphone through says nothing about its source.
            let is_plain = filter.row(k).iter().filter(|&&gain| gain != 0.0).count() < 2;
            if is_plain {
                Track::default()
            } else {
                Track { places: place.into_iter().collect(), microphone, reference: microphone, ..Track::default() }
            }
        };
        Self { tracks: (0..filter.nrows()).map(track).collect() }
    }

    /// The microphone at which an output's source is given.
    pub fn microphone(&self, output: usize) -> usize {
        self.tracks[output].reference.unwrap_or(output)
    }

    /// The filter that puts each source on its output, as one microphone hears it, and the permutation once that is in use.
    pub fn arrange(&self, unmixing: &Unmixing, activity: &Activity) -> (DMatrix<f64>, Self) {
        let (outputs, sources, directions) = (self.tracks.len(), unmixing.rows.nrows(), unmixing.directions());
        let voice = |j: usize| activity.spectra.column(j).map(|power| power.max(0.0).sqrt()).try_normalize(0.0);
        let voices: Vec<_> = (0..sources).map(voice).collect();
        let counts: Vec<_> = (0..sources).map(|j| activity.count(j)).collect();
        let score = |k: usize, j: usize| {
            let Some(&count) = counts.get(j) else { return 0.0 };
            let affinity = self.affinity(k, &directions.column(j).into(), voices[j].as_ref());
            let loudness = (activity.spectra.column(j).sum() / activity.spectra.sum()).sqrt();
            if count >= PRESENT { 4.0 + affinity + 0.5 * loudness } else { 0.01 * (1.0 + affinity) }
        };
        let (mut filter, mut next) = (DMatrix::zeros(outputs, unmixing.rows.ncols()), self.clone());
        for (k, j) in best_assignment(outputs, sources.max(outputs), score).into_iter().enumerate() {
            if j >= sources {
                continue;
            }
            let (track, direction) = (&mut next.tracks[k], directions.column(j).into_owned());
            let mut choices = track.microphone.into_iter().chain([k]);
            let microphone =
                choices.find(|&m| LOUDER * direction[m].abs() >= direction.amax()).unwrap_or(direction.iamax());
            filter.set_row(k, &(unmixing.rows.row(j) * unmixing.columns[(microphone, j)]));
            track.reference = Some(microphone);
            track.tentative = (counts[j] >= PRESENT).then(|| direction.clone());
            if counts[j] >= SETTLED {
                track.places.retain(|place| place.dot(&direction).powi(2) < SAME_PLACE);
                track.places.insert(0, direction);
                track.places.truncate(PLACES);
                track.microphone = Some(microphone);
                track.voice = match (&track.voice, &voices[j]) {
                    (Some(old), Some(new)) => Some(old.lerp(new, VOICE_UPDATE).normalize()),
                    (old, new) => old.clone().or(new.clone()),
                };
            }
        }
        (filter, next)
    }

    /// How well a source suits output `k`: up to 1 if the output is free and its microphone hears nothing else, and
    /// about 1.5 if the source is where that output's was.
    fn affinity(&self, k: usize, direction: &DVector<f64>, voice: Option<&DVector<f64>>) -> f64 {
        let track = &self.tracks[k];
        let nearness = |(age, place): (usize, &DVector<f64>)| {
            let cosine = place.dot(direction).powi(2);
            // The logarithm tells apart sources that are nearly parallel.
            (0.5 * cosine - (1.0 - cosine).max(1e-4).log10() / 4.0) * if age == 0 { 1.0 } else { EARLIER_PLACE }
        };
        let Some(nearest) = track.places.iter().enumerate().map(nearness).reduce(f64::max) else {
            let stays = track.tentative.as_ref().map_or(0.0, |tentative| tentative.dot(direction).powi(2));
            return direction[k].powi(2) + STAYING * (stays - k as f64 / 100.0);
        };
        let likeness = |track: &Track| Some(track.voice.as_ref()?.dot(voice?));
        let all: Vec<f64> = self.tracks.iter().filter_map(likeness).collect();
        let place = nearest + OWN_MICROPHONE * direction[k].powi(2);
        place + likeness(track).map_or(0.0, |own| VOICE_WEIGHT * (own - all.iter().sum::<f64>() / all.len() as f64))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::learn::fixtures::mixers::{PANNED, inverse_of};

    /// What each output has of each source once `permutation` has arranged the inverse of `mixing`.
    fn arranged(permutation: &Permutation, mixing: &[f32; 4]) -> DMatrix<f64> {
        let activity = Activity { heard: vec![3; SETTLED], spectra: DMatrix::from_element(4, 2, 1.0) };
        permutation.arrange(&inverse_of(mixing), &activity).0 * DMatrix::from_row_slice(2, 2, mixing).map(f64::from)
    }

    #[test]
    fn a_source_goes_to_its_own_microphone_at_its_level_and_polarity_there() {
        let found = arranged(&Permutation::new(2), &[0.6, -2.0, 1.5, 0.5]);
        assert!((&found - DMatrix::from_row_slice(2, 2, &[0.0, -2.0, 1.5, 0.0])).amax() < 1e-6, "{found}");
    }

    #[test]
    fn the_order_of_a_filter_is_kept() {
        let swapped = arranged(&Permutation::new(2), &PANNED) * inverse_of(&PANNED).rows.select_rows(&[1, 0]);
        let found = arranged(&Permutation::following(&swapped), &PANNED);
        assert!(found.diagonal().amax() < 1e-6 && found[(0, 1)] > 0.5 && found[(1, 0)] > 0.4, "{found}");
    }
}
