//! The sizes of a run's blocks and frames.

use rayon::prelude::*;

use crate::{
    Config,
    numerics::{Matrices, spectrum::Complex},
};

/// The length of a short frame, in milliseconds: long enough to resolve a voice's harmonics, short enough to see pauses.
const FRAME_MS: usize = 128;
/// The frame lengths in a block, and so the bins of a block in each bin of a short frame.
pub const BLOCK_LENGTHS: usize = 16;
/// The half-overlapping frames that are read from a block.
pub const FRAMES: usize = 16;
/// The half frames before the first one that is read: the margin for a filter's past. The rest is for its future.
pub const MARGIN_HALVES: usize = 9;
/// The complex values in the covariances of all bins. Blocks are shortened to keep to it.
const COVARIANCE_BUDGET: usize = 1 << 22;

/// Blocks as seen up to some frequency: a lower one is a lower rate, with fewer samples to the same time.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub channels: usize,
    /// The outputs that are heard.
    pub outputs: usize,
    /// Samples per short frame, here and at the input's rate.
    pub frame: usize,
    input_frame: usize,
    /// The spacing of a short frame's bins.
    pub bin_hz: f32,
    /// Whether work is spread over all cores.
    parallel: bool,
}

impl Layout {
    /// The layout that is learnt, up to about `top_hz`. Above that, a source is its microphone as it is.
    pub fn new(config: &Config, top_hz: f32, parallel: bool) -> Self {
        let (channels, outputs, rate) = (config.channels, config.sources.min(config.channels), config.rate);
        let with =
            |frame| Self { channels, outputs, frame, input_frame: frame, bin_hz: rate as f32 / frame as f32, parallel };
        let mut layout = with(fast_size(FRAME_MS * rate as usize / 1000)).below(top_hz);
        while channels * channels * layout.size() / 2 > COVARIANCE_BUDGET {
            layout = with(fast_size(layout.input_frame / 2)).below(top_hz);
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

    /// The first microphones as they are. At least two outputs are tracked, since each is judged against the rest.
    pub fn pass_through(self) -> Matrices {
        Matrices::selection(&(0..self.outputs.max(2)).collect::<Vec<_>>(), self.channels, self.bins())
    }

    /// Maps `items` in order, on all cores if that is allowed.
    pub fn map<T: Send, R: Send>(self, items: Vec<T>, work: impl Fn(T) -> R + Send + Sync) -> Vec<R> {
        if self.parallel { items.into_par_iter().map(work).collect() } else { items.into_iter().map(work).collect() }
    }
}

/// The least size from `size` up that has only small prime factors, and that a frame's groups of bins divide.
fn fast_size(size: usize) -> usize {
    [1, 3, 9, 45].map(|odd| odd * size.div_ceil(odd).next_power_of_two().max(8)).into_iter().min().unwrap_or(size)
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
