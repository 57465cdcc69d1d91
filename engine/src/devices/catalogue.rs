//! Which devices there are, and which one a name means.

use std::{fmt, ops::RangeInclusive};

use cpal::traits::{DeviceTrait, HostTrait};
use serde::Serialize;

use super::{
    DeviceError, Format, Request,
    names::matches,
    server::{Node, Nodes},
};

/// ALSA's bit bucket. It has no clock, so its callbacks would run as fast as a core allows.
const CLOCKLESS: &str = "alsa:null";
/// The host of PulseAudio's and PipeWire's devices.
const SERVER: &str = "pulse";

/// Which way audio flows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    /// From microphones.
    Input,
    /// To speakers.
    Output,
}

impl fmt::Display for Direction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Self::Input { "input" } else { "output" })
    }
}

/// One side of a device: its inputs or its outputs.
#[derive(Clone, Debug)]
pub struct Device {
    pub(super) backend: Backend,
    pub(super) direction: Direction,
    id: String,
    name: String,
}

/// How a device is reached.
#[derive(Clone, Debug)]
pub(super) enum Backend {
    Cpal(cpal::Device),
    Server(Node),
}

/// An entry of [`list`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Description {
    /// What [`Device::find`] takes: `host:name`.
    pub id: String,
    /// The name for people, which need not be unique.
    pub name: String,
    /// The side of the device that is described.
    pub direction: Direction,
    /// Whether it is the one used when none is named.
    pub default: bool,
    /// What it gives unless asked otherwise. `None` while another program holds it.
    pub format: Option<Format>,
    /// The most channels that it can open.
    pub max_channels: Option<usize>,
    /// Its lowest and highest rate, in Hz.
    pub rates: Option<RangeInclusive<u32>>,
}

/// Every device that can be opened or is only busy, inputs first.
pub fn list() -> Vec<Description> {
    let describe = |device: Device, default: &Option<Device>| {
        let offers = match device.offers() {
            Ok(offers) => offers,
            Err(DeviceError::Busy(_)) => Vec::new(),
            Err(_) => return None,
        };
        let lowest = offers.iter().map(|offer| offer.min_sample_rate()).min();
        let highest = offers.iter().map(|offer| offer.max_sample_rate()).max();
        Some(Description {
            default: default.as_ref().is_some_and(|default| default.id == device.id),
            format: device.format(&Request::default()).ok(),
            max_channels: offers.iter().map(|offer| offer.channels().into()).max(),
            rates: lowest.zip(highest).map(|(lowest, highest)| lowest..=highest),
            direction: device.direction,
            id: device.id,
            name: device.name,
        })
    };
    let side = |direction| {
        let default = Device::find(direction, None).ok();
        candidates(direction, &Nodes::of(direction)).into_iter().filter_map(move |device| describe(device, &default))
    };
    side(Direction::Input).chain(side(Direction::Output)).collect()
}

impl Device {
    /// The device with this id (`host:name`), a host's default device (`jack`), or the only one whose id or name
    /// holds this text, in any letter case. With no name, the system's default.
    ///
    /// A sound server's default is the device that is its default now, and stays that one.
    pub fn find(direction: Direction, name: Option<&str>) -> Result<Self, DeviceError> {
        silence_alsa();
        let Some(name) = name else { return Self::system_default(direction).ok_or(DeviceError::NoDefault(direction)) };
        let unknown = || DeviceError::Unknown { direction, name: name.into() };
        if let Ok(host) = name.parse() {
            let default = cpal::host_from_id(host).ok().and_then(|host| Self::default_of(&host, direction));
            return default.and_then(Self::resolved).ok_or_else(unknown);
        }
        if let Ok(id) = name.parse::<cpal::DeviceId>()
            && let Ok(host) = cpal::host_from_id(id.host())
        {
            // cpal completes an id before it looks, and then misses those that it lists incomplete.
            let exact = || host.devices().ok()?.find(|device| device.id().is_ok_and(|listed| listed == id));
            let listed = host.device_by_id(&id).or_else(exact).and_then(|device| Self::new(device, direction));
            let default = || Self::default_of(&host, direction).filter(|device| device.id == id.to_string());
            return listed.filter(Self::is_offered).or_else(default).and_then(Self::resolved).ok_or_else(unknown);
        }
        let nodes = Nodes::of(direction);
        if let Some(node) = name.strip_prefix(SERVER).and_then(|rest| rest.strip_prefix(':')) {
            let found = nodes.all.iter().find(|listed| listed.name == node);
            return found.map(|node| Self::served(node, direction)).ok_or_else(unknown);
        } else if let Some(node) = nodes.usual().filter(|_| name == SERVER) {
            return Ok(Self::served(node, direction));
        }
        let mut devices = candidates(direction, &nodes);
        let names: Vec<_> = devices.iter().map(|device| (device.id(), device.name())).collect();
        match matches(&names, name)[..] {
            [] if name == "default" => Self::find(direction, None),
            [] => Err(unknown()),
            [only] => Ok(devices.swap_remove(only)),
            ref several => {
                let ids = several.iter().map(|&index| devices[index].id.clone()).collect();
                Err(DeviceError::Ambiguous { name: name.into(), ids })
            }
        }
    }

    /// This very device, once it is back. It is never one that has become the default in its place.
    pub(super) fn find_again(&self) -> Result<Self, DeviceError> {
        let id = self.node().map_or_else(|| self.id.clone(), |node| format!("{SERVER}:{}", node.name));
        Self::find(self.direction, Some(&id)).map(|found| Self { backend: found.backend, ..self.clone() })
    }

