//! A finished recording.

use std::{io, sync::atomic::Ordering::Relaxed};

use numpy::{PyArray2, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::{prelude::*, types::PyDict};
use serde_json::{Value, json};
use unbraid::{
    SavedFilter,
    bleed::TrackBleed,
    offline::Interleaved,
    take::{Input, Options, Outcome, Span, Take, TakeError},
};

use crate::{
    filter::Filter,
    frames,
    interrupt::interruptible,
    settings::{Keywords, Settings},
    value_error,
};

/// Takes each device's name, samples and rate, and gives the sources, the filter, and all the rest as JSON.
#[pyfunction]
pub fn separate<'py>(
    devices: Vec<(String, PyReadonlyArray2<'py, f32>, u32)>,
    picked: Vec<usize>,
    playback: usize,
    keywords: Bound<'py, PyDict>,
) -> PyResult<(Bound<'py, PyArray2<f32>>, Option<Filter>, String)> {
    let (py, keywords, mut inputs) = (keywords.py(), Keywords(keywords), Vec::new());
    for (name, array, rate) in &devices {
        let recording = Interleaved { samples: array.as_slice()?, channels: array.shape()[1] };
        inputs.push(Input::new(name, recording, recording.channels, *rate));
    }
    let take = Take::new(inputs, &picked).map_err(exception)?;
    let Settings { config, setup, amount_db } = Settings::take(&keywords, take.channels(), playback, take.rate())?;
    let mut options = Options::default();
    (options.in_step, options.keep_echo) = (keywords.flag("in_step")?, keywords.flag("keep_echo")?);
    options.span = Span { from: keywords.take("start")?, to: keywords.take("end")? };
    (options.filter, options.frozen, options.amount_db) = (setup.filter, setup.frozen, amount_db);
    options.wants_filter = config.validate().is_ok();
    keywords.finish()?;

    let mut sources = Vec::new();
    let outcome = interruptible(py, |stop| {
        let proceed = || if stop.load(Relaxed) { Err(io::Error::other("interrupted")) } else { Ok(()) };
        let mut options: Options = options;
        options.proceed = Some(&proceed);
        take.separate(&config, &options, &mut sources)
    });
    let Outcome { findings, summary, turns, bleed, .. } = outcome?.map_err(exception)?;
    let figures = json!({
        "rate": config.rate,
        "model": summary.model,
        "turns": turns,
        "bleed": bleed_figures(&bleed),
        "directions": summary.directions,
        "changes": summary.changes,
        "inputs": findings.inputs,
        "echoes": findings.echoes,
        "notes": ([findings.notes, summary.notes].concat()),
        "warnings": findings.faults.iter().map(ToString::to_string).collect::<Vec<_>>(),
    });
    let filter = summary.filter.map(|filter| Filter(SavedFilter::new(&config, filter)));
    Ok((frames(py, sources, config.sources)?, filter, figures.to_string()))
}

pub fn bleed_figures(tracks: &[TrackBleed]) -> Value {
    let figures = |TrackBleed { microphone, levels, .. }: &TrackBleed| {
        json!([microphone, levels.map(|levels| levels.before_db), levels.map(|levels| levels.after_db)])
    };
    tracks.iter().map(figures).collect()
}

fn exception(error: TakeError) -> PyErr {
    match error {
        TakeError::Io(error) => error.into(),
        error => value_error(error),
    }
}
