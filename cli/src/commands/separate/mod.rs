//! `unbraid separate`: the best result for a finished recording.

mod seeded;

use std::{io, time::Instant};

use anyhow::Result;
use indicatif::ProgressBar;
use serde::Serialize;
use unbraid::{
    ChannelFault, ChannelWatch, Config, Ducker, Filter, TurnFinder,
    bleed::Bleed,
    offline::{self, Recording, Sink},
};

use crate::{
    audio::{Keep, Output, Stored, for_each_block},
    console::Console,
    exit,
    file_options::{FileOptions, Written},
    folders,
    options::EngineOptions,
    report::Comparison,
    saved::FilterOptions,
    takes::{Findings, TakeOptions, Takes},
};

/// The steps of the progress bar.
const STEPS: u64 = 1000;

/// Give the best result for a finished recording, from its first second
///
/// Files from separate devices are first brought into step: to one rate, with their start offsets and clock drift
/// removed. A run that fails or is interrupted leaves nothing behind. A folder stands for its takes, and several
/// takes each get a folder of their own in the output.
#[derive(Clone, clap::Args)]
#[command(after_help = "Examples:
  unbraid separate take.wav -o voices.wav
  unbraid separate ann.wav bob.m4a -o clean/
  unbraid separate recordings/ -o clean/ --keep-names
  unbraid separate show.wav --from 12:00 --to 13:00 --names ann,bob -o trial/
  unbraid separate array.flac --channels 1,2,3,4 --sources 2 -o talkers/")]
pub struct Args {
    #[command(flatten)]
    files: FileOptions,
    #[command(flatten)]
    take: TakeOptions,
    #[command(flatten)]
    engine: EngineOptions,
    #[command(flatten)]
    filters: FilterOptions,
}

#[derive(Serialize)]
struct Figures<'a> {
    #[serde(flatten)]
    written: &'a Written,
    changes_seconds: Vec<f64>,
    #[serde(flatten)]
    findings: Findings,
}

pub fn run(args: Args, console: &Console) -> Result<()> {
    args.engine.check()?;
    args.files.span.check()?;
    folders::for_each_take(&args.files, console, |files, own_folder| {
        let mut args = Args { files, ..args.clone() };
        let Args { files, filters, .. } = &mut args;
        let extras =
            [&mut files.report.report, &mut files.turns.turns, &mut filters.save_filter, &mut filters.export_ir];
        for (path, folder) in extras.into_iter().flatten().zip(own_folder.iter().cycle()) {
            *path = folder.join(path.file_name().unwrap_or_default());
        }
        run_take(args, console)
    })
}

