//! Tests the path from an output to an input: its round trip, gains, drift, noise, response and glitches.
//!
//! A test listens to the silence, plays a burst of noise on each output in turn, and then follows a steady noise
//! through the strongest path, sample by sample. It runs in constant memory, however long it watches.
//!
//! Give the [`Player`] to the output callback and the [`Listener`] to the input callback, and call
//! [`Analyser::advance`] now and then from another thread. Here one loop does all three, round a delay of 300 frames:
//!
//! ```
//! use std::{collections::VecDeque, time::{Duration, Instant}};
//! use unbraid::loopback::{self, Settings, Stage};
//!
//! let (mut player, mut listener, mut analyser) = loopback::start(Settings::new(1, 1, 8000));
//! let (mut cable, mut now) = (VecDeque::from(vec![0.0; 300]), Instant::now());
//! while analyser.advance()? != Stage::Done {
//!     let mut block = [0.0; 80];
//!     player.play(&mut block, now);
//!     cable.extend(block);
//!     listener.hear(&cable.drain(..80).collect::<Vec<_>>(), now);
//!     now += Duration::from_millis(10);
//! }
//! assert!((analyser.finish()?.round_trip_frames - 300.0).abs() < 0.01);
//! # Ok::<(), loopback::LoopError>(())
//! ```

mod analyser;
mod calibration;
mod ends;
mod error;
mod probe;
mod report;
mod separation;
mod settings;
mod survey;
mod timeline;
mod tone;
mod tracker;

pub use analyser::{Analyser, LONGEST_ROUND_TRIP_S, Stage, start};
pub use ends::{Listener, Player};
pub use error::LoopError;
pub use report::{Band, Glitch, GlitchKind, Path, Repeat, Report, Separation};
pub use settings::Settings;

/// The band in which ripple and distortion count, in Hz.
const AUDIBLE_HZ: std::ops::Range<f64> = 20.0..20_000.0;
/// A sample of this size has reached full scale.
const CLIPPING: f32 = 0.999;

/// The value that `values` has in the middle, or the upper of two. There must be one at least.
fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    let middle = values.len() / 2;
    *values.select_nth_unstable_by(middle, f64::total_cmp).1
}

fn dot(a: &[f32], b: &[f32]) -> f64 {
    a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum()
}

fn power(signal: &[f32]) -> f64 {
    dot(signal, signal) / signal.len().max(1) as f64
}

/// A ratio of powers in dB. Digital silence reads −200.
fn decibels(power: f64) -> f64 {
    10.0 * power.max(1e-20).log10()
}

/// The longest power of two of frames that lasts `seconds` at most.
fn frames_within(seconds: f64, rate: u32) -> usize {
    1 << ((seconds * f64::from(rate)) as usize).ilog2()
}
