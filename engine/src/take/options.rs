//! What is done around the separation.

use std::{env, io, path::PathBuf};

use super::{Span, Spool, TakeError};
use crate::{config::Config, model::Filter};

/// Is asked, often and from any thread, whether a run may go on. An error ends the run, and is its result.
pub type Proceed<'a> = &'a (dyn Fn() -> io::Result<()> + Sync);

/// The options of [`Take::separate`](super::Take::separate). Start from the default and change what you need.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Options<'a> {
    /// Whether the inputs are taken as starting together and sharing a clock, whatever their sound suggests.
    pub in_step: bool,
    /// Whether a late echo of one track in another is left there. It always is with a frozen filter or playback.
    pub keep_echo: bool,
    /// The part of the take that is given.
    pub span: Span,
    /// No bleed is lowered by more than this, in dB.
    pub amount_db: Option<f64>,
    /// A saved filter, whose settings [`SavedFilter::adopt`](crate::SavedFilter::adopt) gives. The tracks come in its
    /// order, and it is used as it is if nothing better is learnt.
    pub filter: Option<Filter>,
    /// Whether that filter is used as it is, and nothing is learnt.
    pub frozen: bool,
    /// Whether to fit [`Summary::filter`](crate::offline::Summary::filter).
    pub wants_filter: bool,
    /// The folder for working copies, which can be as large as the output. By default it is the system's.
    pub scratch: Option<PathBuf>,
    /// A way to stop the run.
    pub proceed: Option<Proceed<'a>>,
}

impl Options<'_> {
    pub(super) fn validate(&self, config: &Config) -> Result<(), TakeError> {
        self.span.check()?;
        // A filter is causal, so one that is to be saved is bound by the latency.
        Ok(if self.wants_filter { config.validate() } else { config.validate_offline() }?)
    }

    pub(super) fn spool(&self, channels: usize) -> io::Result<Spool> {
        Spool::new(channels, &self.scratch())
    }

    pub(super) fn scratch(&self) -> PathBuf {
        self.scratch.clone().unwrap_or_else(env::temp_dir)
    }
}
