//! The runs themselves, on a timer or on devices.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};
use unbraid::{
    Command, Config, Controller, Input, Output, Pipeline, Timing,
    devices::{Direction, Link, Port, Route, request_realtime},
};

use super::{findings::Row, rehearsal::Rehearsal};
use crate::{
    console::{Console, plain},
    device_options::{DeviceOptions, with_remedy},
    exit::interrupted,
};

/// On a timer, the audio that passes in one size of buffer before the next has its turn, in seconds.
const TURN_S: f64 = 0.1;
/// The buffers that a frame waits in with both devices on one clock: the input's, the cushion and the output's.
const BUFFERS_IN_LINE: usize = 3;
/// The least that the timer's thread sleeps, so that a callback which is too slow cannot take a core over.
const LEAST_REST: Duration = Duration::from_micros(50);
/// How often the progress is shown.
const TICK: Duration = Duration::from_millis(50);

/// One run.
pub struct Case {
    pub config: Config,
    pub seconds: f64,
    pub clock: Clock,
}

/// What calls the callbacks.
#[derive(Clone)]
pub enum Clock {
    /// A thread that sleeps between them. It takes these numbers of frames in turn.
    Timer(Vec<usize>),
    Devices(Box<Route>),
}

/// What one size of buffer came to.
struct Timed {
    buffer_frames: usize,
    callbacks: Timing,
    delay_ms: f64,
    realtime: bool,
    /// The frames that were lost, on devices.
    lost_frames: Option<u64>,
}

pub fn route(devices: &DeviceOptions, channels: usize, sources: usize) -> Result<Route> {
    let device = devices.device(Direction::Input)?;
    let format = device.format(&devices.request(Some(channels))).map_err(with_remedy)?;
    let output = Some(devices.output_for(sources, None, format.rate)?);
    Ok(Route { input: devices.quickened(Port { device, format }), microphones: (0..channels).collect(), output })
}

pub fn run(cases: &[Case], console: &Console) -> Result<Vec<Row>> {
    let total: f64 = cases.iter().map(|case| case.seconds).sum();
    console.status(format!("running the engine in real time for {total:.0} s; other work on this machine will show"));
    let (bar, mut rows, mut done) = (console.progress("Measuring", Some((1000.0 * total) as u64)), Vec::new(), 0.0);
    for case in cases {
        let Case { config, seconds, clock } = case;
        bar.set_message(format!("({} microphones, {})", config.channels, config.method));
        let rehearsal = Rehearsal::new(config, *seconds);
        let Pipeline { input, output, controller } = unbraid::start_with(config, rehearsal.setup())?;
        let show_progress = || {
            thread::sleep(TICK);
            bar.set_position((1000.0 * (done + controller.status().seconds)) as u64);
        };
        let timed = match clock {
            Clock::Timer(buffers) => thread::scope(|scope| {
                let timer = scope.spawn(|| on_a_timer(input, output, &rehearsal.scene.mixture, buffers, *seconds));
                while !timer.is_finished() {
                    show_progress();
                }
                timer.join().expect("callbacks do not panic")
            }),
            Clock::Devices(route) => vec![on_devices(input, output, &controller, route, *seconds, show_progress)?],
        };
        ensure!(!interrupted(), "interrupted");
        controller.stop();
        let statistics = controller.statistics();
        let (gain_db, converge_s) = rehearsal.convergence(&controller.filter(), *seconds);
        rows.extend(timed.into_iter().map(|timed| Row {
            method: config.method.name(),
            channels: config.channels,
            sources: config.sources,
            rate: config.rate,
            seconds: *seconds,
            buffer_frames: timed.buffer_frames,
            period_ms: 1000.0 * timed.buffer_frames as f64 / f64::from(config.rate),
            callback: timed.callbacks,
            realtime_priority: timed.realtime,
            lost_frames: timed.lost_frames,
            worker_load: statistics.worker_load,
            filter_age: statistics.filter_age.clone(),
            converge_s,
            gain_db,
            delay_ms: timed.delay_ms,
        }));
        done += seconds;
    }
    Ok(rows)
}

/// Plays `mixture` round and round through one duplex callback, at the pace of a device.
fn on_a_timer(mut input: Input, mut output: Output, mixture: &[f32], buffers: &[usize], seconds: f64) -> Vec<Timed> {
    let config = input.config().clone();
    let (rate, realtime) = (f64::from(config.rate), request_realtime());
    let timed = |&buffer_frames: &usize| Timed {
        buffer_frames,
        callbacks: Timing::default(),
        delay_ms: 1000.0 * (BUFFERS_IN_LINE * buffer_frames + config.delay_frames()) as f64 / rate,
        realtime,
        lost_frames: None,
    };
    let mut results: Vec<_> = buffers.iter().map(timed).collect();
    let (mut samples, mut frames_done, began) = (mixture.iter().copied().cycle(), 0, Instant::now());
    while (frames_done as f64) < seconds * rate && !interrupted() {
        for Timed { buffer_frames: frames, callbacks, .. } in &mut results {
            let [mut microphones, mut sources] =
                [config.channels, config.sources].map(|width| vec![0.0; *frames * width]);
            for _ in 0..((TURN_S * rate) as usize).div_ceil(*frames) {
                frames_done += *frames;
                let due = began + Duration::from_secs_f64(frames_done as f64 / rate);
                thread::sleep(due.saturating_duration_since(Instant::now()).max(LEAST_REST));
                microphones.iter_mut().zip(&mut samples).for_each(|(slot, sample)| *slot = sample);
                let called = Instant::now();
                input.push(&microphones);
                output.process(&mut sources);
                callbacks.record(called.elapsed());
            }
        }
    }
    results
}

fn on_devices(
    input: Input,
    output: Output,
    controller: &Controller,
    route: &Route,
    seconds: f64,
    wait: impl Fn(),
) -> Result<Timed> {
    let config = controller.config();
    // Microphones that were played would howl.
    (0..config.sources).for_each(|source| controller.send(Command::Mute(source, true)));
    let link = Link::open(input, output, config, route.clone()).map_err(with_remedy)?;
    while controller.status().seconds < seconds && !interrupted() {
        wait();
        if !link.events().is_empty() {
            bail!("{} or the output went away during the run", plain(route.input.device.id()));
        }
    }
    let (report, statistics) = (link.report(), controller.statistics());
    let played = report.output.as_ref().unwrap_or(&report.input);
    Ok(Timed {
        buffer_frames: route.input.format.buffer_frames.map_or(played.health.callback_frames, |frames| frames as usize),
        callbacks: statistics.input_callback,
        delay_ms: report.delay.total_ms,
        realtime: played.health.realtime,
        lost_frames: Some(statistics.lost.total()),
    })
}
