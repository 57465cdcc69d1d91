//! Improves a long filter by the likelihood of its outputs in short frames.
//!
//! A room needs filters of about a second, but voices are sparse only in frames far shorter than that. One window for
//! both is a poor compromise, so here the filter is long and the source model is short. With wₖ = 1/σₖ² for each bin
//! and frame, the score φₖ is output k with each bin and frame weighted by wₖ. At the optimum φₖ is uncorrelated, at
//! every lag, with the other outputs and with the background. Each pass takes a natural-gradient step towards
//! that, over its curvature (Pham 2001): yₖ ← yₖ − Σⱼ E\[φₖ yⱼ*\] / E\[wₖ |yⱼ|²\] · yⱼ.

use crate::learn::{
    paths::{Paths, Separation, limit_lags, taper},
    statistics::{
        blocks::{Block, Framer},
        layout::{FRAMES, Layout, gathered, stretched},
    },
};
use crate::numerics::{
    Covariances, Matrices,
    spectrum::{self, Complex, LANES, vectorised},
};

/// The blocks that one core takes at a time. Fixed, so that the result does not depend on the number of cores.
pub const BLOCKS_PER_TASK: usize = 8;
/// The values, blocks times neighbouring bins, that second-order statistics are averaged over.
const VALUES_PER_STATISTIC: usize = 30;
/// The share of the Newton step that is taken. A whole one overshoots where the mixing is nearly singular.
const STEP: f32 = 0.8;
/// How far into the past a step may reach, as a share of a block: for each block of data, and the bounds of that.
const SPAN_PER_BLOCK: f32 = 0.03;
const SPANS: (f32, f32) = (0.06, 0.35);
/// The share of the filter's own lags beyond that which each pass takes away.
const SHRINKAGE: f32 = 0.3;
/// The least variance of an output, as a share of its mean in the neighbouring short bins, and how many those are.
const VARIANCE_FLOOR: f32 = 0.05;
const FLOOR_REACH: usize = 8;
/// The loading of the background's covariance, which keeps a step from leaning on what the microphones barely hear.
const BACKGROUND_LOADING: f32 = 1e-3;

/// The bins over which second-order statistics are averaged, so that few `blocks` still give enough values.
pub fn reach(blocks: usize) -> usize {
    VALUES_PER_STATISTIC.div_ceil(blocks)
}

/// The data that a model is fitted to.
pub struct Evidence<'a> {
    pub layout: Layout,
    pub blocks: &'a [&'a Block],
    pub covariance: &'a Covariances,
}

