//! What to separate, and how.

mod choices;
pub(crate) mod geometry;

use std::{borrow::Cow, ops::RangeInclusive};

pub use choices::{Contrast, Method, Orthogonalisation, UnknownName};
pub use geometry::{Direction, Geometry, GeometryError};

/// The microphone counts that the engine separates. With [`Config::dereverb`] or [`Config::playback`], one is enough.
pub const CHANNELS: RangeInclusive<usize> = 2..=16;
/// The most playback channels that the engine takes.
pub const MAX_PLAYBACK: usize = 4;
/// The sample rates that the engine takes, in Hz.
pub const RATES: RangeInclusive<u32> = 8_000..=192_000;
/// The latencies that the engine takes, in milliseconds.
pub const LATENCIES_MS: RangeInclusive<f64> = 0.0..=128.0;
/// The first steps that the gradient methods take. Past 1 every rule overshoots.
pub const STEPS: RangeInclusive<f64> = 1e-6..=1.0;

/// The least delay of the Wiener stage, in milliseconds. With less, its windows would smear each bin over the next.
const LEAST_WIENER_MS: usize = 4;
/// Up to this latency, in milliseconds, the Wiener stage takes four fifths of it. The stages halve what lies above.
const USUAL_LATENCY_MS: usize = 10;

/// The settings of one run. Start from [`Config::new`] and change what you need.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    /// Microphones per input frame. One is enough where [`Config::cleans`].
    pub channels: usize,
    /// Sources per output frame: at least one. More than `channels`, up to 16, take the Wiener stage.
    pub sources: usize,
    /// Frames per second.
    pub rate: u32,
    /// All the delay that the engine may add, in milliseconds.
    pub latency_ms: f64,
    /// How the unmixing is learnt.
    pub method: Method,
    /// The measure of non-Gaussianity, where [`Method::takes_contrast`]. `None` is the method's default.
    pub contrast: Option<Contrast>,
    /// How the outputs are kept apart, where [`Method::takes_orthogonalisation`]. `None` is the method's default.
    pub orthogonalisation: Option<Orthogonalisation>,
    /// The first step μ₀, within [`STEPS`], where [`Method::takes_step`]. `None` is the method's default.
    pub step: Option<f64>,
    /// The seconds of sound τ after which the step has halved: μ = μ₀ / (1 + t/τ). Infinity keeps it constant. It
    /// applies where [`Method::takes_step`], and `None` is the method's default.
    pub step_decay: Option<f64>,
    /// Whether a track is also lowered while its source is silent.
    pub duck: bool,
    /// Whether the Wiener stage is left out, so that the FIR stands alone and has the whole latency.
    pub linear: bool,
    /// Whether late reverberation is predicted from the microphones' past and taken out. It adds no delay.
    pub dereverb: bool,
    /// The channels that follow the microphones in each input frame, and hold what the machine itself plays. Their
    /// echo, up to 500 ms later, is taken out of every track.
    pub playback: usize,
    /// Where the microphones are. With it, each source has a [`Direction`]. Separation needs none.
    pub geometry: Option<Geometry>,
    /// The azimuth, in degrees, of the talker who gets the first track. It takes a `geometry`.
    pub towards_deg: Option<f32>,
}

impl Config {
    /// The defaults: a source per microphone, [`Method::Auto`] and 10 ms.
    pub fn new(channels: usize, rate: u32) -> Self {
        Self {
            channels,
            sources: channels,
            rate,
            latency_ms: 10.0,
            method: Method::Auto,
            contrast: None,
            orthogonalisation: None,
            step: None,
            step_decay: None,
            duck: false,
            linear: false,
            dereverb: false,
            playback: 0,
            geometry: None,
            towards_deg: None,
        }
    }

    /// The samples in an input frame: the microphones, and then the playback channels.
    pub fn inputs(&self) -> usize {
        self.channels + self.playback
    }

