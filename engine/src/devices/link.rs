//! Runs a pipeline on devices, and brings it back to them when they have been away.

use std::{
    sync::{Arc, atomic::AtomicU32, atomic::Ordering::Relaxed},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use parking_lot::Mutex;

use super::{
    Delay, Device, DeviceError, DeviceStream, Format, Health, LinkReport, PortReport, Request,
    arrivals::Arrivals,
    playback::{Feed, Gauges, Playback},
};
use crate::{Config, Input, Output};

/// How often the devices are looked at.
const WATCH_INTERVAL: Duration = Duration::from_millis(50);
/// How often a device that is away is looked for.
const RETRY_INTERVAL: Duration = Duration::from_millis(500);
/// How long a device is given to close. A sound server that hangs never lets it.
const CLOSING_LIMIT: Duration = Duration::from_secs(2);
/// The input frames whose microphones are picked out at a time.
const PICK_FRAMES: usize = 1024;

/// A device, and the format to open it in.
#[derive(Clone, Debug)]
pub struct Port {
    /// The device.
    pub device: Device,
    /// From [`Device::format`].
    pub format: Format,
}

/// Where a pipeline's audio comes from and goes to.
#[derive(Clone, Debug)]
pub struct Route {
    /// The device with the microphones, at the pipeline's rate.
    pub input: Port,
    /// The input device's channel for each of the pipeline's microphones, from 0.
    pub microphones: Vec<usize>,
    /// The device that plays the sources, at any rate and with any number of channels.
    pub output: Option<Port>,
}

/// Something that happened to a device, named by its id.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LinkEvent {
    /// The input went away. The pipeline has been given silence for the length of its delay, and now stands still.
    InputLost(String),
    /// The output went away. If the input is still there, separation goes on.
    OutputLost(String),
    /// A device is there again but cannot be opened as before, for this reason. The link goes on trying.
    Refused(String),
    /// The input delivers frames again.
    InputBack(String),
    /// The output takes frames again.
    OutputBack(String),
}

/// A pipeline running on devices. Dropping it closes them.
///
/// The delay holds steady when the two devices' clocks drift, and returns to where it was after an xrun. A device that
/// goes away is reopened when it returns; the pipeline keeps what it has learnt.
pub struct Link {
    events: Receiver<LinkEvent>,
    report: Arc<Mutex<LinkReport>>,
    /// Dropping the sender tells the watcher's thread to end, and the receiver is disconnected once it has.
    watcher: Option<(Sender<()>, Receiver<()>)>,
}

impl Link {
    /// Opens the devices and starts the audio. `input`, `output` and `config` are those of one pipeline.
    ///
    /// # Panics
    /// If the route's input does not have the pipeline's rate and microphones.
    pub fn open(input: Input, output: Output, config: &Config, route: Route) -> Result<Self, DeviceError> {
        let format = route.input.format;
        assert!(
            format.rate == config.rate && route.microphones.len() == config.channels,
            "the route is for another pipeline"
        );
        assert!(
            route.microphones.iter().all(|&channel| channel < format.channels),
            "a microphone's channel is not open"
        );
        let (sender, events) = crossbeam_channel::unbounded();
        let mut watcher = Watcher {
            config: config.clone(),
            microphones: route.microphones,
            arrivals: Arc::new(Arrivals::new(Instant::now(), config.rate)),
            gauges: Arc::default(),
            input: Side::new(route.input, input),
            output: route.output.map(|port| Side::new(port, output)),
            events: sender,
        };
        // The output starts first and waits in silence, so that none of the input is missed.
        watcher.open_output()?;
        watcher.open_input()?;
        let report = Arc::new(Mutex::new(watcher.report()));
        let [(stop, stopped), (running, ended)] = [(); 2].map(|()| crossbeam_channel::bounded(0));
        let shared = report.clone();
        let thread = thread::Builder::new().name("unbraid-devices".into()).spawn(move || {
            while stopped.recv_timeout(WATCH_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                watcher.watch();
                *shared.lock() = watcher.report();
                watcher.reconnect();
            }
            drop((watcher, running));
        });
        thread.expect("the system has threads to spare");
        Ok(Self { events, report, watcher: Some((stop, ended)) })
    }

