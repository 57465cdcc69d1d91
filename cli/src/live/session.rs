//! The main thread of a live run. It only watches and reports: no audio waits for it.

use std::{
    path::Path,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};
use unbraid::{
    ChannelFault, Command, Config, Controller, Event, Pipeline, Turn,
    devices::{Branches, Link, LinkEvent, Port, Route},
};

use super::{
    Args, Memory, VirtualMicrophones,
    display::{Action, Display},
    drain::Drain,
    recorder::{Files, Recorder},
    summary::{Snapshot, Summary},
};
use crate::{
    audio::{Keep, Labels, Output, Spec},
    console::{Console, plain, quoted},
    device_options::with_remedy,
    exit::{interrupted, is_closed_pipe},
    names::Names,
    saved::Filters,
};

/// How often the run is looked at and the display drawn. `--status-json` writes on every second tick.
const TICK: Duration = Duration::from_millis(50);
/// The longest time between two plain status lines.
const STATUS_INTERVAL: Duration = Duration::from_secs(5);
/// Two devices that go within this time of each other went together, and get one message.
const SAME_LOSS: Duration = Duration::from_secs(4);
/// Where the record key records without `--record`.
const DEFAULT_TAKE: &str = "unbraid-take.wav";

struct Session<'a> {
    args: &'a Args,
    config: &'a Config,
    console: Console,
    controller: Controller,
    /// The device's channel for each microphone.
    microphones: Vec<usize>,
    /// The input frame at which `--duration` ends the run.
    end: u64,
    display: Option<Display>,
    recorder: Option<Drain>,
    out: Option<Drain>,
    files: Files,
    /// Those that have ended, if they are to be written.
    turns: Option<Vec<Turn>>,
    names: Names,
    memory: Option<Memory>,
    /// The devices that are away, and when the last message about one was given.
    away: (usize, Option<Instant>),
    /// The first thing that went wrong without ending the run. The run fails with it at its end.
    failure: Option<anyhow::Error>,
}

pub fn run(
    args: &Args,
    config: &Config,
    (route, playback): (Route, Option<Port>),
    filters: &Filters,
    memory: Option<Memory>,
    mut virtual_microphones: Option<VirtualMicrophones>,
    console: &Console,
) -> Result<()> {
    let turns_file = args.turns.open(args.files.force, &[])?;
    let spec = Spec { channels: config.sources, rate: config.rate };
    let names = args.names.of(config.sources)?;
    let labels = Labels { names: names.clone(), ..Labels::default() };
    let create = |path| Output::create(path, &labels, spec, args.files, Keep::AsWritten, &[]);
    let out = args.out.as_deref().map(create).transpose()?;
    // Opening a named pipe waits for its reader, and Ctrl-C must end that. From here on it ends the run in good order.
    interrupted();
    let solo = args.solo.map(|solo| usize::from(solo) - 1);
    let files = Files::default();
    let recorder = args.record.as_ref().map(|path| Recorder::create(path, config, &names, args.files, files.clone()));
    let recorder = recorder.transpose()?;
    let offer = |microphones: &mut VirtualMicrophones| {
        let port = args.devices.port(microphones.offer(config, &names)?, config.sources + 1, config.rate)?;
        anyhow::Ok(args.devices.quickened(port))
    };
    let branches = Branches { virtual_mic: virtual_microphones.as_mut().map(offer).transpose()?, playback };

    let Pipeline { input, output, controller } = unbraid::start_with(config, filters.setup())?;
    controller.send(Command::Solo(solo));
    // The taps are opened before the devices, so that they get the first frame.
    let [recorder_tap, out_tap] = [(); 2].map(|()| controller.tap());
    let link = Link::open_with(input, output, config, route.clone(), branches).map_err(with_remedy)?;
    let end = args.duration.map_or(u64::MAX, |seconds| (seconds * f64::from(config.rate)).round() as u64);
    let mut session = Session {
        recorder: recorder.map(|recorder| Drain::spawn(recorder_tap, config, end, recorder)),
        out: out.map(|out| Drain::spawn(out_tap, config, end, out)),
        // With --status-json, as with --json, there are no status lines for people.
        console: Console { json: console.json || args.status_json, ..*console },
        microphones: route.microphones[..config.channels].to_vec(),
        turns: turns_file.as_ref().map(|_| Vec::new()),
        names: names.clone(),
        display: None,
        away: (0, None),
        failure: None,
        args,
        config,
        controller,
        end,
        files,
        memory,
    };
    if !args.plain && !args.status_json && !console.quiet {
        session.display = Display::open(&session.controller, &session.microphones, &names);
    }
    session.introduce(&route);
    let watched = session.watch(&link);
    session.display = None;
    let remembered = session.memory.take().map_or(Ok(()), |mut memory| memory.save(&session.controller));
    let last_filter = session.controller.filter();
    let (summary, turns, failure) = session.finish(link);
    drop(virtual_microphones);

    let saved = filters.save(config, last_filter, console);
    let listed = turns_file.map_or(Ok(()), |file| file.write(&turns, &names, config.rate, console));
    let result = failure.map_or(saved.and(remembered).and(listed).and(watched), Err);
    // A reader that has had enough is no reason to say anything.
    let quiet = console.quiet || args.status_json || result.as_ref().is_err_and(is_closed_pipe);
    let reported = Console { quiet, ..*console }.summary(&summary, &summary);
    result.and(reported)
}

