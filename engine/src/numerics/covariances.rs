//! A Hermitian matrix for each frequency bin, in groups of bins.

use std::{
    array::from_fn,
    ops::{Add, Range},
};

use super::{
    Matrices,
    hermitian::{self, sized},
    lanes::{self, Lanes, Phasors},
    spectrum::{self, Complex, LANES, vectorised},
};

/// By group of bins, one matrix in the packing of [`hermitian`].
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Covariances {
    pub size: usize,
    pub values: Vec<Lanes>,
}

/// The inverses of some [`Covariances`], ready for likelihoods.
#[derive(Clone)]
pub(crate) struct Precisions {
    /// The [`hermitian::dot`] of one with x xᴴ is xᴴ R⁻¹ x / M.
    pub forms: Covariances,
    /// log₂ det R / M, by group.
    pub log_volumes: Vec<Lanes>,
}

impl Covariances {
    pub fn zeros(size: usize, groups: usize) -> Self {
        Self { size, values: vec![Lanes::ZERO; size * size * groups] }
    }

    /// Sound from everywhere and nowhere: the diagonal matrices whose weighted entries are alike and add up to one.
    pub fn broad(weights: &[f32], groups: usize) -> Self {
        let size = weights.len();
        let entry = |index: usize| {
            if index.is_multiple_of(size + 1) && weights[index / size] > 0.0 {
                (weights[index / size] * size as f32).recip()
            } else {
                0.0
            }
        };
        Self {
            size,
            values: (0..size * size).map(|index| Lanes::splat(entry(index))).collect::<Vec<_>>().repeat(groups),
        }
    }

    pub fn groups(&self) -> usize {
        self.values.len() / (self.size * self.size)
    }

    #[inline(always)]
    pub fn group(&self, group: usize) -> &[Lanes] {
        &self.values[group * self.size * self.size..][..self.size * self.size]
    }

    #[inline(always)]
    pub fn group_mut(&mut self, group: usize) -> &mut [Lanes] {
        &mut self.values[group * self.size * self.size..][..self.size * self.size]
    }

    /// The lowest `groups`.
    pub fn low(&self, groups: usize) -> Self {
        Self { size: self.size, values: self.values[..groups * self.size * self.size].to_vec() }
    }

    /// Diagonal entry `i`, by group.
    pub fn diagonal(&self, i: usize) -> impl Iterator<Item = Lanes> {
        self.values[i * self.size + i..].iter().step_by(self.size * self.size).copied()
    }

    /// Adds `factor` times `other`, over the groups that both have.
    pub fn add(&mut self, factor: f32, other: &Self) {
        spectrum::add_scaled(lanes::flat_mut(&mut self.values), factor, lanes::flat(&other.values));
    }

    /// Multiplies each group by its factors.
    pub fn scale(&mut self, factors: impl Fn(usize) -> Lanes) {
        let factors: Vec<Lanes> = (0..self.groups()).map(factors).collect();
        scale(&mut self.values, &factors);
    }

    /// Multiplies the channels' powers by `gains` in these `groups`.
    pub fn amplify(&mut self, gains: &[f32], groups: Range<usize>) {
        let factors: Vec<f32> = gains.iter().flat_map(|a| gains.iter().map(move |b| (a * b).sqrt())).collect();
        vectorised! {
            for group in groups {
                self.group_mut(group).iter_mut().zip(&factors).for_each(|(value, &factor)| *value *= factor);
            }
        }
    }

    /// Σ weights[i] R[i, i], by group.
    pub fn traces(&self, weights: &[f32]) -> Vec<Lanes> {
        let mut traces = vec![Lanes::ZERO; self.groups()];
        vectorised! {
            for (trace, matrix) in traces.iter_mut().zip(self.values.chunks_exact(self.size * self.size)) {
                *trace = hermitian::trace(matrix, weights);
            }
        }
        traces
    }

    /// Scaled so that the [`Covariances::traces`] are one.
    pub fn normalised(mut self, weights: &[f32]) -> Self {
        let traces = self.traces(weights);
        self.scale(|group| traces[group].recip());
        self
    }

    /// With each matrix [`hermitian::load`]ed.
    pub fn loaded(mut self, amount: f32, weights: &[f32]) -> Self {
        vectorised! { for matrix in self.values.chunks_exact_mut(self.size * self.size) { hermitian::load(matrix, amount, weights) } }
        self
    }

    /// Averages each entry over neighbouring bins: see [`lanes::smooth`].
    pub fn smoothed(mut self, reach: usize) -> Self {
        let entries = self.size * self.size;
        vectorised! { for entry in 0..entries { lanes::smooth_every(&mut self.values[entry..], entries, reach) } }
        self
    }