    /// The microphones of these interleaved input frames, without the playback channels.
    pub fn microphones<'a>(&self, frames: &'a [f32]) -> Cow<'a, [f32]> {
        match self.playback {
            0 => frames.into(),
            _ => frames.chunks_exact(self.inputs()).flat_map(|frame| &frame[..self.channels]).copied().collect(),
        }
    }

    /// Whether anything is predicted and taken out of the microphones before they are separated.
    pub fn cleans(&self) -> bool {
        self.dereverb || self.playback > 0
    }

    /// What to tell the user after a run in which the echo or the reverberation was never found.
    pub fn unneeded_cleaning(&self, found_echo: bool, found_reverberation: bool) -> impl Iterator<Item = String> {
        let echo = "no echo of the playback was found in the microphones, up to 500 ms after it, so none was taken out";
        let reverberation = "the sound was too dry or too short for any reverberation to be taken out";
        let notes = [(self.playback > 0 && !found_echo, echo), (self.dereverb && !found_reverberation, reverberation)];
        notes.into_iter().filter(|note| note.0).map(|note| note.1.into())
    }

    /// Whether the settings rule out a matrix of gains, which gives no direction, and no more sources than channels.
    pub(crate) fn is_for_a_room(&self) -> bool {
        self.method == Method::Iva || self.sources > self.channels || self.geometry.is_some()
    }

    /// The frames by which the output lags the input. Fixed for a run; zero for a gains-only method or one microphone.
    pub fn delay_frames(&self) -> usize {
        if self.channels < 2 || !self.method.uses_firs() {
            return 0;
        }
        // The margin keeps a latency that was worked out from a frame count from rounding down a whole frame.
        (self.latency_ms * f64::from(self.rate) / 1000.0 + 1e-6) as usize
    }

    /// The frames between the Wiener stage's updates; it delays by two such hops. Zero if there is no such stage: with
    /// [`Config::linear`], with a gains-only method, or at a latency under 4 ms.
    pub fn wiener_hop_frames(&self) -> usize {
        let [least, usual] = [LEAST_WIENER_MS, USUAL_LATENCY_MS].map(|ms| ms * self.rate as usize / 1000);
        let delay = self.delay_frames();
        if self.linear || delay < least {
            return 0;
        }
        (least.max(4 * delay.min(usual) / 5) + delay.saturating_sub(usual) / 2) / 2
    }

    /// The part of the delay that the Wiener stage leaves to the FIR.
    pub fn fir_delay_frames(&self) -> usize {
        self.delay_frames() - 2 * self.wiener_hop_frames()
    }

    /// Checks the settings against the engine's limits.
    pub fn validate(&self) -> Result<(), ConfigError> {
        self.validate_offline()?;
        if self.sources > self.channels && self.wiener_hop_frames() == 0 {
            return Err(self.too_many_sources(Obstacle::Latency));
        }
        Ok(())
    }

    /// As [`Config::validate`], for a finished recording, whose Wiener stage does not depend on the latency.
    pub fn validate_offline(&self) -> Result<(), ConfigError> {
        if !(CHANNELS.contains(&self.channels) || self.channels == 1 && self.cleans()) {
            Err(ConfigError::Channels(self.channels))
        } else if self.playback > MAX_PLAYBACK {
            Err(ConfigError::Playback(self.playback))
        } else if self.channels == 1 && self.sources != 1 {
            Err(ConfigError::OneMicrophone(self.sources))
        } else if !(1..=*CHANNELS.end()).contains(&self.sources) {
            Err(ConfigError::Sources { sources: self.sources, channels: self.channels })
        } else if !RATES.contains(&self.rate) {
            Err(ConfigError::Rate(self.rate))
        } else if !LATENCIES_MS.contains(&self.latency_ms) {
            Err(ConfigError::Latency(self.latency_ms))
        } else if self.sources > self.channels && !self.method.uses_firs() {
            Err(self.too_many_sources(Obstacle::Method(self.method)))
        } else if self.sources > self.channels && self.linear {
            Err(self.too_many_sources(Obstacle::Linear))
        } else if let Some(positions) =
            self.geometry.as_ref().map(Geometry::microphones).filter(|&n| n != self.channels)
        {
            Err(ConfigError::Geometry { positions, channels: self.channels })
        } else {
            self.validate_method()
        }
    }

    fn too_many_sources(&self, obstacle: Obstacle) -> ConfigError {
        ConfigError::NeedsWienerStage { sources: self.sources, channels: self.channels, obstacle }
    }

    /// Checks the method's options alone, which can be done before the input is known.
    pub fn validate_method(&self) -> Result<(), ConfigError> {
        let applies = |given: bool, option, takes: fn(Method) -> bool| {
            if !given || takes(self.method) {
                return Ok(());
            }
            let methods = Method::ALL.iter().copied().filter(|&method| takes(method)).collect();
            Err(ConfigError::Inapplicable { option, method: self.method, methods })
        };
        applies(self.contrast.is_some(), "contrast", Method::takes_contrast)?;
        applies(self.orthogonalisation.is_some(), "orthogonalisation", Method::takes_orthogonalisation)?;
        applies(self.step.is_some(), "step", Method::takes_step)?;
        applies(self.step_decay.is_some(), "step decay", Method::takes_step)?;
        applies(self.geometry.is_some(), "use for a geometry", Method::uses_firs)?;
        if self.towards_deg.is_some_and(|deg| !deg.is_finite() || self.geometry.is_none()) {
            return Err(ConfigError::Towards);
        }
        match (self.step, self.step_decay) {
            (Some(step), _) if !STEPS.contains(&step) => Err(ConfigError::Step(step)),
            (_, Some(seconds)) if seconds.is_nan() || seconds <= 0.0 => Err(ConfigError::StepDecay(seconds)),
            _ => Ok(()),
        }
    }
}

