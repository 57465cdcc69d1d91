//! Each estimator proposes a model from the statistics. None knows of another, or of the order of the outputs.

pub mod batch;
pub mod block_variance;
pub mod gains;
pub mod online;
