//! `unbraid separate`: the best result for a finished recording.

use std::{io, time::Instant};

use anyhow::Result;
use indicatif::ProgressBar;
use serde::Serialize;
use unbraid::{
    Config, Filter,
    take::{self, Findings, Outcome, Stage, Take},
};

use crate::{
    audio::{About, Keep, Origin, Output, Stored},
    console::Console,
    exit,
    file_options::FileOptions,
    folders,
    names::Names,
    options::EngineOptions,
    report::Comparison,
    saved::FilterOptions,
    written::Written,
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
    /// Take the files as starting together and sharing a clock, whatever their sound suggests
    #[arg(long)]
    in_step: bool,
    /// Leave a late echo of one track in another, as from a guest without headphones
    #[arg(long)]
    keep_echo: bool,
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
    crate::heap::keep_small();
    args.engine.check_for_files()?;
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
    let Args { files, engine, filters, .. } = &args;
    let _folder = files.make_folder()?;
    let filters = filters.open(engine, files.writing.force, &files.inputs)?;
    let report = files.report.open(files.writing.force, &files.inputs)?;
    let turns_file = files.turns.open(files.writing.force, &files.inputs)?;
    let inputs = files.open(engine, console)?;
    let rate = inputs.iter().map(|input| input.spec.rate).max().expect("an input is required");
    // What the headers already rule out is refused before any input is decoded.
    let channels = engine.picked(inputs.iter().map(|input| input.spec.channels).sum())?;
    // A filter is causal, so one that is to be saved is bound by the latency.
    let settings = if filters.wants_last_filter() { EngineOptions::config } else { EngineOptions::offline_config };
    settings(engine, channels.len(), rate)?;
    files.check_output()?;

    let mut options = take::Options::default();
    (options.in_step, options.keep_echo) = (args.in_step, args.keep_echo);
    (options.span, options.amount_db) = (files.span.times(), files.amount);
    (options.filter, options.frozen) = (filters.setup().filter, args.filters.freeze);
    options.wants_filter = filters.wants_last_filter();
    options.scratch = Some(files.scratch());
    options.proceed = Some(&exit::unless_interrupted);

    let abouts: Vec<_> = inputs.iter().map(|input| input.about.clone()).collect();
    let stored = inputs.into_iter().map(|input| {
        let (name, spec) = (input.name.clone(), input.spec);
        Ok(take::Input::new(name, Stored::new(input, &files.scratch(), console)?, spec.channels, spec.rate))
    });
    let is_all = engine.channels.is_empty() && engine.playback.is_empty();
    let take = Take::new(stored.collect::<Result<_>>()?, if is_all { &[] } else { &channels })?;
    let config = filters.adopt(settings(engine, take.channels(), rate)?, console)?;
    let picked: Vec<_> = take.microphones().iter().map(|microphone| (microphone.input, microphone.channel)).collect();
    let names = files.names(&abouts.iter().collect::<Vec<_>>(), &picked, &config)?;

    let mut destination = Destination {
        files,
        config: &config,
        names: &names,
        abouts: &abouts,
        console,
        comparison: report.as_ref().map(|_| Comparison::new(&config)),
        output: None,
        bar: None,
        failure: None,
    };
    let outcome = take.separate(&config, &options, &mut destination);
    let Destination { output, bar, comparison, failure, .. } = destination;
    drop(bar);
    let Outcome { mut findings, summary, turns, bleed, .. } =
        outcome.map_err(|error| failure.unwrap_or(error.into()))?;
    let paths = output.expect("a run that ends has begun").finish()?;

    summary.notes.iter().for_each(|note| console.note(note));
    let frames = findings.frames as u64;
    let written = Written::new(&paths, &names, &config, frames, &summary, bleed, started);
    written.tell_of_echo(console);
    let changes_seconds: Vec<_> = summary.changes.iter().map(|&frame| frame as f64 / f64::from(rate)).collect();
    turns_file.map_or(Ok(()), |file| file.write(&turns, &names, rate, console))?;
    filters.save(&config, summary.filter.unwrap_or(Filter::pass_through(config.sources, config.channels)), console)?;
    if let Some((report, mut comparison)) = report.zip(comparison) {
        changes_seconds.iter().for_each(|&seconds| comparison.mark(seconds, "the mixing changed"));
        let mut page =
            written.page("separate", &files.inputs, &[&findings.notes[..], &summary.notes].concat(), &comparison)?;
        page.timeline(&turns, &names, &config, frames);
        report.write(page, console)?;
    }
    // Messages quote a file's name, and JSON does not.
    for placement in &mut findings.inputs {
        let bare = placement.input.strip_prefix('\'').and_then(|name| name.strip_suffix('\''));
        placement.input = bare.unwrap_or(&placement.input).into();
    }
    console.summary(&Figures { written: &written, changes_seconds, findings }, &written)
}

struct Destination<'a> {
    files: &'a FileOptions,
    config: &'a Config,
    names: &'a Names,
    abouts: &'a [About],
    console: &'a Console,
    comparison: Option<Comparison>,
    /// It is made once the time of its first frame is known.
    output: Option<Output>,
    bar: Option<(Stage, ProgressBar)>,
    /// Why the output failed, with the causes that an `io::Error` cannot carry.
    failure: Option<anyhow::Error>,
}

impl Destination<'_> {
    fn unless_failed<T>(&mut self, result: Result<T>) -> io::Result<T> {
        result.map_err(|error| {
            self.failure = Some(error);
            io::ErrorKind::Other.into()
        })
    }
}

impl take::Destination for Destination<'_> {
    fn begin(&mut self, findings: &Findings) -> io::Result<()> {
        self.bar = None;
        findings.notes.iter().for_each(|note| self.console.note(note));
        findings.faults.iter().for_each(|fault| self.console.warn(fault));
        let offsets = findings.inputs.iter().map(|input| findings.from_seconds - input.start_seconds);
        let origin = Origin::among(self.abouts.iter().zip(offsets));
        self.output =
            Some(self.unless_failed(self.files.create(self.config, self.names, origin, Keep::WhenFinished))?);
        Ok(())
    }

    fn write(&mut self, microphones: &[f32], sources: &[f32]) -> io::Result<()> {
        self.comparison.iter_mut().for_each(|comparison| comparison.push(microphones, sources));
        let written = self.output.as_mut().expect("a run begins before it writes").write(sources);
        self.unless_failed(written)
    }

    fn progress(&mut self, stage: Stage, done: Option<f64>) -> io::Result<()> {
        self.bar.take_if(|(shown, _)| *shown != stage);
        let new = || (stage, self.console.progress(&stage.to_string(), done.map(|_| STEPS)));
        let (_, bar) = self.bar.get_or_insert_with(new);
        done.map_or_else(|| bar.tick(), |done| bar.set_position((done * STEPS as f64) as u64));
        exit::unless_interrupted()
    }
}
