//! `unbraid stream`: the live engine on a file or a pipe.

mod microphones;

use std::time::Instant;

use anyhow::{Result, bail};
use serde::Serialize;
use unbraid::{Config, Event, Model, Stream, bleed::Bleed, offline::Summary};

use self::microphones::Microphones;
use crate::{
    audio::Keep, console::Console, exit, file_options::FileOptions, options::EngineOptions, report::Comparison,
    saved::FilterOptions, written::Written,
};

/// How often `--status-json` writes, per second of audio.
const STATUSES_PER_SECOND: u64 = 10;

/// Run the live engine on a file or a pipe: causal, in constant memory
///
/// The output is what `live` would have given, with the delay taken out: the microphones pass through until a filter
/// is shown to help. For a finished recording, `separate` does better.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  unbraid stream take.wav -o voices.wav
  ffmpeg -i video.mkv -f wav - | unbraid stream - -o voices/
  arecord -t raw -f S16_LE -r 16000 -c 6 |
    unbraid stream - --raw s16le:16000:6 --channels 2,3,4,5 --sources 2 -o - --format s16le | recogniser")]
pub struct Args {
    #[command(flatten)]
    files: FileOptions,
    /// Write a line of JSON for every 100 ms of audio, with the state and each source's activity
    #[arg(long)]
    status_json: bool,
    #[command(flatten)]
    engine: EngineOptions,
    #[command(flatten)]
    filters: FilterOptions,
}

#[derive(Serialize)]
struct Figures<'a> {
    #[serde(flatten)]
    written: &'a Written,
    state: unbraid::learn::State,
    delay_frames: usize,
    delay_ms: f64,
}

pub fn run(args: Args, console: &Console) -> Result<()> {
    crate::heap::keep_small();
    let started = Instant::now();
    // With --status-json, as with --json, there are no status lines for people.
    let (wants_figures, console) = (console.json, &Console { json: console.json || args.status_json, ..*console });
    args.engine.check_for_files()?;
    let (force, inputs) = (args.files.writing.force, &args.files.inputs);
    let _folder = args.files.make_folder()?;
    let (filters, report) = (args.filters.open(&args.engine, force, inputs)?, args.files.report.open(force, inputs)?);
    let turns_file = args.files.turns.open(force, inputs)?;
    let mut microphones =
        Microphones::new(args.files.open(&args.engine, console)?, &args.engine, args.files.span.times())?;
    let config = filters.adopt(args.engine.config(microphones.channels(), microphones.rate())?, console)?;
    let mut stream = Stream::with(&config, filters.setup())?;
    let mut report = report.map(|report| (report, Comparison::new(&config)));
    let (names, origin) = microphones.labels(&args.files, &config)?;
    let mut output = args.files.create(&config, &names, origin, Keep::AsWritten)?;

    let bar = Console { quiet: console.quiet || args.status_json, ..*console }
        .progress("Separating", microphones.claimed_frames());
    let (mut frames, mut separated) = (0, Vec::new());
    let (mut summary, mut turns) = (Summary::default(), Vec::new());
    let mut bleed = Bleed::new(&config, args.files.amount);
    let mut ended = false;
    while !ended {
        let block = if exit::interrupted() { &[] } else { microphones.read() };
        ended = block.is_empty();
        separated.clear();
        if ended {
            stream.finish(&mut separated);
        }
        let (mut rest, interval) = (block, u64::from(config.rate) / STATUSES_PER_SECOND);
        while let Some(piece) =
            rest.split_off(..rest.len().min((interval - frames % interval) as usize * config.inputs()))
            && !piece.is_empty()
        {
            stream.process_aligned(piece, &mut separated);
            frames += (piece.len() / config.inputs()) as u64;
            if (args.status_json || config.cleans()) && frames.is_multiple_of(interval) {
                let status = stream.status();
                summary.echo = status.echo.or(summary.echo);
                summary.dereverberated |= status.dereverberating;
                if args.status_json {
                    console.result(&status, "")?;
                }
            }
        }
        if turns_file.is_some() || report.is_some() {
            turns.extend(stream.take_turns());
        }
        let block = &config.microphones(block);
        bleed.process(block, &mut separated);
        output.write(&separated)?;
        bar.set_position(frames);
        report.iter_mut().for_each(|(_, comparison)| comparison.push(block, &separated));
        for event in stream.take_events() {
            match (event, &mut report) {
                (Event::Channel(_), _) if microphones.is_padding() => {}
                (Event::Channel(fault), _) => bar.suspend(|| console.warn(args.engine.renumbered(fault))),
                (Event::State(state), Some((_, comparison))) => {
                    comparison.mark(frames as f64 / f64::from(config.rate), Event::State(state));
                }
                (event @ Event::MoreTalkers { .. }, _) => {
                    bar.suspend(|| console.note(&event));
                    summary.notes.push(event.to_string());
                }
                (event, _) if event.is_warning() => bar.suspend(|| console.warn(event)),
                _ => {}
            }
        }
    }
    drop(bar);
    microphones.finish(frames, console)?;
    let paths = output.finish()?;

    let status = stream.status();
    (summary.model, summary.directions) = (status.model, stream.directions());
    let written = Written::new(&paths, &names, &config, frames, &summary, bleed.tracks(), started);
    written.tell_of_echo(console);
    if !args.filters.freeze {
        let notes = what_was_not_learnt(&config, &summary);
        notes.iter().for_each(|note| console.note(note));
        summary.notes.extend(notes);
    }
    turns_file.map_or(Ok(()), |file| file.write(&turns, &names, config.rate, console))?;
    filters.save(&config, stream.filter(), console)?;
    if let Some((report, comparison)) = report {
        let mut page = written.page("stream", inputs, &summary.notes, &comparison)?;
        page.timeline(&turns, &names, &config, frames);
        report.write(page, console)?;
    }
    let figures = Figures {
        written: &written,
        state: status.state,
        delay_frames: status.delay_frames,
        delay_ms: status.delay_ms,
    };
    if wants_figures || !args.status_json {
        console.summary(&figures, &written)?;
    }
    // Ctrl-C is how an endless pipe is meant to end, but it leaves a file unfinished.
    if exit::interrupted() && microphones.are_files() {
        bail!("interrupted; the output holds only the start of the input");
    }
    Ok(())
}

fn what_was_not_learnt(config: &Config, summary: &Summary) -> Vec<String> {
    let method = config.method;
    let passed = (summary.model == Model::PassThrough && config.channels > 1).then(|| match method.uses_firs() {
        true => "the input was too short to learn from or had nothing to separate, and was passed through".into(),
        false => format!("{method} found no gains that help, and the input was passed through; a room needs auto"),
    });
    config.unneeded_cleaning(summary.echo.is_some(), summary.dereverberated).chain(passed).collect()
}
