//! The live engine, block by block.

use std::sync::Mutex;

use numpy::{PyArray2, PyReadonlyArray2};
use pyo3::{exceptions::PyRuntimeError, prelude::*, types::PyDict};
use serde_json::json;
use unbraid::{Config, Event, SavedFilter, bleed::Bleed};

use crate::{
    filter::Filter,
    frames,
    interrupt::without_panic,
    separate::bleed_figures,
    settings::{Keywords, Settings},
    value_error,
};

/// The frames between two looks for Ctrl-C.
const PIECE_FRAMES: usize = 8192;

/// Frames of the sources, and what the user should be warned of.
type Output<'py> = (Bound<'py, PyArray2<f32>>, Vec<String>);

#[pyclass(frozen, module = "unbraid._native")]
pub struct Stream {
    config: Config,
    run: Mutex<Run>,
}

struct Run {
    stream: unbraid::Stream,
    bleed: Bleed,
    is_finished: bool,
}

#[pymethods]
impl Stream {
    #[new]
    fn new(inputs: usize, playback: usize, rate: u32, keywords: Bound<PyDict>) -> PyResult<Self> {
        let (py, keywords) = (keywords.py(), Keywords(keywords));
        let Settings { config, setup, amount_db } = Settings::take(&keywords, inputs, playback, rate)?;
        keywords.finish()?;
        let stream = py.detach(|| without_panic(|| unbraid::Stream::with(&config, setup)))?.map_err(value_error)?;
        let (config, bleed) = (stream.config().clone(), Bleed::new(&config, amount_db));
        Ok(Self { config, run: Mutex::new(Run { stream, bleed, is_finished: false }) })
    }

    #[getter]
    fn delay_frames(&self) -> usize {
        self.config.delay_frames()
    }

    #[getter]
    fn sources(&self) -> usize {
        self.config.sources
    }

    /// Gives the frames that are ready, aligned with the input: at first fewer than it takes.
    fn process<'py>(&self, py: Python<'py>, block: PyReadonlyArray2<f32>) -> PyResult<Output<'py>> {
        let (mut sources, mut warnings) = (Vec::new(), Vec::new());
        for piece in block.as_slice()?.chunks(PIECE_FRAMES * self.config.inputs()) {
            py.check_signals()?;
            warnings.extend(self.with(py, |run| run.advance(Some(piece), &mut sources))??);
        }
        Ok((frames(py, sources, self.config.sources)?, warnings))
    }

    fn finish<'py>(&self, py: Python<'py>) -> PyResult<Output<'py>> {
        let mut sources = Vec::new();
        let warnings = self.with(py, |run| run.advance(None, &mut sources))??;
        Ok((frames(py, sources, self.config.sources)?, warnings))
    }

    fn filter(&self, py: Python) -> PyResult<Filter> {
        self.with(py, |run| Filter(SavedFilter::new(&self.config, run.stream.filter())))
    }

    fn status(&self, py: Python) -> PyResult<String> {
        self.with(py, |run| serde_json::to_string(&run.stream.status()))?.map_err(value_error)
    }

    fn bleed(&self, py: Python) -> PyResult<String> {
        self.with(py, |run| bleed_figures(&run.bleed.tracks()).to_string())
    }

    fn take_turns(&self, py: Python) -> PyResult<String> {
        self.with(py, |run| json!(run.stream.take_turns()).to_string())
    }
}

impl Stream {
    /// Other Python threads go on meanwhile.
    fn with<T: Send>(&self, py: Python, work: impl FnOnce(&mut Run) -> T + Send) -> PyResult<T> {
        let done = py.detach(|| without_panic(|| self.run.lock().ok().map(|mut run| work(&mut run))))?;
        done.ok_or_else(|| PyRuntimeError::new_err("this stream has failed; make a new one"))
    }
}

impl Run {
    /// Takes the next frames, or the end, and returns any warnings.
    fn advance(&mut self, block: Option<&[f32]>, sources: &mut Vec<f32>) -> PyResult<Vec<String>> {
        if self.is_finished {
            return Err(value_error("this stream has finished; to go on, make a new one from its filter"));
        }
        self.is_finished = block.is_none();
        let start = sources.len();
        match block {
            Some(block) => self.stream.process_aligned(block, sources),
            None => self.stream.finish(sources),
        }
        self.bleed.process(&self.stream.config().microphones(block.unwrap_or_default()), &mut sources[start..]);
        let is_told = |event: &&Event| event.is_warning() || matches!(event, Event::MoreTalkers { .. });
        Ok(self.stream.take_events().iter().filter(is_told).map(ToString::to_string).collect())
    }
}