/// A setting that the engine cannot run with.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// The channel count is outside [`CHANNELS`].
    #[error("separation takes {min} to {max} channels, one per microphone, but there are {0}", min = CHANNELS.start(), max = CHANNELS.end())]
    Channels(usize),
    /// There are more than [`MAX_PLAYBACK`] playback channels.
    #[error("the echo of up to {MAX_PLAYBACK} playback channels can be taken out, but there are {0}")]
    Playback(usize),
    /// There is one microphone, and another number of sources.
    #[error("one microphone gives one source, not {0}; separation takes two or more")]
    OneMicrophone(usize),
    /// There are no sources, or more than the engine takes.
    #[error("{channels} microphones can give 1 to {max} sources, not {sources}", max = CHANNELS.end())]
    Sources {
        /// The sources asked for.
        sources: usize,
        /// The microphones there are.
        channels: usize,
    },
    /// There are more sources than microphones, and no Wiener stage to tell them apart.
    #[error("{channels} microphones can give 1 to {channels} sources, not {sources}, {obstacle}")]
    NeedsWienerStage {
        /// The sources asked for.
        sources: usize,
        /// The microphones there are.
        channels: usize,
        /// Why there is no such stage.
        obstacle: Obstacle,
    },
    /// The geometry is for another number of microphones.
    #[error(
        "the geometry has {positions} microphones, and {channels} are in use; \
         pick the array's channels, or give a position for each"
    )]
    Geometry {
        /// The microphones of the geometry.
        positions: usize,
        /// The microphones there are.
        channels: usize,
    },
    /// [`Config::towards_deg`] is not finite, or there is no geometry.
    #[error("a direction to listen towards is a number of degrees, and needs the geometry of the microphones")]
    Towards,
    /// The rate is outside [`RATES`].
    #[error("the sample rate is {0} Hz; resample to between {min} and {max} Hz", min = RATES.start(), max = RATES.end())]
    Rate(u32),
    /// The latency is outside [`LATENCIES_MS`].
    #[error("the latency must be from {min} to {max} ms, not {0}", min = LATENCIES_MS.start(), max = LATENCIES_MS.end())]
    Latency(f64),
    /// The step is outside [`STEPS`].
    #[error("the step must be from {min} to {max}, not {0}", min = STEPS.start(), max = STEPS.end())]
    Step(f64),
    /// The step decay is not positive.
    #[error("the step decay must be a positive number of seconds, not {0}")]
    StepDecay(f64),
    /// An option was given that the method has no use for.
    #[error("the method {method} has no {option}; leave it out, or choose one of {}", choices::list(.methods))]
    Inapplicable {
        /// The option's name.
        option: &'static str,
        /// The method chosen.
        method: Method,
        /// The methods that take the option.
        methods: Vec<Method>,
    },
}

