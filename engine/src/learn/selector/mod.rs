//! Decides: which proposal is used, whether the mixing changed, and which output each source has.

pub mod change;
pub mod gains;
pub mod leader;
pub mod mixing;
pub mod permutation;
pub mod tracker;
