//! The options of every command that runs the engine.

use anyhow::Result;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use unbraid::{
    CHANNELS, ChannelFault, Config, ConfigError, Contrast, Geometry, LATENCIES_MS, Method, Orthogonalisation,
};

use crate::{console::quoted, directions, exit::wrong_call};

#[derive(Clone, Debug, clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Engine")]
pub struct EngineOptions {
    /// How the unmixing is learnt
    #[arg(long, value_name = "NAME", default_value = "auto", value_parser = named(Method::ALL, Method::name, Method::about))]
    pub method: Method,
    /// How many sources to give, which may be more than there are microphones [default: one per channel]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=*CHANNELS.end() as i64))]
    pub sources: Option<u16>,
    /// Which input channels to use, counted from 1, as in 1,2,5 [default: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = clap::value_parser!(u16).range(1..))]
    pub channels: Vec<u16>,
    /// All the delay that the engine adds, from 0 to 128 ms; distant talkers gain from more [default: 10]
    #[arg(long, value_name = "MS", allow_negative_numbers = true, value_parser = latency)]
    pub latency: Option<f64>,
    /// Use the FIR filter alone, with the whole latency: no Wiener stage, so no gain that follows who is speaking
    #[arg(long)]
    pub linear: bool,
    /// Take out late reverberation, with no added delay; one microphone is enough
    #[arg(long)]
    pub dereverb: bool,
    /// The channels that hold what the loudspeakers play, as in 3,4, or in live a device; their echo is taken out
    #[arg(long, value_name = "CHANNELS", value_delimiter = ',')]
    pub playback: Vec<String>,
    /// Tell each source's direction: a file with x y z in metres per microphone, or a name such as respeaker-usb,
    /// pair:0.15, line:4:0.05 or ring:6:0.05
    #[arg(long, value_name = "ARRAY", value_parser = directions::geometry)]
    pub geometry: Option<Geometry>,
    /// Give track 1 to the talker in this direction, anticlockwise from the geometry's x axis
    #[arg(long, value_name = "DEGREES", allow_negative_numbers = true, requires = "geometry")]
    pub towards: Option<f32>,
    /// Also lower each track while its source is silent
    #[arg(long)]
    pub duck: bool,
    /// The measure of non-Gaussianity, for the methods that have one
    #[arg(long, value_name = "NAME", hide_short_help = true)]
    #[arg(value_parser = named(Contrast::ALL, Contrast::name, Contrast::about))]
    pub contrast: Option<Contrast>,
    /// How the outputs are kept apart, for the methods that have a choice
    #[arg(long, value_name = "NAME", alias = "orthogonalization", hide_short_help = true)]
    #[arg(value_parser = named(Orthogonalisation::ALL, Orthogonalisation::name, Orthogonalisation::about))]
    pub orthogonalisation: Option<Orthogonalisation>,
    /// The first step of a gradient method, up to 1
    #[arg(long, value_name = "SIZE", allow_negative_numbers = true, hide_short_help = true)]
    pub step: Option<f64>,
    /// The seconds of sound after which that step has halved; inf keeps it constant
    #[arg(long, value_name = "SECONDS", allow_negative_numbers = true, hide_short_help = true)]
    pub step_decay: Option<f64>,
}

impl EngineOptions {
    /// The channels to use, counted from 0, of an input that has `available`: the microphones, and then the playback.
    pub fn picked(&self, available: usize) -> Result<Vec<usize>> {
        let playback = self.playback_channels();
        let named: Vec<_> = self.channels.iter().map(|&channel| usize::from(channel)).collect();
        for (option, list) in [("--channels", &named), ("--playback", &playback)] {
            for (index, channel) in list.iter().enumerate() {
                if !(1..=available).contains(channel) {
                    let has =
                        if *channel == 0 { "they count from 1".into() } else { format!("the input has {available}") };
                    return Err(wrong_call(format!("{option} names channel {channel}, but {has}")));
                } else if list[..index].contains(channel) {
                    return Err(wrong_call(format!("{option} names channel {channel} twice")));
                }
            }
        }
        let microphones: Vec<_> = self.microphone_numbers().take_while(|&channel| channel <= available).collect();
        if microphones.is_empty() && !playback.is_empty() {
            return Err(wrong_call("--playback names every channel, which leaves no microphone"));
        }
        Ok(microphones.into_iter().chain(playback).map(|channel| channel - 1).collect())
    }

    /// The device that `--playback` names, if it does not list channels.
    pub fn playback_device(&self) -> Option<String> {
        self.playback.iter().any(|item| item.parse::<usize>().is_err()).then(|| self.playback.join(","))
    }

