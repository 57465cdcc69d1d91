//! Numerical building blocks that know nothing of audio devices or threads.

mod assignment;
mod convolution;
mod covariances;
mod fft;
pub(crate) mod hermitian;
pub(crate) mod kernels;
pub(crate) mod lanes;
mod matrices;
pub mod simd;
pub(crate) mod solo;
pub(crate) mod spectrum;
pub(crate) mod table;

pub use assignment::best_assignment;
pub(crate) use assignment::greatest;
pub use convolution::convolve;
pub(crate) use covariances::{Covariances, Precisions};
pub(crate) use matrices::{Matrices, TILE_BINS};
