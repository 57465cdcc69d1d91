//! A Hermitian matrix for each frequency bin, in groups of bins.

use super::{
    Matrices,
    hermitian::{self, TINY},
    lanes::{self, Lanes, Phasors},
    spectrum::{self, LANES, vectorised},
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
        for (group, matrix) in self.values.chunks_exact_mut(self.size * self.size).enumerate() {
            let factors = factors(group);
            matrix.iter_mut().for_each(|value| *value *= factors);
        }
    }

    /// Σ weights[i] R[i, i], by group.
    pub fn traces(&self, weights: &[f32]) -> Vec<Lanes> {
        let trace = |matrix: &[Lanes]| {
            weights.iter().enumerate().fold(Lanes::splat(TINY), |sum, (i, &w)| sum + matrix[i * self.size + i] * w)
        };
        self.values.chunks_exact(self.size * self.size).map(trace).collect()
    }

    /// Scaled so that the [`Covariances::traces`] are one.
    pub fn normalised(mut self, weights: &[f32]) -> Self {
        let traces = self.traces(weights);
        self.scale(|group| traces[group].recip());
        self
    }

    /// Raises each diagonal entry by the share `amount` of itself, and of what it would be if the weighted entries were
    /// all alike. So a matrix has a tame inverse even where a channel is dead or duplicated.
    pub fn loaded(mut self, amount: f32, weights: &[f32]) -> Self {
        /// The share of the weighted trace that an entry is taken to have at least.
        const QUIETEST: f32 = 1e-2;
        let (size, traces) = (self.size, self.traces(weights));
        for (matrix, trace) in self.values.chunks_exact_mut(size * size).zip(traces) {
            for (i, weight) in weights.iter().enumerate() {
                let entry = &mut matrix[i * size + i];
                *entry += entry.max(trace * if *weight > 0.0 { QUIETEST / weight } else { 0.0 }) * amount + TINY;
            }
        }
        self
    }

    /// Averages each entry over neighbouring bins: see [`lanes::smooth`].
    pub fn smoothed(mut self, reach: usize) -> Self {
        let (entries, groups) = (self.size * self.size, self.groups());
        let (mut row, mut scratch) = (vec![Lanes::ZERO; groups], vec![Lanes::ZERO; groups + 2]);
        vectorised! {
            for entry in 0..entries {
                for (group, value) in row.iter_mut().enumerate() {
                    *value = self.values[group * entries + entry];
                }
                lanes::smooth(&mut row, reach, &mut scratch);
                for (group, value) in row.iter().enumerate() {
                    self.values[group * entries + entry] = *value;
                }
            }
        }
        self
    }

    /// The matrices at `groups` of bins that lie `spacing` of these bins apart. The last stands for any beyond it.
    pub fn resampled(&self, spacing: f32, groups: usize) -> Self {
        let (entries, last) = (self.size * self.size, self.groups() * LANES - 1);
        let mut result = Self::zeros(self.size, groups);
        for bin in 0..groups * LANES {
            let from = ((bin as f32 * spacing).round() as usize).min(last);
            let to = &mut result.values[bin / LANES * entries..][..entries];
            to.iter_mut().zip(self.group(from / LANES)).for_each(|(to, v)| to.0[bin % LANES] = v.0[from % LANES]);
        }
        result
    }

    /// Each matrix as [`hermitian::factor`] leaves it.
    pub fn factored(mut self) -> Self {
        let size = self.size;
        vectorised! { for matrix in self.values.chunks_exact_mut(size * size) { hermitian::factor(matrix, size) } }
        self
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

    /// Over the channels whose weight is not zero.
    pub fn precisions(&self, weights: &[f32]) -> Precisions {
        let used = weights.iter().filter(|&&weight| weight > 0.0).count() as f32;
        let (factors, mut column) =
            (self.clone().without_unused(weights, 1.0).factored(), vec![Phasors::ZERO; self.size]);
        let (mut forms, mut log_volumes) = (self.clone(), vec![Lanes::ZERO; self.groups()]);
        vectorised! {
            for (group, log_volume) in log_volumes.iter_mut().enumerate() {
                hermitian::precision(factors.group(group), used, &mut column, forms.group_mut(group));
                *log_volume = hermitian::log_determinant(factors.group(group), self.size) / used;
            }
        }
        Precisions { forms: forms.without_unused(weights, 0.0), log_volumes }
    }

    /// The lowest `bins` as whole matrices. The last bin stands for any beyond it.
    pub fn unpacked(&self, bins: usize) -> Matrices {
        let mut matrices = Matrices::zeros(self.size, self.size, bins);
        for (index, entry) in matrices.entries_mut().enumerate() {
            let (i, j, known) = (index / self.size, index % self.size, bins.min(self.groups() * LANES));
            for (group, bins) in entry[..known].chunks_mut(LANES).enumerate() {
                hermitian::entry(self.group(group), self.size, i, j).store(bins);
            }
            let last = entry[known - 1];
            entry[known..].fill(last);
        }
        matrices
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
        let precisions = dead.loaded(1e-3, &[1.0, 1.0]).precisions(&[1.0, 1.0]);
        assert!(lanes::flat(&precisions.forms.values).iter().all(|value| value.abs() < 1e6));
    }
}
