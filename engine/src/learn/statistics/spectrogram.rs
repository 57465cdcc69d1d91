//! The microphones seen through one window length.

use super::{blocks::Block, layout::Layout};
use crate::numerics::{
    Covariances, Matrices,
    hermitian::{self, sized},
    lanes::{Lanes, Phasors},
    spectrum::{self, Fft, LANES, vectorised},
};

/// The share by which covariances are loaded: as if the microphones had noise 50 dB down. Single precision needs it.
pub const LOADING: f32 = 1e-5;
/// The share of the mean power that a channel is taken to have at least, and the least power of any bin.
const QUIETEST: f32 = 1e-4;
const LEAST_POWER: f32 = 1e-18;
/// The share of its mean below which a variance is not trusted.
const VARIANCE_FLOOR: f32 = 0.007;

pub struct Spectrogram {
    pub layout: Layout,
    pub bins: usize,
    pub frames: usize,
    /// By group of bins, microphone and frame.
    values: Vec<Phasors>,
    /// The mean of x xᴴ, and each microphone's power over all bins.
    pub covariance: Covariances,
    levels: Vec<f32>,
}

impl Spectrogram {
    /// Reads `per_block` frames from each block, under a window of `stretch` short frames.
    pub fn new(layout: Layout, blocks: &[&Block], stretch: usize, per_block: usize) -> Self {
        let (size, hop, channels) = (layout.frame * stretch, layout.hop() / per_block, layout.channels);
        let (bins, frames) = (size / 2 + 1, blocks.len() * per_block);
        let window: Vec<f32> = spectrum::hann(size).iter().map(|w| w / size as f32).collect();
        let (first, groups) = (layout.margin() + hop / 2 - size / 2, bins.div_ceil(LANES));
        let mut values = vec![Phasors::ZERO; groups * channels * frames];
        let (mut whole, mut frame) = (Fft::new(layout.size()), Fft::new(size));
        for channel in 0..channels {
            for (index, block) in blocks.iter().enumerate() {
                let signal = whole.inverse_of(block.spectra.entry(channel, 0));
                for at in 0..per_block {
                    frame.signal.copy_from_slice(&signal[first + at * hop..][..size]);
                    spectrum::multiply(&mut frame.signal, &window);
                    let (places, bins) = (&mut values[channel * frames + index * per_block + at..], frame.forward());
                    vectorised! {
                        for (group, bins) in bins.chunks(LANES).enumerate() {
                            places[group * channels * frames] = Phasors::load(bins);
                        }
                    }
                }
            }
        }

        let mut covariance = Covariances::zeros(channels, groups);
        let even = vec![Lanes::splat((frames as f32).recip()); frames];
        for (group, values) in values.chunks_exact(channels * frames).enumerate() {
            vectorised! { weighted_sums(values, [&even], [covariance.group_mut(group)]) }
        }
        let levels: Vec<f32> = (0..channels).map(|m| covariance.diagonal(m).map(Lanes::sum).sum()).collect();
        let least = QUIETEST * levels.iter().sum::<f32>() / channels as f32 + LEAST_POWER;
        let levels: Vec<f32> = levels.iter().map(|level| level.max(least)).collect();
        covariance.values.chunks_exact_mut(channels * channels).for_each(|matrix| load(matrix, &levels));
        Self { layout, bins, frames, values, covariance, levels }
    }

    pub fn groups(&self) -> usize {
        self.bins.div_ceil(LANES)
    }

    #[inline(always)]
    fn group(&self, group: usize) -> &[Phasors] {
        &self.values[group * self.layout.channels * self.frames..][..self.layout.channels * self.frames]
    }

    /// The power of each output in each frame. If `pool` is more than one, it is summed over about so many bins, each
    /// such band with half of its neighbours.
    pub fn powers(&self, unmixing: &Matrices, pool: usize) -> Variances {
        let (frames, groups) = (self.frames, (pool.min(self.bins + LANES) + LANES / 2).max(LANES) / LANES);
        let stride = unmixing.rows * frames;
        let mut values = vec![Lanes::ZERO; self.groups().div_ceil(groups) * stride];
        let mut weights = vec![Phasors::ZERO; self.layout.channels];
        vectorised! {
            sized!(self.layout.channels, |channels| {
                for group in 0..self.groups() {
                    let (band, inputs) = (&mut values[group / groups * stride..][..stride], self.group(group));
                    for (source, powers) in band.chunks_exact_mut(frames).enumerate() {
                        unmixing.load_row(source, group, &mut weights);
                        for (frame, power) in powers.iter_mut().enumerate() {
                            let mut output = weights[0] * inputs[frame];
                            for channel in 1..channels {
                                output = output + weights[channel] * inputs[channel * frames + frame];
                            }
                            *power += output.power();
                        }
                    }
                }
            })
        }
        if pool > 1 {
            let alone: Vec<f32> = values.iter().map(|lanes| lanes.sum()).collect();
            let mut sums = alone.clone();
            spectrum::add_scaled(&mut sums[stride..], 0.5, &alone);
            spectrum::add_scaled(&mut sums, 0.5, &alone[stride..]);
            values.iter_mut().zip(sums).for_each(|(lanes, sum)| *lanes = Lanes::splat(sum));
        }
        Variances { sources: unmixing.rows, frames, groups, values }
    }

