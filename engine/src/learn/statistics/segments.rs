//! The unit of learning: about an eighth of a second of input, with its covariance in each frequency band.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use nalgebra::{DMatrix, DVector};
use rustfft::num_complex::Complex64;

use crate::numerics::{
    spectrum::{Fft, hann},
    table::{Table, upper_pairs},
};

/// The hop between windows, in milliseconds. Windows of twice this tell hum from a low voice, and follow syllables.
const HOP_MS: f64 = 32.0;
/// The hops in a segment. It holds one window fewer, so that it owes nothing to its neighbours.
pub const HOPS: usize = 4;
/// The bins below this hold what a Hann window leaves of an offset.
const FIRST_BIN: usize = 2;
/// The fewest bins in a band: with fewer, a variance would rest on too few values.
const NARROWEST_BAND: usize = 3;
/// A band is wider by its frequency over this, which gives about six bands to the octave.
const BAND_QUALITY: usize = 8;
/// The shares of a channel's own power, and of all channels', that are added to it as noise. They keep a covariance
/// invertible when a channel is duplicated or dead.
const LOADING: (f64, f64) = (1e-9, 1e-12);
/// The frames kept of a segment. At higher rates the others add little, and frames are picked without filtering, which
/// leaves instantaneous mixing as it is.
const KEPT_FRAMES: usize = 2048;
/// This many equal samples in a row, at zero or at a channel's extreme, are a dropout or clipping.
const FLAT_RUN: usize = 3;

pub struct Segment {
    /// Its first frame, counted from the start of the input.
    pub start: usize,
    /// Re Σ Xᵢ Xⱼ*, with a row per band and a column for each of [`upper_pairs`].
    pub cells: DMatrix<f64>,
    /// Im Σ Xᵢ Xⱼ*, likewise. Gains leave it zero but for chance, and delays do not.
    quadratures: DMatrix<f64>,
    /// The power of all channels in each band.
    pub band_powers: DVector<f64>,
    /// Their sum.
    pub power: f64,
    /// A column per channel, centred.
    pub samples: DMatrix<f32>,
    covariance: OnceLock<DMatrix<f64>>,
    extremes: OnceLock<Extremes>,
}

/// What may make a segment unfit for methods that rest on moments.
pub struct Extremes {
    /// The frame with the largest sample.
    pub peak: DVector<f64>,
    /// Whether a channel clips or drops out.
    pub is_flat: bool,
}

impl Segment {
    /// The cross-spectrum of the signals aᵀx and bᵀx in each band.
    pub fn cross_spectrum(&self, a: &DVector<f64>, b: &DVector<f64>) -> DVector<Complex64> {
        let form = |sign: f64| {
            let entry = |(i, j): (usize, usize)| a[i] * b[j] + if i == j { 0.0 } else { sign * a[j] * b[i] };
            DVector::from_iterator(self.cells.ncols(), upper_pairs(a.len()).map(entry))
        };
        (&self.cells * form(1.0)).zip_map(&(&self.quadratures * form(-1.0)), Complex64::new)
    }

    /// E{x xᵀ} of the samples.
    pub fn covariance(&self) -> &DMatrix<f64> {
        self.covariance.get_or_init(|| self.table().covariance())
    }

    /// The samples, laid out for the kernels.
    pub fn table(&self) -> Table<f64> {
        let mut table = Table::zeros(self.samples.nrows(), self.samples.ncols());
        for (channel, samples) in self.samples.map(f64::from).as_slice().chunks(table.samples).enumerate() {
            table.write(0, channel, samples);
        }
        table
    }

    pub fn extremes(&self) -> &Extremes {
        self.extremes.get_or_init(|| {
            let is_flat = |samples: &[f32]| {
                let mut runs = samples.chunk_by(|a, b| a == b).filter(|run| run.len() >= FLAT_RUN).peekable();
                runs.peek().is_some()
                    && runs.any(|run| {
                        run.len() >= 4 * FLAT_RUN
                            || samples.iter().all(|&x| x <= run[0])
                            || samples.iter().all(|&x| x >= run[0])
                    })
            };
            Extremes {
                peak: self.samples.row(self.samples.iamax_full().0).transpose().map(f64::from),
                is_flat: self.samples.as_slice().chunks(self.samples.nrows()).any(is_flat),
            }
        })
    }
}

/// The power of a loud segment, passing over the few that a bang may fill.
pub fn loud_level(segments: &[Arc<Segment>]) -> f64 {
    let mut powers: Vec<f64> = segments.iter().map(|segment| segment.power).collect();
    let passed_over = (powers.len() / 4).min(4).max(powers.len() / 20);
    *powers.select_nth_unstable_by(passed_over, |a, b| b.total_cmp(a)).1
}

/// Turns frames into segments.
pub struct Segmenter {
    channels: usize,
    hop: usize,
    window: Vec<f32>,
    bands: Vec<Range<usize>>,
}

