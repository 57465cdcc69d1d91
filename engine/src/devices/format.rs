//! Agrees with a device on channels, rate, buffer size and sample format.

use std::cmp::Reverse;

use cpal::{SampleFormat, SupportedBufferSize, SupportedStreamConfigRange, traits::DeviceTrait};
use serde::Serialize;

use super::{
    Device, DeviceError, Direction, MAX_CALLBACK_FRAMES,
    catalogue::{Backend, silence_alsa},
};

/// The buffer asked of an ALSA sound card, in milliseconds: 256 frames at 48 kHz, which any card holds.
const CARD_BUFFER_MS: f64 = 5.3;
/// The buffer asked of a sound server, in milliseconds: 1024 frames at 48 kHz. It spares the machine where nobody
/// waits for the sound. Left to itself, a server picks seconds.
const SERVER_BUFFER_MS: f64 = 21.3;
/// The smallest buffer that can be asked of a sound server, in frames.
const LEAST_SERVER_BUFFER: u32 = 16;
/// The channels and the rate to aim for on a device that names none of its own.
const COMMON_LAYOUT: (usize, u32) = (2, 48_000);

/// How a sound server is run for sound that someone waits for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tuning {
    pub cycles_per_second: u32,
    /// The periods that the cushion has in reserve, since the sound passes the server's main thread each way, and that
    /// has no real-time priority.
    pub reserve_periods: f64,
}

#[cfg(target_os = "linux")]
impl Tuning {
    /// 128 frames at 48 kHz, the least that PipeWire grants by default.
    pub const PIPEWIRE: Self = Self { cycles_per_second: 375, reserve_periods: 2.5 };
    /// 256 frames. When version 0.3.65 returns from shorter cycles, its remapped devices and filters often stay silent.
    pub const OLD_PIPEWIRE_WITH_FILTERS: Self = Self { cycles_per_second: 187, reserve_periods: 1.0 };
    /// PulseAudio's devices each keep their own time, and need more.
    pub const PULSEAUDIO: Self = Self { cycles_per_second: 250, reserve_periods: 4.0 };
}

/// What to ask of a device. `None` leaves the choice to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Request {
    /// The channels needed. A device that cannot open so few opens more.
    pub channels: Option<usize>,
    /// Frames per second.
    pub rate: Option<u32>,
    /// Frames per callback.
    pub buffer_frames: Option<u32>,
}

/// What a device will be opened with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Format {
    /// Samples per frame.
    pub channels: usize,
    /// Frames per second.
    pub rate: u32,
    /// The frames per callback that will be asked for, if any. Callbacks may still come in other sizes.
    pub buffer_frames: Option<u32>,
    #[serde(serialize_with = "as_text")]
    pub(super) sample_format: SampleFormat,
    /// The channels that were asked for, which are the first. An output's others stay silent.
    #[serde(skip)]
    pub(super) used_channels: usize,
}

impl Format {
    /// The channels that were asked for: fewer than [`Format::channels`] on a device that opens only with all.
    pub fn used_channels(&self) -> usize {
        self.used_channels
    }
}

fn as_text<S: serde::Serializer>(format: &SampleFormat, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(format)
}

impl Device {
    /// The format that meets `request`, with the finest samples that the device has.
    pub fn format(&self, request: &Request) -> Result<Format, DeviceError> {
        let offers = self.offers()?;
        let usual = match (&self.backend, self.direction) {
            (Backend::Cpal(inner), Direction::Input) => inner.default_input_config().map(layout),
            (Backend::Cpal(inner), Direction::Output) => inner.default_output_config().map(layout),
            (Backend::Server(node), _) => Ok((node.channels().into(), node.rate)),
        };
        let usual = usual.unwrap_or(COMMON_LAYOUT);
        choose(self.id(), self.direction, &offers, usual, request)
    }

    /// `format` with the buffer for sound that someone waits for, as on headphones or in a call. Only a sound server's
    /// differs from the usual one.
    pub fn quickened(&self, format: Format) -> Format {
        let quick = self.node().map(|node| (format.rate / node.tuning.cycles_per_second).max(LEAST_SERVER_BUFFER));
        Format { buffer_frames: quick.or(format.buffer_frames), ..format }
    }

    /// The most channels that the device can open.
    pub fn max_channels(&self) -> Result<usize, DeviceError> {
        Ok(most_channels(&self.offers()?))
    }

    /// The device's PCM formats; never none.
    pub(super) fn offers(&self) -> Result<Vec<SupportedStreamConfigRange>, DeviceError> {
        silence_alsa();
        let offers: Result<Vec<_>, _> = match (&self.backend, self.direction) {
            (Backend::Cpal(inner), Direction::Input) => inner.supported_input_configs().map(Iterator::collect),
            (Backend::Cpal(inner), Direction::Output) => inner.supported_output_configs().map(Iterator::collect),
            // The server resamples to any rate. It would mix to any other count of channels, so it gets its own.
            (Backend::Server(node), _) => {
                let buffer = SupportedBufferSize::Range { min: LEAST_SERVER_BUFFER, max: MAX_CALLBACK_FRAMES as u32 };
                let (lowest, highest) = crate::config::RATES.into_inner();
                Ok(vec![SupportedStreamConfigRange::new(node.channels(), lowest, highest, buffer, SampleFormat::F32)])
            }
        };
        let mut offers = offers.map_err(|error| DeviceError::from_cpal(self.id(), &error))?;
        offers.retain(|offer| !offer.sample_format().is_dsd());
        #[cfg(target_os = "linux")]
        if offers.is_empty() {
            offers = super::packed::offers(self.id(), self.direction).unwrap_or_default();
        }
        if offers.is_empty() {
            let reason = format!("it offers no PCM {} format", self.direction);
            return Err(DeviceError::System { id: self.id().into(), reason });
        }
        Ok(offers)
    }
}