    /// What happens to the devices.
    pub fn events(&self) -> &Receiver<LinkEvent> {
        &self.events
    }

    /// The state of the devices, and the delay.
    pub fn report(&self) -> LinkReport {
        self.report.lock().clone()
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if let Some((stop, ended)) = self.watcher.take() {
            drop(stop);
            let _ = ended.recv_timeout(CLOSING_LIMIT);
        }
    }
}

/// A pipeline's end while a callback has it. It goes home when the callback is dropped.
struct Loan<End> {
    end: Option<End>,
    home: Sender<End>,
}

impl<End> Drop for Loan<End> {
    fn drop(&mut self) {
        if let Some(end) = self.end.take() {
            let _ = self.home.send(end);
        }
    }
}

/// One device, and the pipeline's end that belongs on it.
struct Side<End> {
    port: Port,
    stream: Option<DeviceStream>,
    /// The thread that closes, or closed, the last stream.
    closing: Option<JoinHandle<()>>,
    home: (Sender<End>, Receiver<End>),
    report: PortReport,
    /// The frames and xruns of earlier connections.
    earlier: (u64, u64),
    /// Whether the last look found the stream gone. One look can be wrong, as when the whole process was paused.
    suspect: bool,
    next_try: Instant,
    refusal: Option<String>,
}

impl<End> Side<End> {
    fn new(port: Port, end: End) -> Self {
        let home = crossbeam_channel::bounded(1);
        let _ = home.0.send(end);
        let report = PortReport { id: port.device.id().into(), ..PortReport::default() };
        Self {
            port,
            stream: None,
            closing: None,
            home,
            report,
            earlier: (0, 0),
            suspect: false,
            next_try: Instant::now(),
            refusal: None,
        }
    }

    fn lend(&self) -> Loan<End> {
        Loan { end: self.home.1.try_recv().ok(), home: self.home.0.clone() }
    }

    fn is_gone(&self) -> bool {
        self.stream.as_ref().is_some_and(|stream| stream.health().gone)
    }

    /// Whether it has a stream that is dead and not yet closed.
    fn lingers(&self) -> bool {
        self.is_gone() || self.closing.as_ref().is_some_and(|thread| !thread.is_finished())
    }

    /// Reads the stream's health, and closes it if it is `gone`. Gives `Some(present)` when the device comes or goes.
    fn look(&mut self, gone: bool) -> Option<bool> {
        let health = self.stream.as_ref()?.health();
        let was_away = self.report.health.gone;
        let confirmed = std::mem::replace(&mut self.suspect, gone) && gone;
        let away = confirmed || (was_away && health.frames == 0);
        (self.report.rate, self.report.channels) = (self.port.format.rate, self.port.format.channels);
        let (frames, xruns) = (self.earlier.0 + health.frames, self.earlier.1 + health.xruns);
        if health.frames > 0 {
            self.report.health = Health { frames, xruns, ..health };
        }
        self.report.health.gone = away;
        if confirmed {
            (self.suspect, self.earlier) = (false, (frames, xruns));
            self.close();
            self.next_try = Instant::now() + RETRY_INTERVAL;
        } else if was_away && !away {
            self.report.reconnections += 1;
            self.refusal = None;
        }
        (away != was_away).then_some(!away)
    }

    /// Closes the stream on another thread, as that can hang, and waits a while for it.
    fn close(&mut self) {
        let (stream, (running, ended)) = (self.stream.take(), crossbeam_channel::bounded::<()>(0));
        self.closing = Some(thread::spawn(|| drop((stream, running))));
        let _ = ended.recv_timeout(CLOSING_LIMIT);
    }

