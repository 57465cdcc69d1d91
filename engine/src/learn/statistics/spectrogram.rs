//! The microphones seen through one window length.

use super::{blocks::Block, layout::Layout};
use crate::numerics::{
    Matrices,
    spectrum::{self, Complex, Fft, LANES, total, vectorised},
};

/// The share by which covariances are loaded: as if the microphones had noise 50 dB down. Single precision needs it.
pub const LOADING: f32 = 1e-5;
/// The share of its mean below which a variance is not trusted.
const VARIANCE_FLOOR: f32 = 0.007;

/// One bin of one microphone, over consecutive frames.
#[derive(Clone, Copy, Default)]
struct Run {
    re: [f32; LANES],
    im: [f32; LANES],
}

pub struct Spectrogram {
    pub layout: Layout,
    pub bins: usize,
    /// Runs per bin and microphone. The last is filled up with silence.
    length: usize,
    /// Ordered by bin, then microphone, then time.
    runs: Vec<Run>,
}

impl Spectrogram {
    /// Reads `per_block` frames from each block, under a window of `stretch` short frames.
    pub fn new(layout: Layout, blocks: &[&Block], stretch: usize, per_block: usize) -> Self {
        let (size, hop) = (layout.frame * stretch, layout.hop() / per_block);
        let (bins, length) = (size / 2 + 1, (blocks.len() * per_block).div_ceil(LANES));
        let window: Vec<f32> = spectrum::hann(size).iter().map(|w| w / size as f32).collect();
        let first = layout.margin() + hop / 2 - size / 2;
        let mut runs = vec![Run::default(); bins * layout.channels * length];
        let (mut whole, mut frame) = (Fft::new(layout.size()), Fft::new(size));
        let mut frames = vec![Complex::ZERO; LANES * bins];
        for channel in 0..layout.channels {
            for (index, blocks) in blocks.chunks(LANES / per_block).enumerate() {
                frames[blocks.len() * per_block * bins..].fill(Complex::ZERO);
                for (block, frames) in blocks.iter().zip(frames.chunks_exact_mut(per_block * bins)) {
                    let signal = whole.inverse_of(block.spectra.entry(channel, 0));
                    for (start, to) in (first..).step_by(hop).zip(frames.chunks_exact_mut(bins)) {
                        frame.signal.copy_from_slice(&signal[start..][..size]);
                        spectrum::multiply(&mut frame.signal, &window);
                        to.copy_from_slice(frame.forward());
                    }
                }
                let places = runs[channel * length + index..].iter_mut().step_by(layout.channels * length);
                for (bin, run) in places.enumerate() {
                    for lane in 0..LANES {
                        let value = frames[lane * bins + bin];
                        (run.re[lane], run.im[lane]) = (value.re, value.im);
                    }
                }
            }
        }
        Self { layout, bins, length, runs }
    }

    fn runs(&self, bin: usize, channel: usize) -> &[Run] {
        &self.runs[(bin * self.layout.channels + channel) * self.length..][..self.length]
    }

    pub fn covariance(&self) -> Matrices {
        let mut flat = Powers::zeros(1, ALL_BINS, 1, self.length * LANES);
        flat.values.fill(1.0);
        self.weighted_covariance(&flat, 0)
    }

    /// The power of each output in each frame, summed over groups of `pool` bins, each with half of its neighbours.
    pub fn powers(&self, unmixing: &Matrices, pool: usize) -> Powers {
        let mut powers = Powers::zeros(unmixing.bins, pool, unmixing.rows, self.length * LANES);
        let mut weights = vec![Complex::ZERO; self.layout.channels];
        vectorised! {
            for (bin, source) in (0..unmixing.bins).flat_map(|bin| (0..unmixing.rows).map(move |source| (bin, source))) {
                let row = powers.row_mut(bin / pool, source);
                for (channel, weight) in weights.iter_mut().enumerate() {
                    *weight = unmixing.entry(source, channel)[bin];
                }
                let runs = &self.runs[bin * weights.len() * self.length..];
                for (block, powers) in row.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
                    let mut y = Run::default();
                    for (channel, w) in weights.iter().enumerate() {
                        let x = &runs[channel * self.length + block];
                        for t in 0..LANES {
                            y.re[t] += w.re * x.re[t] - w.im * x.im[t];
                            y.im[t] += w.re * x.im[t] + w.im * x.re[t];
                        }
                    }
                    for (t, power) in powers.iter_mut().enumerate() {
                        *power += y.re[t] * y.re[t] + y.im[t] * y.im[t];
                    }
                }
            }
        }
        powers.overlapped()
    }

    /// The mean of x xᴴ / σ², with the variances of `source` taken relative to their own mean.
    pub fn weighted_covariance(&self, variances: &Powers, source: usize) -> Matrices {
        let (channels, frames) = (self.layout.channels, self.length * LANES);
        let mut covariance = Matrices::zeros(channels, channels, self.bins);
        let (mut weights, ones) = (vec![0.0; frames], vec![1.0; frames]);
        vectorised! {
            for bin in 0..self.bins {
                if bin % variances.pool == 0 {
                    let row = variances.row(bin / variances.pool, source);
                    let mean = spectrum::dot(row, &ones) / frames as f32 + 1e-25;
                    for (weight, variance) in weights.iter_mut().zip(row) {
                        *weight = mean / frames as f32 / (variance + VARIANCE_FLOOR * mean);
                    }
                }
                for row in 0..channels {
                    for column in row..channels {
                        let (mut re, mut im) = ([0.0; LANES], [0.0; LANES]);
                        let pairs = self.runs(bin, row).iter().zip(self.runs(bin, column));
                        for ((a, b), weights) in pairs.zip(weights.as_chunks::<LANES>().0) {
                            for t in 0..LANES {
                                re[t] += weights[t] * (a.re[t] * b.re[t] + a.im[t] * b.im[t]);
                                im[t] += weights[t] * (a.im[t] * b.re[t] - a.re[t] * b.im[t]);
                            }
                        }
                        covariance.entry_mut(row, column)[bin] = Complex::new(total(re), total(im));
                    }
                }
            }
        }
        covariance.mirror();
        covariance.loaded(LOADING)
    }
}

/// The pool in which one value stands for every bin.
pub const ALL_BINS: usize = usize::MAX;

/// A value for each bin, output and frame.
pub struct Powers {
    pub bins: usize,
    pub sources: usize,
    pub frames: usize,
    /// How many bins of the spectrogram each bin here stands for.
    pub pool: usize,
    pub values: Vec<f32>,
}

impl Powers {
    /// For a spectrogram of `bins`, in groups of `pool`.
    pub fn zeros(bins: usize, pool: usize, sources: usize, frames: usize) -> Self {
        let bins = bins.div_ceil(pool);
        Self { bins, sources, frames, pool, values: vec![0.0; bins * sources * frames] }
    }

    pub fn row(&self, bin: usize, source: usize) -> &[f32] {
        &self.values[(bin * self.sources + source) * self.frames..][..self.frames]
    }

    #[inline]
    pub fn row_mut(&mut self, bin: usize, source: usize) -> &mut [f32] {
        &mut self.values[(bin * self.sources + source) * self.frames..][..self.frames]
    }

    /// Adds half of its two neighbours to each group of several bins.
    pub fn overlapped(mut self) -> Self {
        if self.pool > 1 {
            let (alone, stride) = (self.values.clone(), self.sources * self.frames);
            spectrum::add_scaled(&mut self.values[stride..], 0.5, &alone);
            spectrum::add_scaled(&mut self.values, 0.5, &alone[stride..]);
        }
        self
    }
}