fn run_take(args: Args, console: &Console) -> Result<()> {
    let started = Instant::now();
    let Args { files, engine, take, filters } = &args;
    let filters = filters.open(engine, files.writing.force, &files.inputs)?;
    let report = files.report.open(files.writing.force, &files.inputs)?;
    let turns_file = files.turns.open(files.writing.force, &files.inputs)?;
    let inputs = files.open(console)?;
    let rate = inputs.iter().map(|input| input.spec.rate).max().expect("an input is required");
    // What the headers already rule out is refused before any input is decoded.
    let counts = inputs.iter().map(|input| input.spec.channels);
    let channels = engine.picked_across(counts)?.len();
    // A filter is causal, so one that is to be saved is bound by the latency.
    let settings = if filters.wants_last_filter() { EngineOptions::config } else { EngineOptions::offline_config };
    settings(engine, channels, rate)?;
    files.check_output()?;

    let scratch = files.scratch();
    let inputs: Vec<_> =
        inputs.into_iter().map(|input| Stored::new(input, &scratch, console)).collect::<Result<_>>()?;
    let picked = microphones(&inputs, engine, console)?;
    let config = filters.adopt(settings(engine, picked.len(), rate)?)?;
    let names = files.names(&inputs.iter().map(|input| &input.about).collect::<Vec<_>>(), &picked, &config)?;
    let take = TakeOptions { keep_echo: take.keep_echo || args.filters.freeze, ..*take };
    let (takes, findings) = Takes::new(inputs, picked, take, files.span, &scratch, console)?;
    let output = files.create(&config, &names, takes.origin(), Keep::WhenFinished)?;
    for fault in channel_faults(&takes, &config)? {
        console.warn(engine.renumbered(fault));
    }

    let bar = console.progress("Separating", Some(STEPS));
    let comparison = report.as_ref().map(|_| Comparison::new(&config));
    // The turns are found before the tracks are ducked, so that is done here and not in the engine.
    let (turns, ducker) =
        (TurnFinder::new(config.sources, rate), config.duck.then(|| Ducker::new(config.sources, rate)));
    let config = Config { duck: false, ..config };
    let mut sink = Destination {
        output,
        bar,
        takes: &takes,
        config: &config,
        frames: 0,
        turns,
        ducker,
        bleed: Bleed::new(&config, files.amount),
        comparison,
        failure: None,
    };
    let (setup, wants_filter) = (filters.setup(), filters.wants_last_filter());
    let summary = match &setup.filter {
        None => offline::separate(&config, &takes, &mut sink, wants_filter).map_err(Into::into),
        Some(filter) if setup.frozen => seeded::frozen(&config, filter, &takes, &mut sink),
        Some(filter) => seeded::refitted(&config, filter, &takes, &mut sink, wants_filter, &scratch),
    };
    let Destination { output, bar, turns, bleed, comparison, failure, .. } = sink;
    drop(bar);
    let summary = summary.map_err(|error| failure.unwrap_or(error))?;
    let paths = output.finish()?;

    summary.notes.iter().for_each(|note| console.note(note));
    let written = Written::new(&paths, &names, &config, takes.frames() as u64, summary.model, &bleed, started);
    let changes_seconds: Vec<_> = summary.changes.iter().map(|&frame| frame as f64 / f64::from(rate)).collect();
    let turns = turns.finish();
    turns_file.map_or(Ok(()), |file| file.write(&turns, &names, rate, console))?;
    filters.save(&config, summary.filter.unwrap_or(Filter::pass_through(config.sources, config.channels)), console)?;
    if let Some((report, mut comparison)) = report.zip(comparison) {
        changes_seconds.iter().for_each(|&seconds| comparison.mark(seconds, "the mixing changed"));
        let mut page =
            written.page("separate", &files.inputs, &[&findings.notes[..], &summary.notes].concat(), &comparison)?;
        page.timeline(&turns, &names, &config, takes.frames() as u64);
        report.write(page, console)?;
    }
    console.summary(&Figures { written: &written, changes_seconds, findings }, &written)
}

/// The input and the channel of each microphone.
fn microphones(inputs: &[Stored], engine: &EngineOptions, console: &Console) -> Result<Vec<(usize, usize)>> {
    let mut counts = Vec::new();
    for input in inputs {
        let is_one = inputs.len() > 1 && engine.channels.is_empty() && input.is_repeated_mono()?;
        if is_one {
            console.note(format!("the channels of {} are all the same, and count as one microphone", input.name));
        }
        counts.push(if is_one { 1 } else { input.spec.channels });
    }
    engine.picked_across(counts.into_iter())
}

fn channel_faults(takes: &Takes, config: &Config) -> io::Result<Vec<ChannelFault>> {
    let mut watch = ChannelWatch::new(config.channels, config.rate);
    let mut faults = Vec::new();
    for_each_block(takes, config.channels, |start, block| {
        if takes.all_cover(start, block.len() / config.channels) {
            faults.extend(watch.observe(block));
        }
        Ok(())
    })?;
    faults.extend(watch.finish());
    Ok(faults)
}

struct Destination<'a> {
    output: Output,
    bar: ProgressBar,
    takes: &'a Takes,
    config: &'a Config,
    /// The frames written so far.
    frames: usize,
    turns: TurnFinder,
    ducker: Option<Ducker>,
    bleed: Bleed,
    comparison: Option<Comparison>,
    /// Why a write failed, with the causes that an `io::Error` cannot carry.
    failure: Option<anyhow::Error>,
}

impl Sink for Destination<'_> {
    fn write(&mut self, interleaved: &[f32]) -> io::Result<()> {
        exit::unless_interrupted()?;
        let (frames, interleaved) = (interleaved.len() / self.config.sources, &mut interleaved.to_vec());
        self.turns.push(interleaved);
        self.ducker.iter_mut().for_each(|ducker| ducker.process(interleaved));
        let mut microphones = vec![0.0; frames * self.config.channels];
        self.takes.as_recorded().read(self.frames, &mut microphones)?;
        self.bleed.process(&microphones, interleaved);
        self.comparison.iter_mut().for_each(|comparison| comparison.push(&microphones, interleaved));
        self.frames += frames;
        self.failure = self.output.write(interleaved).err();
        if self.failure.is_some() { Err(io::ErrorKind::Other.into()) } else { Ok(()) }
    }

    fn progress(&mut self, done: f64) -> io::Result<()> {
        self.bar.set_position((done * STEPS as f64) as u64);
        exit::unless_interrupted()
    }
}
