//! The microphones seen through one window length.

use super::{blocks::Block, layout::Layout};
use crate::numerics::{
    Covariances, Matrices, hermitian,
    lanes::{Lanes, Phasors},
    spectrum::{self, Fft, LANES, vectorised},
};

/// The share by which covariances are loaded: as if the microphones had noise 50 dB down. Single precision needs it.
pub const LOADING: f32 = 1e-5;
/// The share of its mean below which a variance is not trusted.
const VARIANCE_FLOOR: f32 = 0.007;
/// The groups of bins that one core takes at a time.
pub const GROUPS_PER_TASK: usize = 32;

pub struct Spectrogram {
    pub layout: Layout,
    pub bins: usize,
    pub frames: usize,
    /// By microphone, group of bins and frame: see [`row`].
    values: Vec<Vec<Phasors>>,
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
        let of_channel = |channel: usize| {
            let (mut whole, mut frame) = (Fft::new(layout.size()), Fft::new(size));
            let mut values = vec![Phasors::ZERO; groups * (frames | 1)];
            for (index, block) in blocks.iter().enumerate() {
                let signal = whole.inverse_of(block.spectra.entry(channel, 0));
                for at in 0..per_block {
                    frame.set_windowed(&signal[first + at * hop..], &window);
                    frame.forward_to_groups(&mut values[index * per_block + at..], frames | 1);
                }
            }
            values
        };
        let values = layout.map((0..channels).collect(), of_channel);

        let mut covariance = Covariances::zeros(channels, groups);
        let even = vec![Lanes::splat((frames as f32).recip()); frames];
        for group in 0..groups {
            vectorised! { weighted_sums(&values, group, [&even], [covariance.group_mut(group)]) }
        }
        let levels = covariance.levels();
        Self { layout, bins, frames, values, covariance: covariance.regularised(LOADING), levels }
    }

    pub fn groups(&self) -> usize {
        self.bins.div_ceil(LANES)
    }

    /// The power of each output in each frame. If `pool` is more than one, it is summed over about so many bins, each
    /// such band with half of its neighbours.
    pub fn powers(&self, unmixing: &Matrices, pool: usize) -> Variances {
        let (frames, groups) = (self.frames, (pool.min(self.bins + LANES) + LANES / 2).max(LANES) / LANES);
        let stride = unmixing.rows * frames;
        let mut values = vec![Lanes::ZERO; self.groups().div_ceil(groups) * stride];
        let tasks = (GROUPS_PER_TASK / groups).max(1);
        self.layout.map(values.chunks_mut(tasks * stride).enumerate().collect(), |(task, values)| {
            let (channels, first) = (self.layout.channels, task * tasks * groups);
            let (mut weights, mut outputs) = (vec![Phasors::ZERO; channels], vec![Phasors::ZERO; frames]);
            vectorised! { simd =>
                for group in first..self.groups().min(first + tasks * groups) {
                    let band = &mut values[(group - first) / groups * stride..][..stride];
                    let input = |channel: usize| row(&self.values[channel], group, frames);
                    for (source, powers) in band.chunks_exact_mut(frames).enumerate() {
                        unmixing.load_row(simd, source, group, &mut weights);
                        // The last two channels are added on the way to the power, so that a pair takes one pass.
                        for (channel, &weight) in weights[..channels - 2].iter().enumerate() {
                            for (output, &input) in outputs.iter_mut().zip(input(channel)) {
                                *output = if channel == 0 { weight * input } else { *output + weight * input };
                            }
                        }
                        let (a, b, inputs) = (weights[channels - 2], weights[channels - 1], input(channels - 2).iter().zip(input(channels - 1)));
                        for ((power, &output), (&x, &y)) in powers.iter_mut().zip(&outputs).zip(inputs) {
                            *power += (output + a * x + b * y).power();
                        }
                    }
                }
            }
        });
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
        let (entries, values) = (self.layout.channels.pow(2), &self.values);
        // Two at a time share the products.
        let bands = weights.0.band(group).chunks(2 * self.frames);
        for (weights, matrices) in bands.zip(matrices.chunks_mut(2 * entries)) {
            match (weights.split_at(self.frames), matrices.split_at_mut(entries)) {
                ((weights, []), (matrix, _)) => weighted_sums(values, group, [weights], [matrix]),
                ((a, b), (first, second)) => weighted_sums(values, group, [a, b], [first, second]),
            }
        }
        matrices.chunks_exact_mut(entries).for_each(|matrix| hermitian::regularise(matrix, &self.levels, LOADING));
    }
}

/// A microphone's `frames` in one group. Rows have an odd length, so that they do not collide in the cache.
#[inline(always)]
fn row(values: &[Phasors], group: usize, frames: usize) -> &[Phasors] {
    &values[group * (frames | 1)..][..frames]
}

/// Σ weight x xᴴ over the frames of one `group`, for each of `weights`.
#[inline(always)]
fn weighted_sums<const N: usize>(
    values: &[Vec<Phasors>],
    group: usize,
    weights: [&[Lanes]; N],
    mut matrices: [&mut [Lanes]; N],
) {
    /// The bytes of all microphones that stay in the cache while their pairs go by.
    const CACHED_BYTES: usize = 1 << 15;
    let (channels, frames) = (values.len(), weights[0].len());
    matrices.iter_mut().for_each(|matrix| matrix.fill(Lanes::ZERO));
    let step = CACHED_BYTES / size_of::<Phasors>() / (channels + N);
    for first in (0..frames).step_by(step) {
        let count = step.min(frames - first);
        let weights = weights.map(|weights| &weights[first..][..count]);
        for i in 0..channels {
            let (a, mut sums) = (&row(&values[i], group, frames)[first..][..count], [Lanes::ZERO; N]);
            for frame in 0..count {
                let power = a[frame].power();
                (0..N).for_each(|n| sums[n] += power * weights[n][frame]);
            }
            matrices.iter_mut().zip(sums).for_each(|(matrix, sum)| matrix[i * channels + i] += sum);
            for j in i + 1..channels {
                let (b, mut sums) = (&row(&values[j], group, frames)[first..][..count], [Phasors::ZERO; N]);
                for frame in 0..count {
                    let cross = a[frame].cross(b[frame]);
                    (0..N).for_each(|n| sums[n] = sums[n] + cross.scaled(weights[n][frame]));
                }
                for (matrix, sum) in matrices.iter_mut().zip(sums) {
                    matrix[i * channels + j] += sum.re;
                    matrix[j * channels + i] += sum.im;
                }
            }
        }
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
