//! Applies both stages to a recording, one stretch after the other.

use std::{io, ops::Range};

use super::{Recording, Sink, read_padded, wiener::Timeline};
use crate::{
    config::Config,
    learn::statistics::layout::Layout,
    numerics::{
        Matrices,
        spectrum::{self, Fft},
    },
    processor::Limiter,
};

/// The crossfade from one stretch to the next, in milliseconds.
const FADE_MS: usize = 20;
/// The stretches that are filtered side by side.
const STRETCHES_AT_ONCE: usize = 2;
/// The samples of all microphones and tracks in a stretch, which bounds the memory, and the most blocks' lengths in it.
const STRETCH_SAMPLES: usize = 1 << 21;
const MOST_LENGTHS: usize = 4;
/// The cells, in milliseconds, in which a track is held under its microphone, and the most energy that it may have
/// against that. Two talkers can cancel for a moment.
const CELL_MS: usize = 4;
const LOUDER: f32 = 3.0;

/// What is applied to the frames up to `end`.
pub struct Piece {
    /// Over a block's bins.
    pub filter: Matrices,
    pub references: Vec<usize>,
    /// None for the FIR alone.
    pub timeline: Option<Timeline>,
    pub end: usize,
}

pub struct Renderer<'a> {
    source: Source<'a>,
    limiter: Limiter,
    /// The frames written.
    done: usize,
    /// What the last stretch makes of the first frames that are not written yet.
    tail: Vec<f32>,
}

/// What stretches are made from.
#[derive(Clone, Copy)]
struct Source<'a> {
    config: &'a Config,
    layout: Layout,
    recording: &'a dyn Recording,
}

impl<'a> Renderer<'a> {
    pub fn new(config: &'a Config, layout: Layout, recording: &'a dyn Recording) -> io::Result<Self> {
        let (mut limiter, ahead) = (Limiter::new(config.channels, config.sources, config.rate), margin(layout));
        limiter.process(&read_padded(recording, config.channels, 0, ahead)?, &mut vec![0.0; ahead * config.sources]);
        Ok(Self { source: Source { config, layout, recording }, limiter, done: 0, tail: Vec::new() })
    }

    pub fn done(&self) -> usize {
        self.done
    }

    /// Writes a `piece`, and tells `sink` the `progress` that the frames written amount to.
    pub fn render(&mut self, piece: &Piece, sink: &mut dyn Sink, progress: impl Fn(usize) -> f64) -> io::Result<()> {
        let source @ Source { config, layout, recording } = self.source;
        let end = piece.end.min(recording.frames());
        if end <= self.done {
            return Ok(());
        }
        let (filter, fade) = (&source.doubled(&piece.filter), FADE_MS * config.rate as usize / 1000);
        let lengths = (STRETCH_SAMPLES / layout.size() / (config.channels + config.sources)).clamp(1, MOST_LENGTHS);
        let step = lengths * layout.size() - 2 * margin(layout) - fade;
        let stretches: Vec<_> = (self.done..end).step_by(step).map(|at| at..end.min(at + step) + fade).collect();
        let mut ready = Vec::new();
        // Some are written while the next are made.
        for stretches in stretches.chunks(STRETCHES_AT_ONCE).chain([&[][..]]) {
            let earlier = std::mem::take(&mut ready);
            rayon::in_place_scope(|scope| {
                scope.spawn(|_| ready = layout.map(stretches.to_vec(), |frames| source.stretch(filter, piece, frames)));
                earlier.into_iter().try_for_each(|stretch| self.write(stretch?, fade, sink))
            })?;
            sink.progress(progress(self.done))?;
        }
        Ok(())
    }

    fn write(&mut self, [input, mut output]: [Vec<f32>; 2], fade: usize, sink: &mut dyn Sink) -> io::Result<()> {
        let sources = self.source.config.sources;
        for (index, (new, old)) in output.iter_mut().zip(&self.tail).enumerate() {
            *new = old + (*new - old) * (index / sources) as f32 / fade as f32;
        }
        self.tail = output.split_off(output.len() - fade * sources);
        self.limiter.process(&input, &mut output);
        self.done += output.len() / sources;
        sink.write(&output)
    }
}

