//! Cleans a finished recording from its first frame, in bounded memory.

use std::{collections::VecDeque, io, ops::Range};

use super::{
    BLOCK_HOPS, Loudspeaker, Shape, Signals,
    regression::{Regression, floors},
    spectra::{Spectra, level},
};
use crate::{
    config::Config,
    model::{Delay, EchoPath, Fir, budget::MAX_ECHO_DELAY_MS},
    processor::fractional::{Interpolator, REACH},
    recording::{Recording, Sink, read_padded},
};

/// The playback is read this many hops early, so that an echo may even come a little ahead of it.
const EARLY_HOPS: usize = 2;
/// A block's echo is predicted by the best of the paths that were known so many blocks later. After a change, and at
/// the start, the later ones are right; before a change, the earlier.
const HINDSIGHT_BLOCKS: [usize; 3] = [40, 10, 0];
/// A path must gain this many nats a bin more than one with more hindsight, or than none, to be chosen.
const CLEARLY_MORE: f32 = 0.01;
/// For a single hop, another choice is taken if it leaves under this share of the power.
const FAR_LESS: f32 = 0.4;
/// The least length of a stretch that one filter dereverberates, in seconds, unless the recording is shorter.
const STRETCH_SECONDS: usize = 30;
/// The fits to a stretch, each weighted by the residual of the one before.
const ITERATIONS: usize = 2;
/// What fitting a dry voice gains, in nats a bin, for each coefficient per window.
const OVERFIT: f32 = 2.0;

/// Gives `sink` the microphones of a recording of [`Config::inputs`], less the playback's echo. Returns the last path.
pub fn cancel(config: &Config, recording: &dyn Recording, sink: &mut dyn Sink) -> io::Result<Option<EchoPath>> {
    let (shape, mut loudspeaker) = (Shape::of_loudspeaker(config), Loudspeaker::new(config, None));
    let (block, early) = (BLOCK_HOPS * shape.hop, EARLY_HOPS * shape.hop);
    let read = |end: usize, frames: [usize; 2]| -> io::Result<_> {
        let part = |end, frames| read(recording, config.inputs(), end, frames).map(|all| all.split(config.channels));
        Ok((part(end, frames[0])?.0, part(end + early, frames[1])?.1))
    };
    // The silence past the end would look like a changed path.
    let (blocks, whole_blocks) = (recording.frames().div_ceil(block), recording.frames().saturating_sub(early) / block);
    let (mut paths, mut learnt, mut joiner) = (VecDeque::new(), 0, Joiner::new(shape.hop));
    let mut last = None;
    for index in 0..blocks {
        while learnt < whole_blocks.min(index + 1 + HINDSIGHT_BLOCKS[0]) {
            learnt += 1;
            let (microphones, playback) = read(learnt * block, [block; 2])?;
            loudspeaker.learn(microphones, &playback);
            paths.push_back((learnt * block, loudspeaker.path()));
            last = loudspeaker.path().or(last);
        }
        let (frames, end) = (block + shape.window, (index + 1) * block + shape.window);
        let left = recording.frames() - index * block;
        let past = shape.past_frames() + MAX_ECHO_DELAY_MS * config.rate as usize / 1000 + 2 * REACH;
        let (microphones, playback) = read(end, [frames, frames + past])?;
        let mut places = HINDSIGHT_BLOCKS.map(|blocks| blocks.min(paths.len().saturating_sub(1))).to_vec();
        places.dedup();
        let residuals = places.into_iter().filter_map(|place| {
            let (at, path) = paths.get(place)?;
            let EchoPath { delay, fir } = path.as_ref()?;
            let delayed = playback.delayed(delay.after(end as f64 - *at as f64), frames + shape.past_frames());
            let mut residual = microphones.clone().less(fir, &delayed);
            residual.0.iter_mut().flat_map(|signal| signal.iter_mut().skip(left)).for_each(|sample| *sample = 0.0);
            Some(residual)
        });
        let residual = likeliest(&shape, [microphones.clone()].into_iter().chain(residuals).collect());
        sink.write(&joiner.next(&residual, 0..block.min(left)))?;
        sink.progress((index + 1) as f64 / blocks as f64)?;
        if paths.len() > 1 {
            paths.pop_front();
        }
    }
    Ok(last.map(|path| later(&path, early)))
}

/// The best of the `choices`, which are the microphones and then each path's residual. Where the path changed within the
/// block, it goes from one to another.
fn likeliest(shape: &Shape, mut choices: Vec<Signals>) -> Signals {
    if choices.len() == 1 {
        return choices.remove(0);
    }
    let (frames, mut best) = (choices[0].frames(), (0, 0.0));
    let powers = |signals| {
        let spectra = Spectra::of(shape, signals, 0..frames);
        spectra.powers(spectra.windows)
    };
    let before = powers(&choices[0]);
    let floors = floors(shape, &before.mean());
    for (index, residual) in choices.iter().enumerate().skip(1) {
        let gain = powers(residual).gain_over(&before, shape, &floors, 0);
        if gain > best.1 + if best.0 > 0 { CLEARLY_MORE } else { 0.0 } {
            best = (index, gain);
        }
    }
    let (mut joiner, mut samples) = (Joiner::new(shape.hop / 4), Vec::new());
    for start in (0..frames).step_by(shape.hop) {
        let cost = |index: usize| {
            let power = choices[index].power(start..start + shape.hop);
            if index == best.0 { FAR_LESS * power } else { power }
        };
        let index =
            (0..choices.len()).fold(best.0, |least, index| if cost(index) < cost(least) { index } else { least });
        samples.extend(joiner.next(&choices[index], start..start + shape.hop));
    }
    Signals::deinterleaved(&samples, shape.outputs)
}

