//! A filter that is kept for another run.

mod format;
mod resample;

pub use format::LoadError;

use super::{Cleaned, Filter, Fir};
use crate::config::{Config, Method};

/// A filter with what it takes to use it again.
#[derive(Clone, Debug, PartialEq)]
pub struct SavedFilter {
    /// The gains, the causal FIRs, or both stages.
    pub filter: Filter,
    /// The sample rate of the run that made it, in Hz.
    pub rate: u32,
    /// The frames by which that run's output lagged its input.
    pub delay_frames: usize,
}

impl SavedFilter {
    /// Pairs a filter with the settings of the run that made it.
    pub fn new(config: &Config, filter: Filter) -> Self {
        Self { filter, rate: config.rate, delay_frames: config.delay_frames() }
    }

    /// The delay, in milliseconds.
    pub fn latency_ms(&self) -> f64 {
        self.delay_frames as f64 * 1000.0 / f64::from(self.rate)
    }

    /// Returns `config` with this filter's delay and number of sources, if the filter suits its other settings.
    /// A plain FIR has the whole delay, so it makes them [`Config::linear`], and a filter that dereverberates sets
    /// [`Config::dereverb`].
    pub fn adopt(&self, config: &Config) -> Result<Config, MismatchError> {
        let cleaned = if let Filter::Cleaned(cleaned) = &self.filter { Some(&**cleaned) } else { None };
        let playback = cleaned.map_or(0, Cleaned::playback);
        if self.filter.channels() != config.channels {
            Err(MismatchError::Channels { saved: self.filter.channels(), input: config.channels })
        } else if playback > 0 && playback != config.playback {
            Err(MismatchError::Playback { saved: playback, input: config.playback })
        } else if self.rate != config.rate {
            Err(MismatchError::Rate { saved: self.rate, input: config.rate })
        } else if self.filter.taps() > 0 && !config.method.uses_firs() {
            Err(MismatchError::Method(config.method))
        } else if self.filter.sources() > config.channels && (config.linear || !config.method.uses_firs()) {
            Err(MismatchError::Linear { sources: self.filter.sources(), channels: config.channels })
        } else {
            let linear = config.linear || matches!(self.filter.unmixing(), Filter::Fir(_));
            let dereverb = config.dereverb || cleaned.is_some_and(Cleaned::dereverberates);
            Ok(Config {
                sources: self.filter.sources(),
                latency_ms: self.latency_ms(),
                linear,
                dereverb,
                ..config.clone()
            })
        }
    }

    /// The filter as impulse responses, with the delay in them. Gains become one delayed tap each, and a Wiener
    /// stage, which has no fixed response, only its delay. They take out reverberation, but no echo of the playback.
    pub fn impulse_responses(&self) -> Fir {
        match &self.filter {
            Filter::Cleaned(cleaned) => cleaned.prediction.folded_into(self.unmixing().impulse_responses()),
            Filter::Fir(fir) => fir.clone(),
            Filter::TwoStage(stages) => stages.linear(self.delay_frames),
            Filter::Gains(gains) => {
                let mut fir = Fir::zeros(gains.nrows(), gains.ncols(), self.delay_frames + 1);
                for (source, channel) in fir.entries() {
                    fir.response_mut(source, channel)[self.delay_frames] = gains[(source, channel)];
                }
                fir
            }
        }
    }

    fn unmixing(&self) -> Self {
        Self { filter: self.filter.unmixing().clone(), ..*self }
    }
}

