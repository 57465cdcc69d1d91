//! One device of a link: its stream, its health, and its way back when it has been away.

use std::{
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use crossbeam_channel::{Receiver, Sender};

use super::{CLOSING_LIMIT, LinkEvent, Port};
use crate::devices::{DeviceError, DeviceStream, Format, Health, PortReport, Request};

/// How often a device that is away is looked for.
const RETRY_INTERVAL: Duration = Duration::from_millis(500);

/// A pipeline's end while a callback has it. It goes home when the callback is dropped.
pub(super) struct Loan<End> {
    pub end: Option<End>,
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
pub(super) struct Side<End> {
    pub port: Port,
    stream: Option<DeviceStream>,
    /// The thread that closes, or closed, the last stream.
    closing: Option<JoinHandle<()>>,
    home: (Sender<End>, Receiver<End>),
    pub report: PortReport,
    /// The frames and xruns of earlier connections.
    earlier: (u64, u64),
    /// Whether the last look found the stream gone. One look can be wrong, as when the whole process was paused.
    suspect: bool,
    next_try: Instant,
    refusal: Option<String>,
}

impl<End> Side<End> {
    pub fn new(port: Port, end: End) -> Self {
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

    pub fn lend(&self) -> Loan<End> {
        Loan { end: self.home.1.try_recv().ok(), home: self.home.0.clone() }
    }

    /// Takes on a stream that has just been opened.
    pub fn run(&mut self, stream: DeviceStream) {
        self.stream = Some(stream);
        (self.report.rate, self.report.channels) = (self.port.format.rate, self.port.format.channels);
    }

    /// The time between the callback and the converter. A device that tells none has a callback's at least.
    pub fn delay_ms(&self) -> f64 {
        let PortReport { health, rate, .. } = self.report;
        let least = if self.port.device.node().is_some() { 0 } else { health.callback_frames };
        health.delay_ms.max(1000.0 * least as f64 / f64::from(rate))
    }

    pub fn is_gone(&self) -> bool {
        self.stream.as_ref().is_some_and(|stream| stream.health().gone)
    }

    /// Whether it has a stream that is dead and not yet closed.
    pub fn lingers(&self) -> bool {
        self.is_gone() || self.closing.as_ref().is_some_and(|thread| !thread.is_finished())
    }

    /// Reads the stream's health, and closes it if it is `gone`. Gives `Some(present)` when the device comes or goes.
    pub fn look(&mut self, gone: bool) -> Option<bool> {
        let health = self.stream.as_ref()?.health();
        let was_away = self.report.health.gone;
        let confirmed = std::mem::replace(&mut self.suspect, gone) && gone;
        let away = confirmed || (was_away && health.frames == 0);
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
    pub fn find_again(&mut self, keep_rate: bool, events: &Sender<LinkEvent>) -> bool {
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
