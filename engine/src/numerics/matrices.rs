//! A small complex matrix for each frequency bin, stored so that the bins lie along the SIMD lanes.

use std::ops::Range;

use super::{
    lanes::Phasors,
    spectrum::{self, Complex, LANES},
};

/// The bins that are taken at a time by work that goes over each matrix many times, so that they stay in the cache.
pub(crate) const TILE_BINS: usize = 496;

/// One matrix per bin. Every operation works on all bins at once.
#[derive(Clone, Debug)]
pub(crate) struct Matrices {
    pub rows: usize,
    pub columns: usize,
    pub bins: usize,
    /// Ordered by row, then column, then bin.
    values: Vec<Complex>,
}

impl Matrices {
    pub fn zeros(rows: usize, columns: usize, bins: usize) -> Self {
        Self { rows, columns, bins, values: vec![Complex::ZERO; rows * columns * bins] }
    }

    /// Row r picks column `picks[r]`.
    pub fn selection(picks: &[usize], columns: usize, bins: usize) -> Self {
        let mut result = Self::zeros(picks.len(), columns, bins);
        picks.iter().enumerate().for_each(|(row, &column)| result.entry_mut(row, column).fill(Complex::ONE));
        result
    }

    /// The given rows of the given matrices, one below the other.
    pub fn stack<'a>(rows: impl IntoIterator<Item = (&'a Self, usize)>) -> Self {
        let mut result = Self::zeros(0, 0, 0);
        for (from, row) in rows {
            (result.rows, result.columns, result.bins) = (result.rows + 1, from.columns, from.bins);
            result.values.extend_from_slice(from.row(row));
        }
        result
    }

    pub fn entry(&self, row: usize, column: usize) -> &[Complex] {
        &self.values[(row * self.columns + column) * self.bins..][..self.bins]
    }

    pub fn entry_mut(&mut self, row: usize, column: usize) -> &mut [Complex] {
        &mut self.values[(row * self.columns + column) * self.bins..][..self.bins]
    }

    /// The entries, row by row.
    pub fn entries(&self) -> impl Iterator<Item = &[Complex]> {
        self.values.chunks_exact(self.bins)
    }

    pub fn entries_mut(&mut self) -> impl Iterator<Item = &mut [Complex]> {
        self.values.chunks_exact_mut(self.bins)
    }

    pub fn row(&self, row: usize) -> &[Complex] {
        &self.values[row * self.columns * self.bins..][..self.columns * self.bins]
    }

    pub fn row_mut(&mut self, row: usize) -> &mut [Complex] {
        &mut self.values[row * self.columns * self.bins..][..self.columns * self.bins]
    }

    /// Reads a group of bins of each entry of a row.
    #[inline(always)]
    pub fn load_row(&self, row: usize, group: usize, values: &mut [Phasors]) {
        for (column, value) in values.iter_mut().enumerate() {
            *value = Phasors::load(&self.entry(row, column)[group * LANES..]);
        }
    }

    /// The matrices of the lowest `bins` bins.
    pub fn low(&self, bins: usize) -> Self {
        self.range(0..bins)
    }

    fn range(&self, bins: Range<usize>) -> Self {
        let mut values = Vec::with_capacity(self.rows * self.columns * bins.len());
        self.entries().for_each(|entry| values.extend_from_slice(&entry[bins.clone()]));
        Self { bins: bins.len(), values, ..*self }
    }

    /// The matrices of every `step`th bin.
    pub fn decimated(&self, step: usize) -> Self {
        let values = self.entries().flat_map(|entry| entry.iter().step_by(step)).copied().collect();
        Self { bins: self.bins.div_ceil(step), values, ..*self }
    }

    pub fn is_finite(&self) -> bool {
        self.values.iter().all(|value| value.is_finite())
    }

    /// Replaces the lowest bins by those of `low`.
    pub fn set_low(&mut self, low: &Self) {
        self.set_from(0, low);
    }

    /// Replaces the bins from `start` on by those of `part`.
    pub fn set_from(&mut self, start: usize, part: &Self) {
        self.entries_mut().zip(part.entries()).for_each(|(to, from)| to[start..][..part.bins].copy_from_slice(from));
    }

    /// Adds `factor` times `other`, which may have fewer bins.
    pub fn add(&mut self, factor: f32, other: &Self) {
        self.entries_mut().zip(other.entries()).for_each(|(to, from)| spectrum::add_scaled(to, factor, from));
    }

    /// Multiplies a row by one factor per bin.
    pub fn scale_row(&mut self, row: usize, factors: &[Complex]) {
        (0..self.columns).for_each(|column| spectrum::multiply(self.entry_mut(row, column), factors));
    }

    /// A B, over the bins of A.
    pub fn times(&self, other: &Self) -> Self {
        self.product(other.columns, |inner, column| other.entry(inner, column), spectrum::add_product)
    }

    /// A Bᴴ, over the bins of A.
    pub fn times_adjoint(&self, other: &Self) -> Self {
        self.product(other.rows, |inner, column| other.entry(column, inner), spectrum::add_cross)
    }

    fn product<'a>(
        &self,
        columns: usize,
        other: impl Fn(usize, usize) -> &'a [Complex],
        add: impl Fn(&mut [Complex], &[Complex], &[Complex]),
    ) -> Self {
        let mut result = Self::zeros(self.rows, columns, self.bins);
        for start in (0..self.bins).step_by(TILE_BINS) {
            for (index, sum) in result.entries_mut().enumerate() {
                let (row, column, sum) =
                    (index / columns, index % columns, &mut sum[start..self.bins.min(start + TILE_BINS)]);
                (0..self.columns)
                    .for_each(|inner| add(sum, &self.entry(row, inner)[start..], &other(inner, column)[start..]));
            }
        }
        result
    }

    /// Fills the lower triangle from the upper one, as in a Hermitian matrix.
    pub fn mirror(&mut self) {
        for (row, column) in (0..self.rows).flat_map(|row| (0..row).map(move |column| (row, column))) {
            let (above, below) = self.values.split_at_mut((row * self.columns + column) * self.bins);
            let source = &above[(column * self.columns + row) * self.bins..][..self.bins];
            below.iter_mut().zip(source).for_each(|(to, from)| *to = from.conj());
        }
    }

    /// Averages each entry over neighbouring bins: see [`spectrum::smooth`].
    pub fn smoothed(mut self, reach: usize) -> Self {
        self.entries_mut().for_each(|entry| spectrum::smooth(entry, reach));
        self
    }

    /// Raises each diagonal entry by the share `amount` of itself, and of what the other channels suggest that it
    /// would be. So a covariance has a tame inverse even where a channel is dead, duplicated or lacks a band.
    pub fn loaded(mut self, amount: f32) -> Self {
        /// The share of the mean power that a channel is taken to have at least.
        const QUIETEST: f32 = 1e-4;
        const LEAST: f32 = 1e-18;
        let mut powers: Vec<f32> =
            (0..self.rows).map(|i| self.entry(i, i).iter().map(|value| value.re).sum()).collect();
        let least = QUIETEST * powers.iter().sum::<f32>() / self.rows as f32 + LEAST;
        powers.iter_mut().for_each(|power| *power = power.max(least));
        let mut shape = vec![Complex::ZERO; self.bins];
        (0..self.rows)
            .for_each(|i| spectrum::add_scaled(&mut shape, (powers[i] * self.rows as f32).recip(), self.entry(i, i)));
        for (i, power) in powers.iter().enumerate() {
            for (value, shape) in self.entry_mut(i, i).iter_mut().zip(&shape) {
                *value = (value.re.abs() + amount * value.re.max(power * shape.re).abs() + LEAST).into();
            }
        }
        self
    }

    /// The inverse of Hermitian, positive definite matrices. Gauss-Jordan elimination needs no pivoting for those.
    pub fn inverse(mut self) -> Self {
        for start in (0..self.bins).step_by(TILE_BINS) {
            let tile = self.range(start..self.bins.min(start + TILE_BINS)).inverse_of_tile();
            self.set_from(start, &tile);
        }
        self
    }

    fn inverse_of_tile(mut self) -> Self {
        /// The share of a diagonal entry below which a pivot is only rounding error.
        const LEAST_PIVOT: f32 = 1e-6;
        let size = self.rows;
        let diagonal = Self::stack((0..size).map(|i| (&self, i)));
        for pivot in 0..size {
            let pivots = self.entry(pivot, pivot).iter().zip(diagonal.entry(pivot, pivot));
            let reciprocal: Vec<Complex> = pivots.map(|(p, d)| p.re.max(LEAST_PIVOT * d.re).recip().into()).collect();
            self.entry_mut(pivot, pivot).fill(Complex::ONE);
            self.scale_row(pivot, &reciprocal);
            let pivot_row = Self::stack([(&self, pivot)]);
            for row in (0..size).filter(|&row| row != pivot) {
                let factors: Vec<Complex> = self.entry(row, pivot).iter().map(|value| -value).collect();
                self.entry_mut(row, pivot).fill(Complex::ZERO);
                for (column, from) in pivot_row.entries().enumerate() {
                    spectrum::add_product(self.entry_mut(row, column), &factors, from);
                }
            }
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn a_covariance_times_its_inverse_is_the_identity() {
        let mut random = rand_pcg::Pcg32::seed_from_u64(1);
        let mut data = Matrices::zeros(4, 12, 37);
        data.values.fill_with(|| Complex::new(random.random_range(-1.0..1.0), random.random_range(-1.0..1.0)));
        let covariance = data.times_adjoint(&data);
        let mut error = covariance.times(&covariance.clone().inverse());
        error.add(-1.0, &Matrices::selection(&[0, 1, 2, 3], 4, 37));
        assert!(error.values.iter().all(|value| value.norm() < 1e-5));
    }

    #[test]
    fn dead_and_duplicated_channels_have_a_finite_inverse() {
        let data = Matrices::selection(&[0, 0, 1], 2, 3)
            .times(&Matrices::stack([(&Matrices::selection(&[0], 1, 3), 0), (&Matrices::zeros(1, 1, 3), 0)]));
        assert!(data.times_adjoint(&data).loaded(1e-5).inverse().is_finite());
    }
}
