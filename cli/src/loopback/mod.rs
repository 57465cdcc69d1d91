//! A loopback test on devices, and how its result is shown.

mod limits;
mod outcome;
mod page;
mod session;

pub use limits::{Limits, number};
pub use session::{End, run};
