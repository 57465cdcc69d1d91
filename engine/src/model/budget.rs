//! How long a FIR may be.

use crate::{config::Config, numerics::spectrum::fast_size};

/// The length of a FIR that the budget does not shorten, in milliseconds.
pub const FULL_FIR_MS: usize = 1024;
/// The taps in all entries of a filter together. The callback's work and memory grow with this number, which is that
/// of a full-length 4×4 filter at 48 kHz, or of an 8×8 one at 16 kHz.
const TAP_BUDGET: usize = 1 << 20;

/// The longest FIR that a run with these settings uses, in frames: [`FULL_FIR_MS`], halved until it fits the budget,
/// but never so short that the delay does not fit in it. Zero for a gains-only method.
pub fn max_fir_taps(config: &Config) -> usize {
    if !config.method.uses_firs() {
        return 0;
    }
    let mut taps = FULL_FIR_MS * config.rate as usize / 1000;
    while taps * config.channels * config.sources > TAP_BUDGET {
        taps /= 2;
    }
    taps.max(2 * config.delay_frames())
}

/// The longest delay of the playback's echo that is looked for, in milliseconds. It leaves a margin above the promised
/// 500 for the way across a room, and for the lead that a finished recording's playback is given.
pub(crate) const MAX_ECHO_DELAY_MS: usize = 620;

/// The unit in which predictions are laid out, in frames: 32 ms, rounded up to suit the FFT.
pub(crate) fn prediction_hop(rate: u32) -> usize {
    fast_size(32 * rate as usize / 1000)
}

/// The length of the FIR from a playback channel to a microphone. An ordinary room has decayed by 50 dB within it.
pub(crate) fn echo_taps(rate: u32) -> usize {
    15 * prediction_hop(rate)
}

/// The length of the FIR that predicts reverberation. More microphones need less of the past, and cost more.
pub(crate) fn reverberation_taps(config: &Config) -> usize {
    (3 + (40 / config.channels).clamp(3, 10)) * prediction_hop(config.rate)
}
