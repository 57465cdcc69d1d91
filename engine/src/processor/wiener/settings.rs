//! What differs between the Wiener stage of a stream and that of a finished recording, with its longer window.

use crate::numerics::spectrum::LANES;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub window_ms: usize,
    /// The time constant of the priors.
    pub prior_ms: f32,
    /// The bins over which the posteriors are smoothed to make a further prior, and those for the variances.
    pub near_reach: usize,
    pub variance_reach: usize,
    /// What the neighbourhood counts for, against the bin itself, in the errors that the blend goes by.
    pub wide_share: f32,
    /// The part of a source that the FIR is taken to get wrong, until that has been seen.
    pub first_leak: f32,
    /// The frequency at which the doubt in the FIR has doubled.
    pub doubt_hz: f32,
    /// The part of that doubt that holds while several talk at once. A short window is then no better than the FIR.
    pub talk_doubt: f32,
}

impl Settings {
    pub const LIVE: Self = Self {
        window_ms: 32,
        prior_ms: 15.0,
        near_reach: 16,
        variance_reach: 2,
        wide_share: 0.3,
        first_leak: 0.05,
        doubt_hz: 1000.0,
        talk_doubt: 0.0,
    };
    pub const OFFLINE: Self = Self {
        window_ms: 128,
        prior_ms: 60.0,
        near_reach: 8,
        variance_reach: 4,
        wide_share: 1.0,
        first_leak: 0.01,
        doubt_hz: 1800.0,
        talk_doubt: 1.0,
    };

    /// How much less the FIR counts for in a group of bins than in the lowest. The higher the frequency, the greater the
    /// part of a wavelength by which a head has moved.
    #[inline(always)]
    pub fn doubt(&self, group: usize) -> f32 {
        let hz = (group as f32 + 0.5) * (1000 * LANES) as f32 / self.window_ms as f32;
        1.0 + (hz / self.doubt_hz).powi(2)
    }
}