/// The same path for playback that comes so many `frames` later. What would not be causal is lost.
fn later(path: &EchoPath, frames: usize) -> EchoPath {
    let (delay, mut fir) = (path.delay.frames - frames as f64, path.fir.clone());
    if delay >= REACH as f64 {
        return EchoPath { delay: Delay { frames: delay, ..path.delay }, fir };
    }
    // The taps are shifted by `delay`, which may be negative, so they are read from further on.
    let (interpolator, ahead) = (Interpolator::new(), frames + REACH);
    for (output, input) in fir.entries() {
        let padded = [&[0.0; 2 * REACH], path.fir.response(output, input), &vec![0.0; ahead]].concat();
        for (index, tap) in fir.response_mut(output, input).iter_mut().enumerate() {
            *tap = interpolator.delayed(&padded[..=2 * REACH + index + ahead], delay + ahead as f64);
        }
    }
    EchoPath { delay: Delay { frames: 0.0, ..path.delay }, fir }
}

/// Gives `sink` a recording of microphones less its late reverberation. Returns the last filter that helped.
pub fn dereverberate(config: &Config, recording: &dyn Recording, sink: &mut dyn Sink) -> io::Result<Option<Fir>> {
    let (shape, frames) = (Shape::of_room(config), recording.frames());
    let count = (frames / (STRETCH_SECONDS * config.rate as usize)).max(1);
    let border = |index: usize| (index as u64 * frames as u64 / count as u64) as usize;
    let (mut joiner, mut last) = (Joiner::new(shape.hop), None);
    for index in 0..count {
        let length = border(index + 1) - border(index);
        let heard =
            read(recording, config.channels, border(index + 1) + shape.hop, shape.past_frames() + length + shape.hop)?;
        let (fir, residual) = fit(&shape, &heard).unzip();
        sink.write(&joiner.next(&residual.unwrap_or_else(|| heard.last(length + shape.hop)), 0..length))?;
        sink.progress((index + 1) as f64 / count as f64)?;
        last = fir.or(last);
    }
    Ok(last)
}

/// The filter for all but the first [`Shape::past_frames`] of `heard`, and what it leaves. None if the sound is dry.
fn fit(shape: &Shape, heard: &Signals) -> Option<(Fir, Signals)> {
    let frames = heard.frames() - shape.past_frames();
    // The last hop is for the join, and may lie past the end.
    let windows = frames.checked_sub(shape.hop + shape.window)? / shape.hop + 1;
    let oldest = shape.past_frames() - *shape.lags.end() as usize * shape.hop;
    let spectra = Spectra::of(shape, heard, oldest..heard.frames() - shape.hop);
    let before = spectra.powers(windows);
    let (mean, mut regression, mut powers) = (before.mean(), Regression::new(shape), None);
    if level(&mean) == 0.0 {
        return None;
    }
    for iteration in 1.. {
        regression.observe(shape, 0.0, [&spectra; 2], powers.as_ref().unwrap_or(&before), &mean);
        let fir = regression.solve(shape, 1.0)?;
        let residual = heard.last(frames).less(&fir, heard);
        if iteration == ITERATIONS {
            return Some((fir, residual));
        }
        let after = Spectra::of(shape, &residual, 0..frames - shape.hop).powers(windows);
        let gain = after.gain_over(&before, shape, &floors(shape, &mean), 0);
        if iteration == 1 && gain < shape.helpful_gain + OVERFIT * shape.order() as f32 / windows as f32 {
            break;
        }
        powers = Some(after);
    }
    None
}

/// So many `frames` up to `end`, with silence outside the recording.
fn read(recording: &dyn Recording, channels: usize, end: usize, frames: usize) -> io::Result<Signals> {
    Ok(Signals::deinterleaved(&read_padded(recording, channels, end as isize - frames as isize, frames)?, channels))
}

/// Joins pieces by a crossfade. Each runs on past the start of the next.
struct Joiner {
    frames: usize,
    /// Interleaved.
    tail: Vec<f32>,
}

impl Joiner {
    fn new(frames: usize) -> Self {
        Self { frames, tail: Vec::new() }
    }

    /// These `frames` of `piece`, interleaved.
    fn next(&mut self, piece: &Signals, frames: Range<usize>) -> Vec<f32> {
        let (mut samples, channels) = (piece.interleaved(frames.clone()), piece.0.len());
        for (index, (sample, old)) in samples.iter_mut().zip(&self.tail).enumerate() {
            *sample = old + (*sample - old) * (index / channels) as f32 / self.frames as f32;
        }
        self.tail = piece.interleaved(frames.end..piece.frames().min(frames.end + self.frames));
        samples
    }
}
