//! An unmixing matrix together with the mixing matrix that it implies.

use nalgebra::{DMatrix, DVector};

use crate::batch::update::{gram_schmidt, row_dots, scale_rows, unit_rows};
use crate::batch::{Fit, Real};

/// Outputs below this share of the power are taken for noise.
pub const NOISE_SHARE: f64 = 1e-3;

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
