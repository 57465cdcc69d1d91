//! The algorithms by their names, for a command line or another language.

use nalgebra::DMatrix;

use super::{Algorithm, CumulantSet, Ica, IcaError};
use crate::config::{Contrast, Orthogonalisation};

/// The names that [`Ica::named`] takes, each with a line for a help text.
pub const METHODS: &[(&str, &str)] = &[
    ("fastica", "The fixed point of a contrast"),
    ("fastica-ml", "The fixed point of the likelihood"),
    ("kurtosis", "The gradient of the kurtosis"),
    ("negentropy", "The gradient of the negentropy"),
    ("infomax", "The Bell-Sejnowski gradient of the likelihood"),
    ("natural-gradient", "The natural gradient of the likelihood"),
    ("jade", "Joint diagonalisation of fourth-order cumulants"),
    ("fobi", "One weighted covariance; the sources' kurtoses must differ"),
    ("sobi", "Time-delayed decorrelation; the sources' spectra must differ"),
    ("cumulant-matrix", "The eigenvectors of one cumulant matrix"),
    ("eigenmatrices", "The eigenvectors of the cumulant tensor's eigenmatrices"),
];

/// The settings that only some methods have. `None` is the method's default.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Variants {
    /// For `fastica`, `negentropy` and `fobi`.
    pub contrast: Option<Contrast>,
    /// For `fastica`, `kurtosis` and `negentropy`.
    pub orthogonalisation: Option<Orthogonalisation>,
    /// [`Ica::directions`], for the same three.
    pub directions: Option<usize>,
    /// [`Ica::step`], for the gradient methods.
    pub step: Option<f64>,
    /// For `jade`.
    pub cumulants: Option<CumulantSet>,
    /// For `sobi`, in samples.
    pub lags: Option<Vec<usize>>,
    /// The M of `cumulant-matrix`.
    pub cumulant_argument: Option<DMatrix<f64>>,
}

impl Ica {
    /// The defaults for one of the [`METHODS`]. A variant that the method has no use for is refused.
    pub fn named(method: &str, variants: Variants) -> Result<Self, IcaError> {
        let Variants { contrast, orthogonalisation, directions, step, cumulants, lags, cumulant_argument } = variants;
        let takers: [(_, _, &[&str]); 7] = [
            ("contrast", contrast.is_some(), &["fastica", "negentropy", "fobi"]),
            ("orthogonalisation", orthogonalisation.is_some(), &["fastica", "kurtosis", "negentropy"]),
            ("directions", directions.is_some(), &["fastica", "kurtosis", "negentropy"]),
            ("step", step.is_some(), &["kurtosis", "negentropy", "infomax", "natural-gradient"]),
            ("cumulants", cumulants.is_some(), &["jade"]),
            ("lags", lags.is_some(), &["sobi"]),
            ("cumulant-argument", cumulant_argument.is_some(), &["cumulant-matrix"]),
        ];
        let (method, how) = (method.to_ascii_lowercase(), orthogonalisation.unwrap_or_default());
        let defaults = Self::new(match &*method {
            "fastica" => Algorithm::FastIca(contrast.unwrap_or_default(), how),
            "fastica-ml" => Algorithm::FastIcaMl,
            "kurtosis" => Algorithm::Kurtosis(how),
            "negentropy" => Algorithm::Negentropy(contrast.unwrap_or_default(), how),
            "infomax" => Algorithm::Infomax,
            "natural-gradient" => Algorithm::NaturalGradient,
            "jade" => Algorithm::Jade(cumulants.unwrap_or_default()),
            "fobi" => Algorithm::Fobi(contrast.unwrap_or(Contrast::Cubic)),
            "sobi" => lags.map_or_else(Algorithm::sobi, Algorithm::Sobi),
            "cumulant-matrix" => Algorithm::CumulantMatrix(cumulant_argument),
            "eigenmatrices" => Algorithm::Eigenmatrices,
            _ => return Err(IcaError::UnknownMethod(method)),
        });
        match takers.into_iter().find(|(_, is_given, methods)| *is_given && !methods.contains(&&*method)) {
            Some((option, _, methods)) => Err(IcaError::Inapplicable { option, method, methods }),
            None => Ok(Self { directions, step: step.unwrap_or(defaults.step), ..defaults }),
        }
    }
}

pub(super) fn names() -> String {
    METHODS.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_name_has_an_algorithm_of_its_own_and_only_its_own_variants() {
        let named = |(name, _): &(&str, &str)| Ica::named(name, Variants::default()).unwrap();
        let all: Vec<_> = METHODS.iter().map(named).collect();
        assert!(all.iter().enumerate().all(|(index, ica)| !all[..index].contains(ica)));
        let lagged = Variants { lags: Some(vec![3]), ..Variants::default() };
        assert_eq!(Ica::named("SOBI", lagged.clone()), Ok(Ica::new(Algorithm::Sobi(vec![3]))));
        let refusal = Ica::named("jade", lagged).unwrap_err().to_string();
        assert_eq!(refusal, "the method jade has no lags; leave it out, or choose one of sobi");
    }
}
