//! Turns audio into what the estimators need. Silence, gaps and outliers are dealt with here.

pub mod archive;
pub mod arrival;
pub mod bleed;
pub mod blocks;
pub mod cells;
pub mod dependence;
pub mod frames;
pub mod history;
pub mod isolation;
pub mod layout;
pub mod noise;
pub mod phase;
pub mod samples;
pub mod segments;
pub mod spectrogram;
