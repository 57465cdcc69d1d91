//! The settings of an analysis, the steps that all algorithms share, and the result.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use nalgebra::{DMatrix, DVector};
use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;

use super::error::{MAX_TENSOR_COMPONENTS, check_shape};
use super::iterate::{self, Schedule, Solution};
use super::sphering::{Centred, Sphering, check_finite, check_size};
use super::update::{Moments, Rule, descending, eigen, scale_rows, symmetric, unit_rows};
use super::{Algorithm, CumulantSet, Data, IcaError, Indistinct, ambiguity, jacobi, tensor};
use crate::config::{Contrast, STEPS};
use crate::numerics::kernels::{self, Real, Row, TILE};
use crate::numerics::table::Table;

/// The least tolerance that a fixed point reaches in single precision, which is twice as fast, with room to spare.
const SINGLE_TOLERANCE: f64 = 1e-11;

/// The settings of an analysis. Start from [`Ica::new`] or the default, FastICA, and change what you need.
#[derive(Clone, Debug, PartialEq)]
pub struct Ica {
    /// How the sphered data is unmixed.
    pub algorithm: Algorithm,
    /// The principal components to keep and unmix. `None` keeps all.
    pub components: Option<usize>,
    /// Projection pursuit: find only this many non-Gaussian directions among the components. It applies to FastICA,
    /// kurtosis and negentropy.
    pub directions: Option<usize>,
    /// Chooses the starting point. The same seed and data give the same result.
    pub seed: u64,
    /// An unmixing matrix to start from in place of a random one, with a row per source and a column per channel.
    pub start: Option<DMatrix<f64>>,
    /// The most iterations; under deflation, for each source.
    pub max_iterations: usize,
    /// It has converged when an iteration turns no row by an angle θ with 1 − cos θ above this.
    pub tolerance: f64,
    /// The first step of a gradient algorithm, within [`STEPS`]. Later ones adapt to the curvature.
    pub step: f64,
    /// The covariance of Gaussian noise in the channels, whose bias is then removed. Infomax, the natural gradient and
    /// generalised FOBI cannot do that, and SOBI takes the noise to be white.
    pub noise_covariance: Option<DMatrix<f64>>,
    /// Whether to use every core. The result is the same either way.
    pub parallel: bool,
}

impl Default for Ica {
    fn default() -> Self {
        Self::new(Algorithm::default())
    }
}

impl Ica {
    /// The defaults: all components, seed 0, at most 500 iterations, a tolerance of 10⁻¹⁰ and no noise.
    pub fn new(algorithm: Algorithm) -> Self {
        Self {
            algorithm,
            components: None,
            directions: None,
            seed: 0,
            start: None,
            max_iterations: 500,
            tolerance: 1e-10,
            step: 1.0,
            noise_covariance: None,
            parallel: true,
        }
    }

    /// Finds the independent components of `data`, which has a row per sample and a column per channel.
    pub fn fit<T: Real>(&self, data: &DMatrix<T>) -> Result<Fit<T>, IcaError> {
        self.fit_until(data, &AtomicBool::new(false))
    }

