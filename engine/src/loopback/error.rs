//! Why a test has no result.

use super::LONGEST_ROUND_TRIP_S;
use crate::pipeline::SetupError;

/// Why a test has no result.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LoopError {
    /// No input carried the probe.
    #[error("nothing came back within {LONGEST_ROUND_TRIP_S} s")]
    NothingCameBack,
    /// The probe came back, but never for a tenth of a second without a break.
    #[error("the probe came back, but too broken to be measured")]
    Unsteady,
    /// [`Settings::separate`](super::Settings::separate) was asked for on a loop of one channel.
    #[error("a mixture needs two outputs that reach two inputs")]
    OneChannel,
    /// [`Analyser::advance`](super::Analyser::advance) was not called for ten seconds.
    #[error("the analysis fell behind the audio")]
    FellBehind,
    /// [`Analyser::finish`](super::Analyser::finish) was called before anything had been measured.
    #[error("the test was ended before it had measured anything")]
    Unfinished,
    /// The engine could not be started on the mixture.
    #[error(transparent)]
    Engine(#[from] SetupError),
}
