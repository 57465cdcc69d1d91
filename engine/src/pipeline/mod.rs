//! Joins a [`Trainer`] to its processors: in lockstep as a [`Stream`], or on threads with [`start`].
//!
//! ```text
//!                ┌─► processor ─┬─ring─► Output: solo and mute ─► your device
//!  Input::push ──┤       ▲      └─ring─► monitor ─► meters, taps
//!                │       │ the latest filter, wait-free
//!                └─ring─► worker: trainer
//! ```

mod controller;
mod delay;
mod ends;
mod event;
mod meters;
mod monitor;
mod ring;
mod routing;
mod setup;
mod stage;
mod statistics;
mod status;
mod stream;
mod tap;
mod threads;
mod trainer;
mod watch;
mod worker;

pub use controller::{Command, Controller};
pub use ends::{Input, Output};
pub use event::Event;
pub use setup::{Setup, SetupError};
pub use statistics::{Lost, Percentiles, Statistics, Timing};
pub use status::{EchoStatus, Level, SourceStatus, Status};
pub use stream::Stream;
pub use tap::{Tap, TapBlock};
pub use threads::{Pipeline, start, start_with};
pub use trainer::{Feed, Trainer};
pub use watch::{ChannelFault, ChannelWatch};
