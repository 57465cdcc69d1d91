//! The covariances of the microphones in each segment and band, and what they say of an unmixing.

use std::sync::Arc;

use nalgebra::DMatrix;

use super::segments::{Segment, loud_level};
use crate::batch::update::{row_dots, unit_rows};
use crate::learn::unmixing::Unmixing;
use crate::numerics::kernels::{self, TILE};
use crate::numerics::table::{Table, mirrored, upper_pairs};

/// An output that is this many times above the quietest one in a cell is a source there. Noise does not vary so much.
const CLEAR_RATIO: f64 = 100.0;
/// The cells of a segment in which a source must be clear to be heard.
const CLEAR_CELLS: usize = 2;
/// A source is also heard if it has this share of the loud segments' power.
const LOUD_SHARE: f64 = 0.03;
/// An output below this share of a cell's power holds only the loading: its channel is dead or duplicated.
const EMPTY_SHARE: f64 = 1e-8;
/// The share of a cell's power below which a cost gains nothing. Without noise, a source that falls silent would
/// otherwise make any refinement look like a change of mixing.
const INAUDIBLE_SHARE: f64 = 1e-6;
/// The segments in which a source must be heard to count as known.
pub const KNOWN_SEGMENTS: usize = 4;

/// The cells of some segments, in order.
pub struct Cells {
    table: Table<f64>,
    channels: usize,
    bands: usize,
    /// The power of all channels in each cell.
    pub powers: Vec<f64>,
    /// The power of a loud segment.
    pub level: f64,
}

/// What an unmixing finds in some segments.
pub struct Activity {
    /// For each segment, a bit for each source that is heard in it.
    pub heard: Vec<u32>,
    /// A column for each source: the power in each band of its image at the microphones, over all segments.
    pub spectra: DMatrix<f64>,
}

impl Activity {
    pub fn count(&self, source: usize) -> usize {
        self.heard.iter().filter(|&&heard| heard >> source & 1 == 1).count()
    }

    /// The sources that were heard often enough to be more than a passing noise.
    pub fn known(&self) -> Vec<usize> {
        (0..self.spectra.ncols()).filter(|&source| self.count(source) >= KNOWN_SEGMENTS).collect()
    }
}

impl Cells {
    /// There must be at least one segment.
    pub fn new(segments: &[Arc<Segment>]) -> Self {
        let (bands, entries) = segments[0].cells.shape();
        let mut table = Table::zeros(bands * segments.len(), entries);
        for (index, segment) in segments.iter().enumerate() {
            for (entry, values) in segment.cells.as_slice().chunks(bands).enumerate() {
                table.write(index * bands, entry, values);
            }
        }
        let powers = segments.iter().flat_map(|segment| segment.band_powers.as_slice()).copied().collect();
        Self { table, channels: segments[0].samples.ncols(), bands, powers, level: loud_level(segments) }
    }

    /// The matrix that takes a cell to wₖᵀ C wₗ for each pair (k, l).
    fn forms(w: &DMatrix<f64>, pairs: &[(usize, usize)]) -> DMatrix<f64> {
        let entry = |(i, j)| {
            pairs.iter().map(move |&(k, l)| w[(k, i)] * w[(l, j)] + if i == j { 0.0 } else { w[(k, j)] * w[(l, i)] })
        };
        DMatrix::from_iterator(pairs.len(), w.ncols() * (w.ncols() + 1) / 2, upper_pairs(w.ncols()).flat_map(entry))
    }

    fn variance_forms(w: &DMatrix<f64>) -> DMatrix<f64> {
        Self::forms(w, &(0..w.nrows()).map(|k| (k, k)).collect::<Vec<_>>())
    }

    fn unpack(&self, entries: impl Iterator<Item = f64>) -> DMatrix<f64> {
        let mut matrix = DMatrix::zeros(self.channels, self.channels);
        upper_pairs(self.channels).zip(entries).for_each(|(at, entry)| matrix[at] = entry);
        mirrored(matrix)
    }

    /// For each row wₖ, Vₖ = E{weight · C / (wₖᵀ C wₖ)}, with a weight for each cell.
    pub fn weighted_covariances(&self, w: &DMatrix<f64>, weights: &[f64]) -> Vec<DMatrix<f64>> {
        let forms = Self::variance_forms(w);
        let means = self.table.mean((w.nrows(), self.table.signals), w.nrows(), |index, precisions, sums| {
            kernels::mix(&forms, self.table.tile(index), precisions);
            kernels::invert(precisions);
            for row in &mut *precisions {
                row.0.iter_mut().zip(&weights[index * TILE..]).for_each(|(precision, weight)| *precision *= weight);
            }
            kernels::add_products(precisions, self.table.tile(index), sums);
        });
        means.row_iter().map(|row| self.unpack(row.iter().copied())).collect()
    }

