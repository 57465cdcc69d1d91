//! The estimators that each method runs on a stream of an instantaneous mixture.

use std::sync::Arc;

use nalgebra::DVector;

use super::{batch, block_variance::BlockVariance, online::Online};
use crate::batch::{Algorithm, Ica, update::unit_rows};
use crate::config::{Config, Orthogonalisation};
use crate::learn::statistics::{cells::Cells, samples::without_outliers, segments::Segment};
use crate::learn::unmixing::Unmixing;

/// The rules that `auto` runs beside the block-variance likelihood. They need neither pauses nor distinct spectra.
pub const RIVALS: [Algorithm; 2] = [Algorithm::NaturalGradient, Algorithm::Kurtosis(Orthogonalisation::Symmetric)];
/// The iterations of each batch fit. The next one goes on from there.
const REFIT_ITERATIONS: usize = 15;
/// Their tolerance, which leaves an error of about −80 dB.
const REFIT_TOLERANCE: f64 = 1e-8;
/// The standard errors by which an earlier fit must be likelier than a new one to be proposed in its place.
const LIKELIER: f64 = 2.0;

/// What is known of the mixture so far.
pub struct Observed<'a> {
    pub segments: &'a [Arc<Segment>],
    pub cells: &'a Cells,
    /// The block-variance fit of the segments, which shows their outliers.
    pub guide: &'a BlockVariance,
    /// The number of sources in them.
    pub sources: usize,
    /// The seconds of sound since the start, a change or a newcomer.
    pub seconds: f64,
}

pub enum Estimator {
    BlockVariance,
    Online(Online),
    Refit(Refit),
}

/// A batch method, refitted from its last answer.
///
/// Its precision swings with the sound that is remembered: FOBI fails whenever two kurtoses cross, and SOBI when two
/// spectra do. So it proposes its best answer, which need not be its last.
pub struct Refit {
    ica: Ica,
    best: Option<Unmixing>,
}

impl Refit {
    fn learn(&mut self, &Observed { segments, cells, guide, sources, .. }: &Observed) -> Option<Unmixing> {
        let found = Unmixing::from_fit(&batch::fit(&self.ica, segments, &guide.unmixing, sources)?);
        self.ica.start = found.is_finite().then(|| found.rows.clone());
        let costs = |of: &Unmixing| DVector::from_vec(cells.costs(&unit_rows(of.clone().completed().rows)));
        let is_likelier = |best: &Unmixing| {
            let gains = costs(&found) - costs(best);
            gains.mean() > LIKELIER * (gains.variance() / (gains.len() - 1) as f64).sqrt()
        };
        let kept = self.best.take().filter(|best| best.rows.shape() == found.rows.shape() && is_likelier(best));
        Some(self.best.insert(kept.unwrap_or(found)).clone().completed())
    }
}

impl Estimator {
    /// The method that was named, or all of `auto`'s.
    pub fn all_of(config: &Config) -> Vec<Self> {
        let of = |algorithm: Algorithm| match algorithm.update() {
            Some(update) if update.is_gradient() => Self::Online(Online::new(config, update)),
            _ => {
                let ica = Ica {
                    components: Some(config.sources),
                    max_iterations: REFIT_ITERATIONS,
                    tolerance: REFIT_TOLERANCE,
                    parallel: false,
                    ..Ica::new(algorithm)
                };
                Self::Refit(Refit { ica, best: None })
            }
        };
        match Algorithm::of(config) {
            Some(algorithm) => vec![of(algorithm)],
            None => [Self::BlockVariance].into_iter().chain(RIVALS.map(of)).collect(),
        }
    }

    /// Whether a proposal costs so much that it should be asked for half as often.
    pub fn is_costly(&self) -> bool {
        matches!(self, Self::Refit(_))
    }

    /// Learns from the segments, and gives a square unmixing if it `is_asked` for one and has one.
    pub fn learn(&mut self, observed: &Observed, is_asked: bool) -> Option<Unmixing> {
        let &Observed { segments, cells, guide, sources, seconds } = observed;
        match self {
            Self::BlockVariance => is_asked.then(|| guide.resolved(segments, cells)).flatten(),
            Self::Online(online) => {
                let found = online.learn(&without_outliers(segments, &guide.unmixing), sources, seconds);
                found.filter(|_| is_asked).map(Unmixing::completed)
            }
            Self::Refit(refit) => is_asked.then(|| refit.learn(observed)).flatten(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Method;
    use crate::learn::fixtures::mixers::{PANNED, RATE, index_of, mixed, noises, segments, voices};

    /// The performance index of each of the method's proposals, after 4 s of steps.
    fn indices(method: Method, sources: &[Vec<f32>]) -> Vec<f64> {
        let segments = segments(&mixed(sources, &PANNED));
        let cells = Cells::new(&segments);
        let guide = BlockVariance::fit(&cells, &Unmixing::identity(2), 30).unwrap();
        let observed = |step| Observed {
            segments: &segments,
            cells: &cells,
            guide: &guide,
            sources: 2,
            seconds: f64::from(step) / 8.0,
        };
        let index = |mut estimator: Estimator| {
            let proposals: Vec<_> = (0..32).filter_map(|step| estimator.learn(&observed(step), step == 31)).collect();
            assert!(proposals.len() < 2);
            proposals.first().map(|found| index_of(found, &PANNED))
        };
        Estimator::all_of(&Config { method, ..Config::new(2, RATE) }).into_iter().filter_map(index).collect()
    }

    #[test]
    fn each_of_autos_three_estimators_and_a_refitted_one_find_the_mixing() {
        for (sources, count) in [(voices(2, 8), 4), (noises(8, |x| x), 3)] {
            let indices = [Method::Auto, Method::Jade].map(|method| indices(method, &sources)).concat();
            assert!(indices.len() == count && indices.iter().all(|&index| index < 0.15), "{indices:?}");
        }
    }
}
