//! The two regressions' sizes and constants.

use std::ops::RangeInclusive;

use crate::{
    config::Config,
    model::budget::{echo_taps, prediction_hop, reverberation_taps},
    numerics::spectrum::LANES,
};

/// The hops from one update to the next: a quarter of a second.
pub const BLOCK_HOPS: usize = 8;

#[derive(Clone)]
pub struct Shape {
    pub inputs: usize,
    pub outputs: usize,
    /// In frames, like the next two.
    pub hop: usize,
    pub window: usize,
    pub taps: usize,
    /// The hops by which the inputs that a frame is predicted from are older than it.
    pub lags: RangeInclusive<isize>,
    /// The first taps, which are zero.
    pub silent_taps: usize,
    /// The groups of bins that are predicted, and those of them by which a prediction is judged.
    pub groups: usize,
    pub judged_groups: usize,
    /// A frame's weight is its residual's power to the minus this. At 1 the voice is taken to be Gaussian.
    pub exponent: f32,
    /// No residual counts as less than this share of the bin's mean power.
    pub floor: f32,
    /// The precision of the prior that a coefficient is zero, at unit gain, and its growth with each lag.
    pub prior: f32,
    pub prior_growth: f32,
    /// The share of the normal equations, and of the evidence that the prediction helps, that a block of sound leaves.
    pub kept: f32,
    pub evidence_kept: f32,
    /// The gains, in nats a bin, above which the prediction comes into use, and below which it goes out of use.
    pub helpful_gain: f32,
    pub useless_gain: f32,
}

impl Shape {
    /// From the delayed playback to its echo. The overlap of four frames keeps aliasing 35 dB down.
    pub fn of_loudspeaker(config: &Config) -> Self {
        let (hop, taps) = (prediction_hop(config.rate), echo_taps(config.rate));
        Self {
            inputs: config.playback,
            outputs: config.channels,
            hop,
            window: 4 * hop,
            taps,
            lags: -1..=(taps / hop) as isize - 1,
            silent_taps: 0,
            groups: groups_below(24_000, 4 * hop, config.rate),
            judged_groups: groups_below(6000, 4 * hop, config.rate),
            exponent: 1.0,
            floor: 1e-4,
            prior: 3.0,
            // A room decays by at least 80 dB a second.
            prior_growth: 1.8,
            // 13 s
            kept: 0.98,
            evidence_kept: 0.7,
            helpful_gain: 0.02,
            useless_gain: 0.0,
        }
    }

    /// From the microphones' past to their reverberation. The first lag, of 64 ms, spares the first 50 ms of the room.
    pub fn of_room(config: &Config) -> Self {
        let (hop, taps) = (prediction_hop(config.rate), reverberation_taps(config));
        // A longer window predicts better, but overlaps the first lag's. A large array would then undo the early room.
        let window = if config.channels > 4 { 2 * hop } else { 5 * hop / 2 };
        Self {
            inputs: config.channels,
            outputs: config.channels,
            hop,
            window,
            taps,
            lags: 2..=(taps / hop) as isize - 2,
            silent_taps: hop / 4,
            // The air leaves little late reverberation above 8 kHz.
            groups: groups_below(8000, window, config.rate),
            judged_groups: groups_below(4000, window, config.rate),
            exponent: 0.7,
            floor: 1e-3,
            prior: 0.5,
            prior_growth: 1.2,
            // 25 s
            kept: 0.99,
            evidence_kept: 0.94,
            // Dry voices reach 0.02 through their held vowels.
            helpful_gain: 0.045,
            useless_gain: 0.015,
        }
    }

    pub fn lag_count(&self) -> usize {
        self.lags.clone().count()
    }

    /// The coefficients for one output in one bin.
    pub fn order(&self) -> usize {
        self.lag_count() * self.inputs
    }

    /// The frames of input that are needed after the last frame that is fitted.
    pub fn ahead_frames(&self) -> usize {
        (-self.lags.start()).max(0) as usize * self.hop
    }

    /// The frames of input that are needed before the first output.
    pub fn past_frames(&self) -> usize {
        self.taps
    }

    /// The frames of output that one block's update looks at.
    pub fn trial_frames(&self) -> usize {
        (BLOCK_HOPS - 1) * self.hop + self.window + self.ahead_frames()
    }

    /// How many of a block's first windows overlap those of the block before, which have been learnt from.
    pub fn seen_windows(&self) -> usize {
        self.window.div_ceil(self.hop) - 1
    }
}

fn groups_below(hz: usize, window: usize, rate: u32) -> usize {
    (hz * window / rate as usize).min(window / 2).div_ceil(LANES)
}
