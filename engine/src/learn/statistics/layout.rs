//! The sizes of a run's blocks and frames.

use rayon::prelude::*;

use crate::{
    config::Config,
    numerics::spectrum::{Complex, LANES, fast_size},
};

/// The length of a short frame, in milliseconds: long enough to resolve a voice's harmonics, short enough to see pauses.
const FRAME_MS: usize = 128;
/// The frame lengths in a block, and so the bins of a block in each bin of a short frame.
pub const BLOCK_LENGTHS: usize = 16;
/// The half-overlapping frames that are read from a block.
pub const FRAMES: usize = 16;
/// The half frames before the first one that is read: the margin for a filter's past. The rest is for its future.
pub const MARGIN_HALVES: usize = 9;
/// The highest frequency that is learnt, in Hz. Above it, the FIR gives a source as its microphone has it.
const TOP_HZ: f32 = 24_000.0;
/// The top of the band that tells who is speaking, in Hz.
const VOICE_HZ: f32 = 6000.0;
/// The complex values in the covariances of all bins. Blocks are shortened to keep to it.
const COVARIANCE_BUDGET: usize = 1 << 22;

/// Blocks as seen up to some frequency: a lower one is a lower rate, with fewer samples to the same time.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub channels: usize,
    pub tracks: usize,
    /// Samples per short frame, here and at the input's rate.
    pub frame: usize,
    input_frame: usize,
    /// The spacing of a short frame's bins.
    pub bin_hz: f32,
    /// Whether work is spread over all cores.
    parallel: bool,
}

impl Layout {
    /// The layout that is learnt, up to about [`TOP_HZ`].
    pub fn new(config: &Config, parallel: bool) -> Self {
        let Config { channels, sources: tracks, rate, .. } = *config;
        let with =
            |frame| Self { channels, tracks, frame, input_frame: frame, bin_hz: rate as f32 / frame as f32, parallel };
        let mut layout = with(fast_size(FRAME_MS * rate as usize / 1000)).below(TOP_HZ);
        while channels * channels * layout.size() / 2 > COVARIANCE_BUDGET {
            layout = with(fast_size(layout.input_frame / 2)).below(TOP_HZ);
        }
        layout
    }

    /// The same blocks, up to about `hz`.
    pub fn below(self, hz: f32) -> Self {
        Self { frame: ((1.5 * hz / self.bin_hz) as usize).next_power_of_two().min(self.frame), ..self }
    }

    /// The same blocks at the input's rate.
    pub fn input(self) -> Self {
        Self { frame: self.input_frame, ..self }
    }

    /// Samples per block.
    pub fn size(self) -> usize {
        self.frame * BLOCK_LENGTHS
    }

    /// Samples from one block to the next.
    pub fn hop(self) -> usize {
        self.frame * FRAMES / 2
    }

    /// The samples in a block before those that it stands for.
    pub fn margin(self) -> usize {
        self.frame * MARGIN_HALVES / 2 + self.frame / 4
    }

    pub fn bins(self) -> usize {
        self.size() / 2 + 1
    }

    pub fn frame_bins(self) -> usize {
        self.frame / 2 + 1
    }

    /// The number of blocks in `seconds`.
    pub fn blocks_in(self, seconds: f32) -> usize {
        (seconds * self.bin_hz * 2.0 / FRAMES as f32).round() as usize
    }

    /// The groups of bins in a short frame.
    pub fn groups(self) -> usize {
        self.frame_bins().div_ceil(LANES)
    }

    /// Those of them that tell who is speaking.
    pub fn voice_groups(self) -> usize {
        ((VOICE_HZ / self.bin_hz) as usize / LANES).min(self.frame / 2 / LANES)
    }

    /// Maps `items` in order, on all cores if that is allowed.
    pub fn map<T: Send, R: Send>(self, items: Vec<T>, work: impl Fn(T) -> R + Send + Sync) -> Vec<R> {
        if self.parallel { items.into_par_iter().map(work).collect() } else { items.into_iter().map(work).collect() }
    }
}

/// From a value per bin of a block to the sum within each short bin.
pub fn gathered(long: impl ExactSizeIterator<Item = f32>) -> Vec<f32> {
    let mut short = vec![f32::MIN_POSITIVE; long.len() / BLOCK_LENGTHS + 1];
    long.enumerate().for_each(|(bin, value)| short[(bin + BLOCK_LENGTHS / 2) / BLOCK_LENGTHS] += value);
    short
}

/// From a value per short bin to one per bin of a block, along straight lines.
pub fn stretched<T: Copy + Into<Complex>>(short: &[T]) -> Vec<Complex> {
    let mut long = Vec::with_capacity(short.len() * BLOCK_LENGTHS);
    for pair in short.windows(2) {
        let (from, to): (Complex, Complex) = (pair[0].into(), pair[1].into());
        long.extend((0..BLOCK_LENGTHS).map(|step| from + (to - from) * (step as f32 / BLOCK_LENGTHS as f32)));
    }
    long.extend(short.last().map(|&value| value.into()));
    long
}