    /// For a group of bins and each source in turn, the mean of x xᴴ times its `weights`.
    #[inline(always)]
    pub fn weighted_covariances(&self, weights: &Weights, group: usize, matrices: &mut [Lanes]) {
        let (entries, values) = (self.layout.channels.pow(2), self.group(group));
        // Two at a time share the products.
        let bands = weights.0.band(group).chunks(2 * self.frames);
        for (weights, matrices) in bands.zip(matrices.chunks_mut(2 * entries)) {
            match (weights.split_at(self.frames), matrices.split_at_mut(entries)) {
                ((weights, []), (matrix, _)) => weighted_sums(values, [weights], [matrix]),
                ((a, b), (first, second)) => weighted_sums(values, [a, b], [first, second]),
            }
        }
        matrices.chunks_exact_mut(entries).for_each(|matrix| load(matrix, &self.levels));
    }
}

/// Σ weight x xᴴ over the frames of one group's `values`, for each of `weights`.
#[inline(always)]
fn weighted_sums<const N: usize>(values: &[Phasors], weights: [&[Lanes]; N], mut matrices: [&mut [Lanes]; N]) {
    let frames = weights[0].len();
    let (channels, weights) = (values.len() / frames, weights.map(|weights| &weights[..frames]));
    for i in 0..channels {
        let (a, mut sums) = (&values[i * frames..][..frames], [Lanes::ZERO; N]);
        for frame in 0..frames {
            let power = a[frame].power();
            (0..N).for_each(|n| sums[n] += power * weights[n][frame]);
        }
        matrices.iter_mut().zip(sums).for_each(|(matrix, sum)| matrix[i * channels + i] = sum);
        for j in i + 1..channels {
            let (b, mut sums) = (&values[j * frames..][..frames], [Phasors::ZERO; N]);
            for frame in 0..frames {
                let cross = a[frame].cross(b[frame]);
                (0..N).for_each(|n| sums[n] = sums[n] + cross.scaled(weights[n][frame]));
            }
            matrices.iter_mut().zip(sums).for_each(|(matrix, sum)| hermitian::set_upper(matrix, channels, i, j, sum));
        }
    }
}

/// Raises each diagonal entry by a share of itself, or of what the others and the `levels` suggest that it would be. So
/// a covariance has a tame inverse even where a channel is dead, duplicated or lacks a band.
#[inline(always)]
fn load(matrix: &mut [Lanes], levels: &[f32]) {
    let (size, mut shape) = (levels.len(), Lanes::ZERO);
    for (i, level) in levels.iter().enumerate() {
        shape += matrix[i * (size + 1)] * (level * size as f32).recip();
    }
    for (i, &level) in levels.iter().enumerate() {
        let entry = &mut matrix[i * (size + 1)];
        *entry += entry.max(shape * level) * LOADING + LEAST_POWER;
    }
}

/// The pool in which one value stands for every bin.
pub const ALL_BINS: usize = usize::MAX;

/// A value for each bin, output and frame.
pub struct Variances {
    pub sources: usize,
    pub frames: usize,
    /// The groups of bins in a band, which share their values.
    groups: usize,
    /// By band, output and frame.
    values: Vec<Lanes>,
}

impl Variances {
    /// By output and frame, the values of a group of bins.
    #[inline(always)]
    pub fn band(&self, group: usize) -> &[Lanes] {
        &self.values[group / self.groups * self.sources * self.frames..][..self.sources * self.frames]
    }

    /// One over each variance, against its mean over the frames, and over the number of those.
    pub fn weights(mut self) -> Weights {
        let per_frame = (self.frames as f32).recip();
        vectorised! {
            for row in self.values.chunks_exact_mut(self.frames) {
                let mut mean = Lanes::splat(1e-25);
                row.iter().for_each(|&variance| mean += variance * per_frame);
                row.iter_mut().for_each(|value| *value = mean * per_frame / (*value + mean * VARIANCE_FLOOR));
            }
        }
        Weights(self)
    }
}

/// What each frame counts for in each source's covariance.
pub struct Weights(Variances);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        learn::fixtures::rooms::{Heard, at_once},
        measure::Room,
    };

    #[test]
    fn a_covariance_weighted_by_a_microphones_own_power_has_its_mean_power_there() {
        let heard = Heard::new(&at_once(&Room::around_a_table(2, 3), 6));
        let view = Spectrogram::new(heard.layout, &heard.blocks(), 1, 16);
        let weights = view.powers(&Matrices::selection(&[0, 1, 2], 3, view.bins), 1).weights();
        let mut matrices = [Lanes::ZERO; 27];
        view.weighted_covariances(&weights, 4, &mut matrices);
        for (own, matrix) in matrices.chunks(9).enumerate() {
            // The floor under the variances takes a part away, and the other microphones' weights would add to it.
            let ratios = matrix[4 * own] / view.covariance.group(4)[4 * own];
            assert!(ratios.0.iter().all(|ratio| (0.2..1.001).contains(ratio)), "{ratios:?}");
        }
    }
}
