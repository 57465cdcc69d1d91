//! Finds dead and duplicated channels.

use std::fmt;

use nalgebra::DMatrix;
use serde::Serialize;

/// Only every so many frames are looked at. It is a prime, so that no common tone looks constant.
const STRIDE: usize = 7;
/// A channel below this share of the loudest one's power (−70 dB) is dead: no microphone in the same room is.
const DEAD_SHARE: f64 = 1e-7;
/// A variance below this share of the offset's square is rounding, and the channel is constant.
const ROUNDING_SHARE: f64 = 1e-10;
/// Channels that differ by less than this share of their power (−50 dB) are copies, dither and all.
const COPY_SHARE: f64 = 1e-5;
/// The seconds that a fault must last before it is named.
const PATIENCE_SECONDS: usize = 2;
/// Each time a channel recovers, patience grows by this factor, so that a noise gate does not fill the screen.
const PATIENCE_GROWTH: usize = 8;
/// A lone source in a mixer also makes one channel a multiple of another. So that counts as a copy only when nothing
/// else has been seen for this many seconds from the start.
const SCALED_COPY_SECONDS: usize = 10;

/// What is wrong with a channel. The fields count from 0, and `Display` from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ChannelFault {
    /// It is silent while others sound.
    Dead {
        /// The silent channel.
        channel: usize,
    },
    /// It carries the same signal as another, up to gain and polarity.
    Duplicate {
        /// The copy.
        channel: usize,
        /// The channel that it copies.
        of: usize,
    },
    /// It was dead or a copy, and has a signal of its own again.
    Recovered {
        /// The channel.
        channel: usize,
    },
}

impl ChannelFault {
    /// The same fault under other channel numbers, as when the engine gets only some of a device's channels.
    pub fn renumbered(self, number: impl Fn(usize) -> usize) -> Self {
        match self {
            Self::Dead { channel } => Self::Dead { channel: number(channel) },
            Self::Duplicate { channel, of } => Self::Duplicate { channel: number(channel), of: number(of) },
            Self::Recovered { channel } => Self::Recovered { channel: number(channel) },
        }
    }
}

impl fmt::Display for ChannelFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.renumbered(|channel| channel + 1) {
            Self::Dead { channel } => write!(f, "channel {channel} is dead (silent); check its cable, power and gain"),
            Self::Duplicate { channel, of } => {
                write!(
                    f,
                    "channel {channel} is a duplicate of channel {of}; each channel needs a microphone of its own"
                )
            }
            Self::Recovered { channel } => write!(f, "channel {channel} has a signal of its own again"),
        }
    }
}

#[derive(Clone)]
struct Record {
    /// What the last second with sound showed, and for how many seconds that has held.
    seen: Option<ChannelFault>,
    seconds: usize,
    patience: usize,
    reported: Option<ChannelFault>,
    /// The first channel that this one has been a multiple of in every second so far.
    multiple_of: Option<usize>,
}

/// Watches the input for dead and duplicated channels, a second at a time. It names each fault once.
#[derive(Clone)]
pub struct ChannelWatch {
    records: Vec<Record>,
    frames_per_second: usize,
    frames_to_skip: usize,
    seconds_of_sound: usize,
    /// The frames looked at in this second, their sums, and the lower triangle of their products.
    frames: usize,
    sums: Vec<f64>,
    products: Vec<f64>,
}

impl ChannelWatch {
    /// A watch on frames of `channels` samples.
    pub fn new(channels: usize, rate: u32) -> Self {
        let record = Record { seen: None, seconds: 0, patience: PATIENCE_SECONDS, reported: None, multiple_of: None };
        Self {
            records: vec![record; channels],
            frames_per_second: rate as usize / STRIDE,
            frames_to_skip: 0,
            seconds_of_sound: 0,
            frames: 0,
            sums: vec![0.0; channels],
            products: vec![0.0; channels * channels],
        }
    }

    /// Takes the next whole frames, and returns what they brought to light. A NaN or an infinity counts as zero.
    pub fn observe(&mut self, interleaved: &[f32]) -> Vec<ChannelFault> {
        let (channels, mut faults) = (self.records.len(), Vec::new());
        let finite = |&sample: &f32| if sample.is_finite() { f64::from(sample) } else { 0.0 };
        for frame in interleaved.chunks_exact(channels).skip(self.frames_to_skip).step_by(STRIDE) {
            for (row, a) in frame.iter().map(finite).enumerate() {
                self.sums[row] += a;
                let products = &mut self.products[row * channels..][..=row];
                products.iter_mut().zip(frame).for_each(|(product, b)| *product += a * finite(b));
            }
            self.frames += 1;
            if self.frames == self.frames_per_second {
                faults.extend(self.judge_second());
            }
        }
        self.frames_to_skip = (self.frames_to_skip + STRIDE - interleaved.len() / channels % STRIDE) % STRIDE;
        faults
    }

