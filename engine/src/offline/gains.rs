//! Separates a finished instantaneous mixture: one pass finds the spans of constant mixing and fits a matrix to each,
//! and a second applies them.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;

use nalgebra::{DMatrix, DVector};

use super::{Recording, Sink, Summary, read_padded};
use crate::batch::{Algorithm, Fit, Ica};
use crate::learn::estimators::{batch, block_variance::BlockVariance, gains::RIVALS};
use crate::learn::selector::gains::{GainSelector, HeldOut};
use crate::learn::selector::mixing::RoomWatch;
use crate::learn::selector::tracker::{Observation, Tracker};
use crate::learn::statistics::{
    cells::Cells,
    samples::without_outliers,
    segments::{Segment, Segmenter},
};
use crate::learn::unmixing::Unmixing;
use crate::{
    config::Config,
    model::{Filter, Model},
    processor::Limiter,
};

/// The most segments that a span is fitted on, spread evenly over it: about a minute.
const SAMPLED_SEGMENTS: usize = 512;
/// Of every so many pairs of them, the second is held out of the fits, to choose among those.
const PAIRS_PER_HELD_OUT: usize = 4;
/// The fewest segments that give a pair to fit and a pair to hold out: about half a second.
const FEWEST_SEGMENTS: usize = 4;
/// The most segments and iterations that `auto` spends on each gradient rule before it has won.
const RIVAL_SEGMENTS: usize = 64;
const RIVAL_ITERATIONS: usize = 40;
/// The most sweeps of the block-variance likelihood over them.
const SWEEPS: usize = 30;
/// The segments before a change that may already have the new mixing.
const DOUBTFUL_SEGMENTS: usize = 2;
/// The segments before its proof in which the moment of a change is sought.
const SEARCHED_SEGMENTS: usize = 16;
/// The steps in which it is sought, and the length of the crossfade there, in milliseconds.
const MOMENT_MS: usize = 2;
/// A change was false, as when several sources begin at once, if the matrix after it costs less than this more before
/// it than that span's own, in nats per cell.
const SAME_MIXING: f64 = 0.15;
/// The frames that are filtered at a time.
const BLOCK_FRAMES: usize = 8192;
/// The share of the time that the first pass takes.
const FITTING_SHARE: f64 = 0.8;

/// A stretch of constant mixing. It lasts until the next one starts.
struct Span {
    start: usize,
    gains: DMatrix<f32>,
}

pub(super) fn separate(config: &Config, recording: &dyn Recording, sink: &mut dyn Sink) -> io::Result<Summary> {
    let segmenter = Segmenter::new(config.channels, config.rate);
    let length = segmenter.frames();
    let mut fitter = Fitter::new(config, recording, length);
    let mut tracker = Tracker::new(config);
    let mut sample = Sample::default();
    for start in (0..recording.frames() / length).map(|index| index * length) {
        let block = read_padded(recording, config.channels, start as isize, length)?;
        let (segment, guide) = (Arc::new(segmenter.analyse(start, &block)), tracker.guide.unmixing.clone());
        let known = tracker.known;
        fitter.room_watch.observe(&block);
        match tracker.observe(segment.clone()) {
            Observation::Silence => {}
            Observation::Sound | Observation::NewSource => sample.add(segment),
            Observation::Change(mut dropped) => {
                dropped.truncate(dropped.len().saturating_sub(DOUBTFUL_SEGMENTS));
                fitter.fit(std::mem::take(&mut sample).with(&dropped), &guide, known)?;
                tracker.history.segments.iter().for_each(|segment| sample.add(segment.clone()));
                fitter.proof = tracker.history.segments[0].start;
            }
        }
        sink.progress(FITTING_SHARE * start as f64 / recording.frames() as f64)?;
    }
    fitter.fit(sample.with(&tracker.history.segments), &tracker.guide.unmixing, tracker.known)?;
    let summary = fitter.summary();
    apply(config, recording, &fitter.spans, sink)?;
    Ok(summary)
}

/// An even sample of a span's segments, of bounded size.
#[derive(Default)]
struct Sample {
    segments: Vec<Arc<Segment>>,
    seen: usize,
    /// Every 2ⁿ-th segment is kept.
    halvings: u32,
}

impl Sample {
    fn add(&mut self, segment: Arc<Segment>) {
        if self.seen.trailing_zeros() >= self.halvings {
            self.segments.push(segment);
        }
        self.seen += 1;
        if self.segments.len() > SAMPLED_SEGMENTS {
            self.segments = self.segments.iter().step_by(2).cloned().collect();
            self.halvings += 1;
        }
    }

    /// The sample up to the end of `history`, and that history, which holds even the sources that were seldom heard.
    fn with(mut self, history: &[Arc<Segment>]) -> Vec<Arc<Segment>> {
        self.segments.retain(|segment| history.last().is_some_and(|last| segment.start <= last.start));
        self.segments.extend_from_slice(history);
        self.segments.sort_by_key(|segment| segment.start);
        self.segments.dedup_by_key(|segment| segment.start);
        self.segments
    }
}

