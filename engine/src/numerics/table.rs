//! Many samples of a few signals, laid out for the [kernels](super::kernels).

use nalgebra::DMatrix;
use rayon::prelude::*;

use super::kernels::{self, Real, Row, TILE};

/// The tiles in one task of a sum. It is fixed, so that the result does not depend on the number of threads.
const TASK_TILES: usize = 32;

/// Signals cut into tiles. The last tile is filled up with zeros.
pub(crate) struct Table<T> {
    rows: Vec<Row<T>>,
    pub signals: usize,
    pub samples: usize,
    /// Whether sums may use every core.
    pub parallel: bool,
}

impl<T: Real> Table<T> {
    pub fn zeros(samples: usize, signals: usize) -> Self {
        Self { rows: Row::zeros(samples.div_ceil(TILE) * signals), signals, samples, parallel: false }
    }

    /// `fill` is given each tile's index and its rows, which are zero.
    pub fn from_tiles(samples: usize, signals: usize, mut fill: impl FnMut(usize, &mut [Row<T>])) -> Self {
        let mut rows = Vec::with_capacity(samples.div_ceil(TILE) * signals);
        for index in 0..samples.div_ceil(TILE) {
            rows.resize((index + 1) * signals, Row([T::of(0.0); TILE]));
            fill(index, &mut rows[index * signals..]);
        }
        Self { rows, signals, samples, parallel: false }
    }

    pub fn tiles(&self) -> usize {
        self.samples.div_ceil(TILE)
    }

    pub fn tile(&self, index: usize) -> &[Row<T>] {
        &self.rows[index * self.signals..][..self.signals]
    }

    pub fn tile_mut(&mut self, index: usize) -> &mut [Row<T>] {
        &mut self.rows[index * self.signals..][..self.signals]
    }

    pub fn at(&self, sample: usize, signal: usize) -> T {
        self.rows[sample / TILE * self.signals + signal].0[sample % TILE]
    }

    /// All the samples of one signal.
    pub fn signal(&self, signal: usize) -> Vec<T> {
        let mut samples = Vec::with_capacity(self.tiles() * TILE);
        (0..self.tiles()).for_each(|index| samples.extend_from_slice(&self.tile(index)[signal].0));
        samples.truncate(self.samples);
        samples
    }

    /// Writes consecutive samples of one signal.
    pub fn write(&mut self, mut start: usize, signal: usize, mut values: &[T]) {
        while !values.is_empty() {
            let (now, later) = values.split_at(values.len().min(TILE - start % TILE));
            self.tile_mut(start / TILE)[signal].0[start % TILE..][..now.len()].copy_from_slice(now);
            (start, values) = (start + now.len(), later);
        }
    }

    /// Fills `tile` with the samples from `start` on, and with zeros past the end.
    pub fn read(&self, start: usize, tile: &mut [Row<T>]) {
        let (index, offset) = (start / TILE, start % TILE);
        let zeros = Row([T::of(0.0); TILE]);
        for (signal, row) in tile.iter_mut().enumerate() {
            let stored = |index: usize| &self.rows.get(index * self.signals + signal).unwrap_or(&zeros).0;
            row.0[..TILE - offset].copy_from_slice(&stored(index)[offset..]);
            row.0[TILE - offset..].copy_from_slice(&stored(index + 1)[..offset]);
        }
    }

    /// The signals matrix · x.
    pub fn mixed(&self, matrix: &DMatrix<f64>) -> Self {
        let weights = matrix.map(T::of);
        let mixed = Self::from_tiles(self.samples, matrix.nrows(), |index, tile| {
            kernels::mix(&weights, self.tile(index), tile)
        });
        Self { parallel: self.parallel, ..mixed }
    }

    /// So many `tiles` of the samples, in short runs that are spread evenly over all. The table must have as many.
    pub fn subsample(&self, tiles: usize) -> Self {
        /// The samples in a run: a cache line of `f32`.
        const RUN: usize = 16;
        let (runs, wanted) = (self.samples / RUN, tiles * TILE / RUN);
        let subsample = Self::from_tiles(tiles * TILE, self.signals, |index, tile| {
            for run in 0..TILE / RUN {
                let start = ((index * TILE / RUN + run) as u64 * runs as u64 / wanted as u64) as usize * RUN;
                for (to, from) in tile.iter_mut().zip(self.tile(start / TILE)) {
                    to.0[run * RUN..][..RUN].copy_from_slice(&from.0[start % TILE..][..RUN]);
                }
            }
        });
        Self { parallel: self.parallel, ..subsample }
    }

