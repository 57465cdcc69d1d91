//! Separation that starts from a saved filter.

use std::io;

use nalgebra::DMatrix;

use super::{Options, TakeError, destination::Staged, for_each_block, overlap::Overlap};
use crate::{
    config::Config,
    model::{Filter, Model},
    numerics::best_assignment,
    offline::{self, Recording, Sink, Summary},
    pipeline::{Event, Setup, Status, Stream},
};

/// The share of the time that a fresh separation takes.
const FRESH_SHARE: f64 = 0.9;

/// Applies the filter as it is.
pub fn frozen(
    config: &Config,
    filter: &Filter,
    recording: &dyn Recording,
    sink: &mut dyn Sink,
) -> Result<Summary, TakeError> {
    let mut stream = Stream::with(config, Setup { filter: Some(filter.clone()), frozen: true, ..Setup::default() })?;
    let mut separated = Vec::new();
    for_each_block(recording, config.inputs(), |start, block| {
        separated.clear();
        stream.process_aligned(block, &mut separated);
        sink.write(&separated)?;
        sink.progress(start as f64 / recording.frames() as f64)
    })?;
    separated.clear();
    stream.finish(&mut separated);
    sink.write(&separated)?;
    let events = stream.take_events().into_iter();
    let notes =
        events.filter(|event| matches!(event, Event::MoreTalkers { .. })).map(|event| event.to_string()).collect();
    let Status { echo, dereverberating: dereverberated, .. } = stream.status();
    Ok(Summary {
        model: filter.model(),
        filter: Some(stream.filter()),
        directions: stream.directions(),
        notes,
        echo,
        dereverberated,
        ..Summary::default()
    })
}

/// Separates afresh, and gives that in the order of the filter's outputs, unless the filter does better, as on a
/// recording that is too short to learn from.
pub fn refitted(
    config: &Config,
    filter: &Filter,
    recording: &dyn Recording,
    sink: &mut dyn Sink,
    options: &Options,
) -> Result<Summary, TakeError> {
    let (mut fresh, sources) = (options.spool(config.sources)?, config.sources);
    let mut staged = Staged { spool: &mut fresh, progress: |done| sink.progress(FRESH_SHARE * done) };
    let summary = offline::separate_in(config, recording, &mut staged, options.wants_filter, &options.scratch())?;
    let order = match config.towards_deg {
        _ if summary.model == Model::PassThrough => None,
        // The saved filter knows nothing of a direction that is asked for.
        Some(_) => Some((0..sources).collect()),
        None => Rivals::compared(config, filter, recording, &fresh)?.order_of_fresh(),
    };
    let Some(order): Option<Vec<_>> = order else {
        let mut summary = frozen(config, filter, recording, sink)?;
        summary.notes.push("nothing better than the saved filter was learnt, so it was used as it is".into());
        return Ok(summary);
    };
    let directions = order.iter().filter_map(|&track| summary.directions.get(track).copied()).collect();
    for_each_block(&fresh, sources, |_, block| {
        sink.write(&block.chunks(sources).flat_map(|frame| order.iter().map(|&k| frame[k])).collect::<Vec<_>>())
    })?;
    Ok(Summary { filter: summary.filter.map(|filter| filter.reordered(&order)), directions, ..summary })
}

/// Compares the saved filter's output, as it comes, with the fresh one.
struct Rivals<'a> {
    fresh: &'a dyn Recording,
    frames: usize,
    /// Of the saved filter's outputs, then of the fresh ones.
    overlaps: [Overlap; 2],
    /// The inner product of each of the former with each of the latter.
    products: DMatrix<f64>,
}

impl<'a> Rivals<'a> {
    fn compared(
        config: &Config,
        saved: &Filter,
        recording: &dyn Recording,
        fresh: &'a dyn Recording,
    ) -> Result<Self, TakeError> {
        let overlaps = [(); 2].map(|()| Overlap::new(config.sources, config.rate));
        let mut rivals = Self { fresh, frames: 0, overlaps, products: DMatrix::zeros(config.sources, config.sources) };
        frozen(config, saved, recording, &mut rivals).map(|_| rivals)
    }

    /// The fresh track for each of the saved filter's. None if those are better.
    fn order_of_fresh(&self) -> Option<Vec<usize>> {
        let (sources, is_worse) = (self.products.nrows(), self.overlaps[0].db() < self.overlaps[1].db());
        (!is_worse).then(|| best_assignment(sources, sources, |saved, fresh| self.products[(saved, fresh)].abs()))
    }
}

impl Sink for Rivals<'_> {
    fn write(&mut self, saved: &[f32]) -> io::Result<()> {
        let (sources, mut fresh) = (self.products.nrows(), vec![0.0; saved.len()]);
        self.fresh.read(self.frames, &mut fresh)?;
        self.frames += saved.len() / sources;
        self.overlaps[0].push(saved);
        self.overlaps[1].push(&fresh);
        for (saved, fresh) in saved.chunks(sources).zip(fresh.chunks(sources)) {
            let pairs = fresh.iter().flat_map(|&b| saved.iter().map(move |&a| f64::from(a) * f64::from(b)));
            self.products.iter_mut().zip(pairs).for_each(|(sum, product)| *sum += product);
        }
        Ok(())
    }
}
