//! The batch methods, on data that is not audio.

mod measures;
mod properties;
mod refusals;
mod scikit_learn;

use rand::{Rng, SeedableRng};
use rand_distr::{Exp1, StandardNormal};
use rand_pcg::Pcg64;
use unbraid::{
    Contrast, Orthogonalisation,
    batch::{Algorithm, Cause, CumulantSet, Fit, Ica, Sphering, kurtosis, performance_index},
    nalgebra::DMatrix,
};

/// Draws one sample, of zero mean and unit variance.
type Density = fn(&mut Pcg64) -> f64;

fn uniform(random: &mut Pcg64) -> f64 {
    random.random_range(-1.0..1.0) * 3f64.sqrt()
}

fn gaussian(random: &mut Pcg64) -> f64 {
    random.sample(StandardNormal)
}

fn laplace(random: &mut Pcg64) -> f64 {
    (random.sample::<f64, _>(Exp1) - random.sample::<f64, _>(Exp1)) / 2f64.sqrt()
}

fn exponential(random: &mut Pcg64) -> f64 {
    random.sample::<f64, _>(Exp1) - 1.0
}

/// The sum of two uniform variables, one twice as wide, which has the kurtosis −0.816.
fn trapezoid(random: &mut Pcg64) -> f64 {
    (2.0 * uniform(random) + uniform(random)) / 5f64.sqrt()
}

fn draw(densities: &[Density], samples: usize, random: &mut Pcg64) -> DMatrix<f64> {
    DMatrix::from_fn(samples, densities.len(), |_, k| densities[k](random))
}

/// A mixture, and its mixing matrix.
fn mixed(sources: &DMatrix<f64>, channels: usize, random: &mut Pcg64) -> (DMatrix<f64>, DMatrix<f64>) {
    let mixing = DMatrix::from_fn(channels, sources.ncols(), |_, _| random.random_range(-1.0..1.0));
    (sources * mixing.transpose(), mixing)
}

fn mixture(densities: &[Density], samples: usize) -> (DMatrix<f64>, DMatrix<f64>) {
    let mut random = Pcg64::seed_from_u64(1);
    mixed(&draw(densities, samples, &mut random), densities.len(), &mut random)
}

fn index(fit: &Fit<f64>, mixing: &DMatrix<f64>) -> f64 {
    performance_index(&(&fit.unmixing * mixing))
}

/// Every algorithm and variant that suits symmetric sources.
fn algorithms() -> Vec<Algorithm> {
    let mut all = vec![Algorithm::FastIcaMl, Algorithm::Infomax, Algorithm::NaturalGradient, Algorithm::sobi()];
    all.extend([CumulantSet::Parallel, CumulantSet::Eigen].map(Algorithm::Jade));
    all.extend([Algorithm::CumulantMatrix(None), Algorithm::Eigenmatrices]);
    all.extend(Orthogonalisation::ALL.iter().copied().map(Algorithm::Kurtosis));
    for contrast in [Contrast::LogCosh, Contrast::Gaussian, Contrast::Cubic] {
        all.push(Algorithm::Fobi(contrast));
        for &how in Orthogonalisation::ALL {
            all.extend([Algorithm::FastIca(contrast, how), Algorithm::Negentropy(contrast, how)]);
        }
    }
    all
}

/// Three sources that meet every method's assumptions: their kurtoses differ, and so do their spectra.
fn distinct_sources(samples: usize) -> DMatrix<f64> {
    let mut sources =
        draw(&[uniform, laplace, |random| gaussian(random).signum()], samples, &mut Pcg64::seed_from_u64(2));
    // Holding each value for a few samples colours a source, and keeps its density.
    for (k, hold) in [1, 2, 4].into_iter().enumerate() {
        (0..samples).for_each(|t| sources[(t, k)] = sources[(t - t % hold, k)]);
    }
    sources
}

