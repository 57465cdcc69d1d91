//! The phase between the channels, which tells a room from an instantaneous mixture.
//!
//! Gains leave each source in phase, or in antiphase, on every channel. Where sources overlap, the sine of the phase
//! between two channels is not zero, but it averages to zero, and is unrelated from one frame to the next. Delays and
//! echoes give each source a phase of its own. So the sine leans one way in many bins; or, where the leans of two
//! sources cancel, it at least lasts for as long as one of them rules a bin.

use std::ops::Range;

use crate::numerics::{
    pairs,
    spectrum::{self, Complex, Fft},
};

/// The length of a frame, in milliseconds, before it is rounded up to a power of two.
const FRAME_MS: usize = 40;
/// The frequencies that are looked at: where microphones a hand apart differ in phase, and voices have energy.
const BAND_HZ: Range<usize> = 150..3800;
/// The least mean sine that counts as a lean.
const LEAST_LEAN: f32 = 0.06;
/// The standard deviations that chance seldom reaches.
pub const SIGNIFICANT: f32 = 3.0;
/// The frames of sound that it takes to say that there is no room.
pub const FEWEST_FRAMES: f32 = 6.0;
/// How far above its own floor some channel must be for a frame to count: 5 dB. Noise differs between channels, and says nothing.
const ABOVE_FLOOR: f32 = 3.0;
/// The factor by which the floor rises with each frame, until a quieter one pulls it down.
const FLOOR_RISE: f32 = 1.01;
/// The weight of a frame at the floor while there are few others, so that steady sources count too.
const STEADY_WEIGHT: f32 = 0.1;

/// What the phases show, for the pair of channels that is most like a room.
pub struct Evidence {
    /// The frames of sound that it rests on.
    pub frames: f32,
    /// The mean product of successive sines, and its standard deviation by chance.
    pub product: f32,
    pub deviation: f32,
    /// The share of the bins whose sine leans one way.
    pub leaning: f32,
}

pub struct Phase {
    channels: usize,
    fft: Fft,
    window: Vec<f32>,
    bins: Range<usize>,
    /// The weight of sound after which a frame is largely forgotten, in frames.
    memory: f32,
    /// The least recent power of each channel, so that neither a gain nor a hiss in one hides sound in the others.
    floors: Vec<f32>,
    /// By pair of channels and bin, the sine of the last frame and the weighted sum of all.
    sines: Vec<(f32, f32)>,
    /// By pair, the weighted sum of the mean product of successive sines; the sums of the weights and of their squares.
    products: Vec<f32>,
    weights: f32,
    squared_weights: f32,
}

impl Phase {
    /// Remembers about `seconds` of sound.
    pub fn new(channels: usize, rate: u32, seconds: f32) -> Self {
        let size = (FRAME_MS * rate as usize / 1000).next_power_of_two();
        let bins = BAND_HZ.start * size / rate as usize..BAND_HZ.end * size / rate as usize;
        let pairs = channels * (channels - 1) / 2;
        Self {
            channels,
            fft: Fft::new(size),
            window: spectrum::hann(size),
            sines: vec![(0.0, 0.0); pairs * bins.len()],
            products: vec![0.0; pairs],
            bins,
            memory: seconds * rate as f32 / size as f32,
            floors: vec![f32::MAX; channels],
            weights: 0.0,
            squared_weights: 0.0,
        }
    }

    /// The frames that [`Phase::observe`] takes.
    pub fn frames(&self) -> usize {
        self.window.len()
    }

    /// Returns whether the frames were anything but silence.
    pub fn observe(&mut self, interleaved: &[f32]) -> bool {
        let mut phases = Vec::with_capacity(self.channels * self.bins.len());
        let (mut is_silent, mut is_above_floor) = (true, false);
        for (channel, floor) in self.floors.iter_mut().enumerate() {
            // Less its first sample, a constant channel is exactly zero, and its rounding errors have no phase.
            spectrum::channel_of(&mut self.fft.signal, interleaved, [channel, self.channels], interleaved[channel]);
            spectrum::multiply(&mut self.fft.signal, &self.window);
            let bins = &self.fft.forward()[self.bins.clone()];
            let power = spectrum::real_dot(bins, bins);
            phases
                .extend(bins.iter().map(|value| value.unscale(value.norm_sqr().sqrt().max(f32::MIN_POSITIVE.sqrt()))));
            if power.is_normal() {
                *floor = (*floor * FLOOR_RISE).min(power);
                (is_silent, is_above_floor) = (false, is_above_floor || power > ABOVE_FLOOR * *floor);
            }
        }
        if is_silent {
            return false;
        }
        let is_learning = self.weights < FEWEST_FRAMES;
        let weight = if is_above_floor {
            1.0
        } else if is_learning {
            STEADY_WEIGHT
        } else {
            return true;
        };
        let kept = 1.0 - weight / self.memory;
        self.weights = kept * self.weights + weight;
        self.squared_weights = kept * kept * self.squared_weights + weight * weight;
        let phases: Vec<&[Complex]> = phases.chunks_exact(self.bins.len()).collect();
        let sums = self.sines.chunks_exact_mut(self.bins.len()).zip(&mut self.products);
        for ((second, first), (sines, sum)) in pairs(self.channels).zip(sums) {
            let mut product = 0.0;
            for (((last, lean), a), b) in sines.iter_mut().zip(phases[first]).zip(phases[second]) {
                let sine = (a * b.conj()).im;
                *lean = kept * *lean + weight * sine;
                product += sine * std::mem::replace(last, sine);
            }
            *sum = kept * *sum + weight * product / self.bins.len() as f32;
        }
        true
    }

    pub fn forget(&mut self) {
        self.sines.fill((0.0, 0.0));
        self.products.fill(0.0);
        (self.weights, self.squared_weights) = (0.0, 0.0);
    }

    pub fn evidence(&self) -> Evidence {
        let frames = self.weights.powi(2) / self.squared_weights;
        let product = self.products.iter().fold(0.0, |most: f32, &sum| most.max(sum)) / self.weights;
        // The product of two sines of random phases has a deviation of a half, and a window ties bins in twos.
        let deviation = 0.5 / (frames * self.bins.len() as f32 / 2.0).sqrt();
        let least_lean = (SIGNIFICANT * (self.squared_weights / 2.0).sqrt()).max(LEAST_LEAN * self.weights);
        let leaning = |sines: &[(f32, f32)]| sines.iter().filter(|(_, lean)| lean.abs() > least_lean).count();
        let leaning =
            self.sines.chunks_exact(self.bins.len()).map(leaning).max().unwrap_or(0) as f32 / self.bins.len() as f32;
        Evidence { frames, product, deviation, leaning }
    }
}