impl Session<'_> {
    fn introduce(&mut self, route: &Route) {
        let Config { channels, sources, rate, .. } = *self.config;
        let to = route.output.as_ref().map_or_else(String::new, |port| format!(" to {}", plain(port.device.id())));
        if self.display.is_none() {
            let work = match (channels, sources) {
                (1, _) => format!("cleaning 1 microphone at {rate} Hz"),
                (_, 1) => format!("separating {channels} microphones at {rate} Hz into 1 source"),
                _ => format!("separating {channels} microphones at {rate} Hz into {sources} sources"),
            };
            self.console.status(format!("{work}, from {}{to}; Ctrl-C stops", plain(route.input.device.id())));
        }
        match &route.output {
            None => self.note("nothing is played, since speakers would howl; name headphones with --output"),
            Some(port) if port.format.used_channels() < sources => self.note(format!(
                "{sources} sources share the output's {} channel(s); --solo picks one",
                port.format.used_channels()
            )),
            Some(_) => {}
        }
        if self.args.solo.is_some() && route.output.is_none() && !self.args.virtual_mic {
            self.note("--solo changes only what --output plays and the microphone \"unbraid\" carries; recordings and pipes get every source");
        }
        if self.args.virtual_mic {
            let rest = if sources > 1 { " and so on" } else { "" };
            let first = self.names.label(0);
            self.note(format!("other programs can now pick the microphone \"unbraid\", or \"unbraid {first}\"{rest}"));
        }
    }

    fn note(&mut self, message: impl Into<String>) {
        match &mut self.display {
            Some(display) => display.tell(message.into(), false),
            None => self.console.note(message.into()),
        }
    }

    fn warn(&mut self, message: String) {
        match &mut self.display {
            Some(display) => display.tell(message, true),
            None => self.console.warn(message),
        }
    }

    /// Returns when the run should end.
    fn watch(&mut self, link: &Link) -> Result<()> {
        let (mut next_tick, mut last_tick) = (Instant::now(), Instant::now());
        let mut last_line = None;
        let mut seconds_away = 0.0;
        for tick in 0_u64.. {
            next_tick = (next_tick + TICK).max(Instant::now());
            thread::sleep(next_tick.saturating_duration_since(Instant::now()));
            link.events().try_iter().for_each(|event| self.on_device(event));
            self.on_engine();
            self.check_writers()?;
            if let Some(Err(error)) = self.memory.as_mut().map(|memory| memory.save_when_due(&self.controller)) {
                self.warn(format!("{error:#}; the sound goes on"));
            }
            let snapshot = self.snapshot(link);
            let (now, input) = (Instant::now(), &snapshot.devices.input);
            let elapsed = now - std::mem::replace(&mut last_tick, now);
            seconds_away += if input.health.gone { elapsed.as_secs_f64() } else { 0.0 };

            // The last frame of a recording comes out of the engine a delay after it went in.
            let seconds = snapshot.status.seconds - snapshot.status.delay_ms / 1000.0 + seconds_away;
            if interrupted() {
                break;
            } else if self.args.duration.is_some_and(|duration| seconds >= duration) {
                anyhow::ensure!(!input.health.gone, "{} was still away when --duration ended", plain(&input.id));
                break;
            }
            if let Some(display) = &mut self.display {
                for action in display.update(&snapshot) {
                    match action {
                        Action::Quit => return Ok(()),
                        Action::Record => self.toggle_recording(),
                        Action::Send(command) => self.controller.send(command),
                    }
                }
            } else if self.args.status_json {
                if tick % 2 == 1 {
                    self.console.result(&snapshot, "")?;
                }
            } else if !input.health.gone && snapshot.status.seconds >= 1.0 {
                let state = (snapshot.state(), snapshot.status.model);
                if last_line.is_none_or(|(at, last)| last != state || now - at >= STATUS_INTERVAL) {
                    self.console.status(&snapshot);
                    last_line = Some((now, state));
                }
            }
        }
        Ok(())
    }

    fn snapshot(&self, link: &Link) -> Snapshot {
        let (status, devices) = (self.controller.status(), link.report());
        let recording = self.recorder.is_some() && !devices.input.health.gone;
        Snapshot { status, connected: self.away.0 == 0, recording, devices }
    }

    fn on_device(&mut self, event: LinkEvent) {
        let (id, consequence) = match event {
            LinkEvent::InputLost(id) => {
                let frames = (self.controller.status().seconds * f64::from(self.config.rate)).round() as u64;
                let recorded = frames.saturating_sub(self.config.delay_frames() as u64);
                self.recorder.iter().for_each(|recorder| recorder.interrupt(recorded));
                let closed = "the recording is closed, and will go on in a new file; ";
                (id, if self.recorder.is_some() { closed } else { "" })
            }
            LinkEvent::OutputLost(id) => (id, ""),
            LinkEvent::Refused(reason) => return self.warn(format!("{}; still waiting", plain(&reason))),
            LinkEvent::InputBack(id) | LinkEvent::OutputBack(id) => {
                self.away.0 -= 1;
                if self.away.0 == 0 {
                    self.away.1 = None;
                    self.note(format!("{} is back; going on with what was learnt", plain(&id)));
                }
                return;
            }
        };
        self.away.0 += 1;
        if self.away.1.is_none_or(|told| told.elapsed() > SAME_LOSS) {
            self.away.1 = Some(Instant::now());
            self.warn(format!("{} went away; {consequence}waiting to reconnect", plain(&id)));
        }
    }

    fn on_engine(&mut self) {
        if let Some(turns) = &mut self.turns {
            let ended = self.controller.take_turns().into_iter().filter(|turn| turn.start < self.end);
            turns.extend(ended.map(|turn| Turn { end: turn.end.min(self.end), ..turn }));
        }
        while let Ok(event) = self.controller.events().try_recv() {
            match event {
                Event::Channel(fault) => match fault.renumbered(|microphone| self.microphones[microphone]) {
                    fault @ ChannelFault::Recovered { .. } => self.note(fault.to_string()),
                    fault => self.warn(fault.to_string()),
                },
                Event::MoreTalkers { .. } => self.note(event.to_string()),
                event if event.is_warning() => self.warn(event.to_string()),
                _ => {}
            }
        }
    }

    /// Reports a writer that has failed. The sound goes on, unless it was a pipe that was closed.
    fn check_writers(&mut self) -> Result<()> {
        let ended = [self.recorder.take_if(|drain| drain.has_ended()), self.out.take_if(|drain| drain.has_ended())];
        for error in ended.into_iter().flatten().filter_map(|drain| drain.finish().err()) {
            if is_closed_pipe(&error) {
                return Err(error);
            }
            self.report_failed_writer(&error);
        }
        Ok(())
    }

    fn report_failed_writer(&mut self, error: &anyhow::Error) {
        self.warn(format!("{error:#}; what was written is kept, and the sound goes on"));
        self.failure.get_or_insert_with(|| anyhow!("a recording ended early"));
    }

    fn toggle_recording(&mut self) {
        let Some(recorder) = self.recorder.take() else {
            let path = self.args.record.as_deref().unwrap_or(Path::new(DEFAULT_TAKE));
            let recorder = Recorder::later(path, self.config, &self.names, self.args.files, self.files.clone());
            self.recorder = Some(Drain::spawn(self.controller.tap(), self.config, self.end, recorder));
            return;
        };
        let known = self.files.lock().len();
        let result = recorder.finish();
        let first = self.files.lock().get(known).map(quoted);
        match (result, first) {
            (Err(error), _) => self.report_failed_writer(&error),
            (Ok(()), Some(file)) => self.note(format!("recorded {file}, with the microphones beside it")),
            (Ok(()), None) => self.note("nothing but silence came in, so nothing was recorded"),
        }
    }

    /// Closes the devices and then the files.
    fn finish(mut self, link: Link) -> (Summary, Vec<Turn>, Option<anyhow::Error>) {
        let last = self.snapshot(&link);
        drop(link);
        self.controller.stop();
        self.on_engine();
        let recorded = self.recorder.map_or(Ok(()), Drain::finish);
        let piped = self.out.map_or(Ok(()), Drain::finish_unless_stuck);
        let ports = std::iter::once(&last.devices.input).chain(&last.devices.output).chain(&last.devices.virtual_mic);
        let summary = Summary {
            method: self.config.method.name(),
            realtime_priority: ports.into_iter().all(|port| port.health.realtime),
            statistics: self.controller.statistics(),
            files: self.files.lock().clone(),
            last,
        };
        (summary, self.turns.unwrap_or_default(), recorded.err().or(self.failure).or(piped.err()))
    }
}
