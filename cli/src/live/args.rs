//! The arguments of `unbraid live`.

use std::path::PathBuf;

use super::memory::set_up_name;
use crate::{
    audio::OutputOptions,
    device_options::{DeviceOptions, seconds},
    names::NamesOption,
    options::EngineOptions,
    saved::FilterOptions,
    turns::TurnsOption,
};

const EXAMPLES: &str = "\
Examples:
  unbraid live                                        watch the default input; nothing is played
  unbraid live --output default --solo 1              listen to one voice on headphones
  unbraid live --channels 1,2,3 --record show.wav     a track per voice, and the raw microphones beside
  unbraid live --virtual-mic                          offer each voice to a call as a microphone
  unbraid live --virtual-mic --remember desk --wait   the same every day, separated from the first word
  unbraid live --virtual-mic --playback default       a call on loudspeakers, without their echo
  unbraid live --sources 1 -o - --format s16le | asr  feed another program";

/// Separate microphones as they speak: to headphones, a recording, a pipe or a call
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Record the sources to a file or a folder/, and the raw microphones beside them
    #[arg(long, value_name = "FILE")]
    pub record: Option<PathBuf>,
    /// Write the sources alone: - for a pipe, or a file
    #[arg(short = 'o', long = "out", value_name = "OUT")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub files: OutputOptions,
    #[command(flatten)]
    pub turns: TurnsOption,
    #[command(flatten)]
    pub names: NamesOption,
    /// Offer each source to other programs as a microphone, and the solo or all as "unbraid" (PulseAudio and PipeWire)
    #[arg(long)]
    pub virtual_mic: bool,
    /// Start from the filter of the set-up of this name, if there is one, and keep it up to date
    #[arg(long, value_name = "NAME", conflicts_with = "filter", value_parser = set_up_name)]
    pub remember: Option<String>,
    /// Wait for devices that are not plugged in yet
    #[arg(long)]
    pub wait: bool,
    /// Stop after this long [default: at Ctrl-C]
    #[arg(long, value_name = "SECONDS", allow_negative_numbers = true, value_parser = seconds)]
    pub duration: Option<f64>,
    /// Play only this source, counted from 1, on every channel
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    pub solo: Option<u16>,
    /// Write a line of JSON every 100 ms, with the state, each source's activity and lost frames
    #[arg(long)]
    pub status_json: bool,
    /// Print status lines in place of the full-screen display
    #[arg(long)]
    pub plain: bool,
    #[command(flatten)]
    pub devices: DeviceOptions,
    /// Mix the sources onto this many channels of the output [default: one each, if the device has them]
    #[arg(long, value_name = "N", requires = "output", value_parser = clap::value_parser!(u16).range(1..=64))]
    pub output_channels: Option<u16>,
    #[command(flatten)]
    pub engine: EngineOptions,
    #[command(flatten)]
    pub filters: FilterOptions,
}
