//! `unbraid live`: the devices and settings that its arguments come to.

use std::{thread, time::Duration};

use anyhow::{Result, bail};
use unbraid::{
    CHANNELS, MAX_PLAYBACK, SavedFilter,
    devices::{Device, DeviceError, Direction, Port, Request, Route},
};

use crate::{
    audio::is_dash,
    console::{Console, plain, quoted},
    device_options::{ONE_CLOCK, with_remedy},
    exit::wrong_call,
    live::{self, Args, Memory, VirtualMicrophones},
    saved::FilterOptions,
};

/// How often `--wait` looks for the devices.
const WAIT_INTERVAL: Duration = Duration::from_millis(500);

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
    let config = filters.adopt(config, console).map_err(or_forget)?;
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