    /// As [`Ica::fit`], but it takes [`Data`] in either order, and gives up after the iteration in which another thread
    /// sets `stop`.
    pub fn fit_until<'a, T: Real>(&self, data: impl Into<Data<'a, T>>, stop: &AtomicBool) -> Result<Fit<T>, IcaError> {
        let data = data.into();
        let components = check_size(data.shape(), self.components)?;
        self.check(data.shape(), components)?;
        let centred = Centred::new(data, self.parallel)?;
        let (sphering, noise) = centred.sphering(components, self.noise_covariance.as_ref())?;
        let start = self.start.as_ref().map(|start| unit_rows(start * &sphering.inverse));
        let is_fixed_point = self.algorithm.update().is_some_and(|update| !update.is_gradient());
        let (solution, indistinct) = match is_fixed_point && self.tolerance >= SINGLE_TOLERANCE {
            true => self.unmix(&centred.sphered::<f32>(&sphering), noise.as_ref(), start, stop),
            false => self.unmix(&centred.sphered::<T>(&sphering), noise.as_ref(), start, stop),
        };
        if stop.load(Relaxed) { Err(IcaError::Stopped) } else { Ok(Fit::new(&sphering, solution, indistinct)) }
    }

    fn check(&self, (samples, channels): (usize, usize), components: usize) -> Result<(), IcaError> {
        let require = |holds: bool, rule| if holds { Ok(()) } else { Err(IcaError::Setting(rule)) };
        let check_matrix = |name, matrix: &Option<DMatrix<f64>>, shape| {
            matrix.iter().try_for_each(|matrix| {
                check_shape(name, matrix.shape(), shape)?;
                require(check_finite(matrix).is_ok(), "a matrix among the settings is not finite")
            })
        };
        let (rule, sources) = (self.algorithm.update().map(|u| u.rule), self.directions.unwrap_or(components));
        if !(1..=components).contains(&sources) {
            return Err(IcaError::Components { asked: sources, available: components });
        }
        let pursues = matches!(rule, Some(Rule::FixedPoint | Rule::ContrastGradient));
        require(pursues || sources == components, "only FastICA, kurtosis and negentropy find single directions")?;
        require(self.max_iterations > 0, "at least one iteration must be allowed")?;
        require(self.tolerance >= 0.0, "the tolerance must be zero or positive")?;
        require(STEPS.contains(&self.step), "the step must be from 0.000001 to 1")?;
        check_matrix("start", &self.start, (sources, channels))?;
        check_matrix("noise covariance", &self.noise_covariance, (channels, channels))?;
        if let Some(noise) = &self.noise_covariance {
            let slack = 1e-6 * noise.amax();
            let is_covariance = (noise - noise.transpose()).amax() <= slack && eigen(noise.clone()).0.min() >= -slack;
            require(is_covariance, "the noise covariance must be symmetric and positive semi-definite")?;
            let biased = matches!(self.algorithm, Algorithm::Infomax | Algorithm::NaturalGradient)
                || matches!(self.algorithm, Algorithm::Fobi(contrast) if contrast != Contrast::Cubic);
            require(!biased, "this algorithm cannot remove the bias of noise; use FastICA or JADE")?;
        }
        match &self.algorithm {
            Algorithm::Jade(_) | Algorithm::Eigenmatrices if components > MAX_TENSOR_COMPONENTS => {
                Err(IcaError::TensorTooLarge(components))
            }
            Algorithm::CumulantMatrix(m) => check_matrix("cumulant matrix's argument", m, (components, components)),
            Algorithm::Sobi(lags) => match lags.iter().max() {
                None | Some(0) => Err(IcaError::Setting("SOBI needs a lag of at least one sample")),
                Some(&lag) if lag >= samples => Err(IcaError::TooFewSamples { samples, needed: lag.saturating_add(1) }),
                Some(_) => Ok(()),
            },
            _ => Ok(()),
        }
    }

    fn unmix<T: Real>(
        &self,
        z: &Table<T>,
        noise: Option<&DMatrix<f64>>,
        given_start: Option<DMatrix<f64>>,
        stop: &AtomicBool,
    ) -> (Solution, Vec<Indistinct>) {
        let white = DMatrix::identity(z.signals, z.signals);
        let covariance = noise.map_or_else(|| white.clone(), |noise| &white + noise);
        let schedule =
            Schedule { max_iterations: self.max_iterations, tolerance: self.tolerance, step: self.step, stop };
        let random = |z: &Table<T>| random_start(z, self.directions.unwrap_or(z.signals), self.seed);
        let start = || given_start.clone().unwrap_or_else(|| random(z));
        let direct = |w| Solution::new(w, 1, true);
        let by_contrast = |solution: Solution, contrast| {
            let w = unit_rows(solution.w);
            let gamma = solution.gamma.unwrap_or_else(|| Moments::of(z, &w, contrast, noise).gamma(&w));
            let indistinct = ambiguity::gaussian(z, &w, &gamma, contrast);
            (Solution::new(w, solution.iterations, solution.converged), indistinct)
        };
        let by_one_matrix = |weights: Vec<f64>, gaussian_part: DMatrix<f64>| {
            let (values, vectors) = eigen(tensor::weighted_covariance(z, &weights) - gaussian_part);
            let w = vectors.transpose();
            let indistinct = ambiguity::equal_eigenvalues(&z.mixed(&w), &weights, &values);
            (direct(w), indistinct)
        };
        // Q(M) of (9.4), for data of any covariance.
        let by_cumulant_matrix = |m: DMatrix<f64>| {
            let gaussian_part = &covariance * (&m + m.transpose()) * &covariance + &covariance * m.dot(&covariance);
            by_one_matrix(tensor::quadratic_form(z, &m), gaussian_part)
        };
        match &self.algorithm {
            Algorithm::Jade(set) => {
                let matrices = tensor::cumulant_set(z, &covariance, *set);
                by_contrast(jacobi::diagonalise(schedule, &matrices, symmetric(&start())), Contrast::Cubic)
            }
            Algorithm::Eigenmatrices => {
                let matrices = tensor::cumulant_set(z, &covariance, CumulantSet::Eigen);
                by_contrast(direct(tensor::unmix_eigenmatrices(&matrices)), Contrast::Cubic)
            }
            Algorithm::Fobi(Contrast::Cubic) => by_cumulant_matrix(white),
            Algorithm::Fobi(contrast) => {
                let radius = |square: f64| (square / z.signals as f64).max(f64::EPSILON).sqrt();
                let weights = tensor::quadratic_form(z, &white).into_iter().map(radius).map(|r| contrast.g(r) / r);
                by_one_matrix(weights.collect(), white * 0.0)
            }
            Algorithm::CumulantMatrix(m) => by_cumulant_matrix(m.clone().unwrap_or_else(|| {
                let start = start();
                start.transpose() * &start
            })),
            Algorithm::Sobi(lags) => {
                let matrices: Vec<_> = lags.iter().map(|&lag| tensor::lagged_covariance(z, lag)).collect();
                let solution = jacobi::diagonalise(schedule, &matrices, symmetric(&start()));
                let diagonals: Vec<_> =
                    matrices.iter().map(|matrix| (&solution.w * matrix * solution.w.transpose()).diagonal()).collect();
                (solution, ambiguity::equal_spectra(&DMatrix::from_columns(&diagonals), z.samples))
            }
            iterative => {
                let update = iterative.update().expect("the other algorithms are matched above");
                let start = given_start
                    .clone()
                    .unwrap_or_else(|| iterate::rough_start(schedule, update, z, |z| symmetric(&random(z))));
                by_contrast(iterate::solve(schedule, update, z, noise, start), update.contrast)
            }
        }
    }
}

