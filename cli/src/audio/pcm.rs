//! Sample formats.

use std::str::FromStr;

use clap::ValueEnum;

use super::{MAX_CHANNELS, Spec};

/// A little-endian sample format, named as ffmpeg names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Pcm {
    U8,
    S16le,
    S24le,
    S32le,
    F32le,
    F64le,
}

impl Pcm {
    /// The format that holds samples of so many bits.
    pub fn of(is_float: bool, bits: u64) -> Option<Self> {
        Self::value_variants()
            .iter()
            .copied()
            .find(|pcm| pcm.is_float() == is_float && pcm.bytes() as u64 == bits.div_ceil(8))
    }

    pub fn bytes(self) -> usize {
        match self {
            Self::U8 => 1,
            Self::S16le => 2,
            Self::S24le => 3,
            Self::S32le | Self::F32le => 4,
            Self::F64le => 8,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F32le | Self::F64le)
    }

    /// A sample as an integer of this width: rounded, and clipped at full scale.
    pub fn integer(self, sample: f32) -> i32 {
        let full_scale = (1u64 << (8 * self.bytes() - 1)) as f64;
        (f64::from(sample) * full_scale).round().clamp(-full_scale, full_scale - 1.0) as i32
    }

    /// Fills `samples` with as many as `bytes` hold.
    pub fn decode(self, bytes: &[u8], samples: &mut [f32]) {
        fn each<const BYTES: usize>(bytes: &[u8], samples: &mut [f32], value: impl Fn([u8; BYTES]) -> f32) {
            samples.iter_mut().zip(bytes.as_chunks().0).for_each(|(sample, &bytes)| *sample = value(bytes));
        }
        let integer = |bytes| i32::from_le_bytes(bytes) as f32 / -(i32::MIN as f32);
        match self {
            Self::U8 => each(bytes, samples, |[a]| integer([0, 0, 0, a ^ 0x80])),
            Self::S16le => each(bytes, samples, |[a, b]| integer([0, 0, a, b])),
            Self::S24le => each(bytes, samples, |[a, b, c]| integer([0, a, b, c])),
            Self::S32le => each(bytes, samples, integer),
            Self::F32le => each(bytes, samples, f32::from_le_bytes),
            Self::F64le => each(bytes, samples, |bytes| f64::from_le_bytes(bytes) as f32),
        }
    }

    /// Appends the samples' bytes.
    pub fn encode(self, samples: &[f32], bytes: &mut Vec<u8>) {
        fn each<const BYTES: usize>(samples: &[f32], bytes: &mut Vec<u8>, value: impl Fn(f32) -> [u8; BYTES]) {
            let start = bytes.len();
            bytes.resize(start + samples.len() * BYTES, 0);
            bytes[start..].as_chunks_mut().0.iter_mut().zip(samples).for_each(|(slot, &sample)| *slot = value(sample));
        }
        match self {
            Self::U8 => each(samples, bytes, |x| [(self.integer(x) + 128) as u8]),
            Self::S16le => each(samples, bytes, |x| (self.integer(x) as i16).to_le_bytes()),
            Self::S24le => each::<3>(samples, bytes, |x| self.integer(x).to_le_bytes().as_chunks().0[0]),
            Self::S32le => each(samples, bytes, |x| self.integer(x).to_le_bytes()),
            Self::F32le => each(samples, bytes, f32::to_le_bytes),
            Self::F64le => each(samples, bytes, |x| f64::from(x).to_le_bytes()),
        }
    }
}

/// What headerless input holds, written as in `s16le:16000:6`.
#[derive(Clone, Copy, Debug)]
pub struct Raw {
    pub pcm: Pcm,
    pub spec: Spec,
}

impl FromStr for Raw {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let [pcm, rate, channels] = text.split(':').collect::<Vec<_>>()[..] else {
            return Err("write FORMAT:RATE:CHANNELS, as in s16le:16000:6");
        };
        let pcm = Pcm::from_str(pcm, true).or(Err("the formats are u8, s16le, s24le, s32le, f32le and f64le"))?;
        let rate = rate.parse().ok().filter(|rate| unbraid::RATES.contains(rate));
        let channels = channels.parse().ok().filter(|channels| (1..=MAX_CHANNELS).contains(channels));
        let rate = rate.ok_or("the rate must be from 8000 to 192000 Hz")?;
        Ok(Self { pcm, spec: Spec { channels: channels.ok_or("there must be 1 to 1024 channels")?, rate } })
    }
}
