//! Puts the outputs of every bin in one order, by how their shares of the power move together (Sawada 2007).

use std::ops::Range;

use crate::learn::statistics::spectrogram::{ALL_BINS, Variances};
use crate::numerics::{
    Matrices, best_assignment,
    spectrum::{self, LANES, vectorised},
};

/// The bands, in Hz, whose order as it stands seeds a clustering. Each may be consistent when the whole is not.
const SEEDS_HZ: [Range<f32>; 4] = [100.0..7000.0, 200.0..600.0, 600.0..1500.0, 1500.0..4000.0];
const CLUSTER_ROUNDS: usize = 3;
/// The ever narrower neighbourhoods, in Hz, to which each bin is then matched.
const NEIGHBOURHOODS_HZ: [f32; 4] = [2000.0, 1000.0, 500.0, 500.0];

/// A value for each bin, output and frame.
struct Powers {
    bins: usize,
    sources: usize,
    frames: usize,
    /// How many bins of the spectrogram each bin here stands for.
    pool: usize,
    values: Vec<f32>,
}

impl Powers {
    fn new(variances: &Variances, bins: usize) -> Self {
        let mut powers = Self::zeros(bins, 1, variances.sources, variances.frames);
        for (bin, rows) in powers.values.chunks_exact_mut(variances.sources * variances.frames).enumerate() {
            rows.iter_mut().zip(variances.band(bin / LANES)).for_each(|(to, from)| *to = from.0[bin % LANES]);
        }
        powers
    }

    /// For a spectrogram of `bins`, in groups of `pool`.
    fn zeros(bins: usize, pool: usize, sources: usize, frames: usize) -> Self {
        let bins = bins.div_ceil(pool);
        Self { bins, sources, frames, pool, values: vec![0.0; bins * sources * frames] }
    }

    fn row(&self, bin: usize, source: usize) -> &[f32] {
        &self.values[(bin * self.sources + source) * self.frames..][..self.frames]
    }

    fn row_mut(&mut self, bin: usize, source: usize) -> &mut [f32] {
        &mut self.values[(bin * self.sources + source) * self.frames..][..self.frames]
    }

    /// The sum over `bins`.
    fn sum(&self, bins: Range<usize>) -> Self {
        let mut sum = Self::zeros(1, ALL_BINS, self.sources, self.frames);
        let rows = self.values.chunks_exact(self.sources * self.frames).take(bins.end).skip(bins.start);
        rows.for_each(|row| spectrum::add_scaled(&mut sum.values, 1.0, row));
        sum
    }

    /// Overlapped sums over groups of `pool` bins, with the outputs of each bin in the given order.
    fn pooled_in_order(&self, pool: usize, order: impl Fn(usize, usize) -> usize) -> Self {
        let mut sums = Self::zeros(self.bins, pool, self.sources, self.frames);
        for (bin, source) in (0..self.bins).flat_map(|bin| (0..self.sources).map(move |source| (bin, source))) {
            spectrum::add_scaled(sums.row_mut(bin / pool, source), 1.0, self.row(bin, order(bin, source)));
        }
        let (alone, stride) = (sums.values.clone(), self.sources * self.frames);
        spectrum::add_scaled(&mut sums.values[stride..], 0.5, &alone);
        spectrum::add_scaled(&mut sums.values, 0.5, &alone[stride..]);
        sums
    }

    /// Turns each power into its share of its bin's total, with zero mean and unit length over time.
    fn into_shares(mut self) -> Self {
        /// The share of a bin's mean power below which a frame says little.
        const QUIET: f32 = 0.01;
        let (frames, even) = (self.frames, (self.sources as f32).recip());
        let (mut totals, ones) = (vec![0.0; frames], vec![1.0; frames]);
        for bin in self.values.chunks_exact_mut(self.sources * frames) {
            totals.fill(0.0);
            bin.chunks_exact(frames).for_each(|row| spectrum::add_scaled(&mut totals, 1.0, row));
            let floor = QUIET * spectrum::dot(&totals, &ones) / frames as f32 + 1e-25;
            for row in bin.chunks_exact_mut(frames) {
                vectorised! { for (value, total) in row.iter_mut().zip(&totals) { *value = (*value - total * even) / (total + floor) } }
                spectrum::add_scaled(row, -spectrum::dot(row, &ones) / frames as f32, &ones);
            }
        }
        self.normalise();
        self
    }

    /// Scales each row to unit length, and returns the sum of the lengths.
    fn normalise(&mut self) -> f32 {
        let lengths = self.values.chunks_exact_mut(self.frames).map(|row| {
            let length = spectrum::dot(row, row).sqrt() + 1e-9;
            row.iter_mut().for_each(|value| *value *= length.recip());
            length
        });
        lengths.sum()
    }

    /// For each bin, the output that best matches each of the centres.
    fn matched(&self, centres: &Self) -> Vec<Vec<usize>> {
        let sources = self.sources;
        let mut scores = vec![0.0; sources * sources];
        let order = |bin: usize| {
            for (index, score) in scores.iter_mut().enumerate() {
                *score =
                    spectrum::dot(centres.row(bin / centres.pool, index / sources), self.row(bin, index % sources));
            }
            best_assignment(sources, sources, |centre, output| scores[centre * sources + output].into())
        };
        (0..self.bins).map(order).collect()
    }
}

/// Reorders the rows of `unmixing` in each bin. `powers` are those of its outputs, as heard at the microphones.
pub fn reorder(unmixing: &mut Matrices, powers: &Variances, bin_hz: f32) {
    let shares = Powers::new(powers, unmixing.bins).into_shares();
    let bins = |hz: &Range<f32>| (hz.start / bin_hz) as usize..(hz.end / bin_hz) as usize;
    let cluster = |seed: &Range<f32>| {
        let (mut centres, mut tightness) = (shares.sum(bins(seed)), 0.0);
        centres.normalise();
        for _ in 0..CLUSTER_ROUNDS {
            let orders = shares.matched(&centres);
            centres = shares.pooled_in_order(shares.bins, |bin, source| orders[bin][source]);
            tightness = centres.normalise();
        }
        (tightness, centres)
    };
    let Some((_, centres)) = SEEDS_HZ.iter().map(cluster).max_by(|a, b| a.0.total_cmp(&b.0)) else { return };
    let mut orders = shares.matched(&centres);
    for hz in NEIGHBOURHOODS_HZ {
        let mut centres = shares.pooled_in_order(((hz / 2.0 / bin_hz) as usize).max(1), |bin, k| orders[bin][k]);
        centres.normalise();
        orders = shares.matched(&centres);
    }
    permute(unmixing, |bin| &orders[bin]);
}

/// In each bin, row k becomes what row `order(bin)[k]` was.
fn permute<'a>(unmixing: &mut Matrices, order: impl Fn(usize) -> &'a [usize]) {
    let before = unmixing.clone();
    for (index, entry) in unmixing.entries_mut().enumerate() {
        for (bin, value) in entry.iter_mut().enumerate() {
            *value = before.entry(order(bin)[index / before.columns], index % before.columns)[bin];
        }
    }
}
