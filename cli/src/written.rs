//! What `stream` and `separate` say of a run that has ended: as text, as JSON and as a page.

use std::{
    fmt,
    path::{Path, PathBuf},
    time::Instant,
};

use anyhow::Result;
use serde::Serialize;
use unbraid::{Config, EchoStatus, Model, bleed::TrackBleed, offline::Summary};

use crate::{
    audio::name_or,
    bleed::{self, TrackFigures},
    console::{Console, plain},
    directions::{self, Sources},
    names::Names,
    report::{Comparison, Page},
};

/// A drift under this, in ppm, is not worth a word.
const NOTABLE_DRIFT_PPM: f64 = 5.0;

#[derive(Serialize)]
pub struct Written {
    outputs: Vec<String>,
    rate: u32,
    channels: usize,
    sources: Sources,
    frames: u64,
    seconds: f64,
    method: &'static str,
    model: Model,
    times_real_time: f64,
    tracks: Vec<TrackFigures>,
    playback_echo: Option<EchoStatus>,
    dereverberated: bool,
    #[serde(skip)]
    bleed: Vec<TrackBleed>,
    #[serde(skip)]
    names: Names,
}

impl Written {
    pub fn new(
        paths: &[PathBuf],
        names: &Names,
        config: &Config,
        frames: u64,
        summary: &Summary,
        bleed: Vec<TrackBleed>,
        started: Instant,
    ) -> Self {
        let seconds = frames as f64 / f64::from(config.rate);
        Self {
            outputs: paths.iter().map(|path| path.to_string_lossy().into()).collect(),
            rate: config.rate,
            channels: config.channels,
            sources: Sources { count: config.sources, directions: summary.directions.clone() },
            frames,
            seconds,
            method: config.method.name(),
            model: summary.model,
            times_real_time: seconds / started.elapsed().as_secs_f64(),
            tracks: bleed::figures(&bleed, names),
            playback_echo: summary.echo,
            dereverberated: summary.dereverberated,
            bleed,
            names: names.clone(),
        }
    }

    pub fn tell_of_echo(&self, console: &Console) {
        if let Some(EchoStatus { delay_ms, drift_ppm, .. }) = self.playback_echo {
            let drift = (drift_ppm.abs() >= NOTABLE_DRIFT_PPM).then(|| format!(" and drifted by {drift_ppm:+.0} ppm"));
            let drift = drift.unwrap_or_default();
            console.status(format!("Took out the echo of the playback, which came {delay_ms:.0} ms late{drift}"));
        }
    }

    /// The report of `command` on `inputs`.
    pub fn page(&self, command: &str, inputs: &[PathBuf], notes: &[String], comparison: &Comparison) -> Result<Page> {
        let name = |path: &PathBuf| plain(&path.file_name().unwrap_or_default().to_string_lossy());
        let mut page =
            Page::new(format!("unbraid {command}: {}", inputs.iter().map(name).collect::<Vec<_>>().join(", ")));
        page.facts([
            ("Microphones", self.channels.to_string()),
            ("Sources", self.sources.count.to_string()),
            ("Length", format!("{:.1} s", self.seconds)),
            ("Rate", format!("{} Hz", self.rate)),
            ("Method", self.method.into()),
            ("Model", self.model.to_string()),
            ("Speed", format!("{:.1}× real time", self.times_real_time)),
        ]);
        for note in notes {
            page.text(format!("Note: {note}."));
        }
        page.tracks(comparison, &self.bleed, &self.names)?.directions(&self.sources.directions, &self.names);
        Ok(page)
    }
}

impl fmt::Display for Written {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { sources: Sources { count, directions }, seconds, model, times_real_time, .. } = self;
        let names: Vec<_> = self.outputs.iter().map(|name| name_or(Path::new(name), "stdout")).collect();
        let plural = if *count == 1 { "" } else { "s" };
        write!(f, "Wrote {count} source{plural} of {seconds:.1} s to {}", names.join(", "))?;
        write!(f, " (model: {model}; {times_real_time:.1}× real time)")?;
        let is_any_parted = self.bleed.iter().any(|track| track.levels.is_some());
        self.tracks.iter().filter(|_| is_any_parted).try_for_each(|track| write!(f, "\n  {track}"))?;
        let mut found = directions.iter().enumerate().filter_map(|(track, direction)| Some((track, (*direction)?)));
        found.try_for_each(|(track, at)| write!(f, "\n  {}: {}", self.names.label(track), directions::in_words(at)))
    }
}
