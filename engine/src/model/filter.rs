//! What a learner hands over: gains, FIR filters, or FIR filters with a Wiener stage.

use std::fmt;

use nalgebra::DMatrix;
use serde::Serialize;

use super::{Cleaned, Fir, Prediction, Spatial};
use crate::numerics::spectrum::all_finite;

/// An unmixing filter, with a row per source and a column per microphone.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Filter {
    /// One gain per entry, applied to the input once that has been delayed by the run's delay.
    Gains(DMatrix<f32>),
    /// One causal FIR per entry, applied to the input as it arrives: the run's delay is in the taps.
    Fir(Fir),
    /// FIRs, and then a Wiener filter that changes from moment to moment with who is speaking.
    TwoStage(TwoStage),
    /// One of the others, after an echo or reverberation has been taken out. A learner neither gets nor gives this.
    Cleaned(Box<Cleaned>),
}

impl Filter {
    /// Passes the first `sources` microphones through. Any further outputs are silent.
    pub fn pass_through(sources: usize, channels: usize) -> Self {
        Self::Gains(DMatrix::identity(sources, channels))
    }

    /// What separates the microphones, without anything that is first taken out of them.
    pub fn unmixing(&self) -> &Self {
        if let Self::Cleaned(cleaned) = self { &cleaned.unmixing } else { self }
    }

    /// This unmixing, after `prediction`.
    pub(crate) fn after(self, prediction: Prediction) -> Self {
        match prediction == Prediction::default() {
            true => self,
            false => Self::Cleaned(Box::new(Cleaned { prediction, unmixing: self })),
        }
    }

    /// The reverse of [`Filter::after`].
    pub(crate) fn into_parts(self) -> (Prediction, Self) {
        match self {
            Self::Cleaned(cleaned) => (cleaned.prediction, cleaned.unmixing),
            unmixing => (Prediction::default(), unmixing),
        }
    }

    /// The number of outputs.
    pub fn sources(&self) -> usize {
        match self {
            Self::Gains(gains) => gains.nrows(),
            Self::Fir(fir) | Self::TwoStage(TwoStage { fir, .. }) => fir.sources(),
            Self::Cleaned(cleaned) => cleaned.unmixing.sources(),
        }
    }

    /// The number of microphones.
    pub fn channels(&self) -> usize {
        match self {
            Self::Gains(gains) => gains.ncols(),
            Self::Fir(fir) | Self::TwoStage(TwoStage { fir, .. }) => fir.channels(),
            Self::Cleaned(cleaned) => cleaned.unmixing.channels(),
        }
    }

    /// The length of each FIR of the unmixing, in frames; zero for gains.
    pub fn taps(&self) -> usize {
        match self {
            Self::Gains(_) => 0,
            Self::Fir(fir) | Self::TwoStage(TwoStage { fir, .. }) => fir.taps(),
            Self::Cleaned(cleaned) => cleaned.unmixing.taps(),
        }
    }

    /// The FIR of either kind of filter that has one, to be written.
    pub fn fir_mut(&mut self) -> Option<&mut Fir> {
        match self {
            Self::Gains(_) => None,
            Self::Fir(fir) | Self::TwoStage(TwoStage { fir, .. }) => Some(fir),
            Self::Cleaned(cleaned) => cleaned.unmixing.fir_mut(),
        }
    }

    /// What kind of filter this is.
    pub fn model(&self) -> Model {
        match self {
            Self::Gains(gains) if gains.is_identity(0.0) => Model::PassThrough,
            Self::Gains(_) => Model::Gains,
            Self::Fir(_) | Self::TwoStage(_) | Self::Cleaned(_) => Model::Fir,
        }
    }

    /// Whether more talkers have been heard than there are tracks, so that some must share one.
    pub fn has_more_talkers_than_tracks(&self) -> bool {
        matches!(self.unmixing(), Self::TwoStage(stages) if stages.spatial.is_crowded)
    }

    /// The filter whose output k is this one's output `order[k]`.
    pub fn reordered(&self, order: &[usize]) -> Self {
        match self {
            Self::Gains(gains) => Self::Gains(gains.select_rows(order)),
            Self::Fir(fir) => Self::Fir(fir.reordered(order)),
            Self::TwoStage(TwoStage { fir, fir_delay_frames, spatial }) => Self::TwoStage(TwoStage {
                fir: fir.reordered(order),
                fir_delay_frames: *fir_delay_frames,
                spatial: spatial.reordered(order),
            }),
            Self::Cleaned(cleaned) => cleaned.unmixing.reordered(order).after(cleaned.prediction.clone()),
        }
    }

    pub(crate) fn is_finite(&self) -> bool {
        match self {
            Self::Gains(gains) => all_finite(gains.as_slice()),
            Self::Fir(fir) => fir.is_finite(),
            Self::TwoStage(stages) => stages.fir.is_finite() && stages.spatial.is_finite(),
            Self::Cleaned(cleaned) => cleaned.prediction.is_finite() && cleaned.unmixing.is_finite(),
        }
    }
}

impl TwoStage {
    /// Above about this frequency, in Hz, a voice has next to no power, and the FIR leaves it to the Wiener stage.
    pub(crate) const FIR_HZ: f32 = 8000.0;
}

/// The kind of a [`Filter`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Model {
    /// The microphones as they are.
    #[default]
    PassThrough,
    /// A matrix of gains, for an instantaneous mixture.
    Gains,
    /// A matrix of FIR filters, with or without the Wiener stage, for a room.
    Fir,
}

impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::PassThrough => "pass-through",
            Self::Gains => "gains",
            Self::Fir => "fir",
        })
    }
}

/// A FIR and the Wiener stage after it, which share the run's delay.
#[derive(Clone, Debug, PartialEq)]
pub struct TwoStage {
    /// It has a row per track.
    pub(crate) fir: Fir,
    /// The delay in the FIR's taps. The Wiener stage takes the rest of the run's.
    pub(crate) fir_delay_frames: usize,
    pub(crate) spatial: Spatial,
}

impl TwoStage {
    /// The FIR alone, lagging by `delay_frames` in all, which must be no less than its own delay.
    pub(crate) fn linear(&self, delay_frames: usize) -> Fir {
        self.fir.delayed(delay_frames.saturating_sub(self.fir_delay_frames))
    }
}
