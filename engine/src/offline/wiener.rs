//! The Wiener stage for a finished recording: long, symmetric windows, and each talker where they were at the time.

use std::sync::Arc;

use crate::{
    config::Config,
    learn::{estimators::mixture::Mixture, statistics::frames::Frame, talkers::Talkers},
    model::Spatial,
    numerics::spectrum::{self, fast_size},
    processor::wiener::{Corrector, Settings, WienerModel},
};

/// The windows that cover each sample.
const OVERLAP: usize = 4;
/// The short frames, 4 s, for which a model holds; what the next such piece counts for in it; and what all do.
const PIECE_FRAMES: usize = 64;
const PIECE_DECAY: f32 = 0.5;
const WHOLE_WEIGHT: f32 = 0.03;

/// The spatial models of a stretch of the recording.
pub struct Timeline {
    /// Each model, from the frame at which it begins to hold. There is at least one.
    models: Arc<[(usize, Spatial)]>,
    /// The tracks that have a FIR of their own.
    unmixed: Vec<usize>,
}

impl Timeline {
    /// For the frames of `talkers`, which are `hop` apart and to which `mixture` has been fitted.
    pub fn new(talkers: &Talkers, mixture: &mut Mixture, hop: usize) -> Option<Self> {
        let pieces = mixture.local(&talkers.frames, &talkers.noise.balance, PIECE_FRAMES, [PIECE_DECAY, WHOLE_WEIGHT]);
        let model = |(covariances, frames): (Vec<_>, &[Frame])| {
            let mut model = talkers.spatial(|_| false);
            let covariances = talkers.for_wiener(covariances, frames[0].number + PIECE_FRAMES * 3 / 2);
            model.talkers.iter_mut().zip(covariances).for_each(|(talker, covariance)| talker.covariance = covariance);
            (frames[0].number * hop, model)
        };
        let models: Vec<_> = pieces.into_iter().zip(talkers.frames.chunks(PIECE_FRAMES)).map(model).collect();
        (!models.is_empty()).then_some(Self { models: models.into(), unmixed: Vec::new() })
    }

    pub fn with_unmixed(&self, unmixed: &[usize]) -> Self {
        Self { models: self.models.clone(), unmixed: unmixed.to_vec() }
    }

    /// Corrects the FIR's `tracks`, which begin at the frame `start` as the `microphones` do. A window's length at each
    /// end is only partly corrected.
    pub fn correct(&self, config: &Config, start: isize, microphones: &[Vec<f32>], tracks: &mut [Vec<f32>]) {
        let size = fast_size(Settings::OFFLINE.window_ms * config.rate as usize / 1000);
        let mut corrector = Corrector::new(config, Settings::OFFLINE, [size, size, size / OVERLAP]);
        let linear = tracks.to_vec();
        let mean = |signal: &Vec<f32>| spectrum::sum(signal) / signal.len() as f32;
        let offsets: Vec<f32> = microphones.iter().chain(&linear).map(mean).collect();
        let mut held: Option<(usize, WienerModel)> = None;
        for at in (0..linear[0].len().saturating_sub(size)).step_by(size / OVERLAP) {
            let middle = start + (at + size / 2) as isize;
            let index = self.models.partition_point(|(begins, _)| *begins as isize <= middle).saturating_sub(1);
            held.take_if(|(held, _)| *held != index);
            let (_, model) = held.get_or_insert_with(|| {
                let model = WienerModel::with_size(&self.models[index].1, size, config.rate);
                (index, model.with_unmixed(&self.unmixed))
            });
            let mut signals =
                microphones.iter().chain(&linear).map(|signal| &signal[at..]).zip(offsets.iter().copied());
            corrector.listen(signals.by_ref().take(microphones.len()));
            corrector.correct(model, signals, tracks.iter_mut().map(|track| &mut track[at..]));
        }
    }
}
