//! `unbraid loopback`: its arguments, and the devices and channels that they come to.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use unbraid::{
    CHANNELS, RATES,
    devices::{Direction, Port, Request},
    loopback::Settings,
};

use crate::{
    console::Console,
    device_options::{DeviceOptions, seconds, with_remedy},
    exit::wrong_call,
    loopback::{self, End, Limits, number},
    report::ReportOption,
};

/// On JACK the clients are called this, and then `_in` and `_out`.
const JACK_CLIENT: &str = "unbraid-loopback";
/// The longest wait for connections, in seconds.
const LONGEST_WAIT_S: u64 = 3600;

const EXAMPLES: &str = "\
Examples:
  unbraid loopback --input scarlett --output scarlett     with a cable from its outputs to its inputs
  unbraid loopback --duration 600 --max-glitches 0        watch for ten minutes, and fail on any glitch
  unbraid loopback --buffer 64 --max-latency 8 --json     gate a test rig on the round trip
  unbraid loopback --expect 1:1,2:2 --min-gain -1         and on its wiring and its level

It plays noise at a moderate level. Turn loudspeakers down, and switch direct monitoring off.";

/// Test the path from an output to an input: latency, routing, drift, noise, response and glitches
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, allow_negative_numbers = true)]
pub struct Args {
    /// How long to watch for drift and glitches [default: 3]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    duration: Option<f64>,
    /// The probe's RMS, from -60 to -14 dBFS [default: -26]
    #[arg(long, value_name = "DBFS", value_parser = level)]
    level: Option<f64>,
    /// Also send a mixture of two voices round the loop, and report the engine's gain on what returns
    #[arg(long)]
    separate: bool,
    /// Also measure harmonic distortion and noise (THD+N), with a tone 11 dB above --level
    #[arg(long)]
    thd: bool,
    #[command(flatten)]
    report: ReportOption,
    /// Replace a report that exists
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    devices: DeviceOptions,
    /// How many inputs to listen to [default: the device's usual]
    #[arg(long, value_name = "N", value_parser = channels())]
    input_channels: Option<u16>,
    /// How many outputs to play on [default: the device's usual]
    #[arg(long, value_name = "N", value_parser = channels())]
    output_channels: Option<u16>,
    /// Listen only to these inputs, as in 3,4
    #[arg(long, value_name = "LIST", value_delimiter = ',', conflicts_with = "input_channels", value_parser = channel())]
    test_inputs: Vec<u16>,
    /// Play only on these outputs, as in 3,4
    #[arg(long, value_name = "LIST", value_delimiter = ',', conflicts_with = "output_channels", value_parser = channel())]
    test_outputs: Vec<u16>,
    /// On JACK, connect no port, and wait this long for you to connect unbraid-loopback_out and _in
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..=LONGEST_WAIT_S))]
    unconnected: Option<u64>,
    #[command(flatten)]
    limits: Limits,
}

fn channels() -> impl clap::builder::TypedValueParser<Value = u16> {
    clap::value_parser!(u16).range(1..=*CHANNELS.end() as i64)
}

fn channel() -> impl clap::builder::TypedValueParser<Value = u16> {
    clap::value_parser!(u16).range(1..)
}

fn level(text: &str) -> Result<f64> {
    let db = number(text)?;
    if (-60.0..=-14.0).contains(&db) { Ok(db) } else { bail!("it must be from -60 to -14; a louder probe would clip") }
}

pub fn run(args: Args, console: &Console) -> Result<()> {
    let report = args.report.open(args.force, &[])?;
    let input = end(&args, Direction::Input, args.devices.rate)?;
    let rate = input.port.format.rate;
    ensure!(RATES.contains(&rate), "the input runs at {rate} Hz; choose a --rate of {} at most", RATES.end());
    let output = end(&args, Direction::Output, Some(rate))?;
    let defaults = Settings::new(output.channels.len(), input.channels.len(), rate);
    let settings = Settings {
        level_db: args.level.unwrap_or(defaults.level_db),
        seconds: args.duration.unwrap_or(defaults.seconds),
        lockstep: input.port.device.is_in_lockstep_with(&output.port.device),
        separate: args.separate,
        distortion: args.thd || args.limits.max_thd.is_some(),
        ..defaults
    };
    let wait = Duration::from_secs(args.unconnected.unwrap_or(0));
    let outcome = loopback::run(&input, &output, settings, wait, console)?;
    console.result(&outcome, &outcome)?;
    report.map_or(Ok(()), |report| report.write(outcome.page(), console))?;
    let mut failures = args.limits.failures(&outcome);
    failures.extend(outcome.cut_short.clone());
    ensure!(failures.is_empty(), "{}", failures.join("; "));
    Ok(())
}

fn end(args: &Args, direction: Direction, rate: Option<u32>) -> Result<End> {
    let (count, listed, side) = match direction {
        Direction::Output => (args.output_channels, &args.test_outputs, 0),
        Direction::Input => (args.input_channels, &args.test_inputs, 1),
    };
    let mut channels: Vec<_> = listed.iter().copied().chain(1..=count.unwrap_or(0)).map(usize::from).collect();
    channels.sort_unstable();
    channels.dedup();
    if channels.len() > *CHANNELS.end() {
        return Err(wrong_call(format!("--test-{direction}s takes {} channels at most", CHANNELS.end())));
    }
    let expected = || args.limits.expect.iter().map(|pair| pair[side]);
    let device = args.devices.device(direction)?;
    let device = match device.as_jack_client(JACK_CLIENT, args.unconnected.is_none()) {
        None if args.unconnected.is_some() => {
            return Err(wrong_call("--unconnected is for JACK; give --input jack --output jack"));
        }
        client => client.unwrap_or(device),
    };
    let format_with =
        |channels| device.format(&Request { rate, ..args.devices.request(channels) }).map_err(with_remedy);
    let mut format = format_with(channels.last().copied())?;
    if channels.is_empty() {
        let highest = expected().fold(format.channels, usize::max);
        format = format_with(Some(highest))?;
        // A device that opens only with all its channels is tested on the first of them.
        channels = (1..=highest.min(*CHANNELS.end())).collect();
    }
    if let Some(left_out) = expected().find(|channel| !channels.contains(channel)) {
        return Err(wrong_call(format!(
            "--expect names {direction} {left_out}, which is not tested; list it in --test-{direction}s"
        )));
    }
    Ok(End { port: Port { device, format }, channels })
}