/// The setting that leaves a run without a Wiener stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Obstacle {
    /// [`Config::linear`].
    #[error("with a linear filter alone; turn linear off, or ask for fewer")]
    Linear,
    /// A method that learns only gains.
    #[error("with the method {0}; use auto, or ask for fewer")]
    Method(Method),
    /// Too short a latency.
    #[error("at a latency under {LEAST_WIENER_MS} ms; raise the latency, or ask for fewer")]
    Latency,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_that_do_not_apply_are_refused_with_the_methods_that_take_them() {
        let config = Config { method: Method::Jade, step: Some(0.1), ..Config::new(2, 16_000) };
        assert_eq!(
            config.validate().unwrap_err().to_string(),
            "the method jade has no step; leave it out, or choose one of kurtosis, negentropy, infomax, natural-gradient"
        );
        assert_eq!(Config { method: Method::Infomax, ..config }.validate(), Ok(()));
    }

    #[test]
    fn the_two_stages_share_the_latency() {
        let shares = |config: Config| [config.fir_delay_frames(), 2 * config.wiener_hop_frames()];
        let at = |latency_ms| Config { latency_ms, ..Config::new(2, 16_000) };
        let expected = [[0, 0], [62, 0], [0, 64], [16, 64], [32, 128], [464, 560]];
        assert_eq!([0.0, 3.9, 4.0, 5.0, 10.0, 64.0].map(at).map(shares), expected);
        assert_eq!(shares(Config { linear: true, ..at(10.0) }), [160, 0]);
        assert_eq!(shares(Config { method: Method::Jade, ..at(10.0) }), [0, 0]);
        assert_eq!(shares(Config { rate: 44_100, ..at(4.0) }), [0, 176]);
    }

    #[test]
    fn more_sources_than_microphones_take_the_wiener_stage() {
        let crowd = Config { sources: 3, ..Config::new(2, 16_000) };
        let hasty = Config { latency_ms: 2.0, ..crowd.clone() };
        assert_eq!((crowd.validate(), hasty.validate_offline()), (Ok(()), Ok(())));
        for (config, remedy) in [
            (hasty, "raise the latency"),
            (Config { linear: true, ..crowd.clone() }, "turn linear off"),
            (Config { method: Method::Jade, ..crowd.clone() }, "use auto"),
            (Config { sources: 17, ..crowd }, "1 to 16 sources"),
        ] {
            assert!(config.validate().unwrap_err().to_string().contains(remedy), "{config:?}");
        }
    }

    #[test]
    fn impossible_schedules_are_refused() {
        let base = Config { method: Method::NaturalGradient, ..Config::new(2, 16_000) };
        for bad in [0.0, -1.0, f64::NAN] {
            assert!(matches!(Config { step: Some(bad), ..base.clone() }.validate(), Err(ConfigError::Step(_))));
            let config = Config { step_decay: Some(bad), ..base.clone() };
            assert!(matches!(config.validate(), Err(ConfigError::StepDecay(_))));
        }
        assert_eq!(Config { step_decay: Some(f64::INFINITY), ..base }.validate(), Ok(()));
    }
}
