//! The inputs and the output of `stream` and `separate`.

use std::{
    env, fmt,
    path::{Path, PathBuf},
    time::Instant,
};

use anyhow::{Result, bail};
use serde::Serialize;
use unbraid::{Config, Direction, EchoStatus, bleed::TrackBleed};

use crate::{
    audio::{About, Input, Keep, Labels, Origin, Output, OutputOptions, Raw, Spec, check_free, is_dash},
    bleed::{self, TrackFigures},
    console::{Console, plain, quoted},
    directions::{self, Sources},
    exit::wrong_call,
    names::{Names, NamesOption},
    options::EngineOptions,
    parts,
    report::{Comparison, Page, ReportOption},
    span::Span,
    turns::TurnsOption,
};

/// What the files in a folder are called, before their number.
const STEM: &str = "source";

#[derive(Clone, Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct FileOptions {
    /// A file with a channel per microphone, a mono file for each, or - for stdin
    #[arg(value_name = "IN", required = true)]
    pub inputs: Vec<PathBuf>,
    /// A file with a channel per source (.wav, .flac, .caf, .raw), folder/ for a mono file each, or - for stdout
    #[arg(short, long, value_name = "OUT")]
    pub output: PathBuf,
    /// Read headerless PCM, as in s16le:16000:6
    #[arg(long, value_name = "PCM:RATE:CHANNELS")]
    pub raw: Option<Raw>,
    #[command(flatten)]
    pub span: Span,
    /// Lower the bleed by no more than this, to leave some of the room [default: as far as it goes]
    #[arg(long, value_name = "DB", allow_negative_numbers = true, value_parser = amount)]
    pub amount: Option<f64>,
    #[command(flatten)]
    pub names: NamesOption,
    /// Call each track what the recorder called its microphone, or else what its file is called
    #[arg(long, conflicts_with = "names")]
    pub keep_names: bool,
    #[command(flatten)]
    pub writing: OutputOptions,
    #[command(flatten)]
    pub report: ReportOption,
    #[command(flatten)]
    pub turns: TurnsOption,
}

impl FileOptions {
    /// Reads the header of every input, and joins the parts of a split take.
    pub fn open(&self, engine: &EngineOptions, console: &Console) -> Result<Vec<Input>> {
        self.span.check()?;
        if self.inputs.iter().filter(|path| is_dash(path)).count() > 1 {
            return Err(wrong_call("stdin can be only one of the inputs"));
        }
        let inputs: Vec<_> = self.inputs.iter().map(|path| Input::open(path, self.raw)).collect::<Result<_>>()?;
        let inputs = parts::join(inputs.into_iter().flatten().collect())?;
        for paths in
            inputs.iter().filter(|input| input.about.track == 0).map(Input::paths).filter(|paths| paths.len() > 1)
        {
            let later: Vec<_> = paths[1..].iter().map(quoted).collect();
            console.note(format!("{} goes on in {}, and they are read as one", quoted(paths[0]), later.join(", ")));
        }
        if let [Input { name, spec: Spec { channels: 1, .. }, .. }] = &inputs[..]
            && !engine.dereverb
            && engine.playback.is_empty()
        {
            bail!(
                "{name} is mono, and separation needs at least 2 microphones; \
                 give a file with a channel for each, or a mono file for each, or use --dereverb"
            );
        }
        Ok(inputs)
    }

    /// Fails early if the output is a file that [`Self::create`] would refuse.
    pub fn check_output(&self) -> Result<()> {
        let is_file = !is_dash(&self.output) && !Output::is_folder(&self.output);
        if is_file { check_free(&self.output, self.writing.force, &self.inputs) } else { Ok(()) }
    }

    /// What to call the tracks that come from the `picked` channels. Fails if their files could not be written.
    pub fn names(&self, inputs: &[&About], picked: &[(usize, usize)], config: &Config) -> Result<Names> {
        if self.keep_names && config.sources != config.channels {
            return Err(wrong_call("--keep-names needs a track for each microphone; with --sources, give --names"));
        }
        let names = if self.keep_names {
            names_of_microphones(inputs, &picked[..config.channels])
        } else {
            self.names.of(config.sources)?
        };
        let spec = Spec { channels: config.sources, rate: config.rate };
        Output::check(&self.output, &names.file_stems(STEM, config.sources), spec, self.writing, &self.inputs)?;
        Ok(names)
    }

    /// For inputs that are read side by side as they are: limits them to the span, and gives the output's labels.
    pub fn in_step(&self, inputs: &mut [Input], picked: &[(usize, usize)], config: &Config) -> Result<(Names, Origin)> {
        let longest = inputs.iter().try_fold(0, |longest, input| Some(input.claimed_frames?.max(longest)));
        longest.map(|frames| self.span.times().within(frames as usize, config.rate)).transpose()?;
        let span = self.span.times().frames(config.rate);
        inputs.iter_mut().for_each(|input| input.limit(span.start as u64..span.end as u64));
        let (inputs, offset_seconds) =
            (inputs.iter().map(|input| &input.about), span.start as f64 / f64::from(config.rate));
        let origin = Origin::among(inputs.clone().map(|about| (about, offset_seconds)));
        Ok((self.names(&inputs.collect::<Vec<_>>(), picked, config)?, origin))
    }

    pub fn create(&self, config: &Config, names: &Names, origin: Origin, keep: Keep) -> Result<Output> {
        let (spec, labels) =
            (Spec { channels: config.sources, rate: config.rate }, Labels { names: names.clone(), origin });
        Output::create_labelled(&self.output, STEM, &labels, spec, self.writing, keep, &self.inputs)
    }