    /// The matrices at `groups` of bins that lie `spacing` of these bins apart.
    pub fn resampled(&self, spacing: f32, groups: usize) -> Self {
        self.picked(groups, |bin| (bin as f32 * spacing + 0.5) as usize)
    }

    /// So many `groups`, in which each bin has the matrix of the bin that it `picks`. The last stands for any beyond it.
    pub fn picked(&self, groups: usize, picks: impl Fn(usize) -> usize) -> Self {
        let (entries, last, all) = (self.size * self.size, self.groups() * LANES - 1, lanes::flat(&self.values));
        let mut values = Vec::with_capacity(groups * entries);
        for group in 0..groups {
            let bins: [usize; LANES] = from_fn(|lane| picks(group * LANES + lane).min(last));
            if bins == from_fn(|lane| group * LANES + lane) {
                values.extend_from_slice(self.group(group));
            } else {
                let places = bins.map(|bin| bin / LANES * entries * LANES + bin % LANES);
                values.extend((0..entries).map(|entry| Lanes(from_fn(|lane| all[places[lane] + entry * LANES]))));
            }
        }
        Self { size: self.size, values }
    }

    /// With the channels whose weight is zero cut off from the rest, and `diagonal` as their own entries.
    pub fn without_unused(mut self, weights: &[f32], diagonal: f32) -> Self {
        let size = self.size;
        for unused in (0..size).filter(|&channel| weights[channel] == 0.0) {
            for matrix in self.values.chunks_exact_mut(size * size) {
                (0..size)
                    .for_each(|i| (matrix[i * size + unused], matrix[unused * size + i]) = (Lanes::ZERO, Lanes::ZERO));
                matrix[unused * (size + 1)] = Lanes::splat(diagonal);
            }
        }
        self
    }

    /// Of the lowest `groups`, over the channels whose weight is not zero.
    pub fn precisions(&self, groups: usize, weights: &[f32]) -> Precisions {
        let used = weights.iter().filter(|&&weight| weight > 0.0).count() as f32;
        let (mut forms, mut log_volumes) = (self.low(groups).without_unused(weights, 1.0), vec![Lanes::ZERO; groups]);
        vectorised! {
            sized!(self.size, |size| {
                for (matrix, log_volume) in forms.values.chunks_exact_mut(size * size).zip(&mut log_volumes) {
                    hermitian::factor(matrix, size);
                    *log_volume = hermitian::log_determinant(matrix, size) / used;
                    hermitian::invert(matrix, size);
                    hermitian::to_form(matrix, size, used.recip());
                }
            })
        }
        Precisions { forms: forms.without_unused(weights, 0.0), log_volumes }
    }

    /// The inverses of positive definite matrices.
    pub fn inverse(mut self) -> Self {
        vectorised! {
            sized!(self.size, |size| {
                for matrix in self.values.chunks_exact_mut(size * size) {
                    hermitian::factor(matrix, size);
                    hermitian::invert(matrix, size);
                }
            })
        }
        self
    }

    /// rows ← rows × R, in each bin.
    pub fn multiply(&self, rows: &mut Matrices) {
        let mut vectors = vec![Phasors::ZERO; 2 * self.size];
        vectorised! { simd =>
            sized!(self.size, |size| {
                let (vector, products) = vectors[..2 * size].split_at_mut(size);
                for (group, matrix) in self.values.chunks_exact(size * size).take(rows.bins.div_ceil(LANES)).enumerate() {
                    for row in 0..rows.rows {
                        rows.load_row(simd, row, group, vector);
                        // x R = (R xᴴ)ᴴ
                        vector.iter_mut().for_each(|value| *value = value.conj());
                        for (column, product) in products.iter_mut().enumerate() {
                            *product = hermitian::row_times(matrix, column, vector).conj();
                        }
                        rows.store_row(simd, row, group, products);
                    }
                }
            })
        }
    }

    /// A copy of `rows` times R, in each of their bins.
    pub fn behind(&self, rows: &Matrices) -> Matrices {
        let mut product = rows.clone();
        self.multiply(&mut product);
        product
    }

