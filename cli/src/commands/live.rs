//! `unbraid live`: its arguments, and the devices and settings that they come to.

use std::{path::PathBuf, thread, time::Duration};

use anyhow::{Result, bail};
use unbraid::{
    CHANNELS, MAX_PLAYBACK, SavedFilter,
    devices::{Device, DeviceError, Direction, Port, Request, Route},
};

use crate::{
    audio::{OutputOptions, is_dash},
    console::{Console, plain, quoted},
    device_options::{DeviceOptions, ONE_CLOCK, seconds, with_remedy},
    exit::wrong_call,
    live::{self, Memory, VirtualMicrophones, set_up_name},
    names::NamesOption,
    options::EngineOptions,
    saved::FilterOptions,
    turns::TurnsOption,
};

/// How often `--wait` looks for the devices.
const WAIT_INTERVAL: Duration = Duration::from_millis(500);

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
    remember: Option<String>,
    /// Wait for devices that are not plugged in yet
    #[arg(long)]
    wait: bool,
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
    output_channels: Option<u16>,
    #[command(flatten)]
    engine: EngineOptions,
    #[command(flatten)]
    filters: FilterOptions,
}

pub fn run(args: Args, console: &Console) -> Result<()> {
    args.engine.check()?;
    if args.record.as_deref().is_some_and(is_dash) {
        return Err(wrong_call("--record writes files; -o - feeds a pipe"));
    } else if args.record.is_some() && args.record == args.out {
        return Err(wrong_call("--record and -o name the same file; --record alone writes the sources too"));
    }
    let memory = args.remember.as_deref().map(Memory::of).transpose()?;
    let remembered = memory.as_ref().and_then(Memory::file);
    let or_forget = |error: anyhow::Error| match remembered {
        Some(ref file) if format!("{error:#}").contains(&quoted(file)) => {
            wrong_call(format!("{error:#}. To learn afresh, give --remember another name, or delete that file"))
        }
        _ => error,
    };
    let options = FilterOptions { filter: remembered.clone().or(args.filters.filter.clone()), ..args.filters.clone() };
    let filters = options.open(&args.engine, args.files.force, &[]).map_err(or_forget)?;
    if args.wait {
        wait_for(console, || (args.virtual_mic && VirtualMicrophones::lack_server()).then_some("no sound server runs"));
    }
    // First, so that what a crashed run left is gone before the default input is looked for.
    let virtual_microphones = VirtualMicrophones::prepare(args.virtual_mic)?;
    if args.wait {
        wait_for(console, || args.devices.absence(args.least_channels()));
        wait_for(console, || {
            args.playback_device()?.err().filter(|error| !matches!(error, DeviceError::Ambiguous { .. }))
        });
    }
    let (input, microphones) = input(&args, filters.loaded())?;
    let playback = playback(&args, &input)?;
    let joined = playback.as_ref().map_or(0, |port| port.format.used_channels());
    let config = args.engine.config_with_playback(microphones.len(), joined, input.format.rate)?;
    let config = filters.adopt(config).map_err(or_forget)?;
    if let Some(solo) = args.solo.filter(|&solo| usize::from(solo) > config.sources) {
        return Err(wrong_call(format!("--solo names source {solo}, but there are {}", config.sources)));
    }
    let output = || args.devices.output_for(config.sources, args.output_channels.map(usize::from), config.rate);
    let output = args.devices.output.is_some().then(output).transpose()?;
    if output.as_ref().is_some_and(|output| input.device.is_monitor_of(&output.device)) {
        let id = plain(input.device.id());
        return Err(wrong_call(format!("{id} carries the output, so the run would hear itself; name another --input")));
    }
    let devices = (Route { input: args.paced(input), microphones, output }, playback);
    live::run(&args, &config, devices, &filters, memory, virtual_microphones, console)
}

