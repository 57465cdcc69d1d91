//! The inputs and the output of `stream` and `separate`.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};
use unbraid::Config;

use crate::{
    audio::{About, Input, Keep, Labels, NewFolders, Origin, Output, OutputOptions, Raw, Spec, check_free, is_dash},
    console::{Console, quoted},
    exit::wrong_call,
    names::{Names, NamesOption},
    options::EngineOptions,
    parts,
    report::ReportOption,
    span::Span,
    turns::TurnsOption,
};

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

    /// Makes the output's folder ahead of the work, so that a report or any other file may be bound for it.
    pub fn make_folder(&self) -> Result<Option<NewFolders>> {
        Output::is_folder(&self.output).then(|| NewFolders::create(&self.output)).transpose()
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
        let labels = Labels { names, ..Labels::default() };
        Output::check(&self.output, &labels, spec, self.writing, &self.inputs)?;
        Ok(labels.names)
    }

    pub fn create(&self, config: &Config, names: &Names, origin: Origin, keep: Keep) -> Result<Output> {
        let spec = Spec { channels: config.sources, rate: config.rate };
        let labels = Labels { names: names.clone(), origin, ..Labels::default() };
        Output::create(&self.output, &labels, spec, self.writing, keep, &self.inputs)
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