impl Evidence<'_> {
    pub fn paths(&self, unmixing: &Matrices) -> Paths {
        Paths::new(unmixing, self.covariance, reach(self.blocks.len()))
    }

    /// For each output of `paths`, the least variance that it is taken to have in each short bin of `band`.
    pub fn floors(&self, band: Layout, paths: &Paths) -> Vec<Vec<f32>> {
        // From the windowed powers of a block's bins to the mean power of a short bin.
        let scale = VARIANCE_FLOOR * (band.frame as f32).powi(2) / 4.0 / self.blocks.len() as f32;
        let floor = |output: usize| {
            let mut floor = gathered(paths.outputs[output].iter().map(|power| scale * power + 1e-21));
            spectrum::smooth(&mut floor, FLOOR_REACH);
            floor
        };
        (0..paths.outputs.len()).map(floor).collect()
    }

    /// Takes a step of this `size`, up to 1, over the frequencies below each of `tops_hz` in turn.
    pub fn refine(&self, model: &mut Separation, tops_hz: &[f32], size: f32) {
        if model.sources() == 1 {
            return;
        }
        let widest = tops_hz.iter().map(|&hz| self.layout.below(hz).bins()).max().unwrap_or(1);
        let inverse_covariance = (model.sources() < self.layout.channels).then(|| {
            self.covariance
                .low(widest.div_ceil(LANES))
                .smoothed(2 * reach(self.blocks.len()))
                .regularised(BACKGROUND_LOADING)
                .inverse()
        });
        for &hz in tops_hz {
            self.pass(model, self.layout.below(hz), inverse_covariance.as_ref(), size);
        }
    }

    fn pass(&self, model: &mut Separation, band: Layout, inverse_covariance: Option<&Covariances>, size: f32) {
        let old = model.rows.low(band.bins());
        let mut new = self.step(band, &old, inverse_covariance);
        new.add(1.0, &old);
        self.paths(&new).rescale(&mut new, &model.references);

        let span = (SPAN_PER_BLOCK * self.blocks.len() as f32).clamp(SPANS.0, SPANS.1);
        let mut change = new;
        change.add(SHRINKAGE - 1.0, &old);
        limit_lags(band, &mut change, span);
        change.add(-SHRINKAGE, &old);
        if band.frame < self.layout.frame {
            // The change fades out towards the top of its band, so that the filter has no step there.
            let fade: Vec<f32> =
                (0..band.bins() / 16).map(|bin| taper(16.0 * bin as f32 / band.bins() as f32)).collect();
            change.entries_mut().for_each(|entry| spectrum::multiply(&mut entry[band.bins() - fade.len()..], &fade));
        }
        if change.is_finite() {
            model.rows.add(size, &change);
        }
    }

    /// What the quasi-Newton step adds to `unmixing`.
    fn step(&self, band: Layout, unmixing: &Matrices, inverse_covariance: Option<&Covariances>) -> Matrices {
        let (sources, paths) = (unmixing.rows, self.paths(unmixing));
        let floors = self.floors(band, &paths);
        let tasks = self.blocks.chunks(BLOCKS_PER_TASK).collect();
        let parts = band.map(tasks, |blocks| Sums::new(band, blocks, unmixing, &floors));
        let sums = parts.into_iter().reduce(Sums::merge).expect("there are blocks");
        // φ is cut and joined without normalising, and the covariance is taken under a window.
        let unit = band.size() as f32 * band.frame as f32 / 4.0;
        // Minus the step over the curvature, per unit of the power of j, which may be the background.
        let factors = |k: usize, j: usize| {
            let factor = |bin| -STEP / (unit * (sums.mean_weight(k, j, bin) + sums.mean_weight(k, k, bin)) + 1e-25);
            stretched(&(0..band.frame_bins()).map(factor).collect::<Vec<f32>>())
        };

        let mut leaks = sums.gradient.times_adjoint(unmixing);
        let background = inverse_covariance.map(|inverse| {
            let mut step = sums.gradient.clone();
            step.add(-1.0, &leaks.times(&paths.adjoint));
            inverse.multiply(&mut step);
            (0..sources).for_each(|k| step.scale_row(k, &factors(k, sources)));
            step
        });
        for (index, leak) in leaks.entries_mut().enumerate() {
            let (k, j) = (index / sources, index % sources);
            if k == j {
                leak.fill(Complex::ZERO);
            } else {
                let factors = factors(k, j).into_iter().zip(&paths.outputs[j]);
                leak.iter_mut().zip(factors).for_each(|(leak, (factor, power))| *leak *= factor.re / power);
            }
        }
        let mut step = leaks.times(unmixing);
        background.iter().for_each(|background| step.add(1.0, background));
        step
    }
}

/// Turns the `powers` of a block's frames into wₖ: the floor over the floor plus the power around each bin and frame.
fn weigh(weights: &mut [f32], powers: &[f32], floor: &[f32]) {
    let bins = floor.len();
    weights.copy_from_slice(powers);
    spectrum::add_scaled(&mut weights[bins..], 0.5, powers);
    spectrum::add_scaled(weights, 0.5, &powers[bins..]);
    spectrum::smooth(weights, 2);
    vectorised! {
        for frame in weights.chunks_exact_mut(bins) {
            frame.iter_mut().zip(floor).for_each(|(weight, floor)| *weight = floor / (*weight + floor));
        }
    }
}

