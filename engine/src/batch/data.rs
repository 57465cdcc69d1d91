//! The caller's samples, read where they lie.

use nalgebra::{DMatrix, DVector};

use super::{IcaError, error::check_shape};
use crate::numerics::kernels::{self, Real, Row, TILE};
use crate::numerics::spectrum::vectorised;

/// A borrowed table with a row per sample and a column per channel, in either order in memory. A `&DMatrix` converts
/// into one.
#[derive(Clone, Copy, Debug)]
pub struct Data<'a, T> {
    values: &'a [T],
    samples: usize,
    channels: usize,
    is_by_rows: bool,
}

impl<'a, T: Real> From<&'a DMatrix<T>> for Data<'a, T> {
    fn from(matrix: &'a DMatrix<T>) -> Self {
        Self::by_columns(matrix.as_slice(), matrix.nrows(), matrix.ncols())
    }
}

impl<'a, T: Real> Data<'a, T> {
    /// One sample after another, as in interleaved audio. Panics unless there are `samples` × `channels` values.
    pub fn by_rows(values: &'a [T], samples: usize, channels: usize) -> Self {
        Self { is_by_rows: true, ..Self::by_columns(values, samples, channels) }
    }

    /// One channel after another. Panics unless there are `samples` × `channels` values.
    pub fn by_columns(values: &'a [T], samples: usize, channels: usize) -> Self {
        assert_eq!(Some(values.len()), samples.checked_mul(channels), "the values must fill the table");
        Self { values, samples, channels, is_by_rows: false }
    }

    /// The numbers of samples and of channels.
    pub fn shape(&self) -> (usize, usize) {
        (self.samples, self.channels)
    }

    /// (x − mean) · matrixᵀ, with a row per sample. It is worked out in double precision.
    pub fn project(&self, mean: &DVector<f64>, matrix: &DMatrix<f64>) -> Result<DMatrix<T>, IcaError> {
        check_shape("data", self.shape(), (self.samples, mean.len()))?;
        check_shape("matrix", matrix.shape(), (matrix.nrows(), self.channels))?;
        let mut projected = DMatrix::zeros(self.samples, matrix.nrows());
        if self.values.is_empty() || matrix.is_empty() {
            return self.check_finite().map(|()| projected);
        }
        let (mut input, mut output, mut total) = (Row::zeros(self.channels), Row::zeros(matrix.nrows()), [0.0]);
        for index in 0..self.samples.div_ceil(TILE) {
            self.read(index, mean, 1.0, &mut input);
            kernels::mix(matrix, &input, &mut output);
            // Whatever is not finite in a sample reaches all its outputs.
            kernels::add_totals(&output[..1], &mut total);
            vectorised! {
                for (column, row) in projected.as_mut_slice().chunks_mut(self.samples).zip(&output) {
                    for (to, &from) in column[index * TILE..].iter_mut().zip(&row.0) {
                        *to = T::of(from);
                    }
                }
            }
        }
        if total[0].is_finite() { Ok(projected) } else { self.check_finite().map(|()| projected) }
    }

    pub(super) fn at(&self, sample: usize, channel: usize) -> f64 {
        let at = if self.is_by_rows { sample * self.channels + channel } else { channel * self.samples + sample };
        self.values[at].wide()
    }

    pub(super) fn check_finite(&self) -> Result<(), IcaError> {
        match self.values.iter().position(|value| !value.wide().is_finite()) {
            None => Ok(()),
            Some(at) if self.is_by_rows => {
                Err(IcaError::NonFinite { row: at / self.channels, column: at % self.channels })
            }
            Some(at) => Err(IcaError::NonFinite { row: at % self.samples, column: at / self.samples }),
        }
    }

    /// Fills `tile` with (x − centre) · gain for the samples of tile `index`, and with zeros past the end.
    pub(super) fn read(&self, index: usize, centre: &DVector<f64>, gain: f64, tile: &mut [Row<f64>]) {
        let Self { values, samples, channels, is_by_rows } = *self;
        let (first, count) = (index * TILE, TILE.min(samples - index * TILE));
        let done = if is_by_rows {
            kernels::deinterleave(&values[first * channels..], centre.as_slice(), gain, tile)
        } else {
            vectorised! {
                for ((row, column), &centre) in tile.iter_mut().zip(values.chunks(samples)).zip(centre.as_slice()) {
                    for (to, from) in row.0.iter_mut().zip(&column[first..]) {
                        *to = (from.wide() - centre) * gain;
                    }
                }
            }
            count
        };
        for (channel, row) in tile.iter_mut().enumerate().filter(|_| done < TILE) {
            (done..count).for_each(|t| row.0[t] = (self.at(first + t, channel) - centre[channel]) * gain);
            row.0[count..].fill(0.0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_orders_give_the_same_tiles_and_the_same_faults() {
        for channels in [2, 3, 8, 19] {
            let mut matrix = DMatrix::from_fn(TILE + 21, channels, |t, k| (channels * t + k) as f32);
            matrix[(TILE + 11, 1)] = f32::INFINITY;
            let (transposed, centre) = (matrix.transpose(), DVector::from_fn(channels, |k, _| 0.5 - k as f64));
            for data in [Data::from(&matrix), Data::by_rows(transposed.as_slice(), TILE + 21, channels)] {
                assert_eq!(data.check_finite(), Err(IcaError::NonFinite { row: TILE + 11, column: 1 }));
                assert_eq!(data.project(&centre, &DMatrix::zeros(2, channels)).err(), data.check_finite().err());
                let mut tile = Row::zeros(channels);
                for index in 0..2 {
                    data.read(index, &centre, 2.0, &mut tile);
                    let expected = |t: usize, k: usize| {
                        matrix.get((index * TILE + t, k)).map_or(0.0, |x| 2.0 * (x.wide() - centre[k]))
                    };
                    assert!((0..TILE).all(|t| (0..channels).all(|k| tile[k].0[t] == expected(t, k))), "{channels}");
                }
            }
        }
    }
}