    /// The mean over the samples of a matrix of `shape`. `add` is given a tile's index, `scratch` spare rows, and the
    /// sums so far, by columns.
    pub fn mean(
        &self,
        shape: (usize, usize),
        scratch: usize,
        add: impl Fn(usize, &mut [Row<T>], &mut [f64]) + Sync,
    ) -> DMatrix<f64> {
        sum_tiles(self.tiles(), self.parallel, shape, scratch, &add) / self.samples as f64
    }

    /// E{x xᵀ}.
    pub fn covariance(&self) -> DMatrix<f64> {
        let shape = (self.signals, self.signals);
        mirrored(self.mean(shape, 0, |index, _, sums| kernels::add_upper_products(self.tile(index), sums)))
    }
}

/// What [`Table::mean`] does with each tile.
type AddTile<'a, T> = dyn Fn(usize, &mut [Row<T>], &mut [f64]) + Sync + 'a;

/// The sum behind [`Table::mean`], for tiles that are made on the way.
pub(crate) fn sum_tiles<T: Real>(
    tiles: usize,
    parallel: bool,
    (rows, columns): (usize, usize),
    scratch: usize,
    add: &AddTile<T>,
) -> DMatrix<f64> {
    /// The most tasks, and so the most partial sums in memory.
    const TASKS: usize = 16;
    let share = tiles.div_ceil(TASKS).max(TASK_TILES);
    let task = |task: usize| {
        let (mut sums, mut scratch) = (DMatrix::zeros(rows, columns), Row::zeros(scratch));
        (task * share..tiles.min((task + 1) * share)).for_each(|index| add(index, &mut scratch, sums.as_mut_slice()));
        sums
    };
    let tasks = 0..tiles.div_ceil(share);
    let sums: Vec<_> =
        if parallel && tasks.len() > 1 { tasks.into_par_iter().map(task).collect() } else { tasks.map(task).collect() };
    sums.into_iter().reduce(|a, b| a + b).unwrap_or_else(|| DMatrix::zeros(rows, columns))
}

/// The symmetric matrix with the upper triangle of `matrix`.
pub(crate) fn mirrored(mut matrix: DMatrix<f64>) -> DMatrix<f64> {
    matrix.fill_lower_triangle_with_upper_triangle();
    matrix
}

/// The pairs i ≤ j below `size`: the entries that define a symmetric matrix.
pub(crate) fn upper_pairs(size: usize) -> impl Iterator<Item = (usize, usize)> + Clone {
    (0..size).flat_map(|j| (0..=j).map(move |i| (i, j)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_back_across_tiles_and_sums_alike_on_any_number_of_threads() {
        let values: Vec<f32> = (0..20_000).map(|t| (t as f32).sin()).collect();
        let mut table = Table::zeros(values.len() + 5, 2);
        table.write(5, 1, &values);
        let mut tile = Row::zeros(2);
        table.read(19_905, &mut tile);
        assert_eq!(tile[1].0[..100], values[19_900..]);
        assert_eq!(tile[1].0[100..], [0.0; TILE - 100]);
        let serial = table.covariance();
        assert!((serial[(1, 1)] - 0.5).abs() < 1e-3 && serial[(1, 0)] == 0.0);
        assert_eq!(Table { parallel: true, ..table }.covariance(), serial);
    }

    #[test]
    fn a_subsample_has_whole_samples_from_all_over_and_none_twice() {
        let (mut table, times) = (Table::zeros(5001, 2), (0..5001).map(f64::from).collect::<Vec<_>>());
        (0..2).for_each(|signal| table.write(0, signal, &times));
        let subsample = table.subsample(3);
        let kept = subsample.signal(0);
        assert_eq!((kept.len(), &kept), (3 * TILE, &subsample.signal(1)));
        assert!(kept.windows(2).all(|pair| (1.0..130.0).contains(&(pair[1] - pair[0]))) && kept[3 * TILE - 1] > 4870.0);
    }
}
