//! Numerical building blocks that know nothing of audio devices or threads.

mod aligned;
mod assignment;
mod convolution;
mod covariances;
mod fft;
pub(crate) mod hermitian;
pub(crate) mod kernels;
pub(crate) mod lanes;
mod matrices;
pub(crate) mod outers;
pub mod simd;
pub(crate) mod solo;
pub(crate) mod spectrum;
pub(crate) mod table;

pub use assignment::best_assignment;
pub(crate) use assignment::greatest;
pub use convolution::convolve;
pub(crate) use covariances::{Covariances, Precisions};
pub(crate) use matrices::Matrices;

/// In dry air at 20 °C, in metres per second.
pub(crate) const SPEED_OF_SOUND: f64 = 343.0;

/// Each two of `count` indices, the lesser first, in the order of the greater.
pub(crate) fn pairs(count: usize) -> impl Iterator<Item = (usize, usize)> + Clone {
    (0..count).flat_map(|second| (0..second).map(move |first| (first, second)))
}
