//! The stage after the FIR.

use super::layout::TICK;
use crate::{Config, model::Spatial};

/// A [`Spatial`] in the form that the callback reads.
pub(super) struct WienerModel;

impl WienerModel {
    /// This may allocate, so it is not for a callback.
    pub fn new(_config: &Config, _spatial: &Spatial) -> Self {
        Self
    }
}

/// Delays the tracks by two hops. There is none in a run whose hop is zero.
pub(super) struct Wiener {
    /// A ring per track.
    delayed: Vec<Vec<f32>>,
    oldest: usize,
}

impl Wiener {
    pub fn new(config: &Config) -> Self {
        Self { delayed: vec![vec![0.0; 2 * config.wiener_hop_frames()]; config.sources], oldest: 0 }
    }

    /// Forgets the audio so far, without allocating.
    pub fn reset(&mut self) {
        self.delayed.iter_mut().for_each(|ring| ring.fill(0.0));
    }

    /// Takes the first `frames` of the finite, undelayed microphones and of the FIR's outputs, which it replaces.
    ///
    /// The model changes only at a multiple of [`TICK`] frames. Without one, the tracks are only delayed.
    pub fn process(
        &mut self,
        _model: Option<&WienerModel>,
        _microphones: &[[f32; TICK]],
        tracks: &mut [[f32; TICK]],
        frames: usize,
    ) {
        for frame in 0..frames {
            for (track, ring) in tracks.iter_mut().zip(&mut self.delayed) {
                std::mem::swap(&mut track[frame], &mut ring[self.oldest]);
            }
            self.oldest = (self.oldest + 1) % self.delayed[0].len();
        }
    }
}
