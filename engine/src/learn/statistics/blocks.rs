//! The unit of learning: about two seconds of every microphone, as one spectrum each.
//!
//! A block carries its own margins, so any filter can be applied to it alone, by one product of spectra. The middle
//! second of the result is then read in short frames. Blocks need not follow on from each other.

use super::layout::{BLOCK_LENGTHS, FRAMES, Layout, MARGIN_HALVES};
use crate::numerics::{
    Matrices, TILE_BINS,
    spectrum::{self, Complex, Fft, vectorised},
};

/// A stretch of all microphones, centred and at unit power, so that neither the level nor a bang carries weight.
#[derive(Clone)]
pub struct Block {
    /// Its place: it stands for the hop of frames from `number` hops on.
    pub number: usize,
    /// A column with a row per microphone.
    pub spectra: Matrices,
}

impl Block {
    /// From a block's length of interleaved frames of the input.
    pub fn new(layout: Layout, number: usize, interleaved: &[f32]) -> Self {
        let mut spectra = Matrices::zeros(layout.channels, 1, layout.bins());
        let mut fft = Fft::new(layout.input().size());
        for (channel, entry) in spectra.entries_mut().enumerate() {
            // Less its first sample, a channel with nothing but an offset is exactly silent.
            let samples = interleaved[channel..].iter().step_by(layout.channels);
            fft.signal.iter_mut().zip(samples).for_each(|(to, from)| *to = from - interleaved[channel]);
            entry[1..].copy_from_slice(&fft.forward()[1..layout.bins()]);
        }
        let energy: f64 =
            spectra.entries().flatten().map(|value| f64::from(value.re).powi(2) + f64::from(value.im).powi(2)).sum();
        let scale = (energy + 1e-60).sqrt().recip() as f32;
        spectra.entries_mut().flatten().for_each(|value| *value *= scale);
        Self { number, spectra }
    }
}

/// Σ x xᴴ in the lowest `bins` over `blocks`, each with its weight and under a Hann window.
pub fn covariance<'a>(bins: usize, blocks: impl Iterator<Item = (&'a Block, f32)>) -> Matrices {
    let blocks: Vec<_> = blocks.collect();
    let channels = blocks.first().map_or(0, |(block, _)| block.spectra.rows);
    let mut covariance = Matrices::zeros(channels, channels, bins);
    // The window takes in each bin's neighbours, so the first and the last bin are left empty.
    for start in (1..bins - 1).step_by(TILE_BINS) {
        let length = TILE_BINS.min(bins - 1 - start);
        let (mut sum, mut windowed) =
            (Matrices::zeros(channels, channels, length), Matrices::zeros(channels, 1, length));
        for (block, weight) in &blocks {
            let scale = weight.sqrt();
            for (to, from) in windowed.entries_mut().zip(block.spectra.entries()) {
                let neighbours = from[start - 1..].iter().zip(&from[start + 1..]);
                vectorised! {
                    for ((to, at), (below, above)) in to.iter_mut().zip(&from[start..]).zip(neighbours) {
                        *to = (at - (below + above) * 0.5) * scale;
                    }
                }
            }
            for (row, column) in (0..channels).flat_map(|row| (row..channels).map(move |column| (row, column))) {
                spectrum::add_cross(sum.entry_mut(row, column), windowed.entry(row, 0), windowed.entry(column, 0));
            }
        }
        sum.mirror();
        covariance.set_from(start, &sum);
    }
    covariance
}

/// `covariance` with noise on each channel, as shares of its mean power: `white` everywhere, and `rumble` below a voice.
pub fn floored(mut covariance: Matrices, layout: Layout, white: f32, rumble: f32) -> Matrices {
    const RUMBLE_HZ: f32 = 50.0;
    let corner = RUMBLE_HZ / layout.bin_hz * BLOCK_LENGTHS as f32;
    for channel in 0..covariance.rows {
        let powers = covariance.entry_mut(channel, channel);
        let mean = powers.iter().map(|power| power.re).sum::<f32>() / powers.len() as f32;
        for (bin, power) in powers.iter_mut().enumerate() {
            power.re += mean * (white + rumble / (1.0 + (bin as f32 / corner).powi(4)));
        }
    }
    covariance
}

/// Goes between a block's spectrum and its short frames.
pub struct Framer {
    layout: Layout,
    block: Fft,
    frame: Fft,
    window: Vec<f32>,
}

impl Framer {
    pub fn new(layout: Layout) -> Self {
        let window = spectrum::hann(layout.frame);
        Self { layout, block: Fft::new(layout.size()), frame: Fft::new(layout.frame), window }
    }

    /// Room for the frames of one signal, one after the other.
    pub fn buffer(&self) -> Vec<Complex> {
        vec![Complex::ZERO; FRAMES * self.layout.frame_bins()]
    }

    /// The frames of what `row` of `filter` makes of `block`.
    pub fn filtered(&mut self, filter: &Matrices, row: usize, block: &Block, frames: &mut [Complex]) {
        self.block.spectrum.fill(Complex::ZERO);
        for (channel, input) in block.spectra.entries().enumerate() {
            spectrum::add_product(&mut self.block.spectrum, filter.entry(row, channel), input);
        }
        self.block.inverse();
        for (index, frame) in frames.chunks_exact_mut(self.layout.frame_bins()).enumerate() {
            let signal = &self.block.signal[(MARGIN_HALVES + index) * self.layout.frame / 2..];
            vectorised! {
                for ((to, from), window) in self.frame.signal.iter_mut().zip(signal).zip(&self.window) {
                    *to = from * window;
                }
            }
            frame.copy_from_slice(self.frame.forward());
        }
    }

    /// The adjoint of cutting into frames: a block's spectrum.
    pub fn join(&mut self, frames: &[Complex]) -> &[Complex] {
        self.block.signal.fill(0.0);
        for (index, frame) in frames.chunks_exact(self.layout.frame_bins()).enumerate() {
            let signal = &mut self.block.signal[(MARGIN_HALVES + index) * self.layout.frame / 2..];
            let part = &*self.frame.inverse_of(frame);
            vectorised! {
                for ((to, from), window) in signal.iter_mut().zip(part).zip(&self.window) {
                    *to += from * window;
                }
            }
        }
        self.block.forward()
    }
}

/// Cuts the input into blocks.
pub struct Cutter {
    layout: Layout,
    /// The start of the next block, interleaved.
    pending: Vec<f32>,
    count: usize,
}

impl Cutter {
    pub fn new(layout: Layout) -> Self {
        Self { layout, pending: Vec::new(), count: 0 }
    }

    /// Takes interleaved frames, and returns the blocks that they complete.
    pub fn push(&mut self, frames: &[f32]) -> Vec<Block> {
        let (layout, mut blocks, mut start) = (self.layout.input(), Vec::new(), 0);
        if self.pending.is_empty() {
            // Silence is a held frame, since a step from zero to a channel's offset would be a sound.
            self.pending = frames[..frames.len().min(layout.channels)].repeat(layout.margin());
        }
        self.pending.extend_from_slice(frames);
        while let Some(samples) = self.pending.get(start..start + layout.size() * layout.channels) {
            blocks.push(Block::new(self.layout, self.count, samples));
            (self.count, start) = (self.count + 1, start + layout.hop() * layout.channels);
        }
        self.pending.drain(..start);
        blocks
    }
}
