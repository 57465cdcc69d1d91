//! The microphones in short, half-overlapping frames, and how much each bin of each frame has to say.

use super::{layout::Layout, noise::Noise};
use crate::numerics::{
    hermitian::{self, TINY},
    lanes::{self, Lanes, Phasors},
    outers::TILE,
    solo::Solo,
    spectrum::{self, Fft, LANES, vectorised},
};

/// A bin has no vote up to the first ratio to the noise, and about half a vote at the second.
const LEAST_SNR: f32 = 2.0;
const HALF_SNR: f32 = 10.0;
/// The factor by which a bin must have grown since the frame before for half of its vote to count as an onset.
const ECHO: f32 = 1.5;
/// The mean vote of the onsets at which a frame is half a sound.
const HALF_VOTES: f32 = 0.05;

/// One frame of all microphones. White noise has its variance as the power of each bin.
#[derive(Clone)]
pub struct Frame {
    /// Its middle lies `number` and a half hops after the start, as do those of the frames of a block.
    pub number: usize,
    /// By group of bins, then microphone.
    pub spectra: Vec<Phasors>,
    /// By microphone, the energy in each of [`Layout::bands`].
    pub levels: Vec<[f32; 3]>,
    /// By group, how far each bin stands out from the noise, from 0 to 1.
    pub votes: Vec<Lanes>,
    /// The same, less what may be the echo of the frame before.
    pub onsets: Vec<Lanes>,
    /// How much of a sound the frame holds, from 0 to 1.
    pub weight: f32,
    /// Whether only one microphone hears it.
    pub is_solo: bool,
}

impl Frame {
    #[inline(always)]
    pub fn group(&self, group: usize, channels: usize) -> &[Phasors] {
        &self.spectra[group * channels..][..channels]
    }

    #[inline(always)]
    pub fn groups<'a>(frames: &[&'a Self; TILE], group: usize, channels: usize) -> [&'a [Phasors]; TILE] {
        let [a, b, c, d] = *frames;
        [a.group(group, channels), b.group(group, channels), c.group(group, channels), d.group(group, channels)]
    }

    /// The channels that are digitally silent, as when a recorder has not started yet.
    pub fn silences(&self, channels: usize) -> usize {
        self.group(1, channels).iter().filter(|&&group| group == Phasors::ZERO).count()
    }

    /// The power in a group of bins, summed over the microphones with their `balance`.
    #[inline(always)]
    pub fn power(&self, group: usize, balance: &[f32]) -> Lanes {
        let mut sum = Lanes::splat(TINY);
        for (value, &weight) in self.group(group, balance.len()).iter().zip(balance) {
            sum += value.power() * weight;
        }
        sum
    }
}

/// Cuts the input into frames.
pub struct Analyser {
    layout: Layout,
    fft: Fft,
    window: Vec<f32>,
    /// The start of the next frame, interleaved.
    pending: Vec<f32>,
    count: usize,
}

impl Analyser {
    pub fn new(layout: Layout) -> Self {
        let size = layout.input().frame;
        let scale = (0.375 * size as f32).sqrt().recip();
        let window = spectrum::hann(size).iter().map(|w| w * scale).collect();
        Self { layout, fft: Fft::new(size), window, pending: Vec::new(), count: 0 }
    }

    /// Takes interleaved frames of the input, and returns the short frames that they complete, without votes. Those of
    /// digital silence are left out, since they say nothing even of the noise.
    pub fn push(&mut self, input: &[f32]) -> Vec<Frame> {
        let (channels, size, groups) = (self.layout.channels, self.window.len(), self.layout.groups());
        if self.pending.is_empty() {
            // Before the start lies a held frame, since a step from zero to a channel's offset would be a sound.
            self.pending = input[..input.len().min(channels)].repeat(size / 4);
        }
        self.pending.extend_from_slice(input);
        let (mut frames, mut start) = (Vec::new(), 0);
        while let Some(samples) = self.pending.get(start..start + size * channels) {
            if samples[channels..] != samples[..samples.len() - channels] {
                let mut spectra = vec![Phasors::ZERO; groups * channels];
                for channel in 0..channels {
                    let signal = &mut self.fft.signal;
                    spectrum::channel_of(signal, samples, [channel, channels], 0.0);
                    let offset = spectrum::dot(signal, &self.window) / spectrum::sum(&self.window);
                    vectorised! { signal.iter_mut().zip(&self.window).for_each(|(to, window)| *to = (*to - offset) * window) }
                    lanes::deal(self.layout.thinned(self.fft.forward()), &mut spectra[channel..], channels);
                }
                frames.push(Frame {
                    number: self.count,
                    levels: (0..channels).map(|channel| levels(self.layout, &spectra[channel..])).collect(),
                    spectra,
                    votes: Vec::new(),
                    onsets: Vec::new(),
                    weight: 0.0,
                    is_solo: false,
                });
            }
            (self.count, start) = (self.count + 1, start + size / 2 * channels);
        }
        self.pending.drain(..start);
        frames
    }
}

