//! A matrix of FIR filters.

use std::sync::{Arc, OnceLock};

use crate::numerics::spectrum::all_finite;

/// A matrix of FIR filters of one length: y_k\[n\] = Σ_m Σ_t h_km\[t\] x_m\[n − t\].
#[derive(Clone, Debug)]
pub struct Fir {
    sources: usize,
    channels: usize,
    taps: usize,
    /// Ordered by source, then microphone, then tap. Copies share them until one is written to.
    coefficients: Arc<Vec<f32>>,
    /// Whether they are all finite, once that has been asked. A learner hands the same FIR over many times.
    is_finite: Arc<OnceLock<bool>>,
}

impl PartialEq for Fir {
    fn eq(&self, other: &Self) -> bool {
        (self.sources, self.channels, self.taps) == (other.sources, other.channels, other.taps)
            && (Arc::ptr_eq(&self.coefficients, &other.coefficients) || self.coefficients == other.coefficients)
    }
}

impl Fir {
    /// A filter that gives silence.
    pub fn zeros(sources: usize, channels: usize, taps: usize) -> Self {
        Self {
            sources,
            channels,
            taps,
            coefficients: Arc::new(vec![0.0; sources * channels * taps]),
            is_finite: Arc::default(),
        }
    }

    /// The number of outputs.
    pub fn sources(&self) -> usize {
        self.sources
    }

    /// The number of inputs.
    pub fn channels(&self) -> usize {
        self.channels
    }

    /// The length of each response, in frames.
    pub fn taps(&self) -> usize {
        self.taps
    }

    /// The impulse response from a microphone to a source's output.
    pub fn response(&self, source: usize, channel: usize) -> &[f32] {
        &self.coefficients[(source * self.channels + channel) * self.taps..][..self.taps]
    }

    /// The impulse response from a microphone to a source's output, to be written.
    pub fn response_mut(&mut self, source: usize, channel: usize) -> &mut [f32] {
        Arc::make_mut(&mut self.is_finite).take();
        &mut Arc::make_mut(&mut self.coefficients)[(source * self.channels + channel) * self.taps..][..self.taps]
    }

    /// Each source with each channel, in the order of the coefficients.
    pub(crate) fn entries(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        entries(self.sources, self.channels)
    }

    pub(crate) fn is_finite(&self) -> bool {
        *self.is_finite.get_or_init(|| all_finite(&self.coefficients))
    }

    /// The filter whose output k is this one's output `order[k]`, or silence if there is no such output.
    pub(crate) fn reordered(&self, order: &[usize]) -> Self {
        if order.iter().copied().eq(0..self.sources) {
            return self.clone();
        }
        let (row, mut fir) = (self.channels * self.taps, Self::zeros(order.len(), self.channels, self.taps));
        for (to, &from) in order.iter().enumerate().filter(|&(_, &from)| from < self.sources) {
            Arc::make_mut(&mut fir.coefficients)[to * row..][..row]
                .copy_from_slice(&self.coefficients[from * row..][..row]);
        }
        fir
    }

    /// The same filter, `frames` later.
    pub(super) fn delayed(&self, frames: usize) -> Self {
        let mut fir = Self::zeros(self.sources, self.channels, self.taps + frames);
        for (source, channel) in self.entries() {
            fir.response_mut(source, channel)[frames..].copy_from_slice(self.response(source, channel));
        }
        fir
    }

    pub(super) fn coefficients(&self) -> &[f32] {
        &self.coefficients
    }
}

/// Each row and column of a matrix, row by row.
pub(super) fn entries(sources: usize, channels: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..sources).flat_map(move |source| (0..channels).map(move |channel| (source, channel)))
}
