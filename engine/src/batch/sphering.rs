//! Centring and sphering by eigendecomposition, with reduction to the principal components (5.3.5).

use nalgebra::{DMatrix, DVector};

use super::error::check_shape;
use super::update::{eigen, scale_rows};
use super::{IcaError, MAX_CHANNELS};
use crate::numerics::kernels::{self, Real, Row, TILE};
use crate::numerics::table::{Table, mirrored, sum_tiles};

/// A direction with less than this share of the greatest variance holds only rounding errors.
const LEAST_VARIANCE: f64 = 1e-12;

/// The transformation z = V (x − mean) that makes the channels uncorrelated and of unit variance.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Sphering {
    /// The mean of each channel.
    pub mean: DVector<f64>,
    /// V = D^(−1/2) Eᵀ, with a row per component, where the covariance is E D Eᵀ. When all components are kept, the
    /// channels are first brought to one scale, so that their units do not matter.
    pub matrix: DMatrix<f64>,
    /// The way back, E D^(1/2), with a column per component.
    pub inverse: DMatrix<f64>,
}

impl Sphering {
    /// Spheres `data`, which has a row per sample, keeping the `components` directions of greatest variance, or all.
    pub fn fit<T: Real>(data: &DMatrix<T>, components: Option<usize>) -> Result<Self, IcaError> {
        let components = check_size(data.shape(), components)?;
        Ok(Centred::new(data, true)?.sphering(components, None)?.0)
    }

    /// The sphered data, with a row per sample.
    pub fn transform<T: Real>(&self, data: &DMatrix<T>) -> Result<DMatrix<T>, IcaError> {
        project(data, &self.mean.map(T::of), &self.matrix.map(T::of))
    }

    /// Spheres zero-mean data of this covariance, keeping as many of `components` as its rank allows, if any.
    pub(crate) fn of_covariance(covariance: &DMatrix<f64>, components: usize) -> Option<Self> {
        let scale =
            |variance: f64| if components == covariance.nrows() && variance > 0.0 { variance.sqrt() } else { 1.0 };
        let scales = covariance.diagonal().map(scale);
        let (values, vectors) = eigen(covariance.component_div(&(&scales * scales.transpose())));
        let kept =
            values.iter().take(components).take_while(|&&value| value > LEAST_VARIANCE * values[0].abs()).count();
        let (deviations, axes) = (values.rows(0, kept).map(f64::sqrt), vectors.columns(0, kept).into_owned());
        (kept > 0).then(|| Self {
            mean: DVector::zeros(covariance.nrows()),
            matrix: scale_rows(
                &deviations.map(f64::recip),
                scale_rows(&scales.map(f64::recip), axes.clone()).transpose(),
            ),
            inverse: scale_rows(&deviations, scale_rows(&scales, axes).transpose()).transpose(),
        })
    }
}

/// The number of components, if data of this shape can give them.
pub(super) fn check_size((samples, channels): (usize, usize), components: Option<usize>) -> Result<usize, IcaError> {
    let asked = components.unwrap_or(channels);
    if !(1..=MAX_CHANNELS).contains(&channels) {
        Err(IcaError::Channels(channels))
    } else if !(1..=channels).contains(&asked) {
        Err(IcaError::Components { asked, available: channels })
    } else if samples <= asked {
        Err(IcaError::TooFewSamples { samples, needed: asked + 1 })
    } else {
        Ok(asked)
    }
}

pub(super) fn check_finite<T: Real>(data: &DMatrix<T>) -> Result<(), IcaError> {
    match data.as_slice().iter().position(|value| !value.wide().is_finite()) {
        Some(at) => Err(IcaError::NonFinite { row: at % data.nrows(), column: at / data.nrows() }),
        None => Ok(()),
    }
}

/// (data − mean) · matrixᵀ.
pub(super) fn project<T: Real>(
    data: &DMatrix<T>,
    mean: &DVector<T>,
    matrix: &DMatrix<T>,
) -> Result<DMatrix<T>, IcaError> {
    check_shape("data", data.shape(), (data.nrows(), mean.len()))?;
    check_finite(data)?;
    let mut centred = data.clone();
    centred.column_iter_mut().zip(mean).for_each(|(mut column, &mean)| column.add_scalar_mut(-mean));
    Ok(centred * matrix.transpose())
}

