//! How a run begins.

use std::io;

use crate::{
    config::{Config, ConfigError},
    learn::Learner,
    model::{Filter, Prediction, max_fir_taps},
    processor::{FilterError, Layout},
};

/// What a run starts from, if not from nothing.
#[derive(Default)]
pub struct Setup {
    /// The filter in use from the first frame, with the run's delay. By default the microphones pass through.
    pub filter: Option<Filter>,
    /// Whether that filter is kept as it is.
    pub frozen: bool,
    /// A learner of your own, in place of that of [`Config::method`].
    pub learner: Option<Box<dyn Learner>>,
}

impl Setup {
    /// Checks the settings, and returns the run's layout and its first filter. Only the unmixing is left in `self`.
    ///
    /// A plain FIR makes the run linear, so that what is learnt next is of its kind. In a linear run, a filter with two
    /// stages gives up the second.
    pub(super) fn first_filter(&mut self, config: &Config) -> Result<(Layout, Prediction, Filter), SetupError> {
        let (prediction, unmixing) = self.filter.take().map(Filter::into_parts).unzip();
        let prediction = prediction.unwrap_or_default();
        self.filter = unmixing;
        let config = &Config { linear: config.linear || matches!(self.filter, Some(Filter::Fir(_))), ..config.clone() };
        config.validate()?;
        if !prediction.suits(config) {
            return Err(FilterError::Prediction.into());
        }
        if let Some(Filter::TwoStage(stages)) = &self.filter
            && config.linear
        {
            if stages.fir_delay_frames > config.delay_frames() {
                return Err(FilterError::Latency.into());
            }
            self.filter = Some(Filter::Fir(stages.linear(config.delay_frames())));
        }
        let filter = self.filter.clone().unwrap_or_else(|| Filter::pass_through(config.sources, config.channels));
        // A saved filter stays usable even if it was made under a larger budget than today's.
        let max_taps = if config.method.uses_firs() { max_fir_taps(config).max(filter.taps()) } else { 0 };
        Ok((Layout::with_max_taps(config, max_taps), prediction, filter))
    }
}

/// Why a run could not begin.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SetupError {
    /// The settings are outside the limits.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The first filter does not suit the settings.
    #[error(transparent)]
    Filter(#[from] FilterError),
    /// The system would not start a thread.
    #[error("could not start a thread: {0}")]
    Thread(io::Error),
}
