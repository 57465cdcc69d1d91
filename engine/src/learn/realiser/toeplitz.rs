//! Solves the normal equations of a multichannel FIR, which are block Toeplitz, by preconditioned conjugate gradients.
//! Each product is a convolution, and all rows take their steps together, so that the matrices are read once for them.

use crate::numerics::{
    Covariances, Matrices,
    spectrum::{self, Fft},
};

const MOST_STEPS: usize = 30;
/// The weight of each step in the measure of progress. The error falls in fits and starts, so one poor step says little.
const PROGRESS_STEP: f32 = 0.4;
/// The measure starts at this many times its bound, which makes for five steps at least.
const FIRST_PROGRESS: f32 = 10.0;

/// The search for one row. Its vectors hold the taps of one channel after the other.
struct Search {
    taps: Vec<f32>,
    residual: Vec<f32>,
    direction: Vec<f32>,
    /// The result of the latest product.
    image: Vec<f32>,
    slope: f32,
    progress: f32,
    least: f32,
}

/// Improves each of `rows` towards the solution of row × gram = `wanted`, until its steps take less than its `least` off
/// the error. `gram` is a spectrum of `size` samples, and `inverse` is near its inverse.
pub fn solve(
    rows: Vec<Vec<f32>>,
    wanted: Vec<Vec<f32>>,
    size: usize,
    [gram, inverse]: [&Covariances; 2],
    least: &[f32],
) -> Vec<Vec<f32>> {
    let mut products = Products { fft: Fft::new(size), spectra: Matrices::zeros(rows.len(), gram.size, size / 2 + 1) };
    let search = |((taps, residual), &least): ((Vec<f32>, _), &f32)| {
        let [direction, image] = [(); 2].map(|()| vec![0.0; taps.len()]);
        Search { taps, residual, direction, image, slope: f32::INFINITY, progress: FIRST_PROGRESS * least, least }
    };
    let mut searches: Vec<Search> = rows.into_iter().zip(wanted).zip(least).map(search).collect();
    let mut going: Vec<&mut Search> = searches.iter_mut().collect();
    products.take(&mut going, |search| &search.taps, gram);
    going.iter_mut().for_each(|search| spectrum::add_scaled(&mut search.residual, -1.0, &search.image));
    for _ in 0..MOST_STEPS {
        products.take(&mut going, |search| &search.residual, inverse);
        going.iter_mut().for_each(|search| search.turn());
        products.take(&mut going, |search| &search.direction, gram);
        going.retain_mut(|search| search.step());
        if going.is_empty() {
            break;
        }
    }
    searches.into_iter().map(|search| search.taps).collect()
}

impl Search {
    /// Takes the next direction from the preconditioned residual.
    fn turn(&mut self) {
        let slope = spectrum::dot(&self.residual, &self.image);
        spectrum::add_scaled(&mut self.image, slope / self.slope, &self.direction);
        std::mem::swap(&mut self.direction, &mut self.image);
        self.slope = slope;
    }

    /// Goes to the least error in that direction, and says whether to go on.
    fn step(&mut self) -> bool {
        let length = self.slope / spectrum::dot(&self.direction, &self.image);
        if !(length.is_finite() && length > 0.0) {
            return false;
        }
        spectrum::add_scaled(&mut self.taps, length, &self.direction);
        spectrum::add_scaled(&mut self.residual, -length, &self.image);
        self.progress += PROGRESS_STEP * (length * self.slope - self.progress);
        self.progress >= self.least
    }
}

struct Products {
    fft: Fft,
    spectra: Matrices,
}

impl Products {
    /// Leaves in the image of each of `searches` its `vector` times `matrix`.
    fn take(&mut self, searches: &mut [&mut Search], vector: fn(&Search) -> &Vec<f32>, matrix: &Covariances) {
        self.spectra.truncate(searches.len());
        let channels = self.spectra.columns;
        let parts =
            searches.iter().map(|search| vector(search)).flat_map(|taps| taps.chunks_exact(taps.len() / channels));
        for (entry, taps) in self.spectra.entries_mut().zip(parts) {
            self.fft.signal[..taps.len()].copy_from_slice(taps);
            self.fft.signal[taps.len()..].fill(0.0);
            self.fft.forward_into(entry);
        }
        matrix.multiply(&mut self.spectra);
        let scale = (self.fft.signal.len() as f32).recip();
        let parts = searches.iter_mut().flat_map(|search| {
            let length = search.image.len() / channels;
            search.image.chunks_exact_mut(length)
        });
        for (entry, taps) in self.spectra.entries().zip(parts) {
            spectrum::set_scaled(taps, scale, self.fft.inverse_of(entry));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numerics::spectrum::Complex;

    #[test]
    fn rows_that_gave_the_wanted_spectra_are_found_again() {
        const TAPS: usize = 24;
        let wave =
            |seed: usize, length: usize| (0..length).map(|n| ((seed + n).pow(2) as f32).sin()).collect::<Vec<f32>>();
        let spectra = |rows: &[Vec<f32>]| {
            let (mut spectra, mut fft) = (Matrices::zeros(rows.len(), 2, 33), Fft::new(64));
            for (entry, taps) in spectra.entries_mut().zip(rows.iter().flat_map(|row| row.chunks(row.len() / 2))) {
                fft.signal.fill(0.0);
                fft.signal[..taps.len()].copy_from_slice(taps);
                fft.forward_into(entry);
            }
            spectra
        };
        let mixing = spectra(&[wave(1, 6), wave(9, 6)]);
        let mut gram = mixing.times_adjoint(&mixing);
        (0..2).for_each(|i| gram.entry_mut(i, i).iter_mut().for_each(|power| *power += Complex::ONE));
        let truth = [wave(20, 2 * TAPS), wave(90, 2 * TAPS)];
        let (wanted, gram) = (spectra(&truth).times(&gram), Covariances::packed(&gram));
        let taps = |entry| Fft::new(64).inverse_of(entry)[..TAPS].iter().map(|tap| tap / 64.0).collect::<Vec<f32>>();
        let wanted = (0..2).map(|row| [taps(wanted.entry(row, 0)), taps(wanted.entry(row, 1))].concat()).collect();
        let found = solve(vec![vec![0.0; 2 * TAPS]; 2], wanted, 64, [&gram, &gram.clone().inverse()], &[1e-7, 1e-9]);
        let error = found.iter().flatten().zip(truth.iter().flatten()).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max);
        assert!(error < 1e-2, "{error}");
    }
}
