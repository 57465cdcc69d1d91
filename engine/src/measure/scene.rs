//! A mixture with its ground truth.

use nalgebra::DMatrix;
use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg32;

use crate::{model::Fir, numerics::convolve};

/// A mixture, and what each source adds to it.
#[derive(Clone, Debug, PartialEq)]
pub struct Scene {
    /// Frames per second.
    pub rate: u32,
    /// Microphones per frame.
    pub channels: usize,
    /// What the microphones hear, interleaved.
    pub mixture: Vec<f32>,
    /// Each source alone as the microphones hear it, laid out like `mixture`.
    pub images: Vec<Vec<f32>>,
}

impl Scene {
    /// Sums the images of the sources. Short ones are padded with silence.
    pub fn from_images(mut images: Vec<Vec<f32>>, channels: usize, rate: u32) -> Self {
        let mut mixture = vec![0.0; images.iter().map(Vec::len).max().unwrap_or(0)];
        for image in &mut images {
            image.resize(mixture.len(), 0.0);
            mixture.iter_mut().zip(image).for_each(|(sum, x)| *sum += *x);
        }
        Self { rate, channels, mixture, images }
    }

    /// Mixes mono sources by a matrix of gains with a row per microphone and a column per source.
    pub fn mixed(sources: &[impl AsRef<[f32]>], gains: &DMatrix<f32>, rate: u32) -> Self {
        assert_eq!(sources.len(), gains.ncols(), "the matrix needs a column per source");
        let image = |(index, source): (usize, &[f32])| {
            source.iter().flat_map(|x| (0..gains.nrows()).map(move |row| x * gains[(row, index)])).collect()
        };
        Self::from_images(sources.iter().map(AsRef::as_ref).enumerate().map(image).collect(), gains.nrows(), rate)
    }

    /// Plays mono sources through the response from each source to each microphone, and cuts the echoes' tail off
    /// where the longest source ends.
    pub fn convolved(sources: &[impl AsRef<[f32]>], responses: &Fir, rate: u32) -> Self {
        assert_eq!(sources.len(), responses.sources(), "each source needs its responses");
        let channels = responses.channels();
        let frames = sources.iter().map(|source| source.as_ref().len()).max().unwrap_or(0);
        let mut images = vec![vec![0.0; frames * channels]; sources.len()];
        for (index, (source, image)) in sources.iter().zip(&mut images).enumerate() {
            for channel in 0..channels {
                let heard = convolve(source.as_ref(), responses.response(index, channel));
                image.chunks_exact_mut(channels).zip(heard).for_each(|(frame, x)| frame[channel] = x);
            }
        }
        Self::from_images(images, channels, rate)
    }

    /// Adds white noise to each microphone, at `level_db` against the mixture's RMS.
    pub fn with_noise(mut self, level_db: f32, seed: u64) -> Self {
        let power = self.mixture.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>() / self.mixture.len() as f64;
        let deviation = power.sqrt() as f32 * 10f32.powf(level_db / 20.0);
        let mut random = Pcg32::seed_from_u64(seed);
        self.mixture.iter_mut().for_each(|x| *x += deviation * random.sample::<f32, _>(StandardNormal));
        self
    }

    /// Continues as `later` from `frame` on, as when someone changes seat. Both have the same sources and microphones.
    pub fn changing_to(mut self, later: &Self, frame: usize) -> Self {
        let signals = self.images.iter_mut().zip(&later.images).chain([(&mut self.mixture, &later.mixture)]);
        for (signal, later) in signals {
            signal.truncate(frame * self.channels);
            signal.extend(&later[frame * self.channels..]);
        }
        self
    }

    /// The length.
    pub fn frames(&self) -> usize {
        self.mixture.len() / self.channels
    }
}
