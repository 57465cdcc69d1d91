//! Real-time blind source separation: several microphones in, one clean track per source out, with no training data
//! and no knowledge of the room.
//!
//! # The real-time contract
//!
//! [`start`] returns the two ends of a pipeline. No method of its [`Input`] or [`Output`] allocates, frees, locks, logs,
//! makes a system call or panics. A worker thread learns the filter, and the sound never waits for it. The delay is
//! [`Config::delay_frames`] for the whole run.
//!
//! ```
//! use unbraid::{Config, Pipeline};
//!
//! let Pipeline { mut input, mut output, controller } = unbraid::start(&Config::new(2, 48_000))?;
//! let mut callback = move |microphones: &[f32], sources: &mut [f32]| {
//!     input.push(microphones);
//!     output.process(sources);
//! };
//! callback(&[0.0; 2 * 256], &mut [0.0; 2 * 256]);
//! assert_eq!(controller.status().delay_frames, 480);
//! # Ok::<(), unbraid::SetupError>(())
//! ```
//!
//! # A finished recording
//!
//! ```
//! use unbraid::{Config, measure::{Room, Scene, speech_like}, offline};
//!
//! let voices = [1, 2].map(|seed| speech_like(seed, 8000, 80_000));
//! let scene = Scene::convolved(&voices, &Room::around_a_table(2, 2).responses(8000), 8000);
//!
//! let recording = offline::Interleaved { samples: &scene.mixture, channels: 2 };
//! let mut sources = Vec::new();
//! offline::separate(&Config::new(2, 8000), &recording, &mut sources, false)?;
//! assert!(scene.grade(&sources, 2, ..).gain_db() > 12.0);
//! # Ok::<(), offline::SeparateError>(())
//! ```
//!
//! [`Stream`] is the live engine on one thread, for files and pipes. Both it and [`start`] are made of a [`Trainer`] and
//! its [`Processor`], which start no thread, for a host that has its own. [`batch`] is independent component analysis of any
//! data, and [`take`] is all that the command does with the recordings of one or several devices.
//!
//! # Features
//!
//! All are on by default. `devices` adds audio devices, and without it no system library is needed. `loopback` tests a
//! loop through the engine, and `measure` makes and grades scenes.
//!
//! # What may grow
//!
//! [`Config`], [`Setup`] and [`batch::Ica`] gain fields, so write them with `..` and their defaults.

mod align;
pub mod batch;
pub mod bleed;
mod config;
#[cfg(feature = "devices")]
pub mod devices;
mod echo;
pub mod learn;
#[cfg(feature = "loopback")]
pub mod loopback;
#[cfg(any(feature = "measure", test))]
pub mod measure;
mod model;
mod numerics;
pub mod offline;
mod pipeline;
mod processor;
mod recording;
pub mod take;

pub use config::{
    CHANNELS, Config, ConfigError, Contrast, Direction, Geometry, GeometryError, LATENCIES_MS, MAX_PLAYBACK, Method,
    Obstacle, Orthogonalisation, RATES, STEPS, UnknownName,
};
pub use model::{
    Cleaned, FULL_FIR_MS, Filter, Fir, LoadError, MismatchError, Model, SavedFilter, TwoStage, max_fir_taps,
};
pub use nalgebra;
pub use pipeline::{
    ChannelFault, Command, Controller, EchoStatus, Event, Feed, Input, Level, Lost, Output, Percentiles, Pipeline,
    Setup, SetupError, SourceStatus, Statistics, Status, Stream, Tap, TapBlock, Timing, Trainer, start, start_with,
};
pub use processor::{FilterError, Layout, Prepared, Processor, Turn, TurnFinder, Unmixer, sanitize};

/// What this repository's command, tests and benchmarks use besides. It may change with any version.
#[doc(hidden)]
pub mod internal {
    pub use crate::{
        align::{Onsets, Retimed, Timing, Track},
        numerics::{convolve, simd},
    };
}
