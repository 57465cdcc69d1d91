//! Short-time spectra, laid out so that a window's regressors are one slice.

use std::ops::Range;

use super::{Shape, Signals};
use crate::numerics::{
    lanes::{self, Lanes, Phasors},
    spectrum::{Fft, LANES, hann, vectorised},
};

/// The windows that are transformed before they are dealt out to the groups, which lie far apart in memory.
const BATCH: usize = 8;

pub struct Spectra {
    pub channels: usize,
    pub windows: usize,
    /// By group of bins, window and channel.
    values: Vec<Phasors>,
}

impl Spectra {
    /// Of each window, a hop apart, that lies within these `frames`.
    pub fn of(shape: &Shape, signals: &Signals, frames: Range<usize>) -> Self {
        let (channels, windows) = (signals.0.len(), (frames.len() - shape.window) / shape.hop + 1);
        let mut values = vec![Phasors::ZERO; shape.groups * windows * channels];
        let (mut fft, taper, bins) = (Fft::new(shape.window), hann(shape.window), shape.groups * LANES);
        let mut batch = vec![Default::default(); BATCH * bins];
        for first in (0..windows * channels).step_by(BATCH) {
            let entries = first..(first + BATCH).min(windows * channels);
            for (entry, spectrum) in entries.clone().zip(batch.chunks_exact_mut(bins)) {
                let samples = &signals.0[entry % channels][frames.start + entry / channels * shape.hop..];
                let tapered = fft.signal.iter_mut().zip(samples).zip(&taper);
                tapered.for_each(|((slot, sample), weight)| *slot = sample * weight);
                let kept = bins.min(fft.spectrum.len());
                spectrum[..kept].copy_from_slice(&fft.forward()[..kept]);
            }
            vectorised! { simd =>
                for (group, values) in values.chunks_exact_mut(windows * channels).enumerate() {
                    for (value, spectrum) in values[entries.clone()].iter_mut().zip(batch.chunks_exact(bins)) {
                        *value = Phasors::load(simd, &spectrum[group * LANES..]);
                    }
                }
            }
        }
        Self { channels, windows, values }
    }

    /// The last so many `windows` of a group of bins, by window and channel.
    #[inline(always)]
    pub fn last(&self, group: usize, windows: usize) -> &[Phasors] {
        &self.values[((group + 1) * self.windows - windows) * self.channels..][..windows * self.channels]
    }

    /// The power in the last so many `windows`: the mean over the channels, and over a bin to either side.
    pub fn powers(&self, windows: usize) -> Powers {
        let groups = self.values.len() / (self.windows * self.channels);
        let mut values = vec![Lanes::ZERO; windows * groups];
        vectorised! {
            for group in 0..groups {
                for (window, channels) in self.last(group, windows).chunks_exact(self.channels).enumerate() {
                    let mut sum = Lanes::ZERO;
                    for value in channels {
                        sum += value.power();
                    }
                    values[window * groups + group] = sum * (1.0 / self.channels as f32);
                }
            }
            for window in values.chunks_exact_mut(groups) {
                lanes::smooth(window, 2);
            }
        }
        Powers { groups, values }
    }
}

/// A value for each window and bin.
#[derive(Clone)]
pub struct Powers {
    groups: usize,
    values: Vec<Lanes>,
}

impl Powers {
    pub fn windows(&self) -> usize {
        self.values.len() / self.groups
    }

    #[inline(always)]
    pub fn at(&self, window: usize, group: usize) -> Lanes {
        self.values[window * self.groups + group]
    }

    /// Over the windows, for each group.
    pub fn mean(&self) -> Vec<Lanes> {
        let (mut mean, share) = (vec![Lanes::ZERO; self.groups], 1.0 / self.windows() as f32);
        for window in self.values.chunks_exact(self.groups) {
            mean.iter_mut().zip(window).for_each(|(mean, &power)| *mean += power * share);
        }
        mean
    }

    /// How much likelier this residual is than the signal `before`, in nats for each judged bin from window `first` on:
    /// the mean logarithm of their ratio. The lowest group, which may hold hum or an offset, has no say.
    pub fn gain_over(&self, before: &Self, shape: &Shape, floors: &[Lanes], first: usize) -> f32 {
        let mut sum = Lanes::ZERO;
        vectorised! {
            for window in first..self.windows() {
                for (group, &floor) in floors.iter().enumerate().take(shape.judged_groups).skip(1) {
                    sum += (before.at(window, group) + floor).log2() - (self.at(window, group) + floor).log2();
                }
            }
        }
        sum.sum() * std::f32::consts::LN_2 / ((self.windows() - first) * (shape.judged_groups - 1) * LANES) as f32
    }
}

/// The mean of a spectrum's bins, without the lowest group.
pub fn level(powers: &[Lanes]) -> f32 {
    powers[1..].iter().map(|group| group.sum() / (powers.len() * LANES) as f32).sum()
}