    /// Ends the input, and returns the faults that held throughout one too short for them to have been named.
    pub fn finish(&mut self) -> Vec<ChannelFault> {
        // A tenth of a second tells little, so it is judged only if there was nothing else.
        if self.seconds_of_sound == 0 && self.frames * 10 >= self.frames_per_second {
            self.judge_second();
        }
        let unnamed = self.records.iter_mut().enumerate().filter(|(_, record)| record.reported.is_none());
        let throughout = |(channel, record): (usize, &mut Record)| {
            let copy = record.multiple_of.map(|of| ChannelFault::Duplicate { channel, of });
            record.reported = record.seen.filter(|_| record.seconds == self.seconds_of_sound).or(copy);
            record.reported
        };
        unnamed.filter_map(throughout).collect()
    }

    fn judge_second(&mut self) -> Vec<ChannelFault> {
        let channels = self.records.len();
        let covariance = DMatrix::from_fn(channels, channels, |a, b| {
            let offsets = self.sums[a] * self.sums[b] / self.frames as f64;
            let centred = self.products[a.max(b) * channels + a.min(b)] - offsets;
            if centred.abs() > ROUNDING_SHARE * offsets.abs() { centred } else { 0.0 }
        });
        self.frames = 0;
        self.sums.fill(0.0);
        self.products.fill(0.0);
        let powers = covariance.diagonal();
        if powers.max() <= 0.0 {
            return Vec::new();
        }
        self.seconds_of_sound += 1;

        let is_dead = |channel: usize| powers[channel] < DEAD_SHARE * powers.max();
        let mut faults = Vec::new();
        for (channel, record) in self.records.iter_mut().enumerate() {
            let (power, shared) = (powers[channel], |of: usize| covariance[(channel, of)].abs());
            let is_copy = |&of: &usize| power + powers[of] - 2.0 * shared(of) < COPY_SHARE * power;
            let is_multiple = |&of: &usize| shared(of).powi(2) > (1.0 - COPY_SHARE) * power * powers[of];
            record.multiple_of = match self.seconds_of_sound {
                1 => (0..channel).find(is_multiple),
                _ => record.multiple_of.filter(is_multiple),
            };
            let scaled_copy = record.multiple_of.filter(|_| self.seconds_of_sound >= SCALED_COPY_SECONDS);
            let seen = match is_dead(channel) {
                true => Some(ChannelFault::Dead { channel }),
                false => (0..channel).find(is_copy).or(scaled_copy).map(|of| ChannelFault::Duplicate { channel, of }),
            };
            record.seconds = if seen == record.seen { record.seconds + 1 } else { 1 };
            record.seen = seen;
            if seen != record.reported && (seen.is_none() || record.seconds >= record.patience) {
                faults.push(seen.unwrap_or(ChannelFault::Recovered { channel }));
                record.reported = seen;
                record.patience *= if seen.is_none() { PATIENCE_GROWTH } else { 1 };
            }
        }
        faults
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_pcg::Pcg32;

    use super::{ChannelFault::*, *};

    /// The faults in `seconds` of three channels, each frame made from its time and three independent noises.
    fn faults(seconds: f32, frame: impl Fn(f32, [f32; 3]) -> [f32; 3]) -> Vec<ChannelFault> {
        let mut rng = Pcg32::seed_from_u64(1);
        let frames = (0..(seconds * 8000.0) as usize).map(|n| frame(n as f32 / 8000.0, rng.random()));
        let (audio, mut watch) = (frames.collect::<Vec<_>>(), ChannelWatch::new(3, 8000));
        let found: Vec<_> = audio.chunks(100).flat_map(|block| watch.observe(block.as_flattened())).collect();
        [found, watch.finish()].concat()
    }

    #[test]
    fn healthy_quiet_and_silent_input_has_no_fault() {
        assert_eq!(faults(12.0, |_, [a, b, c]| [a, a + 0.02 * b, 0.01 * c]), []);
        assert_eq!(faults(12.0, |_, noise| noise.map(|sample| sample * 1e-6)), []);
        assert_eq!(faults(12.0, |_, _| [0.0, 0.3, f32::NAN]), []);
    }

    #[test]
    fn faults_are_named_once_however_short_the_input() {
        for seconds in [0.3, 1.5, 12.0] {
            assert_eq!(
                faults(seconds, |_, [a, _, _]| [a, 0.1, -a]),
                [Dead { channel: 1 }, Duplicate { channel: 2, of: 0 }]
            );
            assert_eq!(faults(seconds, |_, [a, b, _]| [a, b, 0.5 * b]), [Duplicate { channel: 2, of: 1 }]);
        }
    }

    #[test]
    fn an_unplugged_microphone_is_named_and_so_is_its_return_but_a_gate_does_not_chatter() {
        let gated = |time: f32, [a, b, c]: [f32; 3]| [if time % 6.0 < 2.0 { a } else { 0.0 }, b, c];
        assert_eq!(faults(30.0, gated), [Dead { channel: 0 }, Recovered { channel: 0 }]);
    }

    #[test]
    fn talkers_who_take_turns_in_a_mixer_are_no_duplicates() {
        assert_eq!(faults(30.0, |time, [a, b, c]| if time < 5.0 { [a, 0.5 * a, c] } else { [0.4 * b, b, c] }), []);
    }
}
