//! Where each talker is heard from: what the Wiener stage runs on, and what learning resumes from.

use crate::numerics::{
    Covariances,
    lanes::{self, Lanes},
    spectrum::all_finite,
};

/// The most talkers that a model holds beyond its tracks or its microphones: guests, and seats that have been left.
const SPARE_TALKERS: usize = 3;
/// Stands for no track in the stored form.
const NO_TRACK: f32 = -1.0;

/// The spatial model of a room. Its covariances all have the same bins, from 0 Hz up.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Spatial {
    /// The spacing of the bins.
    pub bin_hz: f32,
    /// For each microphone, the factor on its power that undoes its gain; zero for a channel that is not used.
    pub balance: Vec<f32>,
    /// Scaled so that white noise has its variance in each bin.
    pub noise: Covariances,
    pub talkers: Vec<Talker>,
    pub tracks: Vec<Track>,
    /// Whether talkers take turns on one track for want of another.
    pub is_crowded: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Talker {
    /// Of trace one, with the microphones in balance.
    pub covariance: Covariances,
    /// None for a sound that is left out for the sake of speech.
    pub track: Option<usize>,
    /// Its usual power at each microphone.
    pub powers: Vec<f32>,
    /// The frames of its sound that the covariance rests on.
    pub frames: f32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Track {
    /// The microphone at which its talkers are given.
    pub reference: usize,
    /// Whether its FIR does more than pass that microphone through.
    pub is_unmixed: bool,
}

impl Spatial {
    /// The most talkers in a model of these sizes.
    pub fn most_talkers(channels: usize, tracks: usize) -> usize {
        channels.max(tracks) + SPARE_TALKERS
    }

    /// A model of `talkers` for tests, each of them loudest at another microphone.
    #[cfg(test)]
    pub fn example(channels: usize, tracks: usize, talkers: usize, rate: u32) -> Self {
        let (balance, groups) = (vec![1.0; channels], 4);
        let talker = |index: usize| {
            let powers: Vec<f32> = (0..channels).map(|m| if m == index % channels { 1.0 } else { 0.01 }).collect();
            let inverses: Vec<f32> = powers.iter().map(|power| power.recip()).collect();
            let covariance = Covariances::broad(&inverses, groups).normalised(&balance);
            Talker { covariance, track: Some(index % tracks), powers, frames: 50.0 }
        };
        Self {
            bin_hz: rate as f32 / 128.0,
            noise: Covariances::broad(&vec![1e8; channels], groups),
            talkers: (0..talkers).map(talker).collect(),
            tracks: (0..tracks).map(|track| Track { reference: track % channels, is_unmixed: false }).collect(),
            is_crowded: talkers > tracks,
            balance,
        }
    }

    pub fn channels(&self) -> usize {
        self.balance.len()
    }

    pub fn tracks(&self) -> usize {
        self.tracks.len()
    }

    pub fn is_finite(&self) -> bool {
        let is_sound = |talker: &Talker| {
            all_finite(lanes::flat(&talker.covariance.values))
                && all_finite(&talker.powers)
                && talker.frames.is_finite()
        };
        all_finite(&self.balance) && all_finite(lanes::flat(&self.noise.values)) && self.talkers.iter().all(is_sound)
    }

    /// The model whose track k is this one's track `order[k]`.
    pub fn reordered(&self, order: &[usize]) -> Self {
        let mut model = Self { tracks: order.iter().map(|&track| self.tracks[track]).collect(), ..self.clone() };
        for talker in &mut model.talkers {
            talker.track = order.iter().position(|&track| Some(track) == talker.track);
        }
        model
    }

    /// Little-endian `f32`s, in the order that the manual gives.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut values =
            vec![self.bin_hz, self.noise.groups() as f32, self.talkers.len() as f32, self.is_crowded.into()];
        values.extend(self.tracks.iter().flat_map(|track| [track.reference as f32, track.is_unmixed.into()]));
        values.extend(&self.balance);
        values.extend(lanes::flat(&self.noise.values));
        for talker in &self.talkers {
            values.extend([talker.track.map_or(NO_TRACK, |track| track as f32), talker.frames]);
            values.extend(&talker.powers);
            values.extend(lanes::flat(&talker.covariance.values));
        }
        values.iter().flat_map(|value| value.to_le_bytes()).collect()
    }

    /// `None` if the bytes are not those of a model of these sizes.
    pub fn from_bytes(bytes: &[u8], channels: usize, tracks: usize, rate: u32) -> Option<Self> {
        let (values, []) = bytes.as_chunks() else { return None };
        let values: Vec<f32> = values.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect();
        let (&[bin_hz, groups, talkers, is_crowded], mut rest) = values.split_first_chunk()?;
        let below = |value: f32, bound: usize| (0.0..bound as f32).contains(&value).then_some(value as usize);
        let groups = below(groups, values.len()).filter(|&groups| groups > 0)?;
        let talkers = below(talkers, Self::most_talkers(channels, tracks) + 1)?;
        let mut take = |count: usize| rest.split_off(..count);
        let lanes = channels * channels * groups * Lanes::ZERO.0.len();
        let covariances = |values: &[f32]| Covariances {
            size: channels,
            values: values.as_chunks().0.iter().map(|&values| Lanes(values)).collect(),
        };

        let track = |pair: &[f32]| Some(Track { reference: below(pair[0], channels)?, is_unmixed: pair[1] != 0.0 });
        let mut model = Self {
            bin_hz,
            tracks: take(2 * tracks)?.chunks(2).map(track).collect::<Option<_>>()?,
            balance: take(channels)?.to_vec(),
            noise: covariances(take(lanes)?),
            talkers: Vec::new(),
            is_crowded: is_crowded != 0.0,
        };
        for _ in 0..talkers {
            let &[track, frames] = take(2)? else { return None };
            let track = if track == NO_TRACK { None } else { Some(below(track, tracks)?) };
            let powers = take(channels)?.to_vec();
            model.talkers.push(Talker { covariance: covariances(take(lanes)?), track, powers, frames });
        }
        let is_sane = (1.0..rate as f32).contains(&bin_hz) && model.balance.iter().all(|&weight| weight >= 0.0);
        (rest.is_empty() && is_sane && model.is_finite()).then_some(model)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_comes_back_from_its_bytes_and_damaged_bytes_are_refused() {
        let mut model = Spatial::example(3, 2, 4, 16_000);
        model.talkers[3].track = None;
        let bytes = model.to_bytes();
        assert_eq!(Spatial::from_bytes(&bytes, 3, 2, 16_000), Some(model));
        assert_eq!(Spatial::from_bytes(&bytes, 2, 2, 16_000), None);
        assert_eq!(Spatial::from_bytes(&bytes[..bytes.len() - 4], 3, 2, 16_000), None);
        for (place, value) in [(0, 0.0), (1, 1e30), (2, 99.0), (4, 3.0), (8, -1.0), (20, f32::NAN)] {
            let mut damaged = bytes.clone();
            damaged[4 * place..][..4].copy_from_slice(&f32::to_le_bytes(value));
            assert_eq!(Spatial::from_bytes(&damaged, 3, 2, 16_000), None, "{value} at {place}");
        }
    }

    #[test]
    fn talkers_follow_their_tracks_into_a_new_order() {
        let model = Spatial::example(3, 3, 3, 16_000).reordered(&[2, 0]);
        assert_eq!(model.talkers.iter().map(|talker| talker.track).collect::<Vec<_>>(), [Some(1), None, Some(0)]);
        assert_eq!(model.tracks[0].reference, 2);
    }
}
