//! The settings of [`Ica`], as options.

use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;
use unbraid::{
    Contrast, Orthogonalisation,
    batch::{Algorithm, CumulantSet, Ica},
};

use crate::{console::Console, exit::wrong_call, options::named, table::Table};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Method {
    /// The fixed point of a contrast
    Fastica,
    /// The fixed point of the likelihood
    FasticaMl,
    /// The gradient of the kurtosis
    Kurtosis,
    /// The gradient of the negentropy
    Negentropy,
    /// The Bell-Sejnowski gradient of the likelihood
    Infomax,
    /// The natural gradient of the likelihood
    NaturalGradient,
    /// Joint diagonalisation of fourth-order cumulants
    Jade,
    /// One weighted covariance; the sources' kurtoses must differ
    Fobi,
    /// Time-delayed decorrelation; the sources' spectra must differ
    Sobi,
    /// The eigenvectors of one cumulant matrix
    CumulantMatrix,
    /// The eigenvectors of the cumulant tensor's eigenmatrices
    Eigenmatrices,
}

impl Method {
    fn name(self) -> String {
        self.to_possible_value().expect("no method is hidden").get_name().into()
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum Cumulants {
    /// The tensor's leading eigenmatrices
    Eigen,
    /// Every slice of the tensor
    Parallel,
}

#[derive(clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Analysis")]
pub struct IcaOptions {
    /// How the sphered data is unmixed
    #[arg(long, value_name = "NAME", default_value = "fastica", ignore_case = true)]
    method: Method,
    /// Keep only this many principal components, and unmix those [default: all]
    #[arg(long, value_name = "N", visible_alias = "sources")]
    components: Option<usize>,
    /// Projection pursuit: find only this many non-Gaussian directions
    #[arg(long, value_name = "N")]
    directions: Option<usize>,
    /// The measure of non-Gaussianity [default: log-cosh; cubic for fobi]
    #[arg(long, value_name = "NAME", value_parser = named(Contrast::ALL, Contrast::name, Contrast::about))]
    contrast: Option<Contrast>,
    /// How the sources are kept apart [default: symmetric]
    #[arg(long, value_name = "NAME", alias = "orthogonalization")]
    #[arg(value_parser = named(Orthogonalisation::ALL, Orthogonalisation::name, Orthogonalisation::about))]
    orthogonalisation: Option<Orthogonalisation>,
    /// The first step of a gradient method, up to 1 [default: 1]
    #[arg(long, value_name = "SIZE", allow_negative_numbers = true)]
    step: Option<f64>,
    /// The matrices that jade diagonalises [default: eigen]
    #[arg(long, value_name = "SET")]
    cumulants: Option<Cumulants>,
    /// The lags of sobi, in samples, as in 1,2,5 [default: 15 lags from 1 to 55]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    lags: Vec<usize>,
    /// A table with the M of cumulant-matrix's Q(M), which acts on the sphered data [default: drawn from the seed]
    #[arg(long, value_name = "FILE")]
    cumulant_argument: Option<PathBuf>,
    /// A table with the covariance of Gaussian noise in the channels, whose bias is then removed
    #[arg(long, value_name = "FILE")]
    noise_covariance: Option<PathBuf>,
    /// A table with the unmixing to start from: a row per source, a column per channel
    #[arg(long, value_name = "FILE")]
    start: Option<PathBuf>,
    /// Chooses the random start; the same seed gives the same result
    #[arg(long, value_name = "N", default_value_t = Ica::default().seed)]
    seed: u64,
    /// The most iterations; under deflation, for each source
    #[arg(long, value_name = "N", default_value_t = Ica::default().max_iterations)]
    max_iterations: usize,
    /// Stop once no row turns by an angle whose 1 − cos is above this
    #[arg(long, value_name = "SIZE", allow_negative_numbers = true, default_value_t = Ica::default().tolerance)]
    tolerance: f64,
    /// Use one core; the result is the same
    #[arg(long)]
    one_core: bool,
}

impl IcaOptions {
    pub fn method(&self) -> String {
        self.method.name()
    }

    /// The tables that the options name.
    pub fn files(&self) -> impl Iterator<Item = PathBuf> {
        [&self.cumulant_argument, &self.noise_covariance, &self.start].into_iter().flatten().cloned()
    }

    /// Reads the matrices, and refuses an option that the method has no use for.
    pub fn ica(&self, console: &Console) -> Result<Ica> {
        use Method::*;
        let takers: [(_, _, &[Method]); 7] = [
            ("contrast", self.contrast.is_some(), &[Fastica, Negentropy, Fobi]),
            ("orthogonalisation", self.orthogonalisation.is_some(), &[Fastica, Kurtosis, Negentropy]),
            ("directions", self.directions.is_some(), &[Fastica, Kurtosis, Negentropy]),
            ("step", self.step.is_some(), &[Kurtosis, Negentropy, Infomax, NaturalGradient]),
            ("cumulants", self.cumulants.is_some(), &[Jade]),
            ("lags", !self.lags.is_empty(), &[Sobi]),
            ("cumulant-argument", self.cumulant_argument.is_some(), &[CumulantMatrix]),
        ];
        if let Some((option, _, methods)) =
            takers.iter().find(|(_, given, methods)| *given && !methods.contains(&self.method))
        {
            let (method, methods) =
                (self.method(), Vec::from_iter(methods.iter().map(|method| method.name())).join(", "));
            return Err(wrong_call(format!(
                "the method {method} has no --{option}; leave it out, or choose one of {methods}"
            )));
        }
        let matrix = |path: &Option<PathBuf>| {
            path.as_ref().map(|path| Table::read(path, None, console).map(|table| table.matrix())).transpose()
        };
        let (contrast, how) = (self.contrast.unwrap_or_default(), self.orthogonalisation.unwrap_or_default());
        let defaults = Ica::new(match self.method {
            Fastica => Algorithm::FastIca(contrast, how),
            FasticaMl => Algorithm::FastIcaMl,
            Kurtosis => Algorithm::Kurtosis(how),
            Negentropy => Algorithm::Negentropy(contrast, how),
            Infomax => Algorithm::Infomax,
            NaturalGradient => Algorithm::NaturalGradient,
            Jade if matches!(self.cumulants, Some(Cumulants::Parallel)) => Algorithm::Jade(CumulantSet::Parallel),
            Jade => Algorithm::Jade(CumulantSet::Eigen),
            Fobi => Algorithm::Fobi(self.contrast.unwrap_or(Contrast::Cubic)),
            Sobi if self.lags.is_empty() => Algorithm::sobi(),
            Sobi => Algorithm::Sobi(self.lags.clone()),
            CumulantMatrix => Algorithm::CumulantMatrix(matrix(&self.cumulant_argument)?),
            Eigenmatrices => Algorithm::Eigenmatrices,
        });
        Ok(Ica {
            components: self.components,
            directions: self.directions,
            seed: self.seed,
            start: matrix(&self.start)?,
            max_iterations: self.max_iterations,
            tolerance: self.tolerance,
            step: self.step.unwrap_or(defaults.step),
            noise_covariance: matrix(&self.noise_covariance)?,
            parallel: !self.one_core,
            ..defaults
        })
    }
}
