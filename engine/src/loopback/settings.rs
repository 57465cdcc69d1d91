//! What a test is asked to do.

/// What to test. Start from [`Settings::new`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    /// Samples per output frame, from 1 to 16.
    pub outputs: usize,
    /// Samples per input frame, from 1 to 16.
    pub inputs: usize,
    /// The frames per second of both, within [`RATES`](crate::RATES).
    pub rate: u32,
    /// The probe's RMS, in dB below full scale. Its peaks are 14 dB higher.
    pub level_db: f64,
    /// How long to watch for drift and glitches. It is a second at least.
    pub seconds: f64,
    /// Whether one server runs both callbacks once a cycle, as JACK does.
    pub lockstep: bool,
    /// Whether to send a mixture round the loop as well, and separate what returns.
    pub separate: bool,
    /// Whether to measure THD+N as well, with half a second of 997 Hz on each output, as loud as the probe's peaks.
    pub distortion: bool,
}

impl Settings {
    /// The defaults: three seconds at −26 dB.
    pub fn new(outputs: usize, inputs: usize, rate: u32) -> Self {
        Self {
            outputs,
            inputs,
            rate,
            level_db: -26.0,
            seconds: 3.0,
            lockstep: false,
            separate: false,
            distortion: false,
        }
    }
}