/// Why a saved filter does not suit a run.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum MismatchError {
    /// It was learnt with another number of microphones.
    #[error("it is for {saved} microphones, but the input has {input}; use the channels that it was learnt with")]
    Channels {
        /// The filter's microphones.
        saved: usize,
        /// The run's microphones.
        input: usize,
    },
    /// It takes out the echo of another number of playback channels.
    #[error("it takes out the echo of {saved} playback channels, but the run has {input}; name them with --playback")]
    Playback {
        /// The filter's playback channels.
        saved: usize,
        /// The run's playback channels.
        input: usize,
    },
    /// It was learnt at another sample rate.
    #[error("it is for {saved} Hz, but the input is at {input} Hz; use that rate, or learn a filter at this one")]
    Rate {
        /// The filter's rate, in Hz.
        saved: u32,
        /// The run's rate, in Hz.
        input: u32,
    },
    /// It holds FIRs, and the run's method takes only gains.
    #[error("it holds FIR filters, and the method {0} takes only gains; use auto or iva")]
    Method(Method),
    /// It has more sources than microphones, and the run has no Wiener stage.
    #[error(
        "it gives {sources} sources from {channels} microphones, which a linear filter cannot; use the method auto, with linear off"
    )]
    Linear {
        /// The filter's sources.
        sources: usize,
        /// The filter's microphones.
        channels: usize,
    },
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::{Spatial, TwoStage},
        pipeline::{Event, Setup, SetupError, Stream},
        processor::FilterError,
    };

    /// Two microphones, and a FIR that passes the first to every track.
    fn saved(sources: usize, talkers: usize) -> SavedFilter {
        let (config, mut fir) = (Config { sources, ..Config::new(2, 8000) }, Fir::zeros(sources, 2, 40));
        let fir_delay_frames = config.fir_delay_frames();
        (0..sources).for_each(|source| fir.response_mut(source, 0)[fir_delay_frames] = 1.0);
        let spatial = Spatial::example(2, sources, talkers, config.rate);
        SavedFilter::new(&config, Filter::TwoStage(TwoStage { fir, fir_delay_frames, spatial }))
    }

    fn frozen(config: &Config, saved: SavedFilter) -> Result<Stream, SetupError> {
        Stream::with(config, Setup { filter: Some(saved.filter), frozen: true, ..Setup::default() })
    }

    #[test]
    fn both_stages_come_back_from_a_version_2_file_and_damage_is_refused() {
        let (saved, bytes) = (saved(3, 3), saved(3, 3).to_bytes());
        assert_eq!((bytes[8], SavedFilter::read(&bytes[..]).unwrap()), (2, saved));
        for at in (0..48).chain((48..bytes.len()).step_by(bytes.len() / 50)) {
            let mut flipped = bytes.clone();
            flipped[at] ^= 1;
            assert!(SavedFilter::read(&bytes[..at]).is_err() && SavedFilter::read(&flipped[..]).is_err(), "byte {at}");
        }
    }

    #[test]
    fn a_linear_run_takes_the_fir_alone_at_the_whole_delay() {
        let linear = Config { linear: true, ..Config::new(2, 8000) };
        let (mut stream, mut output) = (frozen(&saved(2, 2).adopt(&linear).unwrap(), saved(2, 2)).unwrap(), Vec::new());
        stream.process_aligned(&[0.5, 0.25, -0.5, 0.0], &mut output);
        stream.finish(&mut output);
        assert_eq!(
            (output, stream.filter()),
            (vec![0.5, 0.5, -0.5, -0.5], Filter::Fir(saved(2, 2).impulse_responses()))
        );
        assert_eq!(saved(3, 3).adopt(&linear), Err(MismatchError::Linear { sources: 3, channels: 2 }));
    }

    #[test]
    fn another_latency_is_refused() {
        for (latency_ms, linear) in [(20.0, false), (2.0, false), (1.0, true)] {
            let refusal = frozen(&Config { latency_ms, linear, ..Config::new(2, 8000) }, saved(2, 2)).err();
            assert!(matches!(refusal, Some(SetupError::Filter(FilterError::Latency))), "{latency_ms} ms");
        }
    }

    #[test]
    fn a_talker_without_a_track_is_named_with_the_remedy() {
        let notes = |talkers| {
            let events = frozen(&Config::new(2, 8000), saved(2, talkers)).unwrap().take_events();
            events
                .iter()
                .filter(|event| matches!(event, Event::MoreTalkers { .. }))
                .map(Event::to_string)
                .collect::<Vec<_>>()
        };
        assert!(notes(2).is_empty());
        assert_eq!(notes(3), ["a third talker was heard, and shares a track; --sources 3 gives another track"]);
    }
}