impl Segmenter {
    pub fn new(channels: usize, rate: u32) -> Self {
        /// Hops are a multiple of this, for the sake of the FFT.
        const GRAIN: usize = 128;
        let hop = GRAIN * (HOP_MS * f64::from(rate) / 1000.0 / GRAIN as f64).round() as usize;
        let next_edge = |&edge: &usize| Some(edge + NARROWEST_BAND.max(edge / BAND_QUALITY));
        let edges: Vec<_> = std::iter::successors(Some(FIRST_BIN), next_edge)
            .take_while(|edge| edge + NARROWEST_BAND <= hop)
            .chain([hop])
            .collect();
        Self { channels, hop, window: hann(2 * hop), bands: edges.windows(2).map(|edges| edges[0]..edges[1]).collect() }
    }

    /// The frames in a segment.
    pub fn frames(&self) -> usize {
        HOPS * self.hop
    }

    /// Analyses a segment's worth of finite, interleaved frames.
    pub fn analyse(&self, start: usize, interleaved: &[f32]) -> Segment {
        let (frames, channels, bins) = (self.frames(), self.channels, self.hop + 1);
        let mut planar = vec![0.0; frames * channels];
        for (channel, samples) in planar.chunks_mut(frames).enumerate() {
            let first = interleaved[channel];
            samples
                .iter_mut()
                .zip(interleaved.chunks_exact(channels))
                .for_each(|(x, frame)| *x = frame[channel] - first);
            let mean = DMatrix::from_column_slice(frames, 1, samples).mean();
            samples.iter_mut().for_each(|x| *x -= mean);
        }

        let mut cells = DMatrix::zeros(self.bands.len(), channels * (channels + 1) / 2);
        let mut quadratures = cells.clone();
        let (mut fft, mut spectra) = (Fft::new(2 * self.hop), DMatrix::<Complex64>::zeros(bins, channels));
        for at in (0..HOPS - 1).map(|window| window * self.hop) {
            for (samples, wide) in planar.chunks(frames).zip(spectra.as_mut_slice().chunks_mut(bins)) {
                fft.set_windowed(&samples[at..], &self.window);
                let spectrum = fft.forward().iter();
                wide.iter_mut().zip(spectrum).for_each(|(to, bin)| *to = Complex64::new(bin.re.into(), bin.im.into()));
            }
            for (pair, (i, j)) in upper_pairs(channels).enumerate() {
                let [first, second] = [i, j].map(|channel| spectra.column(channel).data.into_slice());
                for (index, band) in self.bands.iter().enumerate() {
                    let products = first[band.clone()].iter().zip(&second[band.clone()]).map(|(a, b)| a * b.conj());
                    let sum: Complex64 = products.sum();
                    cells[(index, pair)] += sum.re;
                    quadratures[(index, pair)] += sum.im;
                }
            }
        }

        let diagonal = (0..channels).map(|m| m * (m + 3) / 2);
        let band_powers = diagonal.clone().fold(DVector::zeros(cells.nrows()), |sum, at| sum + cells.column(at));
        let power = band_powers.sum();
        for at in diagonal {
            let noise = band_powers.add_scalar(power * LOADING.1) * LOADING.1;
            cells.column_mut(at).axpy(1.0, &noise, 1.0 + LOADING.0);
        }
        let stride = frames.div_ceil(KEPT_FRAMES);
        let samples = match stride {
            1 => DMatrix::from_vec(frames, channels, planar),
            _ => DMatrix::from_fn(frames / stride, channels, |t, channel| planar[channel * frames + t * stride]),
        };
        Segment {
            start,
            cells,
            quadratures,
            band_powers,
            power,
            samples,
            covariance: OnceLock::new(),
            extremes: OnceLock::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::learn::fixtures::mixers::RATE;

    fn segment_of(frame: impl Fn(f32) -> [f32; 2]) -> Segment {
        let segmenter = Segmenter::new(2, RATE);
        segmenter.analyse(0, &(0..segmenter.frames()).flat_map(|t| frame(t as f32)).collect::<Vec<_>>())
    }

    #[test]
    fn the_cross_spectrum_has_the_gain_and_the_phase_between_two_channels_and_no_offset() {
        let segment = segment_of(|t| [5.0 + (0.7 * t).cos(), 0.5 * (0.7 * t - 1.0).cos()]);
        let (first, second) = (DVector::from_vec(vec![1.0, 0.0]), DVector::from_vec(vec![0.0, 1.0]));
        let ratio = segment.cross_spectrum(&first, &second).sum() / segment.cross_spectrum(&first, &first).sum();
        assert!((ratio - Complex64::from_polar(0.5, 1.0)).norm() < 1e-3, "{ratio}");
    }

    #[test]
    fn clipping_is_flat_and_a_clean_tone_is_not() {
        let is_flat =
            |limit: f32| segment_of(|t| [(0.1 * t).sin().clamp(-limit, limit), (0.3 * t).sin()]).extremes().is_flat;
        assert!(is_flat(0.5) && !is_flat(2.0));
    }
}
