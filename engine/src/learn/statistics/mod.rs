//! Turns audio into what the estimators need. Silence, gaps and outliers are dealt with here.

pub mod bleed;
pub mod cells;
pub mod dependence;
pub mod history;
pub mod phase;
pub mod samples;
pub mod segments;