#[test]
fn every_algorithm_separates_in_both_precisions_and_inverts() {
    let (data, mixing) = mixed(&distinct_sources(120_000), 3, &mut Pcg64::seed_from_u64(3));
    let data = data.add_scalar(5.0);
    for algorithm in algorithms() {
        let ica = Ica::new(algorithm);
        let (fit, single) = (ica.fit(&data).unwrap(), ica.fit(&data.map(|x| x as f32)).unwrap());
        let indices = [index(&fit, &mixing), performance_index(&(single.unmixing.map(f64::from) * &mixing))];
        // These take each row from one matrix, with no others to average its errors with.
        let is_one_matrix =
            matches!(ica.algorithm, Algorithm::Fobi(_) | Algorithm::CumulantMatrix(_) | Algorithm::Eigenmatrices);
        let bound = if is_one_matrix { 0.6 } else { 0.2 };
        assert!(indices.iter().all(|&index| index < bound), "{:?}: {indices:?}", ica.algorithm);
        assert!(fit.converged && single.converged && fit.indistinct.is_empty(), "{:?}: {fit:?}", ica.algorithm);
        let sources = fit.transform(&data).unwrap();
        assert!(
            sources.column_iter().all(|source| (source.variance() - 1.0).abs() < 1e-6 && source.mean().abs() < 1e-9)
        );
        assert!((fit.inverse_transform(&sources).unwrap() - &data).amax() < 1e-9);
    }
}

/// The thesis gives 0.096 and 2.297.
#[test]
fn fobi_repeats_experiment_9_1() {
    let mean_index = |densities: [Density; 2], second_kurtosis: f64| {
        let mut random = Pcg64::seed_from_u64(0);
        let repeat = |_| {
            let sources = draw(&densities, 30_000, &mut random);
            assert!((kurtosis(sources.column(1).as_slice()) - second_kurtosis).abs() < 0.05);
            let (data, mixing) = mixed(&sources, 2, &mut random);
            index(&Ica::new(Algorithm::Fobi(Contrast::Cubic)).fit(&data).unwrap(), &mixing)
        };
        (0..20).map(repeat).sum::<f64>() / 20.0
    };
    let (distinct, equal) = (mean_index([uniform, trapezoid], -0.816), mean_index([uniform, uniform], -1.2));
    println!("distinct {distinct:.3}, equal {equal:.3}");
    assert!((0.05..0.14).contains(&distinct) && (1.6..3.0).contains(&equal), "{distinct} and {equal}");
}

#[test]
fn sources_that_cannot_be_told_apart_are_reported() {
    let fobi = Algorithm::Fobi(Contrast::Cubic);
    for (algorithm, densities, cause, count) in [
        (Algorithm::default(), [gaussian, laplace, gaussian] as [Density; 3], Cause::Gaussian, 2),
        (Algorithm::NaturalGradient, [gaussian, laplace, gaussian], Cause::Gaussian, 2),
        (Algorithm::Jade(CumulantSet::Eigen), [gaussian, gaussian, gaussian], Cause::Gaussian, 3),
        (fobi, [uniform, laplace, uniform], Cause::EqualKurtoses, 2),
        (Algorithm::sobi(), [uniform, laplace, gaussian], Cause::EqualSpectra, 3),
    ] {
        let (data, mixing) = mixture(&densities, 20_000);
        let fit = Ica::new(algorithm.clone()).fit(&data).unwrap();
        let [group] = &fit.indistinct[..] else { panic!("{algorithm:?}: {:?}", fit.indistinct) };
        assert_eq!((group.cause, group.components.len()), (cause, count), "{algorithm:?}");
        let others = (0..3).filter(|k| !group.components.contains(k));
        others.for_each(|k| assert!((fit.unmixing.row(k) * &mixing)[1].abs() > 0.98, "{algorithm:?}"));
    }
    assert_eq!(Ica::default().fit(&mixture(&[gaussian, laplace, uniform], 20_000).0).unwrap().indistinct, []);
}