    /// Where working copies go. They can be as large as the output, so its disk is the one that has room, while the
    /// system's temporary folder is often held in memory.
    pub fn scratch(&self) -> PathBuf {
        let is_stream =
            is_dash(&self.output) || self.output.exists() && !self.output.is_file() && !self.output.is_dir();
        match self.output.ancestors().find(|folder| folder.is_dir()) {
            _ if is_stream => env::temp_dir(),
            folder => folder.unwrap_or(Path::new(".")).into(),
        }
    }
}

/// The recorder's name for each `picked` channel of the inputs, or else its file's.
fn names_of_microphones(inputs: &[&About], picked: &[(usize, usize)]) -> Names {
    let name = |&(input, channel): &(usize, usize)| {
        let About { path, broadcast, .. } = inputs[input];
        let stem = if is_dash(path) { "stdin".into() } else { path.file_stem().unwrap_or_default().to_string_lossy() };
        let of_file = |other: usize| inputs[other].path == *path;
        let number = (0..input).filter(|&other| of_file(other)).map(|other| inputs[other].spec.channels).sum::<usize>()
            + channel
            + 1;
        let is_alone = picked.iter().filter(|other| of_file(other.0)).count() == 1;
        broadcast.track_name(channel).unwrap_or(if is_alone { stem.into() } else { format!("{stem}-{number}") })
    };
    Names::found(picked.iter().map(name))
}

fn amount(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|&db| db >= 0.0).ok_or("write how many dB the bleed may fall, as in 12; 0 leaves it all")
}

/// The figures that `stream` and `separate` share.
#[derive(Serialize)]
pub struct Written {
    outputs: Vec<String>,
    rate: u32,
    channels: usize,
    sources: Sources,
    frames: u64,
    seconds: f64,
    method: &'static str,
    model: String,
    times_real_time: f64,
    tracks: Vec<TrackFigures>,
    #[serde(skip)]
    bleed: Vec<TrackBleed>,
    #[serde(skip)]
    names: Names,
    #[serde(skip)]
    directions: Vec<Option<Direction>>,
}

impl Written {
    pub fn new(
        paths: &[PathBuf],
        names: &Names,
        config: &Config,
        frames: u64,
        model: impl ToString,
        bleed: Vec<TrackBleed>,
        started: Instant,
    ) -> Self {
        let seconds = frames as f64 / f64::from(config.rate);
        Self {
            outputs: paths.iter().map(|path| path.to_string_lossy().into()).collect(),
            rate: config.rate,
            channels: config.channels,
            sources: Sources::Count(config.sources),
            frames,
            seconds,
            method: config.method.name(),
            model: model.to_string(),
            times_real_time: seconds / started.elapsed().as_secs_f64(),
            tracks: bleed::figures(&bleed, names),
            bleed,
            names: names.clone(),
            directions: Vec::new(),
        }
    }

    /// With where each track's source is. Without a geometry there are no `directions`.
    pub fn located(self, directions: Vec<Option<Direction>>) -> Self {
        Self { sources: Sources::new(self.tracks.len(), &directions), directions, ..self }
    }

    /// The report of `command` on `inputs`.
    pub fn page(&self, command: &str, inputs: &[PathBuf], notes: &[String], comparison: &Comparison) -> Result<Page> {
        let name = |path: &PathBuf| plain(&path.file_name().unwrap_or_default().to_string_lossy());
        let mut page =
            Page::new(format!("unbraid {command}: {}", inputs.iter().map(name).collect::<Vec<_>>().join(", ")));
        page.facts([
            ("Microphones", self.channels.to_string()),
            ("Sources", self.tracks.len().to_string()),
            ("Length", format!("{:.1} s", self.seconds)),
            ("Rate", format!("{} Hz", self.rate)),
            ("Method", self.method.into()),
            ("Model", self.model.clone()),
            ("Speed", format!("{:.1}× real time", self.times_real_time)),
        ]);
        for note in notes {
            page.text(format!("Note: {note}."));
        }
        page.tracks(comparison, &self.bleed, &self.names)?.directions(&self.directions, &self.names);
        Ok(page)
    }
}

/// What was taken out of the microphones before they were separated.
#[derive(Default, Serialize)]
pub struct Cleaning {
    pub playback_echo: Option<EchoStatus>,
    pub dereverberated: bool,
}

impl Cleaning {
    pub fn tell(&self, console: &Console) {
        if let Some(EchoStatus { delay_ms, drift_ppm, .. }) = self.playback_echo {
            let drift =
                if drift_ppm.abs() < 5.0 { String::new() } else { format!(" and drifted by {drift_ppm:+.0} ppm") };
            console.status(format!("Took out the echo of the playback, which came {delay_ms:.0} ms late{drift}"));
        }
    }
}

impl fmt::Display for Written {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sources, Self { seconds, model, times_real_time, .. }) = (self.tracks.len(), self);
        let names: Vec<_> =
            self.outputs.iter().map(|name| if name == "-" { "stdout".into() } else { quoted(name) }).collect();
        let plural = if sources == 1 { "" } else { "s" };
        write!(f, "Wrote {sources} source{plural} of {seconds:.1} s to {}", names.join(", "))?;
        write!(f, " (model: {model}; {times_real_time:.1}× real time)")?;
        let is_any_parted = self.bleed.iter().any(|track| track.levels.is_some());
        self.tracks.iter().filter(|_| is_any_parted).try_for_each(|track| write!(f, "\n  {track}"))?;
        let mut found =
            self.directions.iter().enumerate().filter_map(|(track, direction)| Some((track, (*direction)?)));
        found.try_for_each(|(track, at)| write!(f, "\n  {}: {}", self.names.label(track), directions::in_words(at)))
    }
}
