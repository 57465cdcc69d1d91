//! Independent component analysis of finished data, of any kind.
//!
//! Data is a matrix of `f32` or `f64` with **a row per sample and a column per channel**. The model is x = A s + mean,
//! with independent sources s. Section and equation numbers are those of H. Ploner-Bernard, *Adaptive Blind Source
//! Separation in Multi-Channel Systems* (2004).
//!
//! ```
//! use unbraid::batch::{Ica, performance_index};
//! use unbraid::nalgebra::DMatrix;
//!
//! let wave = |t: usize, k| if k == 0 { (t as f64 * 0.11).sin() } else { (t as f64 * 0.037).fract() - 0.5 };
//! let mixing = DMatrix::from_row_slice(2, 2, &[1.0, 0.6, 0.5, 1.0]);
//! let data = DMatrix::from_fn(5000, 2, wave) * mixing.transpose();
//!
//! let fit = Ica::default().fit(&data)?;
//! assert!(fit.converged && fit.indistinct.is_empty());
//! assert!(performance_index(&(&fit.unmixing * mixing)) < 0.02);
//! let sources = fit.transform(&data)?;
//! assert!((fit.inverse_transform(&sources)? - data).amax() < 1e-9);
//! # Ok::<(), unbraid::batch::IcaError>(())
//! ```
//!
//! Choose another [`Algorithm`], or change any other field of [`Ica`]:
//!
//! ```
//! use unbraid::batch::{Algorithm, CumulantSet, Ica};
//!
//! let ica = Ica { components: Some(8), seed: 7, ..Ica::new(Algorithm::Jade(CumulantSet::Eigen)) };
//! ```

mod algorithm;
pub(crate) mod ambiguity;
mod anderson;
pub(crate) mod contrast;
mod data;
mod error;
mod ica;
pub(crate) mod iterate;
mod jacobi;
mod measures;
mod named;
pub(crate) mod sphering;
mod tensor;
pub(crate) mod update;

pub use algorithm::{Algorithm, CumulantSet};
pub use ambiguity::{Cause, Indistinct};
pub use data::Data;
pub use error::{IcaError, MAX_CHANNELS, MAX_TENSOR_COMPONENTS};
pub use ica::{Fit, Ica};
pub use measures::{
    kurtosis, log_likelihood, mutual_information, mutual_information_removed, negentropy_by_contrast,
    negentropy_by_cumulants, performance_index,
};
pub use named::{METHODS, Variants};
pub use sphering::Sphering;

pub use crate::numerics::kernels::Real;
