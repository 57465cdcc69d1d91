//! Turns the chosen model into what the processor runs.

pub mod causal;
mod toeplitz;
