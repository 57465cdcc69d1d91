//! Cards that take only packed 24-bit samples, as many on USB do. cpal knows no such format, so ALSA converts it.

use alsa::pcm::{Format, HwParams, PCM};
use cpal::{SampleFormat, SupportedBufferSize, SupportedStreamConfigRange};

use super::{Direction, plugin::open_pcm};

const PACKED: [Format; 2] = [Format::S243LE, Format::S243BE];
const PLAIN: [Format; 4] = [Format::s16(), Format::s24(), Format::s32(), Format::float()];
/// The rates that a card is asked about.
const USUAL_RATES: [u32; 11] = [8000, 11_025, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000, 88_200, 96_000, 192_000];
/// More channels than any card has.
const MAX_CHANNELS: u32 = 256;

/// Whether the device has a packed format, and none that cpal could use in its place.
pub(super) fn is_packed(pcm: &PCM) -> bool {
    let has =
        |formats: &[Format]| HwParams::any(pcm).is_ok_and(|any| formats.iter().any(|&f| any.test_format(f).is_ok()));
    has(&PACKED) && !has(&PLAIN)
}

/// The id of the same device behind ALSA's converter. At one of its [`offers`], only the samples are converted.
pub(super) fn converted(id: &str) -> Option<String> {
    Some(format!("alsa:plug:{{SLAVE=\"{}\"}}", id.strip_prefix("alsa:")?))
}

/// The channels, rates and buffers that the device itself has. `None` unless it [`is_packed`].
pub(super) fn offers(id: &str, direction: Direction) -> Option<Vec<SupportedStreamConfigRange>> {
    let pcm = open_pcm(id, direction).filter(is_packed)?;
    let any = HwParams::any(&pcm).ok()?;
    let frames = |size: alsa::Result<alsa::pcm::Frames>| Some(size.ok()?.try_into().unwrap_or(u32::MAX));
    let buffer =
        SupportedBufferSize::Range { min: frames(any.get_period_size_min())?, max: frames(any.get_period_size_max())? };
    let rates: Vec<_> = USUAL_RATES.into_iter().filter(|&rate| any.test_rate(rate).is_ok()).collect();
    let counts = (1..=MAX_CHANNELS).filter(|&channels| any.test_channels(channels).is_ok());
    let offer =
        |channels, rate| SupportedStreamConfigRange::new(channels as u16, rate, rate, buffer, SampleFormat::I24);
    Some(counts.flat_map(|channels| rates.iter().map(move |&rate| offer(channels, rate))).collect())
}
