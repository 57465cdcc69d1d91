//! Audio devices: find one, agree on a format, and run a callback of `f32` frames on it, or a whole pipeline
//! with [`Link`].
//!
//! ```no_run
//! use unbraid::devices::{Device, Direction, Request};
//!
//! let device = Device::find(Direction::Input, Some("jack:input"))?;
//! let format = device.format(&Request { channels: Some(2), ..Request::default() })?;
//! let stream = device.open_input(&format, |_interleaved, _moment| {})?;
//! std::thread::sleep(std::time::Duration::from_secs(1));
//! println!("{} frames", stream.health().frames);
//! # Ok::<(), unbraid::devices::DeviceError>(())
//! ```

mod arrivals;
mod catalogue;
mod error;
mod format;
mod health;
mod link;
mod names;
mod pacer;
#[cfg(target_os = "linux")]
mod packed;
mod picker;
mod playback;
#[cfg(target_os = "linux")]
mod plugin;
mod priority;
mod report;
#[cfg(target_os = "linux")]
mod rtkit;
mod samples;
#[cfg_attr(not(target_os = "linux"), path = "no_server.rs")]
mod server;
mod stream;

use std::sync::atomic;

pub use catalogue::{Description, Device, Direction, list};
pub use error::DeviceError;
pub use format::{Format, Request};
pub use health::{Health, Moment};
pub use link::{Branches, Link, LinkEvent, Port, Route};
pub use picker::Picker;
pub use priority::request_realtime;
pub use report::{Delay, LinkReport, PortReport};
#[cfg(target_os = "linux")]
pub use server::{Module, SoundServer};
pub use stream::{DeviceStream, MAX_CALLBACK_FRAMES};
