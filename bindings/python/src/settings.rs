//! The keyword arguments of `separate` and `Stream`.

use std::{fmt::Display, str::FromStr};

use pyo3::{
    exceptions::PyTypeError,
    prelude::*,
    types::{PyDict, PyString},
};
use unbraid::{Config, Geometry, Setup};

use crate::{filter::Filter, value_error};

/// Keyword arguments, each of which is to be taken once. `None` stands for one that is left out.
pub struct Keywords<'py>(pub Bound<'py, PyDict>);

impl<'py> Keywords<'py> {
    pub fn take<T: FromPyObjectOwned<'py>>(&self, name: &str) -> PyResult<Option<T>> {
        let value = self.0.call_method1("pop", (name, self.0.py().None()))?;
        value.extract::<Option<T>>().map_err(|error| {
            let (py, error): (_, PyErr) = (value.py(), error.into());
            let message = format!("{name} cannot be {value:?}: {}", error.value(py));
            if error.is_instance_of::<PyTypeError>(py) { PyTypeError::new_err(message) } else { value_error(message) }
        })
    }

    pub fn flag(&self, name: &str) -> PyResult<bool> {
        Ok(self.take(name)?.unwrap_or(false))
    }

    pub fn choice<T: FromStr<Err: Display>>(&self, name: &str) -> PyResult<Option<T>> {
        self.take::<String>(name)?.map(|text| text.parse().map_err(value_error)).transpose()
    }

    /// Refuses those that were not taken.
    pub fn finish(self) -> PyResult<()> {
        match self.0.iter().next() {
            Some((name, _)) => Err(PyTypeError::new_err(format!("there is no option {name:?}; help() lists them"))),
            None => Ok(()),
        }
    }
}

pub struct Settings {
    pub config: Config,
    pub setup: Setup,
    pub amount_db: Option<f64>,
}

impl Settings {
    /// For frames of `inputs` samples, of which the last `playback` are no microphones.
    pub fn take(keywords: &Keywords, inputs: usize, playback: usize, rate: u32) -> PyResult<Self> {
        let (sources, latency_ms) = (keywords.take("sources")?, keywords.take("latency")?);
        let defaults = Config::new(inputs.saturating_sub(playback), rate);
        let asked = Config {
            sources: sources.unwrap_or(defaults.sources),
            latency_ms: latency_ms.unwrap_or(defaults.latency_ms),
            method: keywords.choice("method")?.unwrap_or_default(),
            contrast: keywords.choice("contrast")?,
            orthogonalisation: keywords.choice("orthogonalisation")?,
            step: keywords.take("step")?,
            step_decay: keywords.take("step_decay")?,
            duck: keywords.flag("duck")?,
            linear: keywords.flag("linear")?,
            dereverb: keywords.flag("dereverb")?,
            playback,
            geometry: geometry(keywords)?,
            towards_deg: keywords.take("towards")?,
            ..defaults
        };
        asked.validate_offline().map_err(value_error)?;

        let saved = keywords.take::<Py<Filter>>("filter")?;
        let saved = saved.as_ref().map(|filter| &filter.get().0);
        let refusal = |why: &dyn Display| value_error(format!("cannot use the filter: {why}"));
        let config = saved.map_or(Ok(asked.clone()), |saved| saved.adopt(&asked)).map_err(|error| refusal(&error))?;
        let (frozen, amount_db) = (keywords.flag("freeze")?, keywords.take::<f64>("amount")?);
        if sources.is_some() && config.sources != asked.sources {
            Err(refusal(&format!("it gives {} sources; leave out sources", config.sources)))
        } else if latency_ms.is_some() && config.delay_frames() != asked.delay_frames() {
            Err(refusal(&format!("it has a latency of {:.1} ms; leave out latency", config.latency_ms)))
        } else if frozen && saved.is_none() {
            Err(value_error("freeze keeps a filter as it is, so it needs one; give filter too"))
        } else if frozen && config.towards_deg.is_some() {
            Err(value_error("a frozen filter keeps its order of tracks; leave out towards or freeze"))
        } else if let Some(db) = amount_db.filter(|db| db.is_nan() || *db < 0.0) {
            Err(value_error(format!("amount is how many dB the bleed may fall, 0 or more, not {db}")))
        } else {
            let setup = Setup { filter: saved.map(|saved| saved.filter.clone()), frozen, ..Setup::default() };
            Ok(Self { config, setup, amount_db })
        }
    }
}

/// The name of an array, or the positions of its microphones.
fn geometry(keywords: &Keywords) -> PyResult<Option<Geometry>> {
    let given = match keywords.0.get_item("geometry")?.is_some_and(|value| value.is_instance_of::<PyString>()) {
        true => keywords.take::<String>("geometry")?.map(|name| Geometry::named(&name)),
        false => keywords.take("geometry")?.map(Geometry::new),
    };
    given.transpose().map_err(value_error)
}
