//! Each estimator proposes a model from the statistics. None knows of another, or of the order of the outputs.

pub mod align;
pub mod attribution;
pub mod batch;
pub mod blind;
pub mod block_variance;
pub mod direction;
pub mod expectation;
pub mod gains;
pub mod iva;
pub mod mixture;
pub mod natural_gradient;
pub mod online;
mod projection;
