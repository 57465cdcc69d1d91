//! What is predicted and taken out of the microphones before they are separated.

use super::{Filter, Fir, budget};
use crate::{config::Config, numerics::convolve};

/// The linear predictions that are subtracted from the microphones, in this order. One that does not help is absent.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Prediction {
    pub echo: Option<EchoPath>,
    /// From the microphones, less the echo, to their own late reverberation.
    pub reverberation: Option<Fir>,
}

/// The way from the playback channels to the microphones: a delay, and then FIRs.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct EchoPath {
    pub delay: Delay,
    pub fir: Fir,
}

/// A delay that changes steadily, since the loudspeaker and the microphone may each have a clock of their own.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Delay {
    pub frames: f64,
    /// What it grows by with each frame.
    pub drift: f64,
}

impl Delay {
    /// What it is so many `frames` later.
    pub fn after(self, frames: f64) -> Self {
        Self { frames: self.frames + self.drift * frames, ..self }
    }
}

impl Prediction {
    pub fn is_finite(&self) -> bool {
        self.echo.iter().map(|path| &path.fir).chain(&self.reverberation).all(Fir::is_finite)
    }

    /// Whether a run with these settings has the channels and the room for it.
    pub fn suits(&self, config: &Config) -> bool {
        let fits = |fir: &Fir, inputs, taps| {
            (fir.sources(), fir.channels()) == (config.channels, inputs) && fir.taps() <= taps
        };
        self.echo.as_ref().is_none_or(|path| fits(&path.fir, config.playback, budget::echo_taps(config.rate)))
            && (self.reverberation.as_ref())
                .is_none_or(|fir| config.dereverb && fits(fir, config.channels, budget::reverberation_taps(config)))
    }

    /// H (I − G): the one filter that takes out the reverberation G, and then applies `unmixing` H.
    pub fn folded_into(&self, unmixing: Fir) -> Fir {
        let Some(late) = &self.reverberation else { return unmixing };
        let (sources, channels) = (unmixing.sources(), unmixing.channels());
        let mut folded = Fir::zeros(sources, channels, unmixing.taps() + late.taps() - 1);
        for (source, channel) in unmixing.entries() {
            let response = folded.response_mut(source, channel);
            response[..unmixing.taps()].copy_from_slice(unmixing.response(source, channel));
            for between in 0..channels {
                let part = convolve(unmixing.response(source, between), late.response(between, channel));
                response.iter_mut().zip(part).for_each(|(tap, part)| *tap -= part);
            }
        }
        folded
    }
}

/// A filter for microphones from which the echo of the playback, late reverberation or both are first taken out.
#[derive(Clone, Debug, PartialEq)]
pub struct Cleaned {
    pub(crate) prediction: Prediction,
    /// It is never [`Filter::Cleaned`].
    pub(crate) unmixing: Filter,
}

impl Cleaned {
    /// The playback channels whose echo it takes out.
    pub fn playback(&self) -> usize {
        self.prediction.echo.as_ref().map_or(0, |path| path.fir.channels())
    }

    /// Whether it takes out late reverberation.
    pub fn dereverberates(&self) -> bool {
        self.prediction.reverberation.is_some()
    }
}