/// Sums over blocks.
struct Sums {
    /// Σ φₖ xᴴ, over a block's bins.
    gradient: Matrices,
    /// Σ wₖ |yⱼ|², by k, j and short bin. One more j stands for a signal of constant power.
    weighted: Vec<Vec<f32>>,
    /// Σ |yⱼ|², by j and short bin.
    powers: Vec<Vec<f32>>,
}

impl Sums {
    fn new(band: Layout, blocks: &[&Block], unmixing: &Matrices, floors: &[Vec<f32>]) -> Self {
        let (sources, bins) = (unmixing.rows, band.frame_bins());
        let mut sums = Self {
            gradient: Matrices::zeros(sources, band.channels, band.bins()),
            weighted: vec![vec![0.0; bins]; sources * (sources + 1)],
            powers: vec![vec![0.0; bins]; sources + 1],
        };
        let mut framer = Framer::new(band);
        let mut outputs = vec![framer.buffer(); sources];
        let (mut powers, mut weights) = (vec![vec![1.0; FRAMES * bins]; sources + 1], vec![0.0; FRAMES * bins]);
        for block in blocks {
            for (source, output) in outputs.iter_mut().enumerate() {
                framer.filtered(unmixing, source, block, output);
                spectrum::power(&mut powers[source], output);
            }
            for (sum, powers) in sums.powers.iter_mut().zip(&powers) {
                powers.chunks_exact(bins).for_each(|frame| spectrum::add_scaled(sum, 1.0, frame));
            }
            for (source, output) in outputs.iter_mut().enumerate() {
                weigh(&mut weights, &powers[source], &floors[source]);
                for (sum, powers) in sums.weighted[source * (sources + 1)..].iter_mut().zip(&powers) {
                    let frames = weights.chunks_exact(bins).zip(powers.chunks_exact(bins));
                    frames.for_each(|(weights, powers)| spectrum::add_product(sum, weights, powers));
                }
                spectrum::multiply(output, &weights);
                let score = framer.join(output);
                for (channel, input) in block.spectra.entries().enumerate() {
                    spectrum::add_cross(sums.gradient.entry_mut(source, channel), score, input);
                }
            }
        }
        sums
    }

    fn merge(mut self, other: Self) -> Self {
        self.gradient.add(1.0, &other.gradient);
        let theirs = other.weighted.iter().chain(&other.powers);
        self.weighted.iter_mut().chain(&mut self.powers).zip(theirs).for_each(|(a, b)| spectrum::add_scaled(a, 1.0, b));
        self
    }

    /// E\[wₖ |yⱼ|²\] / E\[|yⱼ|²\]
    fn mean_weight(&self, k: usize, j: usize, bin: usize) -> f32 {
        self.weighted[k * self.powers.len() + j][bin] / (self.powers[j][bin] + 1e-25)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::learn::{
        fixtures::rooms::{Heard, at_desks, at_once, isolation},
        statistics::blocks,
    };

    #[test]
    fn steps_from_the_bare_microphones_part_two_talkers_and_smaller_ones_go_less_far() {
        let scene = at_once(&at_desks(2), 12);
        let heard = Heard::new(&scene);
        let (layout, blocks) = (heard.layout, &heard.blocks());
        let covariance = &blocks::covariance(layout.bins(), blocks.iter().map(|&block| (block, 1.0)));
        let found = [0.0, 0.2, 1.0].map(|size| {
            let mut model = Separation { rows: Matrices::selection(&[0, 1], 2, layout.bins()), references: vec![0, 1] };
            Evidence { layout, blocks, covariance }.refine(&mut model, &[4000.0; 4], size);
            isolation(&scene, &model.rows).iter().sum::<f32>() / 2.0
        });
        assert!(found[1] > found[0] + 1.0 && found[2] > found[0] + 6.0 && found[2] > found[1], "{found:?}");
    }
}