    /// The channels that `--playback` lists, counted from 1.
    fn playback_channels(&self) -> Vec<usize> {
        self.playback.iter().map(|item| item.parse().ok()).collect::<Option<_>>().unwrap_or_default()
    }

    /// The microphones' channels, counted from 1. Without `--channels` they never end.
    fn microphone_numbers(&self) -> impl Iterator<Item = usize> {
        let (playback, all) = (self.playback_channels(), (1..).take_while(|_| self.channels.is_empty()));
        let named = self.channels.iter().map(|&channel| usize::from(channel));
        named.chain(all).filter(move |channel| !playback.contains(channel))
    }

    /// As [`Self::picked`], counting through inputs with these numbers of channels: each input and its channel.
    pub fn picked_across(&self, counts: impl Iterator<Item = usize>) -> Result<Vec<(usize, usize)>> {
        let all: Vec<_> = counts.enumerate().flat_map(|(input, count)| (0..count).map(move |c| (input, c))).collect();
        Ok(self.picked(all.len())?.into_iter().map(|index| all[index]).collect())
    }

    /// The fault with the channels' numbers in the input, where the engine knows only those that were picked.
    pub fn renumbered(&self, fault: ChannelFault) -> ChannelFault {
        fault.renumbered(|index| self.microphone_numbers().nth(index).map_or(index, |channel| channel - 1))
    }

    /// Refuses what is wrong whatever the input, so that no file or device need be opened for it.
    pub fn check(&self) -> Result<()> {
        self.unchecked(*CHANNELS.end(), 0).validate_method().map_err(wrong_call)
    }

    /// As [`Self::check`], for a command whose input is files.
    pub fn check_for_files(&self) -> Result<()> {
        match self.playback_device() {
            Some(name) => Err(wrong_call(format!(
                "--playback takes channels here, such as 3 or 3,4, not {}; \
                 give a file of the playback as a further input",
                quoted(&name)
            ))),
            None => self.check(),
        }
    }

    /// The checked settings for the so many `channels` that [`Self::picked`] gave.
    pub fn config(&self, channels: usize, rate: u32) -> Result<Config> {
        self.config_with_playback(channels, 0, rate)
    }

    /// As [`Self::config`], with so many more channels of `playback` from a device.
    pub fn config_with_playback(&self, channels: usize, playback: usize, rate: u32) -> Result<Config> {
        let config = self.unchecked(channels, rate);
        self.checked(Config { playback: config.playback + playback, ..config }, Config::validate)
    }

    /// As [`Self::config`], for a finished recording.
    pub fn offline_config(&self, channels: usize, rate: u32) -> Result<Config> {
        self.checked(self.unchecked(channels, rate), Config::validate_offline)
    }

    fn checked(&self, config: Config, validate: fn(&Config) -> Result<(), ConfigError>) -> Result<Config> {
        match validate(&config) {
            Ok(()) => Ok(config),
            // These two are faults of the input, and the rest of the call.
            Err(error @ ConfigError::Rate(_)) => Err(error.into()),
            Err(error @ ConfigError::Channels(count)) if self.channels.is_empty() => {
                let remedy = if count > *CHANNELS.end() {
                    "; pick some with --channels"
                } else {
                    "; one is enough for --dereverb or --playback"
                };
                Err(anyhow::anyhow!("{error}{remedy}"))
            }
            Err(error) => Err(wrong_call(error)),
        }
    }

    fn unchecked(&self, picked: usize, rate: u32) -> Config {
        let playback = self.playback_channels().len();
        let channels = picked.saturating_sub(playback);
        let defaults = Config::new(channels, rate);
        Config {
            method: self.method,
            sources: self.sources.map_or(channels, usize::from),
            latency_ms: self.latency.unwrap_or(defaults.latency_ms),
            duck: self.duck,
            linear: self.linear,
            dereverb: self.dereverb,
            playback,
            geometry: self.geometry.clone(),
            towards_deg: self.towards,
            contrast: self.contrast,
            orthogonalisation: self.orthogonalisation,
            step: self.step,
            step_decay: self.step_decay,
            ..defaults
        }
    }
}

/// Parses one of `all` by its name, and lists them in the help and the completions.
pub fn named<T: Copy + Send + Sync>(
    all: &'static [T],
    name: fn(T) -> &'static str,
    about: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(all.iter().map(|&value| PossibleValue::new(name(value)).help(about(value))))
        .map(move |given| *all.iter().find(|&&value| name(value) == given).expect("only these names pass"))
}

fn latency(text: &str) -> Result<f64> {
    let ms = text.parse()?;
    if LATENCIES_MS.contains(&ms) { Ok(ms) } else { Err(ConfigError::Latency(ms).into()) }
}