impl Args {
    /// One microphone cannot be separated, but it can be cleaned.
    fn least_channels(&self) -> usize {
        if self.engine.dereverb || !self.engine.playback.is_empty() { 1 } else { *CHANNELS.start() }
    }

    /// The input that `--playback` names, or the monitor of the output that it names.
    fn playback_device(&self) -> Option<Result<Device, DeviceError>> {
        let name = self.engine.playback_device()?;
        let monitor_of = |name: &str| Device::find(Direction::Output, Some(name)).ok()?.monitor();
        // ALSA's default need not lead to the sound server.
        let monitor = monitor_of(&name).or_else(|| monitor_of((name == "default").then_some("pulse")?));
        Some(monitor.map_or_else(|| Device::find(Direction::Input, Some(&name)), Ok))
    }

    /// An input gets a small buffer only if someone listens.
    fn paced(&self, port: Port) -> Port {
        if self.devices.output.is_some() || self.virtual_mic { self.devices.quickened(port) } else { port }
    }
}

/// The second input, if `--playback` names a device.
fn playback(args: &Args, input: &Port) -> Result<Option<Port>> {
    let Some(device) = args.playback_device().transpose().map_err(with_remedy)? else { return Ok(None) };
    if device.is(&input.device) {
        let id = plain(device.id());
        return Err(wrong_call(format!(
            "--playback names {id}, which is the input; name the loudspeakers, or the input's channels that carry them, as in --playback 3,4"
        )));
    }
    let channels = device.format(&Request::default()).map_err(with_remedy)?.channels.min(MAX_PLAYBACK);
    Ok(Some(args.paced(args.devices.port(device, channels, input.format.rate)?)))
}

/// Returns once there is no `obstacle`, and names each new one.
fn wait_for<Why: ToString>(console: &Console, obstacle: impl Fn() -> Option<Why>) {
    let mut last = String::new();
    while let Some(why) = obstacle().map(|why| plain(&why.to_string())) {
        if why != last {
            console.note(format!("{why}; waiting for it"));
            last = why;
        }
        thread::sleep(WAIT_INTERVAL);
    }
}

/// The input device, and its channel for each microphone. A `saved` filter's rate and microphones are asked for.
fn input(args: &Args, saved: Option<&SavedFilter>) -> Result<(Port, Vec<usize>)> {
    let device = args.devices.device(Direction::Input)?;
    let most = device.max_channels().map_err(with_remedy)?;
    if most < args.least_channels() {
        let id = plain(device.id());
        bail!("{id} is mono, with one channel; pick another input from `unbraid devices`.\n{ONE_CLOCK}");
    }
    let picked = args.engine.picked(most)?;
    let highest = picked.iter().max().filter(|_| !args.engine.channels.is_empty());
    let played = if args.engine.playback_device().is_some() { 0 } else { args.engine.playback.len() };
    let format_with = |channels| {
        let request = args.devices.request(channels);
        let at_saved_rate = Request { rate: request.rate.or(saved.map(|saved| saved.rate)), ..request };
        device.format(&at_saved_rate).or_else(|_| device.format(&request)).map_err(with_remedy)
    };
    let mut format = format_with(highest.map(|channel| channel + 1))?;
    // JACK and ALSA's plugins give as many channels as are asked for, so more sources mean more microphones.
    let needed = saved.map_or(args.engine.sources.map_or(0, usize::from), |saved| saved.filter.channels());
    let needed = picked.iter().rev().take(played).fold(needed + played, |needed, channel| needed.max(channel + 1));
    if highest.is_none() && (format.channels + 1..=most).contains(&needed) {
        format = format_with(Some(needed))?;
    }
    if highest.is_none() && format.channels > CHANNELS.end() + played {
        let (id, channels, limit) = (plain(device.id()), format.channels, CHANNELS.end());
        return Err(wrong_call(format!(
            "{id} has {channels} channels, and {limit} can be separated; name the microphones, as in --channels 1,2"
        )));
    }
    Ok((Port { device, format }, args.engine.picked(format.channels)?))
}