    /// Looks for a device that is away, when it is time to, and says whether it is ready to be opened.
    fn find_again(&mut self, keep_rate: bool, events: &Sender<LinkEvent>) -> bool {
        if self.stream.is_some() || self.home.1.is_empty() || Instant::now() < self.next_try {
            return false;
        }
        self.next_try = Instant::now() + RETRY_INTERVAL;
        let Ok(device) = self.port.device.find_again() else { return false };
        let Format { used_channels, rate, buffer_frames, .. } = self.port.format;
        // Any open channel of an input may be a microphone.
        let channels = if keep_rate { self.port.format.channels } else { used_channels };
        let before = Request { channels: Some(channels), rate: Some(rate), buffer_frames };
        let relaxed = Request { rate: keep_rate.then_some(rate), buffer_frames: None, ..before };
        match device.format(&before).or_else(|_| device.format(&relaxed)) {
            Ok(format) => self.port = Port { device, format },
            Err(DeviceError::System { .. }) => return false,
            Err(error) => {
                if self.refusal.replace(error.to_string()) != self.refusal {
                    let _ = events.send(LinkEvent::Refused(error.to_string()));
                }
                return false;
            }
        }
        true
    }
}

struct Watcher {
    config: Config,
    microphones: Vec<usize>,
    arrivals: Arc<Arrivals>,
    gauges: Arc<Gauges>,
    /// Before `input`, so that it closes first and does not run dry.
    output: Option<Side<Output>>,
    input: Side<Input>,
    events: Sender<LinkEvent>,
}

impl Watcher {
    fn open_input(&mut self) -> Result<(), DeviceError> {
        let Port { device, format } = &self.input.port;
        let (mut loan, arrivals, microphones) = (self.input.lend(), self.arrivals.clone(), self.microphones.clone());
        let (channels, rate) = (format.channels, f64::from(format.rate));
        let mut picked = vec![0.0; PICK_FRAMES * microphones.len()];
        let mut last_call = None::<Instant>;
        let stream = device.open_input(format, move |samples, moment| {
            let loan = &mut loan;
            let Some(input) = &mut loan.end else { return };
            let frames = samples.len() / channels;
            if let Some(last_call) = last_call.replace(moment.at).filter(|_| moment.after_xrun) {
                input.gap((((moment.at - last_call).as_secs_f64() * rate) as usize).saturating_sub(frames));
                arrivals.note_gap();
            }
            for piece in samples.chunks(PICK_FRAMES * channels) {
                let picked = &mut picked[..piece.len() / channels * microphones.len()];
                for (frame, picked) in piece.chunks_exact(channels).zip(picked.chunks_exact_mut(microphones.len())) {
                    picked.iter_mut().zip(&microphones).for_each(|(sample, &channel)| *sample = frame[channel]);
                }
                input.push(picked);
            }
            arrivals.note(frames, moment.at);
        })?;
        self.input.stream = Some(stream);
        self.input.look(false);
        Ok(())
    }

    fn open_output(&mut self) -> Result<(), DeviceError> {
        let Some(side) = &mut self.output else { return Ok(()) };
        let Port { device, format } = &side.port;
        let lockstep = device.is_in_lockstep_with(&self.input.port.device);
        let (used, channels) = (format.used_channels, format.channels);
        let mut playback = Playback::new(&self.config, used, format.rate, lockstep, self.arrivals.clone());
        self.gauges = playback.gauges.clone();
        let (mut loan, samples_per_second) = (side.lend(), format.channels as f64 * f64::from(format.rate));
        side.stream = Some(device.open_output(format, move |samples, moment| {
            let loan = &mut loan;
            let Some(output) = &mut loan.end else { return };
            let period = Duration::from_secs_f64(samples.len() as f64 / samples_per_second);
            output.timed(period, |output| {
                let played = samples.len() / channels * used;
                playback.fill(output, &mut samples[..played], moment);
                // Sound servers pass on any size, so a loop from the output to the input would grow without end.
                samples[..played].iter_mut().for_each(|sample| *sample = sample.clamp(-1.0, 1.0));
                widen(samples, used, channels);
            });
        })?);
        side.look(false);
        Ok(())
    }