    /// The cost of a square W, with unit rows, in each segment, in nats per cell.
    pub fn costs(&self, w: &DMatrix<f64>) -> Vec<f64> {
        let (variances, volume) = (self.table.mixed(&Self::variance_forms(w)), 2.0 * w.determinant().abs().ln());
        let share = |c: usize, k| variances.at(c, k) / self.powers[c].max(f64::MIN_POSITIVE) + INAUDIBLE_SHARE;
        let cell = |c| (0..w.nrows()).map(|k| share(c, k)).product::<f64>().ln();
        let segment = |first: usize| (first..first + self.bands).map(cell).sum::<f64>() / self.bands as f64 - volume;
        (0..self.table.samples).step_by(self.bands).map(segment).collect()
    }

    /// The sum of a segment's cells, as a mean over the segments.
    pub fn covariance(&self) -> DMatrix<f64> {
        let sums = self.table.mean((self.table.signals, 1), 0, |index, _, sums| {
            sums.iter_mut().zip(self.table.tile(index)).for_each(|(sum, row)| *sum += row.0.iter().sum::<f64>());
        });
        self.unpack(sums.iter().map(|sum| sum * self.bands as f64))
    }

    /// Which outputs are sources, and when. A source is loud, or stands clear of the quietest output, which bounds the
    /// microphones' noise from above. `level` is the power of a loud segment.
    pub fn activity(&self, unmixing: &Unmixing, level: f64) -> Activity {
        let sources = unmixing.rows.nrows();
        let variances = self.table.mixed(&Self::variance_forms(&unit_rows(unmixing.rows.clone())));
        let images = row_dots(&unmixing.rows, &unmixing.rows).component_mul(&unmixing.sizes().map(|size| size * size));
        let mut floors = vec![f64::INFINITY; self.table.samples];
        let columns: Vec<_> = (0..sources).map(|k| variances.signal(k)).collect();
        for column in &columns {
            for (floor, (&variance, power)) in floors.iter_mut().zip(column.iter().zip(&self.powers)) {
                *floor = if variance > EMPTY_SHARE * power && variance < *floor { variance } else { *floor };
            }
        }
        let (mut heard, mut spectra) = (vec![0; floors.len() / self.bands], DMatrix::zeros(self.bands, sources));
        for (k, (column, spectrum)) in columns.iter().zip(spectra.as_mut_slice().chunks_mut(self.bands)).enumerate() {
            for (heard, (variances, floors)) in
                heard.iter_mut().zip(column.chunks(self.bands).zip(floors.chunks(self.bands)))
            {
                let clear = variances.iter().zip(floors).filter(|&(variance, floor)| *variance > CLEAR_RATIO * floor);
                let is_loud = variances.iter().sum::<f64>() * images[k] > LOUD_SHARE * level;
                *heard |= u32::from(is_loud || clear.count() >= CLEAR_CELLS) << k;
                spectrum.iter_mut().zip(variances).for_each(|(sum, variance)| *sum += variance * images[k]);
            }
        }
        Activity { heard, spectra }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::learn::fixtures::mixers::{PANNED, RATE, inverse_of, mixed, segments, voices};

    #[test]
    fn a_source_is_heard_only_while_it_sounds() {
        let mut voices = voices(2, 6);
        voices[1][..3 * RATE as usize].fill(0.0);
        let cells = Cells::new(&segments(&mixed(&voices, &PANNED)));
        let activity = cells.activity(&inverse_of(&PANNED), cells.level);
        assert_eq!(activity.known(), [0, 1]);
        assert!(activity.heard[..23].iter().all(|heard| heard & 2 == 0) && activity.count(1) > 12);
    }

    #[test]
    fn the_covariance_is_that_of_a_mean_segment() {
        let segments = segments(&mixed(&voices(2, 2), &PANNED));
        let power = segments.iter().map(|segment| segment.power).sum::<f64>() / segments.len() as f64;
        assert!((Cells::new(&segments).covariance().trace() / power - 1.0).abs() < 1e-6);
    }
}
