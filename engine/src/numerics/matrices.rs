//! A small complex matrix for each frequency bin, stored so that the bins lie along the SIMD lanes.

use fearless_simd::Simd;

use super::{
    aligned::Aligned,
    lanes::Phasors,
    spectrum::{self, Complex, LANES, vectorised},
};

/// One matrix per bin. Every operation works on all bins at once.
#[derive(Clone, Debug)]
pub(crate) struct Matrices {
    pub rows: usize,
    pub columns: usize,
    pub bins: usize,
    /// Ordered by row, then column, then bin. Each entry is filled up to whole groups of bins with zeros.
    values: Aligned<Complex>,
}

impl Matrices {
    pub fn zeros(rows: usize, columns: usize, bins: usize) -> Self {
        Self { rows, columns, bins, values: Aligned::zeros(rows * columns * bins.next_multiple_of(LANES)) }
    }

    /// Of so many `bins`, from the start of each of `entries`.
    fn from_entries<'a>([rows, columns, bins]: [usize; 3], entries: impl Iterator<Item = &'a [Complex]>) -> Self {
        let stride = bins.next_multiple_of(LANES);
        let mut values = Aligned::with_capacity(rows * columns * stride);
        for entry in entries {
            values.extend(&entry[..bins]);
            values.extend(&[Complex::ZERO; LANES][..stride - bins]);
        }
        Self { rows, columns, bins, values }
    }

    #[inline(always)]
    fn stride(&self) -> usize {
        self.bins.next_multiple_of(LANES)
    }

    /// Row r picks column `picks[r]`.
    pub fn selection(picks: &[usize], columns: usize, bins: usize) -> Self {
        let mut result = Self::zeros(picks.len(), columns, bins);
        picks.iter().enumerate().for_each(|(row, &column)| result.entry_mut(row, column).fill(Complex::ONE));
        result
    }

    /// The given rows of the given matrices, one below the other.
    pub fn stack<'a>(rows: impl IntoIterator<Item = (&'a Self, usize)>) -> Self {
        Self::stack_low(rows, usize::MAX)
    }

    /// As [`Matrices::stack`], in up to so many `bins`.
    pub fn stack_low<'a>(rows: impl IntoIterator<Item = (&'a Self, usize)>, bins: usize) -> Self {
        let rows: Vec<_> = rows.into_iter().collect();
        let (columns, bins) = rows.first().map_or((0, 0), |(from, _)| (from.columns, from.bins.min(bins)));
        let entries = rows.iter().flat_map(|&(from, row)| (0..columns).map(move |column| from.entry(row, column)));
        Self::from_entries([rows.len(), columns, bins], entries)
    }

    pub fn entry(&self, row: usize, column: usize) -> &[Complex] {
        &self.values[(row * self.columns + column) * self.stride()..][..self.bins]
    }

    pub fn entry_mut(&mut self, row: usize, column: usize) -> &mut [Complex] {
        let start = (row * self.columns + column) * self.stride();
        &mut self.values[start..][..self.bins]
    }

    /// The entries, row by row.
    pub fn entries(&self) -> impl Iterator<Item = &[Complex]> {
        self.values.chunks_exact(self.stride()).map(|entry| &entry[..self.bins])
    }

    pub fn entries_mut(&mut self) -> impl Iterator<Item = &mut [Complex]> {
        let (stride, bins) = (self.stride(), self.bins);
        self.values.chunks_exact_mut(stride).map(move |entry| &mut entry[..bins])
    }

    /// All entries of a row, with the zeros between them.
    #[inline(always)]
    pub fn row(&self, row: usize) -> &[Complex] {
        &self.values[row * self.columns * self.stride()..][..self.columns * self.stride()]
    }

    #[inline(always)]
    pub fn row_mut(&mut self, row: usize) -> &mut [Complex] {
        let length = self.columns * self.stride();
        &mut self.values[row * length..][..length]
    }

    /// Reads a group of bins of each entry of a row.
    #[inline(always)]
    pub fn load_row<S: Simd>(&self, simd: S, row: usize, group: usize, values: &mut [Phasors]) {
        let (groups, stride) = (self.row(row).as_chunks::<LANES>().0, self.stride() / LANES);
        for (column, value) in values.iter_mut().enumerate() {
            *value = Phasors::load(simd, &groups[column * stride + group]);
        }
    }

    /// Writes them. Beyond the last bin they must be zero.
    #[inline(always)]
    pub fn store_row<S: Simd>(&mut self, simd: S, row: usize, group: usize, values: &[Phasors]) {
        let (stride, groups) = (self.stride() / LANES, self.row_mut(row).as_chunks_mut::<LANES>().0);
        for (column, value) in values.iter().enumerate() {
            value.store(simd, &mut groups[column * stride + group]);
        }
    }

    /// Keeps the first `rows`.
    pub fn truncate(&mut self, rows: usize) {
        self.rows = rows;
        self.values.resize(rows * self.columns * self.stride());
    }

    /// The matrices of the lowest `bins` bins.
    pub fn low(&self, bins: usize) -> Self {
        Self::from_entries([self.rows, self.columns, bins], self.entries())
    }

    /// The matrices of every `step`th bin.
    pub fn decimated(&self, step: usize) -> Self {
        let mut result = Self::zeros(self.rows, self.columns, self.bins.div_ceil(step));
        for (to, from) in result.entries_mut().zip(self.entries()) {
            to.iter_mut().zip(from.iter().step_by(step)).for_each(|(to, from)| *to = *from);
        }
        result
    }

    pub fn is_finite(&self) -> bool {
        spectrum::all_finite(spectrum::parts(&self.values))
    }

    /// Replaces the lowest bins by those of `low`.
    pub fn set_low(&mut self, low: &Self) {
        self.entries_mut().zip(low.entries()).for_each(|(to, from)| to[..low.bins].copy_from_slice(from));
    }

    /// Adds `factor` times `other`, which may have fewer bins.
    pub fn add(&mut self, factor: f32, other: &Self) {
        self.entries_mut().zip(other.entries()).for_each(|(to, from)| spectrum::add_scaled(to, factor, from));
    }

    pub fn scale(&mut self, factor: f32) {
        let parts = spectrum::parts_mut(&mut self.values);
        vectorised! { parts.iter_mut().for_each(|part| *part *= factor) }
    }

    /// Multiplies a row by one factor per bin.
    pub fn scale_row(&mut self, row: usize, factors: &[Complex]) {
        (0..self.columns).for_each(|column| spectrum::multiply(self.entry_mut(row, column), factors));
    }

    /// Writes a `row` times a `column` to the bins of `result`.
    pub fn apply(&self, row: usize, column: &Self, result: &mut [Complex]) {
        let (row, inputs) = (self.row(row).as_chunks::<LANES>().0, column.values.as_chunks::<LANES>().0);
        let (count, [ours, theirs]) = (self.columns, [self, column].map(|matrices| matrices.stride() / LANES));
        vectorised! { simd =>
            for (group, bins) in result.chunks_mut(LANES).enumerate() {
                let mut sum = Phasors::ZERO;
                for k in 0..count {
                    sum = sum + Phasors::load(simd, &row[k * ours + group]) * Phasors::load(simd, &inputs[k * theirs + group]);
                }
                sum.store(simd, bins);
            }
        }
    }

    /// A B, over the bins of A.
    pub fn times(&self, other: &Self) -> Self {
        self.product::<false>(other, other.columns)
    }

    /// A Bᴴ, over the bins of A.
    pub fn times_adjoint(&self, other: &Self) -> Self {
        self.product::<true>(other, other.rows)
    }

    fn product<const ADJOINT: bool>(&self, other: &Self, columns: usize) -> Self {
        let (mut result, inner) = (Self::zeros(self.rows, columns, self.bins), self.columns);
        let [mut left, mut right, mut sums] =
            [inner, inner * columns, columns].map(|length| vec![Phasors::ZERO; length]);
        vectorised! { simd =>
            let (left, right, sums) = (&mut left[..], &mut right[..], &mut sums[..]);
            for group in 0..self.bins.div_ceil(LANES) {
                for (row, values) in right.chunks_exact_mut(other.columns).enumerate() {
                    other.load_row(simd, row, group, values);
                }
                for row in 0..self.rows {
                    self.load_row(simd, row, group, left);
                    for (column, result) in sums.iter_mut().enumerate() {
                        let mut sum = Phasors::ZERO;
                        for (k, &a) in left.iter().enumerate() {
                            sum = sum + if ADJOINT { a.cross(right[column * inner + k]) } else { a * right[k * columns + column] };
                        }
                        *result = sum;
                    }
                    result.store_row(simd, row, group, sums);
                }
            }
        }
        result
    }

    /// Averages each entry over neighbouring bins: see [`spectrum::smooth`].
    pub fn smoothed(mut self, reach: usize) -> Self {
        self.entries_mut().for_each(|entry| spectrum::smooth(entry, reach));
        self
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;
    use crate::numerics::Covariances;

    #[test]
    fn a_covariance_times_its_inverse_is_the_identity() {
        let mut random = rand_pcg::Pcg32::seed_from_u64(1);
        let mut data = Matrices::zeros(4, 12, 37);
        let mut value = || Complex::new(random.random_range(-1.0..1.0), random.random_range(-1.0..1.0));
        data.entries_mut().for_each(|entry| entry.fill_with(&mut value));
        let covariance = data.times_adjoint(&data);
        let inverse = Covariances::packed(&covariance).inverse();
        for mut error in [covariance.times(&inverse.unpacked(37)), inverse.behind(&covariance)] {
            error.add(-1.0, &Matrices::selection(&[0, 1, 2, 3], 4, 37));
            assert!(error.values.iter().all(|value| value.norm() < 1e-5));
        }
    }

    #[test]
    fn dead_and_duplicated_channels_have_a_finite_inverse() {
        let data = Matrices::selection(&[0, 0, 1], 2, 3)
            .times(&Matrices::stack([(&Matrices::selection(&[0], 1, 3), 0), (&Matrices::zeros(1, 1, 3), 0)]));
        assert!(Covariances::packed(&data.times_adjoint(&data)).regularised(1e-5).inverse().unpacked(3).is_finite());
    }
}
