//! The real-time code that applies a filter.
//!
//! ```text
//! microphones ─► guard ─► convolver ─► Wiener stage ─► limiter ─► ducker ─► tracks
//! ```

mod activity;
mod convolver;
mod guard;
mod layout;
#[cfg(test)]
mod tests;
mod unmixer;
mod wiener;

pub(crate) use activity::Activity;
pub use activity::Ducker;
pub(crate) use guard::flush_denormals;
pub use guard::{Limiter, sanitize};
pub use layout::{FilterError, Layout, Prepared};
pub use unmixer::Unmixer;
