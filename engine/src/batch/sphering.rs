//! Centring and sphering by eigendecomposition, with reduction to the principal components (5.3.5).

use nalgebra::{DMatrix, DVector};

use super::update::{eigen, scale_rows};
use super::{Data, IcaError, MAX_CHANNELS};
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
        Ok(Centred::new(data.into(), true)?.sphering(components, None)?.0)
    }

    /// The sphered data, with a row per sample.
    pub fn transform<T: Real>(&self, data: &DMatrix<T>) -> Result<DMatrix<T>, IcaError> {
        Data::from(data).project(&self.mean, &self.matrix)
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
    Data::from(data).check_finite()
}

/// Data with its mean and its covariance, which are summed in double precision.
pub(super) struct Centred<'a, T> {
    data: Data<'a, T>,
    mean: DVector<f64>,
    /// Brings the data near 1, so that its squares neither overflow nor vanish.
    gain: f64,
    /// That of the data times the gain.
    covariance: DMatrix<f64>,
    parallel: bool,
}

impl<'a, T: Real> Centred<'a, T> {
    pub fn new(data: Data<'a, T>, parallel: bool) -> Result<Self, IcaError> {
        /// The mean of one sample in so many is within 8 deviations of the true one, so squares about it lose little.
        const STRIDE: usize = 64;
        // Those few samples can miss all that sparse data has.
        [STRIDE, 1].into_iter().find_map(|stride| Self::about_a_guess(data, stride, parallel)).ok_or_else(|| {
            data.check_finite().err().unwrap_or(IcaError::Setting("the data is too large to be summed; scale it down"))
        })
    }

    /// Sums in one pass, about the mean of one sample in `stride`. Gives nothing unless the sums are finite.
    fn about_a_guess(data: Data<'a, T>, stride: usize, parallel: bool) -> Option<Self> {
        let (samples, channels) = data.shape();
        let (mut guess, mut spread, probes) = (DVector::zeros(channels), 0.0, samples.div_ceil(stride) as f64);
        for sample in (0..samples).step_by(stride) {
            for (channel, sum) in guess.iter_mut().enumerate() {
                // Summing differences from the first sample gives a constant channel its mean exactly.
                let difference = data.at(sample, channel) - data.at(0, channel);
                (*sum, spread) = (*sum + difference, spread + difference.abs());
            }
        }
        if !spread.is_finite() || spread == 0.0 && stride > 1 {
            return None;
        }
        let guess = guess.map_with_location(|channel, _, sum: f64| data.at(0, channel) + sum / probes);
        let gain = (spread / probes).max(f64::MIN_POSITIVE).recip();
        let add = |index, tile: &mut [Row<f64>], sums: &mut [f64]| {
            let (products, totals) = sums.split_at_mut(channels * channels);
            data.read(index, &guess, gain, tile);
            kernels::add_upper_products(tile, products);
            kernels::add_totals(tile, totals);
        };
        let means =
            sum_tiles(samples.div_ceil(TILE), parallel, (channels, channels + 1), channels, &add) / samples as f64;
        let offset = means.column(channels).into_owned();
        let covariance = mirrored(means.remove_column(channels)) - &offset * offset.transpose();
        let is_finite = covariance.iter().all(|entry| entry.is_finite());
        is_finite.then(|| Self { data, mean: guess + offset / gain, gain, covariance, parallel })
    }

    /// The sphering, and the noise's covariance after it. With noise, it is the data without it that is sphered.
    pub fn sphering(
        &self,
        components: usize,
        noise: Option<&DMatrix<f64>>,
    ) -> Result<(Sphering, Option<DMatrix<f64>>), IcaError> {
        let sphere = |covariance: &DMatrix<f64>| match Sphering::of_covariance(covariance, components) {
            Some(sphering) if sphering.matrix.nrows() == components => Ok(sphering),
            short => Err(IcaError::RankDeficient { rank: short.map_or(0, |s| s.matrix.nrows()), components }),
        };
        let mut sphering = sphere(&self.covariance)?;
        if let Some(noise) = noise {
            let too_large = IcaError::Setting("the noise covariance exceeds the data's own in some direction");
            sphering = sphere(&(&self.covariance - noise * self.gain * self.gain)).or(Err(too_large))?;
        }
        let (matrix, inverse) = (sphering.matrix * self.gain, sphering.inverse / self.gain);
        let noise = noise.map(|noise| &matrix * noise * matrix.transpose());
        Ok((Sphering { mean: self.mean.clone(), matrix, inverse }, noise))
    }

    /// The sphered data, kept as `U`.
    pub fn sphered<U: Real>(&self, sphering: &Sphering) -> Table<U> {
        let (matrix, (samples, channels)) = (&sphering.matrix / self.gain, self.data.shape());
        let (mut input, mut output) = (Row::zeros(channels), Row::zeros(matrix.nrows()));
        let mut z = Table::from_tiles(samples, matrix.nrows(), |index, tile| {
            self.data.read(index, &self.mean, self.gain, &mut input);
            kernels::mix(&matrix, &input, &mut output);
            kernels::convert(&output, tile);
        });
        z.parallel = self.parallel;
        z
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn data_is_sphered_whatever_the_samples_of_the_first_guess_hold() {
        let wave = |t: usize, k: usize| ((t * (k + 1)) as f64).sin();
        let offset = DMatrix::from_fn(3000, 2, |t, k| 1e6 + wave(t, k));
        let outlier = DMatrix::from_fn(3000, 2, |t, k| if (t, k) == (0, 0) { 1e9 } else { wave(t, k) });
        let sparse = |floor: f64| DMatrix::from_fn(3000, 2, |t, k| wave(t, k) * if t % 64 == 0 { floor } else { 1.0 });
        for data in [offset, outlier, sparse(0.0), sparse(1e-200), sparse(0.0) * 1e-200] {
            let z = Sphering::fit(&data, None).unwrap().transform(&data).unwrap();
            assert!((z.tr_mul(&z) / 3000.0).is_identity(1e-9) && z.row_mean().amax() < 1e-9, "{}", data.rows(0, 2));
        }
    }
}