fn layout(config: cpal::SupportedStreamConfig) -> (usize, u32) {
    (config.channels().into(), config.sample_rate())
}

fn most_channels(offers: &[SupportedStreamConfigRange]) -> usize {
    offers.iter().map(|offer| offer.channels().into()).max().unwrap_or(0)
}

fn choose(
    id: &str,
    direction: Direction,
    offers: &[SupportedStreamConfigRange],
    (usual_channels, usual_rate): (usize, u32),
    request: &Request,
) -> Result<Format, DeviceError> {
    let most = most_channels(offers);
    let channels = request.channels.unwrap_or(usual_channels.max(2).min(most));
    let wanted_rate = request.rate.unwrap_or(usual_rate);
    let nearest_rate =
        |offer: &SupportedStreamConfigRange| wanted_rate.clamp(offer.min_sample_rate(), offer.max_sample_rate());
    let offer = offers
        .iter()
        .filter(|offer| usize::from(offer.channels()) >= channels)
        .min_by_key(|offer| {
            let samples = offer.sample_format();
            let fineness = (samples == SampleFormat::F32, samples.bits_per_sample().min(32), samples.is_int());
            (nearest_rate(offer).abs_diff(wanted_rate), offer.channels(), Reverse(fineness))
        })
        .ok_or_else(|| DeviceError::Channels { id: id.into(), direction, wanted: channels, most })?;
    let rate = nearest_rate(offer);
    if request.rate.is_some_and(|wanted| wanted != rate) {
        return Err(DeviceError::Rate { id: id.into(), wanted: wanted_rate, nearest: rate });
    }
    let buffer_frames = match (*offer.buffer_size(), request.buffer_frames) {
        (SupportedBufferSize::Range { min, max }, Some(wanted)) if !(min..=max).contains(&wanted) => {
            return Err(DeviceError::Buffer { id: id.into(), wanted, nearest: wanted.clamp(min, max) });
        }
        (_, Some(wanted)) => Some(wanted),
        (SupportedBufferSize::Range { min, max }, None) if min == max => Some(min),
        (SupportedBufferSize::Range { min, max }, None) => usual_buffer(id, rate).map(|frames| frames.clamp(min, max)),
        (SupportedBufferSize::Unknown, None) => usual_buffer(id, rate),
    };
    Ok(Format {
        channels: offer.channels().into(),
        rate,
        buffer_frames,
        sample_format: offer.sample_format(),
        used_channels: channels,
    })
}

/// The buffer to ask for when the user names none. ALSA's and the servers' own choices are poor.
fn usual_buffer(id: &str, rate: u32) -> Option<u32> {
    let name = id.strip_prefix("alsa:").or(id.starts_with("pulse:").then_some(id))?;
    let ms = if name.starts_with("hw:") || name.starts_with("plughw:") { CARD_BUFFER_MS } else { SERVER_BUFFER_MS };
    Some(((ms * f64::from(rate) / 1000.0) as u32).next_power_of_two())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An interface with 4 or 8 channels of integers at two rates.
    fn ask(request: Request) -> Result<Format, DeviceError> {
        let buffer = SupportedBufferSize::Range { min: 32, max: 2048 };
        let offer = |channels, rate, samples| SupportedStreamConfigRange::new(channels, rate, rate, buffer, samples);
        let offers = [
            offer(4, 48_000, SampleFormat::I16),
            offer(4, 48_000, SampleFormat::I24),
            offer(8, 48_000, SampleFormat::I32),
            offer(8, 16_000, SampleFormat::I16),
        ];
        choose("alsa:hw:1", Direction::Input, &offers, (8, 48_000), &request)
    }

    #[test]
    fn opens_the_fewest_channels_that_suffice_with_the_finest_samples() {
        let format = ask(Request { channels: Some(2), ..Request::default() }).unwrap();
        assert_eq!(
            format,
            Format {
                channels: 4,
                rate: 48_000,
                buffer_frames: Some(256),
                sample_format: SampleFormat::I24,
                used_channels: 2
            }
        );
        let format = ask(Request { channels: Some(2), rate: Some(16_000), buffer_frames: None }).unwrap();
        assert_eq!((format.channels, format.rate), (8, 16_000));
    }

    #[test]
    fn a_refusal_names_the_nearest_offer() {
        let refusal = |request| ask(request).unwrap_err().to_string();
        assert!(refusal(Request { channels: Some(9), ..Request::default() }).contains("has 8 input channels"));
        assert!(refusal(Request { rate: Some(44_100), ..Request::default() }).contains("is 48000 Hz"));
        assert!(refusal(Request { buffer_frames: Some(16), ..Request::default() }).ends_with("is 32"));
    }
}
