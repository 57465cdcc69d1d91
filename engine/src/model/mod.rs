//! What passes from the trainer to the processor, and what a saved filter holds.

pub(crate) mod budget;
mod filter;
mod fir;
mod prediction;
mod saved;
pub(crate) mod spatial;

pub use budget::{FULL_FIR_MS, max_fir_taps};
pub use filter::{Filter, Model, TwoStage};
pub use fir::Fir;
pub use prediction::Cleaned;
pub(crate) use prediction::{Delay, EchoPath, Prediction};
pub use saved::{LoadError, MismatchError, SavedFilter};
pub(crate) use spatial::Spatial;