impl Source<'_> {
    /// The filter over twice as many bins, scaled for a round trip, so that a block's length of each result is valid.
    fn doubled(&self, filter: &Matrices) -> Matrices {
        let size = self.layout.size();
        let (mut short, mut long) = (Fft::new(size), Fft::new(2 * size));
        let mut doubled = Matrices::zeros(self.config.sources, filter.columns, size + 1);
        for (to, from) in doubled.entries_mut().zip(filter.entries()) {
            let (past, future) = short.inverse_of(from).split_at(size / 2);
            let scale = 0.5 / (size as f32).powi(2);
            long.signal.fill(0.0);
            spectrum::add_scaled(&mut long.signal, scale, past);
            spectrum::add_scaled(&mut long.signal[3 * size / 2..], scale, future);
            long.forward_into(to);
        }
        doubled
    }

    /// The limiter's input and the output of `frames`, both interleaved. `filter` is the piece's, doubled.
    fn stretch(&self, filter: &Matrices, piece: &Piece, frames: Range<usize>) -> io::Result<[Vec<f32>; 2]> {
        let (size, channels, margin) = (self.layout.size(), self.config.channels, margin(self.layout));
        let (start, length) =
            (frames.start as isize - margin as isize, (frames.len() + 2 * margin).next_multiple_of(size));
        let mut input = read_padded(self.recording, channels, start - size as isize / 2, length + size)?;
        let planar = |channel: usize| input.chunks_exact(channels).map(|frame| frame[channel]).collect();
        let mut microphones: Vec<Vec<f32>> = (0..channels).map(planar).collect();
        let mut tracks = convolved(filter, &microphones, size);
        microphones.iter_mut().for_each(|microphone| drop(microphone.drain(..size / 2)));
        microphones.iter_mut().chain(&mut tracks).for_each(|signal| signal.truncate(frames.len() + 2 * margin));
        if let Some(timeline) = &piece.timeline {
            timeline.correct(self.config, start, &microphones, &mut tracks);
        }
        let mut output = vec![0.0; frames.len() * tracks.len()];
        for (index, (track, &reference)) in tracks.iter_mut().zip(&piece.references).enumerate() {
            hold_under(track, &microphones[reference], CELL_MS * self.config.rate as usize / 1000);
            output[index..].iter_mut().step_by(filter.rows).zip(&track[margin..]).for_each(|(to, from)| *to = *from);
        }
        input.drain(..(size / 2 + 2 * margin) * channels);
        input.truncate(frames.len() * channels);
        Ok([input, output])
    }
}

/// The frames on each side of a stretch on which the Wiener stage settles, and by which the limiter looks ahead.
fn margin(layout: Layout) -> usize {
    layout.size() / 8
}

/// By overlap-save, what `filter` over `size` + 1 bins makes of the `microphones`, less half of `size` at each end.
fn convolved(filter: &Matrices, microphones: &[Vec<f32>], size: usize) -> Vec<Vec<f32>> {
    let (mut fft, mut spectra) = (Fft::new(2 * size), Matrices::zeros(microphones.len(), 1, size + 1));
    let mut tracks = vec![Vec::with_capacity(microphones[0].len()); filter.rows];
    for start in (0..microphones[0].len() - size).step_by(size) {
        for (microphone, entry) in microphones.iter().zip(spectra.entries_mut()) {
            fft.signal.copy_from_slice(&microphone[start..][..2 * size]);
            fft.forward_into(entry);
        }
        for (row, track) in tracks.iter_mut().enumerate() {
            filter.apply(row, &spectra, &mut fft.spectrum);
            track.extend_from_slice(&fft.inverse()[size / 2..][..size]);
        }
    }
    tracks
}

/// Turns `track` down wherever it is much louder than its `microphone` is within two cells. A talker's part of a
/// microphone cannot be, so that is the ringing of a long filter, ahead of a sudden sound or after it.
fn hold_under(track: &mut [f32], microphone: &[f32], cell: usize) {
    let energies = |signal: &[f32]| signal.chunks(cell).map(|cell| spectrum::dot(cell, cell)).collect::<Vec<f32>>();
    let around =
        |values: &[f32], index: usize, reach: usize| index.saturating_sub(reach)..values.len().min(index + reach + 1);
    let (heard, given) = (energies(microphone), energies(track));
    let gain = |index: usize| {
        let most = heard[around(&heard, index, 2)].iter().fold(0.0, |most: f32, &energy| most.max(energy));
        (LOUDER * most / given[index].max(f32::MIN_POSITIVE)).min(1.0).sqrt()
    };
    let gains: Vec<f32> = (0..given.len()).map(gain).collect();
    for (index, samples) in track.chunks_mut(cell).enumerate() {
        let [from, to] =
            [index.saturating_sub(1), (index + 1).min(gains.len() - 1)].map(|near| gains[near].min(gains[index]));
        if from.min(to) < 1.0 {
            samples
                .iter_mut()
                .enumerate()
                .for_each(|(at, sample)| *sample *= from + (to - from) * at as f32 / cell as f32);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ringing_ahead_of_a_clap_is_held_down_and_the_clap_is_kept() {
        let tone = |n: usize, amplitude: f32| amplitude * (n as f32 * 0.9).sin();
        let microphone: Vec<f32> = (0..2000).map(|n| tone(n, if n < 1000 { 1e-4 } else { 1.0 })).collect();
        let mut track: Vec<f32> = (0..2000).map(|n| tone(n, if n < 1000 { 0.1 } else { 1.0 })).collect();
        hold_under(&mut track, &microphone, 32);
        assert!(track[..900].iter().all(|sample| sample.abs() < 3e-4));
        assert_eq!(track[1000..], microphone[1000..]);
    }
}
