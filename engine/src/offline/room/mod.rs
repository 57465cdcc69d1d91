//! Separates a finished recording of a room.
//!
//! The tracker runs ahead with a rough model, only to find newcomers and changes of seat. The output follows behind,
//! through filters that are polished on the sound before and after the frames that they are applied to.

mod render;

use std::{io, sync::Arc};

use render::Renderer;

use super::{Recording, Sink, Summary, read_padded};
use crate::{
    Config, FULL_FIR_MS, Filter, Model,
    learn::room::{Block, Causal, Cutter, FEWEST_BLOCKS, Finding, Knowledge, Layout, Sway, Tracker},
};

/// The highest frequency that is learnt, in Hz.
const TOP_HZ: f32 = 24_000.0;
/// The sound that a filter is learnt from, in seconds, and the most memory that it may take.
const HISTORY_SECONDS: f32 = 48.0;
const HISTORY_BYTES: usize = 128 << 20;
/// The ages, in blocks, at which the rough model is made afresh, and the blocks between its passes after that.
const ROUGH_STARTS: [usize; 2] = [4, 9];
const ROUGH_INTERVAL: usize = 6;
const ROUGH_PASSES_HZ: [f32; 1] = [2000.0];
/// The passes that a filter gets before it is applied, by their top frequency. Most of the error lies low.
const POLISH_PASSES_HZ: [f32; 4] = [16_000.0, 2000.0, 2000.0, 1000.0];
/// The blocks before and after the first suspect one in which the moment of a change is sought.
const SEARCHED_BLOCKS: usize = 3;

pub(super) fn separate(
    config: &Config,
    recording: &dyn Recording,
    sink: &mut dyn Sink,
    fit_causal_filter: bool,
) -> io::Result<Summary> {
    let layout = Layout::new(config, TOP_HZ, true);
    let mut run = Run {
        recording,
        tracker: Tracker::new(layout, layout.pass_through(), HISTORY_SECONDS, HISTORY_BYTES),
        renderer: Renderer::new(config, layout.input(), recording)?,
        unwritten: 0,
        summary: Summary { model: Model::Fir, ..Summary::default() },
    };
    let (mut cutter, hop) = (Cutter::new(layout), layout.input().hop());
    for start in (0..recording.frames()).step_by(hop) {
        let frames = hop.min(recording.frames() - start);
        for block in cutter.push(&read_padded(recording, config.channels, start as isize, frames)?) {
            run.observe(block, sink)?;
        }
        sink.progress((start + run.renderer.done) as f64 / (2 * recording.frames()) as f64)?;
    }
    cutter.finish().into_iter().try_for_each(|block| run.observe(block, sink))?;
    run.tracker.release_all();
    run.tracker.knowledge.restart(&POLISH_PASSES_HZ);
    let Run { tracker, mut renderer, mut summary, .. } = run;
    let known = tracker.knowledge;
    write(&mut renderer, &known, recording.frames(), sink)?;
    sink.progress(1.0)?;
    if known.model.is_none() {
        let why = if recording.frames() < FEWEST_BLOCKS * hop { "is too short" } else { "holds too little sound" };
        summary.notes.push(format!("the recording {why} to learn from, so it was passed through"));
        summary.model = Model::PassThrough;
    }
    let window_ms = (hop * 1000).div_ceil(config.rate as usize);
    if known.model.is_some() && window_ms < FULL_FIR_MS {
        summary.notes.push(format!(
            "the filters were learnt in windows of {window_ms} ms, not {FULL_FIR_MS}, to bound the memory; fewer channels or a lower rate would lengthen them"
        ));
    }
    summary.filter = fit_causal_filter.then(|| match known.model {
        None => Filter::pass_through(config.sources, config.channels),
        Some(_) => {
            let mut causal = Causal::new(layout, config);
            let fir = causal.fit(&known);
            causal.filter(&fir)
        }
    });
    Ok(summary)
}

struct Run<'a> {
    recording: &'a dyn Recording,
    tracker: Tracker,
    renderer: Renderer<'a>,
    /// The blocks of sound that the tracker is ahead of the output.
    unwritten: usize,
    summary: Summary,
}

impl Run<'_> {
    fn observe(&mut self, block: Block, sink: &mut dyn Sink) -> io::Result<()> {
        let finding = self.tracker.observe(Arc::new(block));
        let age = self.tracker.knowledge.age;
        self.unwritten += 1;
        match finding {
            Finding::Change { first, mut replaced } => {
                let moment = moment_of_change(self.recording, &replaced, &self.tracker.knowledge, first)?;
                replaced.restart(&POLISH_PASSES_HZ);
                write(&mut self.renderer, &replaced, moment, sink)?;
                self.summary.changes.push(self.renderer.done);
                self.unwritten = self.tracker.knowledge.history.only(|entry| entry.block.number >= first).len();
            }
            Finding::Usual if self.unwritten >= self.tracker.capacity - self.tracker.capacity / 16 => {
                // The last quarter waits, in case a change is about to show, and to be learnt from what follows it.
                let known = &mut self.tracker.knowledge;
                known.restart(&POLISH_PASSES_HZ);
                self.unwritten = (known.history.len() / 4).max(1);
                let waiting = &known.history.entries[known.history.len() - self.unwritten];
                write(&mut self.renderer, known, waiting.block.number * known.layout.input().hop(), sink)?;
            }
            Finding::Lesson => self.tracker.knowledge.restart(&ROUGH_PASSES_HZ),
            Finding::Usual if ROUGH_STARTS.contains(&age) => self.tracker.knowledge.restart(&ROUGH_PASSES_HZ),
            Finding::Usual if age.is_multiple_of(ROUGH_INTERVAL) => self.tracker.knowledge.refine(&ROUGH_PASSES_HZ),
            _ => {}
        }
        Ok(())
    }
}

/// Writes the frames up to `end` through the filter of `known`, or through those that follow a sway.
fn write(renderer: &mut Renderer, known: &Knowledge, end: usize, sink: &mut dyn Sink) -> io::Result<()> {
    if let Some(sway) = Sway::find(known) {
        for number in sway.blocks() {
            let block_end = end.min((number + 1) * known.layout.input().hop());
            if block_end > renderer.done {
                renderer.render(&known.at_input_rate(&sway.filter(number)), block_end, sink)?;
            }
        }
    }
    renderer.render(&known.at_input_rate(&known.filter), end, sink)
}

/// The frame near the block `number` at which going from one filter to the other gives the most contrast.
fn moment_of_change(
    recording: &dyn Recording,
    before: &Knowledge,
    after: &Knowledge,
    number: usize,
) -> io::Result<usize> {
    let layout = before.layout.input();
    let first = number.saturating_sub(SEARCHED_BLOCKS) * layout.hop();
    let (mut lead, mut greatest, mut moment) = (0.0, 0.0, first);
    for start in (first..(number + SEARCHED_BLOCKS) * layout.hop()).step_by(layout.hop()) {
        let samples =
            read_padded(recording, layout.channels, start as isize - layout.margin() as isize, layout.size())?;
        let block = Block::new(before.layout, 0, &samples);
        let [before, after] = [before, after].map(|known| known.assess(&[&block]).remove(0));
        for (index, ((old, weight), (new, _))) in before.frames.into_iter().zip(after.frames).enumerate() {
            lead += (old - new) * weight / before.weight();
            if lead > greatest {
                (greatest, moment) = (lead, start + (index + 1) * layout.frame / 2);
            }
        }
    }
    Ok(moment)
}