/// Unit rows that are randomly weighted sums of the samples. They turn with the data, so the whole search takes the same
/// course whatever the mixing was.
fn random_start<T: Real>(z: &Table<T>, units: usize, seed: u64) -> DMatrix<f64> {
    let mut rng = Pcg64::seed_from_u64(seed);
    let mut start = DMatrix::zeros(units, z.signals);
    // Tiles are folded onto a few first, since a random weight for every sample and unit would cost more than the fit.
    let folds = (2 * z.signals).div_ceil(TILE);
    for fold in 0..folds {
        let (mut folded, mut weights) = (Row::<T>::zeros(z.signals), Row::zeros(units));
        for index in (fold..z.tiles()).step_by(folds) {
            let weight = T::of(rng.sample(StandardNormal));
            for (sum, row) in folded.iter_mut().zip(z.tile(index)) {
                sum.0.iter_mut().zip(&row.0).for_each(|(sum, &sample)| *sum += weight * sample);
            }
        }
        weights.iter_mut().for_each(|row| row.0.fill_with(|| T::of(rng.sample(StandardNormal))));
        kernels::add_products(&weights, &folded, start.as_mut_slice());
    }
    unit_rows(start)
}

/// The result of an analysis. The sources have unit variance, and come in the order of the variance that they explain,
/// each with the sign that makes its largest mixing weight positive.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Fit<T: Real> {
    /// B, with a row per source and a column per channel: s = B (x − mean).
    pub unmixing: DMatrix<T>,
    /// A, with a row per channel and a column per source: x = A s + mean.
    pub mixing: DMatrix<T>,
    /// V, with a row per principal component that was kept: z = V (x − mean) is white.
    pub sphering: DMatrix<T>,
    /// The mean of each channel.
    pub mean: DVector<T>,
    /// The iterations used: the most for any one source under deflation, sweeps for JADE and SOBI, and 1 for the
    /// algorithms that do not iterate. Those that found a start on a subsample do not count.
    pub iterations: usize,
    /// Whether it came to rest within the iterations allowed.
    pub converged: bool,
    /// The groups of sources that the algorithm could not tell apart.
    pub indistinct: Vec<Indistinct>,
}