    /// The id, as `host:name`. It stays the same when the device is unplugged and comes back.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The name for people.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether one server runs the callbacks of both devices, once in each of its cycles.
    pub fn is_in_lockstep_with(&self, other: &Self) -> bool {
        self.is_jack() && other.is_jack()
    }

    /// This JACK device as the client `NAME_in` or `NAME_out`, which `connects` to the system's ports or leaves that to
    /// others. `None` for a device of another host, or if the server has ended.
    pub fn as_jack_client(&self, name: &str, connects: bool) -> Option<Self> {
        type Client = <cpal::platform::JackHost as HostTrait>::Device;
        let open = if self.direction == Direction::Input {
            Client::default_input_device
        } else {
            Client::default_output_device
        };
        Self::new(self.is_jack().then(|| open(name, connects, false))?.ok()?.into(), self.direction)
    }

    /// Whether this input is the sound server's copy of what `output` plays.
    pub fn is_monitor_of(&self, output: &Self) -> bool {
        self.node().zip(output.node()).is_some_and(|(source, sink)| source.monitor_of.as_ref() == Some(&sink.name))
    }

    /// The sound server's copy of what this output plays, as an input.
    pub fn monitor(&self) -> Option<Self> {
        self.node()?;
        let nodes = Nodes::of(Direction::Input);
        nodes.all.iter().map(|node| Self::served(node, Direction::Input)).find(|input| input.is_monitor_of(self))
    }

    /// Whether the two are one device, by whatever names.
    pub fn is(&self, other: &Self) -> bool {
        self.node().zip(other.node()).map_or(self.id == other.id, |(this, that)| this.name == that.name)
    }

    /// Whether this is a JACK client, which runs on its server's clock together with every other.
    pub(super) fn is_jack(&self) -> bool {
        self.id.starts_with("jack:")
    }

    fn new(inner: cpal::Device, direction: Direction) -> Option<Self> {
        let (id, name) = (inner.id().ok()?.to_string(), inner.description().ok()?.name().to_owned());
        Some(Self { backend: Backend::Cpal(inner), direction, id, name })
    }

    fn served(node: &Node, direction: Direction) -> Self {
        let (id, name) = (format!("{SERVER}:{}", node.name), node.description.clone());
        Self { backend: Backend::Server(node.clone()), direction, id, name }
    }

    pub(super) fn node(&self) -> Option<&Node> {
        match &self.backend {
            Backend::Server(node) => Some(node),
            Backend::Cpal(_) => None,
        }
    }

    /// Goes straight to the server if this is ALSA's name for one of its devices. `None` if that one is away.
    fn resolved_among(self, nodes: &Nodes) -> Option<Self> {
        match self.id.strip_prefix("alsa:").and_then(|pcm| nodes.behind(pcm)) {
            Some(node) => Some(Self { backend: Backend::Server(node?.clone()), ..self }),
            None => Some(self),
        }
    }

    fn resolved(self) -> Option<Self> {
        if !self.id.starts_with("alsa:") {
            return Some(self);
        }
        let nodes = Nodes::of(self.direction);
        self.resolved_among(&nodes)
    }

    /// The first that works of the defaults of the system's own host, of the sound server and of the other hosts.
    fn system_default(direction: Direction) -> Option<Self> {
        let nodes = Nodes::of(direction);
        let usable = |device: &Self| matches!(device.offers(), Ok(_) | Err(DeviceError::Busy(_)));
        let of_host = |id| {
            let device = Self::default_of(&cpal::host_from_id(id).ok()?, direction)?.resolved_among(&nodes)?;
            Some(device.node().map(|node| Self::served(node, direction)).unwrap_or(device)).filter(usable)
        };
        of_host(cpal::default_host().id())
            .or_else(|| nodes.usual().map(|node| Self::served(node, direction)))
            .or_else(|| cpal::available_hosts().into_iter().find_map(of_host))
    }

    fn default_of(host: &cpal::Host, direction: Direction) -> Option<Self> {
        let device =
            if direction == Direction::Input { host.default_input_device() } else { host.default_output_device() };
        Self::new(device?, direction)
    }

    /// Whether the device claims to have this side. Nothing is opened to find out.
    fn is_offered(&self) -> bool {
        // A JACK device claims formats for both sides, and has one.
        let claimed = match (&self.backend, self.direction) {
            _ if self.is_jack() => self.id == format!("jack:{}", self.direction),
            (Backend::Cpal(inner), Direction::Input) => inner.supports_input(),
            (Backend::Cpal(inner), Direction::Output) => inner.supports_output(),
            (Backend::Server(_), _) => true,
        };
        claimed && self.id != CLOCKLESS
    }
}

/// The devices of all hosts that claim to have this side.
fn candidates(direction: Direction, nodes: &Nodes) -> Vec<Device> {
    silence_alsa();
    let mut devices: Vec<_> = nodes.all.iter().map(|node| Device::served(node, direction)).collect();
    for host in cpal::available_hosts().into_iter().filter_map(|id| cpal::host_from_id(id).ok()) {
        let listed = host.devices().into_iter().flatten().filter_map(|device| Device::new(device, direction));
        // ALSA's default need not be among those that it lists.
        for device in listed.filter(Device::is_offered).chain(Device::default_of(&host, direction)) {
            if devices.iter().all(|known| known.id != device.id) {
                devices.extend(device.resolved_among(nodes));
            }
        }
    }
    devices
}

/// Keeps ALSA from printing a line to stderr, from this thread, for each device that it fails to open.
pub(super) fn silence_alsa() {
    #[cfg(target_os = "linux")]
    drop(alsa::Output::local_error_handler());
}