#[test]
fn slow_periodic_sources_are_distinct_on_short_data_and_slow_gaussian_ones_are_not() {
    let mut random = Pcg64::seed_from_u64(0);
    let periodic = DMatrix::from_fn(2000, 2, |t, k| [(t as f64 / 20.0).sin(), (t % 47) as f64 / 23.5 - 1.0][k]);
    for ica in [Ica::new(Algorithm::Jade(CumulantSet::Eigen)), Ica::default()] {
        let (data, mixing) = mixed(&periodic, 2, &mut random);
        let fit = ica.fit(&data).unwrap();
        assert!(fit.indistinct.is_empty() && index(&fit, &mixing) < 0.2, "{fit:?}");
        let is_found = |_: &usize| {
            let mut slow = draw(&[gaussian as Density; 2], 2000, &mut random);
            (1..2000).for_each(|t| (0..2).for_each(|k| slow[(t, k)] += 0.97 * slow[(t - 1, k)]));
            !ica.fit(&mixed(&slow, 2, &mut random).0).unwrap().indistinct.is_empty()
        };
        let found = (0..100).filter(is_found).count();
        assert!(found >= 95, "{:?}: {found} of 100", ica.algorithm);
    }
}

#[test]
fn the_skew_contrast_separates_lopsided_sources() {
    let (data, mixing) = mixture(&[exponential as Density; 3], 20_000);
    for algorithm in [Algorithm::FastIca, Algorithm::Negentropy] {
        let fit = Ica::new(algorithm(Contrast::Skew, Orthogonalisation::Symmetric)).fit(&data).unwrap();
        assert!(index(&fit, &mixing) < 0.2);
    }
}

#[test]
fn the_likelihood_fixed_point_is_not_caught_between_sub_and_super_gaussian_sources() {
    let peaky: Density = |random| gaussian(random).powi(3) / 15f64.sqrt();
    let (data, mixing) = mixture(&[uniform, |random| (random.random::<f64>() * 6.0).sin() * 1.4, peaky], 10_000);
    for seed in 0..30 {
        let fit = Ica { seed, ..Ica::new(Algorithm::FastIcaMl) }.fit(&data).unwrap();
        assert!(fit.converged && index(&fit, &mixing) < 0.3, "seed {seed}: {}", index(&fit, &mixing));
    }
}

#[test]
fn projection_pursuit_finds_the_one_interesting_direction() {
    let (data, mixing) = mixture(&[gaussian, gaussian, laplace, gaussian], 20_000);
    let fit = Ica { directions: Some(1), ..Ica::default() }.fit(&data).unwrap();
    assert_eq!(fit.unmixing.shape(), (1, 4));
    assert!((fit.unmixing * mixing)[2].abs() > 0.98);
}

#[test]
fn principal_components_are_sphered_and_unmixed_from_256_channels() {
    let mut random = Pcg64::seed_from_u64(4);
    let (data, mixing) = mixed(&draw(&[uniform, laplace, laplace], 4000, &mut random), 256, &mut random);
    let sphered = Sphering::fit(&data, Some(3)).unwrap().transform(&data).unwrap();
    assert!((sphered.tr_mul(&sphered) / 4000.0).is_identity(1e-9));
    assert!(index(&Ica { components: Some(3), ..Ica::default() }.fit(&data).unwrap(), &mixing) < 0.4);
}

#[test]
fn a_known_noise_covariance_removes_the_bias() {
    let mut random = Pcg64::seed_from_u64(5);
    let mixing = DMatrix::from_row_slice(2, 2, &[1.0, 0.8, 0.2, 1.0]);
    let noise_mixing = DMatrix::from_row_slice(2, 2, &[0.6, 0.0, -0.2, 0.2]);
    let noise = draw(&[gaussian, gaussian], 200_000, &mut random) * noise_mixing.transpose();
    let data = draw(&[uniform, laplace], 200_000, &mut random) * mixing.transpose() + noise;
    for algorithm in [Algorithm::default(), Algorithm::Jade(CumulantSet::Eigen)] {
        let [biased, corrected] = [None, Some(&noise_mixing * noise_mixing.transpose())].map(|noise_covariance| {
            index(&Ica { noise_covariance, ..Ica::new(algorithm.clone()) }.fit(&data).unwrap(), &mixing)
        });
        assert!(corrected < 0.15 && biased > 4.0 * corrected, "{algorithm:?}: {biased} became {corrected}");
    }
}

#[test]
fn a_fit_that_ran_out_of_iterations_says_so() {
    let fit = Ica { max_iterations: 1, ..Ica::default() }.fit(&mixture(&[laplace as Density; 4], 5000).0).unwrap();
    assert_eq!((fit.iterations, fit.converged), (1, false));
}