impl<T: Real> Fit<T> {
    fn new(sphering: &Sphering, solution: Solution, mut indistinct: Vec<Indistinct>) -> Self {
        let Solution { w, iterations, converged, .. } = solution;
        // Fewer rows than columns come from projection pursuit alone, and are orthonormal.
        let inverse = w.is_square().then(|| w.clone().try_inverse()).flatten().unwrap_or_else(|| w.transpose());
        let mixing = &sphering.inverse * inverse;
        let largest = mixing.amax();
        let order = descending(w.nrows(), |k| (mixing.column(k) / largest).norm());
        let mixing = mixing.select_columns(&order);
        let signs = DVector::from_fn(order.len(), |k, _| mixing[(mixing.column(k).iamax(), k)].signum());
        for group in &mut indistinct {
            group.components = (0..order.len()).filter(|&k| group.components.contains(&order[k])).collect();
        }
        Self {
            unmixing: scale_rows(&signs, w.select_rows(&order) * &sphering.matrix).map(T::of),
            mixing: scale_rows(&signs, mixing.transpose()).transpose().map(T::of),
            sphering: sphering.matrix.map(T::of),
            mean: sphering.mean.map(T::of),
            iterations,
            converged,
            indistinct,
        }
    }

    /// The sources in `data`, which need not be the data that was fitted: a row per sample and a column per source.
    pub fn transform(&self, data: &DMatrix<T>) -> Result<DMatrix<T>, IcaError> {
        Data::from(data).project(&self.mean.map(T::wide), &self.unmixing.map(T::wide))
    }

    /// The channels that `sources` give. Zero a column first to leave that source out.
    pub fn inverse_transform(&self, sources: &DMatrix<T>) -> Result<DMatrix<T>, IcaError> {
        let mut data = Data::from(sources).project(&DVector::zeros(self.mixing.ncols()), &self.mixing.map(T::wide))?;
        data.column_iter_mut().zip(&self.mean).for_each(|(mut column, &mean)| column.add_scalar_mut(mean));
        Ok(data)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subsample_and_single_precision_lead_to_the_fixed_point_of_all_the_data_in_fewer_iterations() {
        let mut rng = Pcg64::seed_from_u64(0);
        let sources = DMatrix::from_fn(30_000, 9, |_, k| rng.random_range(-1.0..1.0f64).powi([1, 5][k % 2]));
        let data = sources * DMatrix::from_fn(9, 9, |_, _| rng.random_range(-1.0..1.0));
        let quick = Ica::default().fit(&data).unwrap();
        let start = Some(quick.sphering.clone());
        let plain = Ica { start: start.clone(), ..Ica::default() }.fit(&data).unwrap();
        let exact = Ica { start, tolerance: 1e-20, ..Ica::default() }.fit(&data).unwrap();
        assert!(exact.converged && (&quick.unmixing * &exact.mixing).is_identity(1e-5));
        assert!(quick.iterations < plain.iterations, "{} and {}", quick.iterations, plain.iterations);
    }
}
