//! Decides: which proposal is used, whether the mixing changed, and which output each source has.

pub mod aim;
pub mod bands;
pub mod change;
pub mod company;
pub mod count;
pub mod faults;
pub mod gains;
pub mod independence;
pub mod leader;
pub mod mixing;
pub mod moves;
pub mod permutation;
pub mod place;
pub mod race;
pub mod rival;
pub mod speech;
pub mod tracker;
pub mod tracks;
