//! The settings of [`Ica`], as options.

use std::path::PathBuf;

use anyhow::Result;
use clap::{
    ValueEnum,
    builder::{PossibleValue, PossibleValuesParser},
};
use unbraid::{
    Contrast, Orthogonalisation,
    batch::{CumulantSet, Ica, IcaError, METHODS, Variants},
};

use crate::{console::Console, exit::wrong_call, options::named, table::Table};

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
    #[arg(value_parser = PossibleValuesParser::new(METHODS.iter().map(|&(name, about)| PossibleValue::new(name).help(about))))]
    method: String,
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
        self.method.to_ascii_lowercase()
    }

    /// The tables that the options name.
    pub fn files(&self) -> impl Iterator<Item = PathBuf> {
        [&self.cumulant_argument, &self.noise_covariance, &self.start].into_iter().flatten().cloned()
    }

    /// Reads the matrices, and refuses an option that the method has no use for.
    pub fn ica(&self, console: &Console) -> Result<Ica> {
        let matrix = |path: &Option<PathBuf>| {
            path.as_ref().map(|path| Table::read(path, None, console).map(|table| table.matrix())).transpose()
        };
        let mut variants = Variants::default();
        (variants.contrast, variants.orthogonalisation) = (self.contrast, self.orthogonalisation);
        (variants.directions, variants.step) = (self.directions, self.step);
        variants.cumulants = self.cumulants.map(|set| match set {
            Cumulants::Eigen => CumulantSet::Eigen,
            Cumulants::Parallel => CumulantSet::Parallel,
        });
        variants.lags = Some(self.lags.clone()).filter(|lags| !lags.is_empty());
        variants.cumulant_argument = matrix(&self.cumulant_argument)?;
        let defaults = Ica::named(&self.method, variants).map_err(|error| match error {
            IcaError::Inapplicable { .. } => wrong_call(error.to_string().replacen("has no ", "has no --", 1)),
            _ => wrong_call(error),
        })?;
        Ok(Ica {
            components: self.components,
            seed: self.seed,
            start: matrix(&self.start)?,
            max_iterations: self.max_iterations,
            tolerance: self.tolerance,
            noise_covariance: matrix(&self.noise_covariance)?,
            parallel: !self.one_core,
            ..defaults
        })
    }
}
