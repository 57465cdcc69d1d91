//! Linear prediction of the microphones, from the playback and from their own delayed past.
//!
//! ```text
//! signals ─► spectra ─► regression ─► predictor ─► loudspeaker, or the room ─► prediction
//! ```
//!
//! Both are one problem. What is to remain is a voice, whose power differs in every frame and bin, and the likeliest
//! filter minimises the residual's power weighted by the inverse of that (Nakatani 2010). The moments when the voice
//! rests count the most, so there is no need to detect double-talk.

mod clock;
mod finder;
mod kernels;
mod loudspeaker;
pub(crate) mod offline;
mod predictor;
mod regression;
mod shape;
mod signals;
mod spectra;
#[cfg(test)]
mod tests;

use loudspeaker::Loudspeaker;
use predictor::Predictor;
use shape::{BLOCK_HOPS, Shape};
use signals::Signals;

use crate::{
    config::Config,
    model::{Fir, Prediction, budget::prediction_hop},
};

/// Learns a [`Prediction`] as the sound comes. It is deterministic.
pub(crate) struct Estimator {
    config: Config,
    loudspeaker: Option<Loudspeaker>,
    /// With the recent microphones, less the echo.
    room: Option<(Predictor, Signals)>,
}

impl Estimator {
    /// One that keeps to `first` until it has had time to do better.
    pub fn new(config: &Config, first: &Prediction) -> Self {
        let loudspeaker = (config.playback > 0).then(|| Loudspeaker::new(config, first.echo.clone()));
        let mut estimator = Self { config: config.clone(), loudspeaker, room: None };
        estimator.dereverberate(config, first.reverberation.clone());
        estimator
    }

    /// Starts afresh on the reverberation, or stops, as the settings say.
    pub fn dereverberate(&mut self, config: &Config, first: Option<Fir>) {
        let shape = Shape::of_room(config);
        let past = Signals::zeros(config.channels, shape.past_frames() + shape.trial_frames());
        self.room = config.dereverb.then(|| (Predictor::new(&shape, first), past));
    }

    pub fn block_frames(&self) -> usize {
        BLOCK_HOPS * prediction_hop(self.config.rate)
    }

    /// Whether the microphones hold an echo of the playback that is not yet taken out.
    pub fn is_finding_echo(&self) -> bool {
        self.loudspeaker.as_ref().is_some_and(Loudspeaker::is_finding_echo)
    }

    /// Observes one block of interleaved, finite input frames. The echo's delay is that at the block's end.
    pub fn learn(&mut self, block: &[f32]) -> Prediction {
        let (mut microphones, playback) =
            Signals::deinterleaved(block, self.config.inputs()).split(self.config.channels);
        if let Some(loudspeaker) = &mut self.loudspeaker {
            microphones = loudspeaker.learn(microphones, &playback);
        }
        if let Some((predictor, past)) = &mut self.room {
            past.slide(&microphones);
            if let Some(trial) = predictor.try_on(past, &past.last(predictor.shape.trial_frames())) {
                predictor.judge(&trial);
                predictor.learn(trial);
            }
        }
        Prediction {
            echo: self.loudspeaker.as_ref().and_then(Loudspeaker::path),
            reverberation: self.room.as_ref().and_then(|(predictor, _)| predictor.helpful().cloned()),
        }
    }

    /// Notes that the next block does not follow on from the last.
    pub fn skip(&mut self) {
        self.loudspeaker.iter_mut().for_each(Loudspeaker::skip);
        self.room.iter_mut().for_each(|(predictor, _)| predictor.skip());
    }
}
