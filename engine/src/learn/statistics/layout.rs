//! The sizes of a run's blocks and frames.

use std::ops::{Add, Range};

use rayon::prelude::*;

use crate::{
    config::Config,
    model::TwoStage,
    numerics::{
        Covariances,
        lanes::Lanes,
        spectrum::{Complex, LANES, fast_size},
    },
};

/// The length of a short frame, in milliseconds: long enough to resolve a voice's harmonics, short enough to see pauses.
const FRAME_MS: usize = 128;
/// The frame lengths in a block, and so the bins of a block in each bin of a short frame.
pub const BLOCK_LENGTHS: usize = 16;
/// The half-overlapping frames that are read from a block.
pub const FRAMES: usize = 16;
/// The half frames before the first one that is read: the margin for a filter's past. The rest is for its future.
pub const MARGIN_HALVES: usize = 9;
/// The highest frequency that is learnt, in Hz. Above it, a track has its source as its microphone has it.
const TOP_HZ: f32 = 24_000.0;
/// Above this frequency, in Hz, a nod moves a mouth by a wavelength, and no fine pattern of echoes holds. So the short
/// frames keep only one bin in so many there.
const FINE_HZ: f32 = 8000.0;
const THINNING: usize = 4;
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
    /// The layout of the FIR's band.
    pub fn new(config: &Config, parallel: bool) -> Self {
        let Config { channels, sources: tracks, rate, .. } = *config;
        let with =
            |frame| Self { channels, tracks, frame, input_frame: frame, bin_hz: rate as f32 / frame as f32, parallel };
        let top_hz = if config.wiener_hop_frames() == 0 { TOP_HZ } else { TwoStage::FIR_HZ };
        let mut layout = with(fast_size(FRAME_MS * rate as usize / 1000)).below(top_hz);
        while channels * channels * layout.size() / 2 > COVARIANCE_BUDGET {
            layout = with(fast_size(layout.input_frame / 2)).below(top_hz);
        }
        layout
    }

    /// The same blocks, up to about `hz`.
    pub fn below(self, hz: f32) -> Self {
        Self { frame: fast_size((1.9 * hz / self.bin_hz) as usize).min(self.frame), ..self }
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

    /// The bins of a short frame that are all kept, and those up to the top.
    fn kept_bins(self) -> [usize; 2] {
        let fine = self.input().below(FINE_HZ).frame / 2;
        [fine, ((TOP_HZ / self.bin_hz) as usize).min(self.input_frame / 2) + 1]
    }

    /// The groups of bins that are kept of a short frame.
    pub fn groups(self) -> usize {
        let [fine, top] = self.kept_bins();
        (fine + (top - fine).div_ceil(THINNING)).div_ceil(LANES)
    }

    /// Those of them below `hz` whose bins are all kept.
    pub fn groups_below(self, hz: f32) -> usize {
        ((hz / self.bin_hz) as usize).min(self.kept_bins()[0]) / LANES
    }

    /// Those that tell who is speaking.
    pub fn voice_groups(self) -> usize {
        self.groups_below(VOICE_HZ)
    }

    /// The same in three bands: the pitch and the first formant, the second, and the rest.
    pub fn bands(self) -> [Range<usize>; 3] {
        let [low, high] = [700.0, 2000.0].map(|hz| self.groups_below(hz));
        [0..low, low..high, high..self.voice_groups()]
    }

    /// Multiplies each channel's power in each band by its `gain(band, every channel's power there, channel)`. The
    /// groups above the last band go with it.
    pub fn amplify_bands(self, covariance: &mut Covariances, gain: impl Fn(usize, &[f32], usize) -> f32) {
        let bands = self.bands();
        for (band, groups) in bands.iter().enumerate() {
            let power =
                |m| covariance.diagonal(m).take(groups.end).skip(groups.start).fold(Lanes::ZERO, Add::add).sum();
            let powers: Vec<f32> = (0..self.channels).map(power).collect();
            let gains: Vec<f32> = (0..self.channels).map(|m| gain(band, &powers, m)).collect();
            if gains.iter().any(|&gain| gain != 1.0) {
                covariance
                    .amplify(&gains, groups.start..bands.get(band + 1).map_or(covariance.groups(), |next| next.start));
            }
        }
    }

    /// The bins that are kept of a short frame's `spectrum`, moved to its start.
    pub fn thinned(self, spectrum: &mut [Complex]) -> &[Complex] {
        let [fine, top] = self.kept_bins();
        let count = (top - fine).div_ceil(THINNING);
        (0..count).for_each(|index| spectrum[fine + index] = spectrum[fine + index * THINNING]);
        &spectrum[..fine + count]
    }

    /// From the bins that are kept to all bins up to the top.
    pub fn filled_in(self, kept: &Covariances) -> Covariances {
        let [fine, top] = self.kept_bins();
        let last = (top - 1 - fine) / THINNING;
        let nearest = |bin: usize| bin.min(fine) + last.min((bin.saturating_sub(fine) + THINNING / 2) / THINNING);
        kept.picked(top.div_ceil(LANES), nearest)
    }

    /// From bins that are `bin_hz` apart to those that are kept.
    pub fn kept_of(self, even: &Covariances, bin_hz: f32) -> Covariances {
        let (fine, spacing) = (self.kept_bins()[0], self.bin_hz / bin_hz);
        let place = |bin: usize| bin.min(fine) + bin.saturating_sub(fine) * THINNING;
        even.picked(self.groups(), |bin| (place(bin) as f32 * spacing).round() as usize)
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numerics::lanes::{self, Lanes};

    #[test]
    fn each_bin_gets_the_nearest_that_is_kept_and_back() {
        for rate in [8000, 16_000, 22_050, 44_100, 48_000, 96_000] {
            let layout = Layout::new(&Config::new(2, rate), false);
            let mut spectrum: Vec<Complex> = (0..layout.input().frame_bins()).map(|bin| (bin as f32).into()).collect();
            let bins = layout.thinned(&mut spectrum);
            let mut kept = Covariances { size: 1, values: vec![Lanes::ZERO; layout.groups()] };
            lanes::flat_mut(&mut kept.values).iter_mut().zip(bins).for_each(|(value, bin)| *value = bin.re);
            let (all, top) = (layout.filled_in(&kept), (rate as f32 / 2.0).min(TOP_HZ) / layout.bin_hz);
            for (bin, from) in lanes::flat(&all.values).iter().enumerate().take(top as usize) {
                let most = if bin as f32 * layout.bin_hz < 0.95 * FINE_HZ { 0.0 } else { THINNING as f32 - 1.0 };
                assert!((bin as f32 - from).abs() <= most, "bin {bin} has {from} at {rate} Hz");
            }
            let again = layout.kept_of(&all, layout.bin_hz);
            assert_eq!(lanes::flat(&again.values)[..bins.len()], lanes::flat(&kept.values)[..bins.len()]);
        }
    }
}
