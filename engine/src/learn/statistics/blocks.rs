//! The unit of learning: about two seconds of every microphone, as one spectrum each.
//!
//! A block carries its own margins, so any filter can be applied to it alone, by one product of spectra. The middle
//! second of the result is then read in short frames. Blocks need not follow on from each other.

use super::layout::{BLOCK_LENGTHS, FRAMES, Layout, MARGIN_HALVES};
use crate::numerics::{
    Covariances, Matrices,
    hermitian::sized,
    lanes::{Lanes, Phasors},
    outers::{Outers, TILE, tiles},
    spectrum::{self, Complex, Fft, LANES, vectorised},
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
    /// From a block's length of interleaved frames of the input, and a transform of that length.
    pub fn new(layout: Layout, number: usize, interleaved: &[f32], fft: &mut Fft) -> Self {
        let mut spectra = Matrices::zeros(layout.channels, 1, layout.bins());
        for (channel, entry) in spectra.entries_mut().enumerate() {
            // Less its first sample, a channel with nothing but an offset is exactly silent.
            spectrum::channel_of(&mut fft.signal, interleaved, [channel, layout.channels], interleaved[channel]);
            fft.forward_into(entry);
            entry[0] = Complex::ZERO;
        }
        // In two steps, since the square of a very loud or a very faint spectrum is out of range.
        let peak = spectrum::peak(interleaved).max(f32::MIN_POSITIVE);
        spectra.scale(peak.recip());
        let energy: f32 = spectra.entries().map(|entry| spectrum::real_dot(entry, entry)).sum();
        spectra.scale((energy + 1e-30).sqrt().recip());
        Self { number, spectra }
    }
}

/// Σ x xᴴ in the lowest `bins` over `blocks`, of which there is one at least, each with its weight and under a Hann window.
pub fn covariance<'a>(bins: usize, blocks: impl Iterator<Item = (&'a Block, f32)>) -> Covariances {
    /// The groups of bins whose sums stay in the cache while the blocks go by.
    const GROUPS: usize = 16;
    let tiles = tiles(&blocks.collect::<Vec<_>>());
    let channels = tiles[0].0[0].0.spectra.rows;
    let (mut covariance, entries) = (Covariances::zeros(channels, bins.div_ceil(LANES)), channels * channels);
    let (mut outers, mut windowed) = (Outers::new(channels), vec![Phasors::ZERO; GROUPS * TILE * channels]);
    for (index, sums) in covariance.values.chunks_mut(GROUPS * entries).enumerate() {
        for (tile, count) in &tiles {
            let spectra = tile.iter().flat_map(|(block, _)| block.spectra.entries());
            spectra
                .enumerate()
                .for_each(|(at, from)| window(from, index * GROUPS * LANES, &mut windowed[at..], TILE * channels));
            let weights = std::array::from_fn(|at| Lanes::splat(if at < *count { tile[at].1 } else { 0.0 }));
            vectorised! {
                sized!(channels, |channels| {
                    for (sum, x) in sums.chunks_exact_mut(channels * channels).zip(windowed.chunks_exact(TILE * channels)) {
                        outers.load(std::array::from_fn(|at| &x[at * channels..][..channels]));
                        outers.add_to(sum, weights);
                    }
                })
            }
        }
    }
    covariance
}

/// Fills every `stride`th of `groups` from the bin `first` on with what `spectrum` would be under a Hann window.
fn window(spectrum: &[Complex], first: usize, groups: &mut [Phasors], stride: usize) {
    let mut start = [Complex::ZERO; LANES];
    start[1..].copy_from_slice(&spectrum[..LANES - 1]);
    vectorised! { simd =>
        for (bin, groups) in (first..spectrum.len()).step_by(LANES).zip(groups.chunks_mut(stride)) {
            let below = Phasors::load(simd, if bin == 0 { &start } else { &spectrum[bin - 1..] });
            let (own, above) = (Phasors::load(simd, &spectrum[bin..]), Phasors::load(simd, &spectrum[bin + 1..]));
            groups[0] = own - (below + above).scaled(0.5);
        }
    }
}

/// `covariance` with noise on each channel, as shares of its mean power: `white` everywhere, and `rumble` below a voice.
pub fn floored(mut covariance: Covariances, layout: Layout, white: f32, rumble: f32) -> Covariances {
    const RUMBLE_HZ: f32 = 50.0;
    let (corner, size) = (RUMBLE_HZ / layout.bin_hz * BLOCK_LENGTHS as f32, covariance.size);
    let (levels, per_bin) = (covariance.levels(), ((covariance.groups() * LANES) as f32).recip());
    let lanes = Lanes(std::array::from_fn(|lane| lane as f32));
    vectorised! {
        for (group, matrix) in covariance.values.chunks_exact_mut(size * size).enumerate() {
            let ratio = (lanes + (group * LANES) as f32) / corner;
            let share = (Lanes::splat(rumble) / (ratio * ratio * ratio * ratio + 1.0) + white) * per_bin;
            for (channel, &level) in levels.iter().enumerate() {
                matrix[channel * (size + 1)] += share * level;
            }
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
        let mut output = std::mem::take(&mut self.block.spectrum);
        filter.apply(row, &block.spectra, &mut output);
        self.cut(&output, frames);
        self.block.spectrum = output;
    }

    /// The frames of the signal that has this `spectrum`.
    pub fn cut(&mut self, spectrum: &[Complex], frames: &mut [Complex]) {
        self.block.inverse_of(spectrum);
        for (index, frame) in frames.chunks_exact_mut(self.layout.frame_bins()).enumerate() {
            let signal = &self.block.signal[(MARGIN_HALVES + index) * self.layout.frame / 2..];
            self.frame.set_windowed(signal, &self.window);
            self.frame.forward_into(frame);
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
    fft: Fft,
    /// The start of the next block, interleaved.
    pending: Vec<f32>,
    count: usize,
}

impl Cutter {
    pub fn new(layout: Layout) -> Self {
        Self { layout, fft: Fft::new(layout.input().size()), pending: Vec::new(), count: 0 }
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
            blocks.push(Block::new(self.layout, self.count, samples, &mut self.fft));
            (self.count, start) = (self.count + 1, start + layout.hop() * layout.channels);
        }
        self.pending.drain(..start);
        blocks
    }
}