/// The last span that was fitted.
struct Fitted {
    cells: Cells,
    /// Its block-variance unmixing.
    guide: Unmixing,
    /// The selector and the number of spans before it, for when the change that ended it proves false.
    before: (GainSelector, usize),
}

struct Fitter<'a> {
    config: &'a Config,
    recording: &'a dyn Recording,
    segment_frames: usize,
    selector: GainSelector,
    room_watch: RoomWatch,
    spans: Vec<Span>,
    last: Option<Fitted>,
    /// A frame by which the mixing of the span at hand had surely begun.
    proof: usize,
    notes: Vec<String>,
}

impl<'a> Fitter<'a> {
    fn new(config: &'a Config, recording: &'a dyn Recording, segment_frames: usize) -> Self {
        let (selector, room_watch, spans) =
            (GainSelector::new(config), RoomWatch::new(config, f32::INFINITY), Vec::new());
        Self { config, recording, segment_frames, selector, room_watch, spans, last: None, proof: 0, notes: Vec::new() }
    }

    /// Fits the next span.
    fn fit(&mut self, segments: Vec<Arc<Segment>>, guide: &Unmixing, known: usize) -> io::Result<()> {
        if segments.len() < FEWEST_SEGMENTS {
            return Ok(());
        }
        let cells = Cells::new(&segments);
        let Some(fit) = BlockVariance::fit(&cells, guide, SWEEPS) else { return Ok(()) };
        let guide = fit.unmixing.clone();
        let cost = |cells: &Cells, unmixing: &Unmixing| DVector::from_vec(cells.costs(&unmixing.rows)).mean();
        let (start, before) = match self.last.take() {
            None => (0, (self.selector.clone(), 0)),
            Some(last) if cost(&last.cells, &guide) < cost(&last.cells, &last.guide) + SAME_MIXING => {
                self.selector = last.before.0.clone();
                (self.spans.split_off(last.before.1)[0].start, last.before)
            }
            Some(last) => (self.moment_of_change(&last.guide, &guide)?, (self.selector.clone(), self.spans.len())),
        };
        self.select(&segments, &cells, &fit, known);
        self.spans.push(Span { start, gains: self.selector.gains() });
        self.last = Some(Fitted { cells, guide, before });
        Ok(())
    }

    /// Has the selector choose among fits to most of the segments, on the others. The winner is then fitted to all.
    fn select(&mut self, segments: &[Arc<Segment>], cells: &Cells, whole: &BlockVariance, known: usize) {
        // Clipping and bangs fit no matrix, and are loud enough to outvote the rest.
        let sound: HashSet<_> =
            without_outliers(segments, &whole.unmixing).iter().map(|segment| segment.start).collect();
        let sound: Vec<_> = segments.iter().filter(|segment| sound.contains(&segment.start)).cloned().collect();
        let judged = if sound.len() < FEWEST_SEGMENTS { segments } else { &sound };
        let part = |is_held_out: bool| -> Vec<_> {
            let pairs = judged.chunks(2).enumerate();
            let pairs = pairs.filter(|(index, _)| (index % PAIRS_PER_HELD_OUT == 1) == is_held_out);
            pairs.flat_map(|(_, pair)| pair).cloned().collect()
        };
        let (fitted, held_out, config, guide) = (part(false), part(true), self.config, &whole.unmixing);
        let ica = |algorithm: &Algorithm| {
            let defaults = Ica::new(algorithm.clone());
            Ica { components: Some(config.sources), step: config.step.unwrap_or(defaults.step), ..defaults }
        };
        let by = |ica: &Ica, segments: &[Arc<Segment>]| batch::fit(ica, segments, guide, known);
        let unmixing = |fit: Fit<f32>| Unmixing::from_fit(&fit).completed();
        let named = Algorithm::of(config);
        let (fitted_cells, mut candidates) = (Cells::new(&fitted), Vec::new());
        if let Some(algorithm) = &named {
            candidates.push(by(&ica(algorithm), &fitted).map(unmixing));
        } else {
            candidates.push(
                BlockVariance::fit(&fitted_cells, guide, SWEEPS).and_then(|fit| fit.resolved(&fitted, &fitted_cells)),
            );
            let few: Vec<_> = fitted.iter().step_by(fitted.len().div_ceil(RIVAL_SEGMENTS)).cloned().collect();
            let brief = |rival| Ica { max_iterations: RIVAL_ITERATIONS, ..ica(rival) };
            candidates.extend(RIVALS.iter().map(|rival| by(&brief(rival), &few).map(unmixing)));
        }
        let held_out = HeldOut { segments: &held_out, may_be_room: self.room_watch.may_be_room() };
        let candidates: Vec<_> =
            candidates.into_iter().map(|found| Some(self.selector.candidate(found?, &fitted_cells))).collect();
        self.selector.doubt();
        self.selector.consider(&candidates, held_out, cells);
        let rival = self.selector.chosen().checked_sub(1).map(|index| &RIVALS[index]);
        let refit = match named.as_ref().or(rival) {
            None => whole.resolved(segments, cells),
            Some(algorithm) => by(&ica(algorithm), segments).inspect(|fit| self.note_doubts(fit)).map(unmixing),
        };
        if let Some(refit) = refit.map(|refit| self.selector.candidate(refit, cells)) {
            self.selector.refine(&refit, held_out, cells);
        }
    }

