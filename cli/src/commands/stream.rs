//! `unbraid stream`: the live engine on a file or a pipe.

use std::time::Instant;

use anyhow::{Result, bail};
use serde::Serialize;
use unbraid::{Event, Model, Stream, bleed::Bleed, take::padding_note};

use crate::{
    audio::{BLOCK_FRAMES, Input, Keep, copy_channel},
    console::Console,
    exit,
    file_options::{Cleaning, FileOptions, Written},
    options::EngineOptions,
    report::Comparison,
    saved::FilterOptions,
};

/// How often a pipe is read, per second of audio. A frame waits for the rest of its block, so they are short.
const PIPE_READS_PER_SECOND: usize = 200;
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
    #[serde(flatten)]
    cleaning: Cleaning,
}

pub fn run(args: Args, console: &Console) -> Result<()> {
    let started = Instant::now();
    // With --status-json, as with --json, there are no status lines for people.
    let (wants_figures, console) = (console.json, &Console { json: console.json || args.status_json, ..*console });
    args.engine.check_for_files()?;
    let (force, inputs) = (args.files.writing.force, &args.files.inputs);
    let (filters, report) = (args.filters.open(&args.engine, force, inputs)?, args.files.report.open(force, inputs)?);
    let turns_file = args.files.turns.open(force, inputs)?;
    let mut microphones = Microphones::new(args.files.open(&args.engine, console)?, &args.engine)?;
    let config = args.engine.config(microphones.picked.len(), microphones.inputs[0].spec.rate)?;
    let config = filters.adopt(config)?;
    let mut stream = Stream::with(&config, filters.setup())?;
    let mut report = report.map(|report| (report, Comparison::new(&config)));
    let (names, origin) = args.files.in_step(&mut microphones.inputs, &microphones.picked, &config)?;
    let mut output = args.files.create(&config, &names, origin, Keep::AsWritten)?;

    let bar = Console { quiet: console.quiet || args.status_json, ..*console }
        .progress("Separating", microphones.claimed_frames());
    let (mut frames, mut separated) = (0, Vec::new());
    let (mut notes, mut turns) = (Vec::new(), Vec::new());
    let mut bleed = Bleed::new(&config, args.files.amount);
    let (mut ended, mut cleaning) = (false, Cleaning::default());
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
                cleaning.playback_echo = status.echo.or(cleaning.playback_echo);
                cleaning.dereverberated |= status.dereverberating;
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
                    notes.push(event.to_string());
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
    let directions = status.sources.iter().filter(|_| config.geometry.is_some()).map(|source| source.direction);
    let written = Written::new(&paths, &names, &config, frames, status.model, bleed.tracks(), started)
        .located(directions.collect());
    cleaning.tell(console);
    for note in config.unneeded_cleaning(cleaning.playback_echo.is_some(), cleaning.dereverberated) {
        console.note(&note);
        notes.push(note);
    }
    if status.model == Model::PassThrough && config.channels > 1 {
        let note: String = match config.method.uses_firs() {
            true => "the input was too short to learn from or had nothing to separate, and was passed through".into(),
            false => format!(
                "{} found no gains that help, and the input was passed through; a room needs auto",
                config.method
            ),
        };
        console.note(&note);
        notes.push(note);
    }
    turns_file.map_or(Ok(()), |file| file.write(&turns, &names, config.rate, console))?;
    filters.save(&config, stream.filter(), console)?;
    if let Some((report, comparison)) = report {
        let mut page = written.page("stream", inputs, &notes, &comparison)?;
        page.timeline(&turns, &names, &config, frames);
        report.write(page, console)?;
    }
    let figures = Figures {
        written: &written,
        state: status.state,
        delay_frames: stream.delay_frames(),
        delay_ms: stream.delay_frames() as f64 * 1000.0 / f64::from(config.rate),
        cleaning,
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

/// The chosen channels of all the inputs, side by side.
struct Microphones {
    inputs: Vec<Input>,
    /// The input and the channel within it.
    picked: Vec<(usize, usize)>,
    /// One block for each input.
    blocks: Vec<Vec<f32>>,
    interleaved: Vec<f32>,
}

impl Microphones {
    fn new(inputs: Vec<Input>, engine: &EngineOptions) -> Result<Self> {
        let first = &inputs[0];
        if let Some(other) = inputs.iter().find(|input| input.spec.rate != first.spec.rate) {
            bail!(
                "{} is at {} Hz and {} at {} Hz; stream needs microphones on one clock, but separate brings them into step",
                first.name,
                first.spec.rate,
                other.name,
                other.spec.rate
            );
        }
        let picked = engine.picked_across(inputs.iter().map(|input| input.spec.channels))?;
        let mut microphones = Self { inputs, picked, blocks: Vec::new(), interleaved: Vec::new() };
        let pipe_frames = microphones.inputs[0].spec.rate as usize / PIPE_READS_PER_SECOND;
        let frames = if microphones.are_files() { BLOCK_FRAMES } else { pipe_frames };
        microphones.blocks = microphones.inputs.iter().map(|input| vec![0.0; frames * input.spec.channels]).collect();
        Ok(microphones)
    }

    fn are_files(&self) -> bool {
        self.inputs.iter().all(|input| input.is_file)
    }

    /// Whether an input has ended before the others.
    fn is_padding(&self) -> bool {
        self.inputs.iter().any(|input| input.frames_read() != self.inputs[0].frames_read())
    }

    fn claimed_frames(&self) -> Option<u64> {
        self.inputs.iter().try_fold(0, |longest, input| Some(input.claimed_frames?.max(longest)))
    }

    /// The next frames, with silence for an input that has ended. Empty once all have.
    fn read(&mut self) -> &[f32] {
        let mut longest = 0;
        for (input, block) in self.inputs.iter_mut().zip(&mut self.blocks) {
            let frames = input.read(block);
            block[frames * input.spec.channels..].fill(0.0);
            longest = longest.max(frames);
        }
        self.interleaved.resize(longest * self.picked.len(), 0.0);
        for (slot, &(input, channel)) in self.picked.iter().enumerate() {
            let from = (&self.blocks[input][..], self.inputs[input].spec.channels, channel);
            copy_channel(from, (&mut self.interleaved, self.picked.len(), slot));
        }
        &self.interleaved
    }

    fn finish(&self, frames: u64, console: &Console) -> Result<()> {
        for input in &self.inputs {
            input.verdict(input.frames_read(), console)?;
            let missing_frames = (frames - input.frames_read()) as usize;
            padding_note(&input.name, missing_frames, input.spec.rate).iter().for_each(|note| console.note(note));
        }
        Ok(())
    }
}
