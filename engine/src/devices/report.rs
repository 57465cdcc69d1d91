//! What a link reports.

use std::fmt;

use serde::Serialize;

use super::Health;

/// The state of a [`Link`](super::Link).
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct LinkReport {
    /// The input device.
    pub input: PortReport,
    /// The output device, if there is one.
    pub output: Option<PortReport>,
    /// The time from a microphone to the output, or without one to the virtual microphones.
    pub delay: Delay,
    /// The device behind the virtual microphones, if there is one.
    pub virtual_mic: Option<PortReport>,
    /// The time from a microphone to them.
    pub virtual_mic_delay: Option<Delay>,
    /// The input that carries what the loudspeakers play, if there is one.
    pub playback: Option<PortReport>,
    /// While the audio is resampled, how much faster the input's clock is than the output's, in parts per million.
    pub drift_ppm: Option<f64>,
}

/// The state of one device.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct PortReport {
    /// Its id.
    pub id: String,
    /// Its frames per second.
    pub rate: u32,
    /// The channels that are open.
    pub channels: usize,
    /// How often it went away and came back.
    pub reconnections: u64,
    /// Its stream's health. The counts cover all its connections.
    #[serde(flatten)]
    pub health: Health,
}

/// The time from a microphone to the output, and its parts, in milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Delay {
    /// The sum of the parts.
    pub total_ms: f64,
    /// The input device's buffer, as it reports it.
    pub input_ms: f64,
    /// The frames in hand between the two callbacks, or in a sound server's queue.
    pub cushion_ms: f64,
    /// The engine's latency.
    pub engine_ms: f64,
    /// The resampler's look-ahead.
    pub resampler_ms: f64,
    /// The output device's buffer, as it reports it.
    pub output_ms: f64,
}

impl fmt::Display for Delay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = f.precision().unwrap_or(1);
        write!(
            f,
            "{:.digits$} ms = input {:.digits$} + engine {:.digits$}",
            self.total_ms, self.input_ms, self.engine_ms
        )?;
        let rest = [("cushion", self.cushion_ms), ("resampler", self.resampler_ms), ("output", self.output_ms)];
        rest.iter().filter(|(_, ms)| *ms > 0.0).try_for_each(|(part, ms)| write!(f, " + {part} {ms:.digits$}"))
    }
}
