//! A saved filter.

use std::path::PathBuf;

use numpy::{IntoPyArray, PyArray3, PyArrayMethods};
use pyo3::{prelude::*, types::PyBytes};
use unbraid::SavedFilter;

use crate::value_error;

/// What a run has learnt, to start another from. It can be pickled.
///
/// `Filter(data)` takes the contents of a filter file, and `bytes(filter)` gives them.
#[pyclass(frozen, eq, module = "unbraid")]
#[derive(PartialEq)]
pub struct Filter(pub SavedFilter);

#[pymethods]
impl Filter {
    #[new]
    fn new(data: &[u8]) -> PyResult<Self> {
        SavedFilter::read(data).map(Self).map_err(|error| value_error(format!("cannot use the filter: {error}")))
    }

    /// Reads a file from `save`, or from the command's `--save-filter`.
    #[staticmethod]
    fn load(py: Python, path: PathBuf) -> PyResult<Self> {
        // Python's own errors name the file.
        py.import("io")?.call_method1("FileIO", (&path,))?.call_method0("close")?;
        let refusal = |error| value_error(format!("cannot use the filter '{}': {error}", path.display()));
        py.detach(|| SavedFilter::load(&path)).map(Self).map_err(refusal)
    }

    /// Writes a file for `load`, or for the command's `--filter`. It replaces any file of that name.
    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        Ok(py.detach(|| self.0.save(&path))?)
    }

    /// The linear part, as an array of (sources, microphones, taps) with the delay in it.
    fn impulse_responses<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray3<f32>>> {
        let fir = self.0.impulse_responses();
        let entries =
            (0..fir.sources() * fir.channels()).map(|at| fir.response(at / fir.channels(), at % fir.channels()));
        entries.collect::<Vec<_>>().concat().into_pyarray(py).reshape([fir.sources(), fir.channels(), fir.taps()])
    }

    /// The number of microphones.
    #[getter]
    fn channels(&self) -> usize {
        self.0.filter.channels()
    }

    /// The number of tracks.
    #[getter]
    fn sources(&self) -> usize {
        self.0.filter.sources()
    }

    /// The sample rate that it was learnt at, in Hz.
    #[getter]
    fn rate(&self) -> u32 {
        self.0.rate
    }

    /// The frames by which its output lags its input.
    #[getter]
    fn delay_frames(&self) -> usize {
        self.0.delay_frames
    }

    /// "fir" for a room, "gains" for a mixer, or "pass-through" if nothing was learnt.
    #[getter]
    fn model(&self) -> String {
        self.0.filter.model().to_string()
    }

    fn __bytes__<'py>(&self, py: Python<'py>) -> Bound<'py, PyBytes> {
        PyBytes::new(py, &self.0.to_bytes())
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyBytes>,) {
        (self.__bytes__(py),)
    }

    fn __repr__(&self) -> String {
        let (model, channels, sources, rate) = (self.model(), self.channels(), self.sources(), self.rate());
        format!("<unbraid.Filter: {model}, from {channels} microphones to {sources} sources at {rate} Hz>")
    }
}