/// Data that is read tile by tile, centred and in double precision.
pub(super) struct Centred<'a, T> {
    data: &'a DMatrix<T>,
    mean: DVector<f64>,
    /// Brings the data near 1, so that its squares neither overflow nor vanish.
    gain: f64,
    parallel: bool,
}

impl<'a, T: Real> Centred<'a, T> {
    pub fn new(data: &'a DMatrix<T>, parallel: bool) -> Result<Self, IcaError> {
        const LANES: usize = 8;
        let (mut mean, mut spread) = (DVector::zeros(data.ncols()), 0.0f64);
        for (channel, samples) in data.as_slice().chunks(data.nrows()).enumerate() {
            // Summing differences from the first sample gives a constant channel its mean exactly.
            let (first, mut sums, mut sizes) = (samples[0].wide(), [0.0; LANES], [0.0; LANES]);
            let mut add = |chunk: &[T]| {
                for (lane, sample) in chunk.iter().enumerate() {
                    sums[lane] += sample.wide() - first;
                    sizes[lane] += (sample.wide() - first).abs();
                }
            };
            let (chunks, rest) = samples.as_chunks::<LANES>();
            chunks.iter().for_each(|chunk| add(chunk));
            add(rest);
            mean[channel] = first + sums.iter().sum::<f64>() / samples.len() as f64;
            spread += sizes.iter().sum::<f64>() / samples.len() as f64;
        }
        if !spread.is_finite() {
            check_finite(data)?;
            return Err(IcaError::Setting("the data is too large to be summed; scale it down"));
        }
        Ok(Self { data, mean, gain: spread.max(f64::MIN_POSITIVE).recip(), parallel })
    }

    fn read(&self, index: usize, tile: &mut [Row<f64>]) {
        for ((row, samples), mean) in
            tile.iter_mut().zip(self.data.as_slice().chunks(self.data.nrows())).zip(&self.mean)
        {
            let samples = &samples[index * TILE..samples.len().min((index + 1) * TILE)];
            row.0.iter_mut().zip(samples).for_each(|(to, from)| *to = (from.wide() - mean) * self.gain);
            row.0[samples.len()..].fill(0.0);
        }
    }

    /// The sphering, and the noise's covariance after it. With noise, it is the data without it that is sphered.
    pub fn sphering(
        &self,
        components: usize,
        noise: Option<&DMatrix<f64>>,
    ) -> Result<(Sphering, Option<DMatrix<f64>>), IcaError> {
        let (samples, channels) = self.data.shape();
        let sums =
            sum_tiles(samples.div_ceil(TILE), self.parallel, (channels, channels), channels, &|index, tile, sums| {
                self.read(index, tile);
                kernels::add_upper_products(tile, sums);
            });
        let covariance = mirrored(sums) / samples as f64;
        let sphere = |covariance: &DMatrix<f64>| match Sphering::of_covariance(covariance, components) {
            Some(sphering) if sphering.matrix.nrows() == components => Ok(sphering),
            short => Err(IcaError::RankDeficient { rank: short.map_or(0, |s| s.matrix.nrows()), components }),
        };
        let mut sphering = sphere(&covariance)?;
        if let Some(noise) = noise {
            let too_large = IcaError::Setting("the noise covariance exceeds the data's own in some direction");
            sphering = sphere(&(covariance - noise * self.gain * self.gain)).or(Err(too_large))?;
        }
        let (matrix, inverse) = (sphering.matrix * self.gain, sphering.inverse / self.gain);
        let noise = noise.map(|noise| &matrix * noise * matrix.transpose());
        Ok((Sphering { mean: self.mean.clone(), matrix, inverse }, noise))
    }

    pub fn sphered(&self, sphering: &Sphering) -> Table<T> {
        let matrix = &sphering.matrix / self.gain;
        let mut z = Table::zeros(self.data.nrows(), matrix.nrows());
        let (mut input, mut output) = (Row::zeros(matrix.ncols()), Row::zeros(matrix.nrows()));
        for index in 0..z.tiles() {
            self.read(index, &mut input);
            kernels::mix(&matrix, &input, &mut output);
            for (to, from) in z.tile_mut(index).iter_mut().zip(&output) {
                to.0.iter_mut().zip(&from.0).for_each(|(to, &from)| *to = T::of(from));
            }
        }
        z.parallel = self.parallel;
        z
    }
}
