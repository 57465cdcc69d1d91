//! The real-time code that applies a filter.
//!
//! ```text
//! microphones ─► guard ─► cleaner ─► convolver ─► Wiener stage ─► limiter ─► ducker ─► tracks
//!                                                                    └─► activity
//! ```

mod activity;
pub(crate) mod cleaner;
mod convolver;
mod ducker;
mod follower;
pub(crate) mod fractional;
mod guard;
mod layout;
#[cfg(test)]
mod tests;
mod turns;
mod unmixer;
pub(crate) mod wiener;

pub use ducker::Ducker;
pub use follower::Processor;
pub(crate) use follower::Slot;
pub(crate) use guard::flush_denormals;
pub use guard::{Limiter, sanitize};
pub use layout::{FilterError, Layout, Prepared};
pub use turns::{Turn, TurnFinder};
pub use unmixer::Unmixer;