    fn note_doubts(&mut self, fit: &Fit<f32>) {
        let (method, unmixing) = (self.config.method, Unmixing::from_fit(fit));
        let unclear = fit.indistinct.iter().filter(|group| unmixing.is_audible(&group.components));
        let mut notes: Vec<_> = unclear
            .map(|group| {
                format!("{method} cannot tell some of the sources apart, since {}; try another method", group.cause)
            })
            .collect();
        if !fit.converged && fit.indistinct.is_empty() {
            notes.push(format!("{method} had not converged after {} iterations; try another method", fit.iterations));
        }
        for note in notes {
            if !self.notes.contains(&note) {
                self.notes.push(note);
            }
        }
    }

    /// The frame before the proof at which switching from one unmixing to the other makes the input likeliest.
    fn moment_of_change(&self, before: &Unmixing, after: &Unmixing) -> io::Result<usize> {
        let (channels, step) = (self.config.channels, moment_frames(self.config));
        let earliest = self.spans.last().map_or(0, |span| span.start + step);
        let first = self.proof.saturating_sub(SEARCHED_SEGMENTS * self.segment_frames).max(earliest);
        let block = read_padded(self.recording, channels, first as isize, self.proof.saturating_sub(first))?;
        let cost = |unmixing: &Unmixing, x: &DMatrix<f64>| {
            let variances = (&unmixing.rows * x).column_variance().add_scalar(1e-12 * x.variance() + f64::MIN_POSITIVE);
            variances.map(f64::ln).sum() - 2.0 * unmixing.rows.determinant().abs().ln()
        };
        let (mut sum, mut least, mut moment) = (0.0, 0.0, first);
        for (index, frames) in block.chunks_exact(step * channels).enumerate() {
            let x = DMatrix::from_iterator(channels, step, frames.iter().map(|&sample| f64::from(sample)));
            sum += cost(before, &x) - cost(after, &x);
            if sum < least {
                (least, moment) = (sum, first + (index + 1) * step);
            }
        }
        Ok(moment)
    }

    fn summary(&mut self) -> Summary {
        let mut notes = std::mem::take(&mut self.notes);
        if self.config.step_decay.is_some() {
            notes.push(
                "the step decay applies to streams only; on a finished recording the step adapts by itself".into(),
            );
        }
        self.spans.dedup_by(|later, earlier| later.gains == earlier.gains);
        if self.spans.is_empty() {
            self.spans.push(Span { start: 0, gains: self.selector.gains() });
        }
        let is_learnt = self.spans.iter().any(|span| !span.gains.is_identity(0.0));
        if !is_learnt {
            let why = match self.last {
                None if self.recording.frames() < FEWEST_SEGMENTS * self.segment_frames => "is too short to learn from",
                None => "holds too little sound to learn from",
                Some(_) => "has no bleed between its channels that a matrix of gains could remove",
            };
            notes.push(format!("the recording {why}, so it was passed through"));
        }
        Summary {
            model: if is_learnt { Model::Gains } else { Model::PassThrough },
            changes: self.spans[1..].iter().map(|span| span.start).collect(),
            notes,
            filter: Some(Filter::Gains(self.selector.gains())),
            ..Summary::default()
        }
    }
}

fn moment_frames(config: &Config) -> usize {
    MOMENT_MS * config.rate as usize / 1000
}

fn apply(config: &Config, recording: &dyn Recording, spans: &[Span], sink: &mut dyn Sink) -> io::Result<()> {
    let mut limiter = Limiter::new(config.channels, config.sources, config.rate);
    for (index, span) in spans.iter().enumerate() {
        let end = spans.get(index + 1).map_or(recording.frames(), |next| next.start);
        for start in (span.start..end).step_by(BLOCK_FRAMES) {
            let frames = BLOCK_FRAMES.min(end - start);
            let block = read_padded(recording, config.channels, start as isize, frames)?;
            let input = DMatrix::from_column_slice(config.channels, frames, &block);
            let mut output = &span.gains * &input;
            if index > 0 && start == span.start {
                let fade = moment_frames(config);
                for t in 0..fade.min(frames) {
                    let new_share = (t + 1) as f32 / fade as f32;
                    output.column_mut(t).gemv(1.0 - new_share, &spans[index - 1].gains, &input.column(t), new_share);
                }
            }
            limiter.process(&block, output.as_mut_slice());
            sink.write(output.as_slice())?;
            sink.progress(FITTING_SHARE + (1.0 - FITTING_SHARE) * (start + frames) as f64 / recording.frames() as f64)?;
        }
    }
    Ok(())
}
