//! How long a FIR may be.

use crate::Config;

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
