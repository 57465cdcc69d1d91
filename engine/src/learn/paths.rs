//! How the outputs of an unmixing filter reach the microphones, which gives each its scale.

use super::statistics::{layout::Layout, spectrogram::LOADING};
use crate::numerics::{
    Covariances, Matrices,
    spectrum::{self, Complex, Fft},
};

/// How far a filter reaches into the future, as a share of its reach into the past: echoes follow their sound.
const FUTURE_SHARE: f32 = 0.7;

/// How each output of an unmixing reaches each microphone, by least squares: A = C Wᴴ (W C Wᴴ)⁻¹.
pub struct Paths {
    /// Aᴴ: a row per output.
    pub adjoint: Matrices,
    /// By output and bin, its power.
    pub outputs: Vec<Vec<f32>>,
}

impl Paths {
    /// The products are smoothed over `reach` bins, which stands in for more data.
    pub fn new(unmixing: &Matrices, covariance: &Covariances, reach: usize) -> Self {
        let cross = covariance.behind(unmixing);
        let outputs = Covariances::packed(&cross.times_adjoint(unmixing)).smoothed(reach).regularised(LOADING);
        let powers = (0..unmixing.rows).map(|output| outputs.powers(output, unmixing.bins)).collect();
        Self { adjoint: outputs.inverse().unpacked(unmixing.bins).times(&cross.smoothed(reach)), outputs: powers }
    }

    /// The power that `source` carries at the microphone `channel`, in each bin.
    pub fn powers(&self, source: usize, channel: usize) -> impl ExactSizeIterator<Item = f32> {
        let paths = self.adjoint.entry(source, channel).iter();
        paths.zip(&self.outputs[source]).map(|(path, power)| path.norm_sqr() * power)
    }

    /// The power that `source` carries at each microphone.
    pub fn loudness(&self, source: usize) -> Vec<f32> {
        (0..self.adjoint.columns).map(|channel| self.powers(source, channel).sum()).collect()
    }

    /// Scales each output to its source as heard at its microphone in `references`.
    pub fn rescale(&self, unmixing: &mut Matrices, references: &[usize]) {
        for (source, &reference) in references.iter().enumerate() {
            let path: Vec<Complex> = self.adjoint.entry(source, reference).iter().map(Complex::conj).collect();
            unmixing.scale_row(source, &path);
        }
    }

    /// The filter that gives each of `microphones` less what the outputs of `unmixing` explain of it.
    pub fn rests(&self, unmixing: &Matrices, microphones: &[usize]) -> Matrices {
        let mut rests = Matrices::selection(microphones, unmixing.columns, unmixing.bins);
        rests.add(-1.0, &rests.times_adjoint(&self.adjoint).times(unmixing));
        rests
    }

    /// `unmixing`, with each output at the power that its source has over all microphones.
    pub fn at_all_microphones(&self, unmixing: &Matrices) -> Matrices {
        let mut scaled = unmixing.clone();
        for source in 0..unmixing.rows {
            let path = Matrices::stack([(&self.adjoint, source)]);
            let lengths: Vec<Complex> =
                path.times_adjoint(&path).entry(0, 0).iter().map(|p| p.re.sqrt().into()).collect();
            scaled.scale_row(source, &lengths);
        }
        scaled
    }
}

/// A long, two-sided unmixing filter.
#[derive(Clone)]
pub struct Separation {
    /// A row per source, over a block's bins. Each gives its source as heard at its reference microphone.
    pub rows: Matrices,
    pub references: Vec<usize>,
}

impl Separation {
    pub fn sources(&self) -> usize {
        self.references.len()
    }
}

/// Fades each response out by `span` of a block into the past, and sooner into the future.
pub fn limit_lags(layout: Layout, filter: &mut Matrices, span: f32) {
    let (size, reach) = (layout.size(), (span * layout.size() as f32) as usize);
    let mut window = vec![0.0; size];
    let ahead = (reach as f32 * FUTURE_SHARE) as usize;
    (0..reach).for_each(|lag| window[lag] = taper(lag as f32 / reach as f32) / size as f32);
    (1..ahead).for_each(|lag| window[size - lag] = taper(lag as f32 / ahead as f32) / size as f32);
    let mut fft = Fft::new(size);
    for entry in filter.entries_mut() {
        spectrum::multiply(fft.inverse_of(entry), &window);
        fft.forward_into(entry);
    }
}

/// Falls smoothly from 1 at 0 to 0 at 1, and is nearly flat at first.
pub fn taper(position: f32) -> f32 {
    (1.0 - position.powi(3)).powi(2)
}
