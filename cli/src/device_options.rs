//! The options that name audio devices, shared by `live`, `loopback` and `bench`.

use anyhow::{Result, anyhow, bail};
use unbraid::devices::{Device, DeviceError, Direction, Port, Request};

use crate::{console::plain, exit::wrong_call};

/// What to do about microphones that are on separate devices.
pub const ONE_CLOCK: &str = "\
Live separation needs two or more microphones on one clock: one interface, array or stereo input.
Separate devices can be joined into an aggregate device that corrects their drift:
  macOS    in Audio MIDI Setup, + > Create Aggregate Device, with Drift Correction on
  Linux    run JACK on one, add the other with `zita-a2j -d hw:NAME`, and use --input jack
  Windows  in a mixer such as VoiceMeeter
Or record each on its own: `unbraid separate a.wav b.wav -o out/` brings the files into step.";

/// The frames per callback that can be asked for.
pub const BUFFERS: std::ops::RangeInclusive<i64> = 16..=16_384;

/// Which devices to use, and how.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Devices")]
pub struct DeviceOptions {
    /// The input device: an id from `unbraid devices`, or a unique part of a name
    #[arg(long, value_name = "ID")]
    pub input: Option<Vec<String>>,
    /// The output device: an id from `unbraid devices`, or a unique part of a name
    #[arg(long, value_name = "ID")]
    pub output: Option<String>,
    /// The sample rate [default: the device's]
    #[arg(long, value_name = "HZ", value_parser = clap::value_parser!(u32).range(rates()))]
    pub rate: Option<u32>,
    /// Frames per callback; smaller is quicker and glitches sooner [default: to suit the device]
    #[arg(long, value_name = "FRAMES", value_parser = clap::value_parser!(u32).range(BUFFERS))]
    pub buffer: Option<u32>,
}

pub fn rates() -> std::ops::RangeInclusive<i64> {
    i64::from(*unbraid::RATES.start())..=i64::from(*unbraid::RATES.end())
}

/// Parses how long to run.
pub fn seconds(text: &str) -> Result<f64> {
    let seconds: f64 = text.parse()?;
    if seconds > 0.0 && seconds.is_finite() { Ok(seconds) } else { bail!("it must be a number of seconds above 0") }
}

impl DeviceOptions {
    /// The device that was named for this side, or the default one.
    pub fn device(&self, direction: Direction) -> Result<Device> {
        let several = || wrong_call(format!("--input takes one device.\n{ONE_CLOCK}"));
        let name = match (direction, self.input.as_deref().unwrap_or_default()) {
            (Direction::Output, _) => self.output.as_deref(),
            (Direction::Input, [_, _, ..]) => return Err(several()),
            (Direction::Input, names) => names.first().map(String::as_str),
        };
        // An id may hold a comma, so a name is taken for a list only if it means nothing else.
        let is_device = |part: &str| Device::find(direction, Some(part.trim())).is_ok();
        let is_list = |name: &str| name.contains([',', '+']) && name.split([',', '+']).all(is_device);
        Device::find(direction, name).map_err(|error| match &error {
            DeviceError::Unknown { direction: Direction::Input, name } if is_list(name) => several(),
            _ => with_remedy(error),
        })
    }

    /// Why the devices cannot be opened yet, if waiting may mend that.
    pub fn absence(&self, least_channels: usize) -> Option<DeviceError> {
        let input = self.input.as_deref().and_then(<[_]>::first).map(String::as_str);
        let sides = [(Direction::Input, input)].into_iter();
        let mut sides = sides.chain(self.output.as_deref().map(|name| (Direction::Output, Some(name))));
        sides.find_map(|(direction, name)| {
            let found = Device::find(direction, name).and_then(|device| Ok((device.max_channels()?, device)));
            match found {
                // A laptop's own microphone is the default until a better one is plugged in.
                Ok((most, device)) if name.is_none() && most < least_channels => {
                    Some(DeviceError::Channels { id: device.id().into(), direction, wanted: least_channels, most })
                }
                Ok(_) | Err(DeviceError::Ambiguous { .. }) => None,
                Err(error) => Some(error),
            }
        })
    }

    /// The output device for playing `sources`, on `channels` if those are given, and at `rate` if it has that.
    pub fn output_for(&self, sources: usize, channels: Option<usize>, rate: u32) -> Result<Port> {
        let device = self.device(Direction::Output)?;
        let most = device.max_channels().map_err(with_remedy)?;
        Ok(self.quickened(self.port(device, channels.unwrap_or(sources.max(2).min(most)), rate)?))
    }

    /// A device beside the input, with so many `channels`, and at `rate` if it has that.
    pub fn port(&self, device: Device, channels: usize, rate: u32) -> Result<Port> {
        let request = Request { rate: Some(rate), ..self.request(Some(channels)) };
        let format = match device.format(&request) {
            Err(DeviceError::Rate { .. }) => device.format(&Request { rate: None, ..request }),
            format => format,
        };
        Ok(Port { device, format: format.map_err(with_remedy)? })
    }

    /// The same port for sound that someone waits for, unless `--buffer` has decided.
    pub fn quickened(&self, port: Port) -> Port {
        Port { format: if self.buffer.is_some() { port.format } else { port.device.quickened(port.format) }, ..port }
    }

    /// What to ask of a device.
    pub fn request(&self, channels: Option<usize>) -> Request {
        Request { channels, rate: self.rate, buffer_frames: self.buffer }
    }
}

/// Adds to a device's error what the user can do about it.
pub fn with_remedy(error: DeviceError) -> anyhow::Error {
    let remedy = match &error {
        DeviceError::NoDefault(Direction::Input) => {
            "plug in an interface or array with two or more microphones, or start the sound server, and check with \
             `unbraid devices`. `unbraid demo` needs no device"
        }
        DeviceError::Rate { .. } => "change or leave out --rate",
        DeviceError::Buffer { .. } => "change or leave out --buffer",
        DeviceError::Ambiguous { .. } | DeviceError::Busy(_) => return anyhow!(plain(&error.to_string())),
        _ => "`unbraid devices` lists those that can be used",
    };
    anyhow!("{}; {remedy}", plain(&error.to_string()))
}
