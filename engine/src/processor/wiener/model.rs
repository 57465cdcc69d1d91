//! A spatial model over the bins of the Wiener stage's own transform.

use super::transform::Transform;
use crate::{
    model::{Spatial, TwoStage, spatial::Track},
    numerics::{Covariances, Precisions, hermitian::TINY, lanes::Lanes, solo::Solo, spectrum::LANES},
};

/// The loading of the covariances. The likelihoods need more, since a head has moved on since it was learnt.
const LIKELIHOOD_LOADING: f32 = 0.01;
const FILTER_LOADING: f32 = 1e-3;
/// The factor on the noise in the filter, since its quietest moments are quieter than its mean.
const NOISE_MARGIN: f32 = 1.4;
/// The top of the band that tells who is speaking, in Hz.
const VOICE_HZ: f32 = 8000.0;

pub struct Source {
    pub covariance: Covariances,
    pub precisions: Precisions,
    /// By track, whether it is heard there.
    pub is_on: Vec<bool>,
    /// Its track, if it is a talker who has one.
    pub track: Option<usize>,
}

/// A [`Spatial`] in the form that the callback reads.
pub struct WienerModel {
    /// The talkers and then, while there are spare tracks, a stranger: whoever speaks from an unknown place.
    pub(super) sources: Vec<Source>,
    /// By group and track, the greatest power at its microphone of a talker who is not on it, over that at the others.
    pub(super) bleeds: Vec<Lanes>,
    pub(super) noise: Covariances,
    pub(super) noise_precisions: Precisions,
    pub(super) solo: Solo,
    pub(super) balance: Vec<f32>,
    pub(super) tracks: Vec<Track>,
    /// The groups in the band of a voice.
    pub(super) voiced: usize,
    /// Those in the band of the FIR.
    pub(super) unmixed: usize,
}

impl WienerModel {
    /// For a transform of `size` samples at `rate`. This allocates, so it is not for a callback.
    pub fn with_size(spatial: &Spatial, size: usize, rate: u32) -> Self {
        let (groups, bin_hz, balance) = (Transform::groups(size, rate), rate as f32 / size as f32, &spatial.balance);
        let spacing = bin_hz / spatial.bin_hz;
        let resampled =
            |of: &Covariances| of.clone().smoothed((spacing / 2.0).round() as usize).resampled(spacing, groups);
        let precisions = |of: &Covariances| of.clone().loaded(LIKELIHOOD_LOADING, balance).precisions(groups, balance);
        let source = |covariance: Covariances, is_on, track| Source {
            precisions: precisions(&covariance),
            covariance: covariance.loaded(FILTER_LOADING, balance).without_unused(balance, 0.0),
            is_on,
            track,
        };
        let (tracks, mut sources) = (0..spatial.tracks.len(), Vec::new());
        let mut bleeds = vec![Lanes::ZERO; groups * tracks.len()];
        for talker in &spatial.talkers {
            let is_on = tracks.clone().map(|track| talker.track == Some(track)).collect();
            let covariance = resampled(&talker.covariance);
            for track in tracks.clone().filter(|&track| talker.track != Some(track)) {
                let (reference, mut others) = (spatial.tracks[track].reference, balance.clone());
                others[reference] = 0.0;
                let ratios = covariance
                    .diagonal(reference)
                    .zip(covariance.traces(&others))
                    .map(|(own, rest)| own / (rest + TINY));
                bleeds[track..]
                    .iter_mut()
                    .step_by(tracks.len())
                    .zip(ratios)
                    .for_each(|(most, ratio)| *most = most.max(ratio));
            }
            sources.push(source(covariance, is_on, talker.track));
        }
        let is_spare: Vec<bool> = tracks.map(|track| sources.iter().all(|source| !source.is_on[track])).collect();
        if is_spare.contains(&true) {
            sources.push(source(Covariances::broad(balance, groups), is_spare, None));
        }
        let mut noise = resampled(&spatial.noise).without_unused(balance, 1.0);
        let noise_precisions = precisions(&noise);
        noise.scale(|_| Lanes::splat(NOISE_MARGIN));
        let voiced = ((VOICE_HZ / bin_hz) as usize).div_ceil(LANES).min(groups);
        let solo = Solo::new(spatial.talkers.iter().map(|talker| &talker.covariance), &spatial.noise, balance);
        Self {
            sources,
            bleeds,
            noise,
            solo,
            noise_precisions,
            balance: balance.clone(),
            tracks: spatial.tracks.clone(),
            voiced,
            unmixed: ((TwoStage::FIR_HZ / bin_hz) as usize).div_ceil(LANES).min(groups),
        }
    }

    /// With a FIR of their own on just these `tracks`.
    pub fn with_unmixed(mut self, tracks: &[usize]) -> Self {
        self.tracks.iter_mut().enumerate().for_each(|(number, track)| track.is_unmixed = tracks.contains(&number));
        self
    }
}