    /// From the upper triangles of whole matrices.
    pub fn packed(matrices: &Matrices) -> Self {
        let (size, mut packed) = (matrices.rows, Self::zeros(matrices.rows, matrices.bins.div_ceil(LANES)));
        let mut row = vec![Phasors::ZERO; size];
        vectorised! { simd =>
            for (group, matrix) in packed.values.chunks_exact_mut(size * size).enumerate() {
                for i in 0..size {
                    matrices.load_row(simd, i, group, &mut row);
                    matrix[i * (size + 1)] = row[i].re;
                    for (j, &value) in row.iter().enumerate().skip(i + 1) {
                        hermitian::set_upper(matrix, size, i, j, value);
                    }
                }
            }
        }
        packed
    }

    /// Diagonal entry `i` in each of the lowest `bins`.
    pub fn powers(&self, i: usize, bins: usize) -> Vec<f32> {
        lanes::flat(&self.diagonal(i).take(bins.div_ceil(LANES)).collect::<Vec<_>>())[..bins].to_vec()
    }

    /// Writes the [`hermitian::coherence`] of two channels in these `groups` to its place in `bins`, and zero elsewhere.
    pub fn coherence(&self, [a, b]: [usize; 2], groups: Range<usize>, bins: &mut [Complex]) {
        bins.fill(Complex::ZERO);
        vectorised! { simd =>
            for group in groups {
                hermitian::coherence(self.group(group), self.size, a, b).store(simd, &mut bins[group * LANES..]);
            }
        }
    }

    /// Each channel's power over all bins, and at least a share of the others'.
    pub fn levels(&self) -> Vec<f32> {
        const QUIETEST: f32 = 1e-4;
        let levels: Vec<f32> = (0..self.size).map(|i| self.diagonal(i).fold(Lanes::ZERO, Add::add).sum()).collect();
        let least = QUIETEST * levels.iter().sum::<f32>() / self.size as f32 + hermitian::LEAST_POWER;
        levels.iter().map(|level| level.max(least)).collect()
    }

    /// With each matrix [`hermitian::regularise`]d.
    pub fn regularised(mut self, amount: f32) -> Self {
        let (levels, entries) = (self.levels(), self.size * self.size);
        vectorised! { for matrix in self.values.chunks_exact_mut(entries) { hermitian::regularise(matrix, &levels, amount) } }
        self
    }

    /// Writes one entry of each matrix to `bins`. The last matrix stands for any beyond it.
    pub fn entry(&self, [i, j]: [usize; 2], bins: &mut [Complex]) {
        let known = bins.len().min(self.groups() * LANES);
        vectorised! { simd =>
            for (group, bins) in bins[..known].chunks_mut(LANES).enumerate() {
                hermitian::entry(self.group(group), self.size, i, j).store(simd, bins);
            }
        }
        let last = bins[known - 1];
        bins[known..].fill(last);
    }

    /// The lowest `bins` as whole matrices.
    pub fn unpacked(&self, bins: usize) -> Matrices {
        let mut matrices = Matrices::zeros(self.size, self.size, bins);
        for (index, entry) in matrices.entries_mut().enumerate() {
            self.entry([index / self.size, index % self.size], entry);
        }
        matrices
    }
}

fn scale(matrices: &mut [Lanes], factors: &[Lanes]) {
    vectorised! {
        for (matrix, &factors) in matrices.chunks_exact_mut(matrices.len() / factors.len()).zip(factors) {
            matrix.iter_mut().for_each(|value| *value *= factors);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// [[b, 1 + 2i], [1 − 2i, 9]] in bin b.
    fn ramp() -> Covariances {
        let bins = |group: usize| Lanes(std::array::from_fn(|lane| (group * LANES + lane) as f32));
        let matrix = |group| [bins(group), Lanes::ONE, Lanes::splat(2.0), Lanes::splat(9.0)];
        Covariances { size: 2, values: (0..4).flat_map(matrix).collect() }
    }

    #[test]
    fn resampling_and_unpacking_keep_each_bin_in_its_place() {
        let matrices = ramp().smoothed(2).resampled(2.0, 1).unpacked(17);
        assert_eq!([matrices.entry(0, 0)[9].re, matrices.entry(0, 0)[16].re], [18.0, 30.0]);
        assert_eq!([matrices.entry(0, 1)[3].im, matrices.entry(1, 0)[3].im], [2.0, -2.0]);
    }

    #[test]
    fn a_dead_channel_has_a_finite_precision_once_loaded() {
        let dead = Covariances { size: 2, values: [1.0, 0.0, 0.0, 0.0].map(Lanes::splat).to_vec() };
        let precisions = dead.loaded(1e-3, &[1.0, 1.0]).precisions(1, &[1.0, 1.0]);
        assert!(lanes::flat(&precisions.forms.values).iter().all(|value| value.abs() < 1e6));
    }
}
