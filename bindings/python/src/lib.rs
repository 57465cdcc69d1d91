//! The native part of the Python package. `unbraid/` beside it has the arrays' checks, the docstrings and the types.

mod filter;
mod ica;
mod interrupt;
mod separate;
mod settings;
mod stream;

use std::fmt::Display;

use numpy::{IntoPyArray, PyArray2, PyArrayMethods};
use pyo3::{exceptions::PyValueError, prelude::*};

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("MOST_CHANNELS", *unbraid::CHANNELS.end())?;
    module.add("MOST_FEATURES", unbraid::batch::MAX_CHANNELS)?;
    module.add("METHODS", unbraid::batch::METHODS.iter().map(|(name, _)| *name).collect::<Vec<_>>())?;
    module.add_class::<filter::Filter>()?;
    module.add_class::<stream::Stream>()?;
    module.add_function(wrap_pyfunction!(separate::separate, module)?)?;
    module.add_function(wrap_pyfunction!(ica::project, module)?)?;
    module.add_function(wrap_pyfunction!(ica::fit, module)?)
}

fn value_error(error: impl Display) -> PyErr {
    PyValueError::new_err(error.to_string())
}

/// Interleaved samples as an array with a row per frame, without a copy.
fn frames(py: Python<'_>, interleaved: Vec<f32>, channels: usize) -> PyResult<Bound<'_, PyArray2<f32>>> {
    let shape = [interleaved.len() / channels, channels];
    interleaved.into_pyarray(py).reshape(shape)
}
