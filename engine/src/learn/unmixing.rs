//! An unmixing matrix together with the mixing matrix that it implies.

use nalgebra::{DMatrix, DVector};

use crate::batch::update::{gram_schmidt, row_dots, scale_rows, unit_rows};
use crate::batch::{Fit, Real};

/// Outputs below this share of the power are taken for noise.
pub const NOISE_SHARE: f64 = 1e-3;
/// A direction below this share of the power holds no source, even if one seemed to be heard there.
pub const FAINTEST_SHARE: f64 = 1e-6;

/// The order and scale of the sources are arbitrary.
#[derive(Clone, Debug)]
pub struct Unmixing {
    /// A row per source.
    pub rows: DMatrix<f64>,
    /// A column per source: its gain at each microphone.
    pub columns: DMatrix<f64>,
}

impl Unmixing {
    pub fn identity(size: usize) -> Self {
        Self { rows: DMatrix::identity(size, size), columns: DMatrix::identity(size, size) }
    }

    /// None unless the rows are square, finite and independent.
    pub fn from_rows(rows: DMatrix<f64>) -> Option<Self> {
        let rows = unit_rows(rows);
        Some(Self { columns: rows.clone().try_inverse()?, rows }).filter(Self::is_finite)
    }

    pub fn from_fit<T: Real>(fit: &Fit<T>) -> Self {
        Self { rows: fit.unmixing.map(T::wide), columns: fit.mixing.map(T::wide) }
    }

    /// Adds an output for each direction that the columns leave out, so that a newcomer there is not lost. The rows
    /// must lie in the span of the columns.
    pub fn completed(self) -> Self {
        let (sources, channels) = self.rows.shape();
        let basis = gram_schmidt(self.columns.transpose().resize_vertically(channels, 0.0), 0);
        let (mut rows, mut columns) = (basis.clone(), basis.transpose());
        rows.rows_mut(0, sources).copy_from(&self.rows);
        columns.columns_mut(0, sources).copy_from(&self.columns);
        Self { rows, columns }
    }

    /// The unmixing of these sources alone that has the shortest rows, completed.
    pub fn of_only(&self, sources: &[usize]) -> Option<Self> {
        let columns = self.directions().select_columns(sources);
        Some(Self { rows: columns.tr_mul(&columns).try_inverse()? * columns.transpose(), columns }.completed())
    }

    /// The unmixing of these sources alone that takes in one microphone for each, completed by the other microphones
    /// less those sources. Whoever comes next is then no louder in a source's output than at its microphone.
    pub fn of_only_at_microphones(&self, sources: &[usize]) -> Option<Self> {
        let own = self.directions().select_columns(sources);
        let mut spare: Vec<usize> = (0..own.nrows()).collect();
        // Gaussian elimination with complete pivoting picks microphones that tell the sources apart.
        let mut rest = own.clone();
        for _ in sources {
            let (microphone, source) = rest.iamax_full();
            rest -= rest.column(source) * rest.row(microphone) / rest[(microphone, source)];
            spare.retain(|&other| other != microphone);
        }
        let mut columns = own.resize_horizontally(self.columns.nrows(), 0.0);
        (sources.len()..columns.ncols()).zip(spare).for_each(|(k, microphone)| columns[(microphone, k)] = 1.0);
        Self::from_rows(columns.try_inverse()?)
    }

    pub fn is_finite(&self) -> bool {
        self.rows.iter().chain(&self.columns).all(|entry| entry.is_finite())
    }

    /// The length of each column.
    pub fn sizes(&self) -> DVector<f64> {
        let columns = self.columns.transpose();
        row_dots(&columns, &columns).map(f64::sqrt)
    }

    /// The columns at unit length.
    pub fn directions(&self) -> DMatrix<f64> {
        unit_rows(self.columns.transpose()).transpose()
    }

    /// The rows, scaled so that each output is as loud as its source is at the microphone that hears it best.
    pub fn audible_rows(&self) -> DMatrix<f64> {
        scale_rows(&DVector::from_fn(self.rows.nrows(), |k, _| self.columns.column(k).amax()), self.rows.clone())
    }

    /// Whether any of these sources, all of unit variance, is more than noise beside the others.
    pub fn is_audible(&self, sources: &[usize]) -> bool {
        self.columns.select_columns(sources).norm_squared() > NOISE_SHARE * self.columns.norm_squared()
    }

    /// Unmixes the outputs in `group` further, by a square `within`.
    pub fn refine(&mut self, group: &[usize], within: &Self) {
        let (rows, columns) =
            (&within.rows * self.rows.select_rows(group), self.columns.select_columns(group) * &within.columns);
        for (i, &k) in group.iter().enumerate() {
            self.rows.set_row(k, &rows.row(i));
            self.columns.set_column(k, &columns.column(i));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lone_source_is_its_microphone_and_the_spare_outputs_are_free_of_it() {
        let columns = DMatrix::from_row_slice(3, 3, &[0.5, 1.0, 0.0, -2.0, 0.3, 0.1, 0.4, 0.2, 1.0]);
        let unmixing = Unmixing::from_rows(columns.clone().try_inverse().unwrap()).unwrap();
        let [own, shortest] = [unmixing.of_only_at_microphones(&[0]), unmixing.of_only(&[0])].map(Option::unwrap);
        assert!((own.rows[(0, 1)].abs() - 1.0).abs() < 1e-12, "{}", own.rows);
        for reduced in [own, shortest] {
            assert!((&reduced.rows * &reduced.columns).is_identity(1e-12));
            assert!((reduced.rows.rows(1, 2) * columns.column(0)).amax() < 1e-12);
        }
    }
}