/// The `frames` without those in which a channel that mostly sounds was unplugged, even in part. They would be its
/// quietest. Some are always left.
pub fn plugged_in(frames: &[Frame], channels: usize) -> Vec<&Frame> {
    let silences: Vec<usize> = frames.iter().map(|frame| frame.silences(channels)).collect();
    let around = |at: usize| silences[at.saturating_sub(1)..frames.len().min(at + 2)].iter().max();
    let mut counts: Vec<_> = (0..frames.len()).map(around).collect();
    counts.sort_unstable();
    (0..frames.len()).filter(|&at| around(at) <= counts[frames.len() / 2]).map(|at| &frames[at]).collect()
}

fn levels(layout: Layout, spectra: &[Phasors]) -> [f32; 3] {
    let mut levels = [0.0; 3];
    vectorised! {
        for (level, band) in levels.iter_mut().zip(layout.bands()) {
            let mut sum = Lanes::ZERO;
            for group in band {
                sum += spectra[group * layout.channels].power();
            }
            *level = sum.sum();
        }
    }
    levels
}

/// Works out the votes of the frames from `first` on.
pub fn vote(layout: Layout, frames: &mut [Frame], first: usize, noise: &Noise, solo: Solo) {
    let (channels, groups, voiced) = (layout.channels, layout.groups(), layout.voice_groups());
    let (precisions, mut outer) =
        (noise.covariance.precisions(groups, &noise.balance), vec![Lanes::ZERO; channels * channels]);
    for index in first..frames.len() {
        let (mut votes, mut onsets) = (vec![Lanes::ZERO; groups], vec![Lanes::ZERO; groups]);
        let (frame, before) = (&frames[index], &frames[index.saturating_sub(1)]);
        // What the other microphones do not hear has no place in the room.
        let is_alone = frame.silences(channels) + 1 >= channels;
        let shared = if is_alone { 0.0 } else { 1.0 - vectorised! { solo.of(&frame.spectra, &noise.balance) } };
        vectorised! {
            for group in 0..groups {
                hermitian::outer(frame.group(group, channels), &mut outer);
                let snr = hermitian::dot(precisions.forms.group(group), &outer).max(0.0);
                let power = frame.power(group, &noise.balance);
                votes[group] = (snr - LEAST_SNR).max(0.0) / (snr + HALF_SNR) * shared;
                onsets[group] = votes[group] * (power / (power + before.power(group, &noise.balance) * ECHO));
            }
        }
        let mean = onsets[..voiced].iter().fold(Lanes::ZERO, |sum, &v| sum + v).sum() / (voiced * LANES) as f32;
        let frame = &mut frames[index];
        frame.is_solo = shared == 0.0;
        (frame.votes, frame.onsets, frame.weight) =
            (votes, onsets, mean * mean / (mean * mean + HALF_VOTES * HALF_VOTES));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        learn::fixtures::rooms::{Heard, TURN, in_turns},
        measure::Room,
    };

    #[test]
    fn speech_has_weight_and_noise_or_static_on_one_channel_has_none() {
        let mut scene = in_turns(&Room::around_a_table(1, 2), &[0, 9, 0, 9]);
        let (clean, turn) = (scene.mixture.clone(), scene.mixture.len() / 4);
        (2 * turn..3 * turn).step_by(2).for_each(|at| scene.mixture[at] += 1e4 * clean[at + turn]);
        let frames = Heard::new(&scene).frames;
        let weights =
            [0, 1, 2].map(|turn| frames[turn * TURN + 8..][..48].iter().map(|f| f.weight).sum::<f32>() / 48.0);
        assert!(weights[0] > 0.4 && weights[1] < 0.02 && weights[2] < 0.02, "{weights:?}");
    }

    #[test]
    fn the_frames_do_not_depend_on_the_cuts_and_digital_silence_has_none() {
        let mut scene = in_turns(&Room::around_a_table(1, 2), &[0, 0]);
        scene.mixture[..8 * 1024].fill(0.25);
        let Heard { layout, frames, .. } = Heard::new(&scene);
        let mut analyser = Analyser::new(layout);
        let cut: Vec<Frame> = scene.mixture.chunks(2 * 77).flat_map(|part| analyser.push(part)).collect();
        assert!(cut.iter().map(|frame| &frame.spectra).eq(frames.iter().map(|frame| &frame.spectra)));
        assert_eq!(frames[0].number, 7);
    }
}
