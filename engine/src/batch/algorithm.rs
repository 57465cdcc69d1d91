//! The algorithms, and what each is composed of.

use nalgebra::DMatrix;

use super::update::{Rule, Update};
use crate::config::{Config, Contrast, Method, Orthogonalisation};

/// How the sphered data is unmixed.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Algorithm {
    /// The fixed point of a contrast (6.2.2, 6.3.2, 6.4).
    FastIca(Contrast, Orthogonalisation),
    /// The fixed point of the likelihood (7.3).
    FastIcaMl,
    /// The gradient of the kurtosis (6.2.1).
    Kurtosis(Orthogonalisation),
    /// The gradient of the negentropy (6.3.1).
    Negentropy(Contrast, Orthogonalisation),
    /// The gradient of the likelihood, after Bell and Sejnowski (7.2).
    Infomax,
    /// The natural gradient of the likelihood (7.2.2).
    NaturalGradient,
    /// Joint diagonalisation of cumulant matrices (9.2.2). Its memory grows as N⁴.
    Jade(CumulantSet),
    /// The eigenvectors of E{f(‖z‖²) z zᵀ} (9.3), where f(N r²) = g(r)/r for the contrast's g. [`Contrast::Cubic`] gives
    /// plain FOBI, and the others generalised forms.
    Fobi(Contrast),
    /// Joint diagonalisation of the covariances at these lags, in samples. [`Algorithm::sobi`] has a general set.
    Sobi(Vec<usize>),
    /// The eigenvectors of the one cumulant matrix Q(M) (9.2.1). M acts on the data as [`Sphering`](super::Sphering)
    /// gives it, and `None` draws it from the seed.
    CumulantMatrix(Option<DMatrix<f64>>),
    /// The eigenvectors of the cumulant tensor's eigenmatrices (9.4). Its memory grows as N⁴.
    Eigenmatrices,
}

/// The matrices that JADE diagonalises.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum CumulantSet {
    /// Every slice of the cumulant tensor (9.2.2.1).
    Parallel,
    /// Its N leading eigenmatrices (9.2.2.2).
    #[default]
    Eigen,
}

impl Default for Algorithm {
    fn default() -> Self {
        Self::FastIca(Contrast::default(), Orthogonalisation::default())
    }
}

impl Algorithm {
    /// SOBI with lags from 1 to 55 samples, spaced so as to tell both fast and slow sources apart.
    pub fn sobi() -> Self {
        Self::Sobi(vec![1, 2, 3, 4, 5, 6, 8, 10, 13, 17, 21, 27, 34, 43, 55])
    }

    /// The algorithm of a run's method and variants. `auto` and `iva` have none.
    pub fn of(config: &Config) -> Option<Self> {
        let (contrast, orthogonalisation) =
            (config.contrast.unwrap_or_default(), config.orthogonalisation.unwrap_or_default());
        Some(match config.method {
            Method::Auto | Method::Iva => return None,
            Method::FastIca => Self::FastIca(contrast, orthogonalisation),
            Method::FastIcaMl => Self::FastIcaMl,
            Method::Kurtosis => Self::Kurtosis(orthogonalisation),
            Method::Negentropy => Self::Negentropy(contrast, orthogonalisation),
            Method::Infomax => Self::Infomax,
            Method::NaturalGradient => Self::NaturalGradient,
            Method::Jade => Self::Jade(CumulantSet::default()),
            Method::Fobi => Self::Fobi(config.contrast.unwrap_or(Contrast::Cubic)),
            Method::Sobi => Self::sobi(),
        })
    }

    /// The parts of an iterative algorithm. The others diagonalise matrices.
    pub(crate) fn update(&self) -> Option<Update> {
        let (rule, contrast, orthogonalisation) = match *self {
            Self::FastIca(contrast, how) => (Rule::FixedPoint, contrast, Some(how)),
            Self::FastIcaMl => (Rule::LikelihoodFixedPoint, Contrast::LogCosh, Some(Orthogonalisation::Symmetric)),
            Self::Kurtosis(how) => (Rule::ContrastGradient, Contrast::Cubic, Some(how)),
            Self::Negentropy(contrast, how) => (Rule::ContrastGradient, contrast, Some(how)),
            Self::Infomax => (Rule::BellSejnowski, Contrast::LogCosh, None),
            Self::NaturalGradient => (Rule::NaturalGradient, Contrast::LogCosh, None),
            _ => return None,
        };
        Some(Update { rule, contrast, orthogonalisation })
    }
}
