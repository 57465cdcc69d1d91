//! The FFT of a real signal, as a complex one of half the size. Putting its result in order costs as much as the
//! transform unless it is vectorised too.

use std::{
    collections::BTreeMap,
    f64::consts::{FRAC_PI_2, TAU},
    sync::Arc,
};

use parking_lot::Mutex;
use rustfft::{FftPlanner, num_complex::Complex64};

use super::{
    aligned::Aligned,
    lanes::{self, Phasors},
    spectrum::{Complex, vectorised},
};

static PLANS: Mutex<BTreeMap<usize, Arc<Plan>>> = Mutex::new(BTreeMap::new());

struct Plan {
    forward: Arc<dyn rustfft::Fft<f32>>,
    inverse: Arc<dyn rustfft::Fft<f32>>,
    /// −i exp(−2πi k / size)
    twiddles: Vec<Complex>,
}

impl Plan {
    fn new(size: usize) -> Arc<Self> {
        let mut planner = FftPlanner::new();
        let (forward, inverse) = (planner.plan_fft_forward(size / 2), planner.plan_fft_inverse(size / 2));
        let twiddles = (0..size / 2).map(|k| Complex64::cis(-TAU * k as f64 / size as f64 - FRAC_PI_2));
        Arc::new(Self {
            forward,
            inverse,
            twiddles: twiddles.map(|t| Complex::new(t.re as f32, t.im as f32)).collect(),
        })
    }
}

/// A real FFT of one even size, with its buffers. A round trip multiplies by the size. Only `new` allocates.
pub(crate) struct Fft {
    plan: Arc<Plan>,
    /// The spectrum of the signal's pairs of samples, each taken as a complex number.
    packed: Aligned<Complex>,
    scratch: Aligned<Complex>,
    pub signal: Aligned<f32>,
    pub spectrum: Aligned<Complex>,
}

impl Fft {
    pub fn new(size: usize) -> Self {
        assert!(size > 0 && size.is_multiple_of(2), "a real FFT of {size} samples");
        let plan = PLANS.lock().entry(size).or_insert_with(|| Plan::new(size)).clone();
        let scratch = plan.forward.get_outofplace_scratch_len().max(plan.inverse.get_outofplace_scratch_len());
        let [packed, scratch, spectrum] = [size / 2, scratch, size / 2 + 1].map(Aligned::zeros);
        Self { plan, packed, scratch, signal: Aligned::zeros(size), spectrum }
    }

    /// Fills `signal` with the start of `samples` under a `window`.
    pub fn set_windowed(&mut self, samples: &[f32], window: &[f32]) {
        vectorised! {
            for ((to, from), window) in self.signal.iter_mut().zip(samples).zip(window) {
                *to = from * window;
            }
        }
    }

    /// Turns `signal` into `spectrum`, and leaves `signal` undefined.
    pub fn forward(&mut self) -> &mut [Complex] {
        let mut spectrum = std::mem::take(&mut self.spectrum);
        self.forward_into(&mut spectrum);
        self.spectrum = spectrum;
        &mut self.spectrum
    }

    /// Turns `signal` into as many of its lowest bins as `spectrum` has, and leaves `signal` undefined.
    pub fn forward_into(&mut self, spectrum: &mut [Complex]) {
        self.plan.forward.process_outofplace_with_scratch(pairs(&mut self.signal), &mut self.packed, &mut self.scratch);
        let first = self.packed[0];
        spectrum[0] = (first.re + first.im).into();
        spectrum.get_mut(self.packed.len()).into_iter().for_each(|last| *last = (first.re - first.im).into());
        butterflies(&mut spectrum[1..], &self.packed[1..], &self.plan.twiddles[1..], 0.5, 1.0);
    }

    /// Turns `signal` into every `stride`th of `groups`, as far as they go.
    pub fn forward_to_groups(&mut self, groups: &mut [Phasors], stride: usize) {
        lanes::deal(self.forward(), groups, stride);
    }

    /// The signal whose spectrum is every `stride`th of `groups`, and zero beyond them.
    pub fn inverse_of_groups(&mut self, groups: &[Phasors], stride: usize) -> &mut [f32] {
        lanes::collect(groups, stride, &mut self.spectrum);
        self.inverse()
    }

    /// Turns `spectrum`, whose first and last bins are taken to be real, into `signal`.
    pub fn inverse(&mut self) -> &mut [f32] {
        let spectrum = std::mem::take(&mut self.spectrum);
        self.inverse_of(&spectrum);
        self.spectrum = spectrum;
        &mut self.signal
    }

    /// The signal of the lowest bins of `spectrum`.
    pub fn inverse_of(&mut self, spectrum: &[Complex]) -> &mut [f32] {
        let half = self.packed.len();
        self.packed[0] = Complex::new(spectrum[0].re + spectrum[half].re, spectrum[0].re - spectrum[half].re);
        butterflies(&mut self.packed[1..], &spectrum[1..half], &self.plan.twiddles[1..], 1.0, -1.0);
        self.plan.inverse.process_outofplace_with_scratch(&mut self.packed, pairs(&mut self.signal), &mut self.scratch);
        &mut self.signal
    }
}

/// to = scale (a + b* + t (a − b*)), where b is the mirror image of a in `from`, and t the twiddle, whose imaginary part
/// is taken with this `sign`.
fn butterflies(to: &mut [Complex], from: &[Complex], twiddles: &[Complex], scale: f32, sign: f32) {
    vectorised! {
        for (((to, a), b), t) in to.iter_mut().zip(from).zip(from.iter().rev()).zip(twiddles) {
            let (re, im, t_im) = (a.re - b.re, a.im + b.im, t.im * sign);
            to.re = (a.re + b.re + t.re * re - t_im * im) * scale;
            to.im = (a.im - b.im + t.re * im + t_im * re) * scale;
        }
    }
}

fn pairs(signal: &mut [f32]) -> &mut [Complex] {
    // SAFETY: `Complex` is `repr(C)`, and holds two `f32` with their alignment.
    unsafe { std::slice::from_raw_parts_mut(signal.as_mut_ptr().cast(), signal.len() / 2) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_the_discrete_fourier_transform_and_comes_back() {
        for size in [2, 4, 6, 48, 90, 256] {
            let signal: Vec<f32> = (0..size).map(|n| ((n * n + 3) % 17) as f32 / 8.0 - 1.0).collect();
            let mut fft = Fft::new(size);
            fft.signal.copy_from_slice(&signal);
            for (k, found) in fft.forward().iter().enumerate() {
                let term = |(n, x): (usize, &f32)| Complex::cis(-TAU as f32 * (k * n % size) as f32 / size as f32) * x;
                assert!((found - signal.iter().enumerate().map(term).sum::<Complex>()).norm() < 1e-3, "{k} of {size}");
            }
            assert!(fft.inverse().iter().zip(&signal).all(|(back, x)| (back / size as f32 - x).abs() < 1e-5));
        }
    }
}