    fn watch(&mut self) {
        let id = |report: &PortReport| report.id.clone();
        let mut gone = [self.input.is_gone(), self.output.as_ref().is_some_and(Side::is_gone)];
        // Once libjack has lost a client, opening the next frees all the others, so both are closed together.
        if self.output.as_ref().is_some_and(|side| side.port.device.is_in_lockstep_with(&self.input.port.device)) {
            gone = [gone[0] || gone[1]; 2];
        }
        let input = self.input.look(gone[0]).map(|present| {
            if present {
                return LinkEvent::InputBack(id(&self.input.report));
            }
            self.flush();
            LinkEvent::InputLost(id(&self.input.report))
        });
        let output = self.output.as_mut().and_then(|side| {
            let event = if side.look(gone[1])? { LinkEvent::OutputBack } else { LinkEvent::OutputLost };
            Some(event(id(&side.report)))
        });
        for event in [input, output].into_iter().flatten() {
            let _ = self.events.send(event);
        }
    }

    /// A device that is found but does not open is still on its way back, and is tried again.
    fn reconnect(&mut self) {
        let is_clear = |watcher: &Self| !watcher.input.lingers() && !watcher.output.as_ref().is_some_and(Side::lingers);
        if is_clear(self) && self.output.as_mut().is_some_and(|side| side.find_again(false, &self.events)) {
            let _ = self.open_output();
        }
        if is_clear(self) && self.input.find_again(true, &self.events) {
            let _ = self.open_input();
        }
    }

    /// Pushes the last frames that were captured through the engine's delay, so that a recording of them is whole.
    fn flush(&mut self) {
        if let Some(input) = &mut self.input.lend().end {
            input.push(&vec![0.0; self.config.delay_frames() * self.config.channels]);
            input.gap(0);
        }
        self.arrivals.note_gap();
    }

    fn report(&self) -> LinkReport {
        let read = |gauge: &AtomicU32| f64::from(f32::from_bits(gauge.load(Relaxed)));
        let buffer_ms = |port: &PortReport| {
            port.health.delay_ms.max(1000.0 * port.health.callback_frames as f64 / f64::from(port.rate))
        };
        let (input, output) = (self.input.report.clone(), self.output.as_ref().map(|side| side.report.clone()));
        let (input_ms, output_ms) = (buffer_ms(&input), output.as_ref().map_or(0.0, buffer_ms));
        let (cushion_ms, resampler_ms) = (read(&self.gauges.cushion_ms), read(&self.gauges.resampler_ms));
        let engine_ms = 1000.0 * self.config.delay_frames() as f64 / f64::from(self.config.rate);
        let total_ms = input_ms + cushion_ms + engine_ms + resampler_ms + output_ms;
        LinkReport {
            input,
            output,
            delay: Delay { total_ms, input_ms, cushion_ms, engine_ms, resampler_ms, output_ms },
            drift_ppm: self.gauges.resampling.load(Relaxed).then(|| read(&self.gauges.drift_ppm)),
        }
    }
}

/// Spreads frames of `used` channels, which lie at the start of `samples`, over frames of all `channels`.
fn widen(samples: &mut [f32], used: usize, channels: usize) {
    if used < channels {
        for frame in (0..samples.len() / channels).rev() {
            samples.copy_within(frame * used..(frame + 1) * used, frame * channels);
            samples[frame * channels + used..(frame + 1) * channels].fill(0.0);
        }
    }
}

impl Feed for Output {
    fn available(&self) -> usize {
        Output::available(self)
    }
    fn pull(&mut self, interleaved: &mut [f32]) {
        Output::pull(self, interleaved);
    }
    fn skip(&mut self, frames: usize) {
        Output::skip(self, frames);
    }
    fn count_lost(&mut self, frames: usize) {
        Output::count_lost(self, frames);
    }
}
