//! Runs a pipeline on devices, and brings it back to them when they have been away.

mod capture;
mod joiner;
mod outlet;
mod side;
mod watcher;

use std::{sync::Arc, thread, time::Duration};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use parking_lot::Mutex;
use watcher::Watcher;

use super::{Device, DeviceError, Format, LinkReport};
use crate::{
    config::Config,
    pipeline::{Input, Output},
};

/// How often the devices are looked at.
const WATCH_INTERVAL: Duration = Duration::from_millis(50);
/// How long a device is given to close. A sound server that hangs never lets it.
const CLOSING_LIMIT: Duration = Duration::from_secs(2);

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
    /// The input device's channel for each of the pipeline's microphones, and then of its playback channels, from 0.
    pub microphones: Vec<usize>,
    /// The device that plays the sources, at any rate and with any number of channels.
    pub output: Option<Port>,
}

/// The devices that a link may have beside those of its [`Route`].
#[derive(Clone, Debug, Default)]
pub struct Branches {
    /// An output behind virtual microphones, which is given [`Input::add_call_output`].
    pub virtual_mic: Option<Port>,
    /// An input that carries what the loudspeakers play, at any rate. Its used channels are the pipeline's last
    /// playback channels.
    pub playback: Option<Port>,
}

/// Something that happened to a device, named by its id.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LinkEvent {
    /// The input went away. The pipeline has been given silence for the length of its delay, and now stands still.
    InputLost(String),
    /// The output or a branch went away. If the input is still there, separation goes on.
    OutputLost(String),
    /// A device is there again but cannot be opened as before, for this reason. The link goes on trying.
    Refused(String),
    /// The input delivers frames again.
    InputBack(String),
    /// The output or a branch runs again.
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
        Self::open_with(input, output, config, route, Branches::default())
    }

    /// As [`Link::open`], with more devices.
    pub fn open_with(
        input: Input,
        output: Output,
        config: &Config,
        route: Route,
        branches: Branches,
    ) -> Result<Self, DeviceError> {
        let (format, joined) =
            (route.input.format, branches.playback.as_ref().map_or(0, |port| port.format.used_channels));
        assert!(
            format.rate == config.rate && route.microphones.len() + joined == config.inputs(),
            "the route is for another pipeline"
        );
        assert!(
            route.microphones.iter().all(|&channel| channel < format.channels),
            "a microphone's channel is not open"
        );
        let (sender, events) = crossbeam_channel::unbounded();
        let mut watcher = Watcher::open(input, output, route, branches, sender)?;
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
