//! Iterative projection (Ono 2011): wₖ ← aₖᴴ Vₖ⁻¹, scaled so that wₖ Vₖ wₖᴴ = 1, where Vₖ is the covariance weighted by
//! source k's inverse variance. Taking aₖ as the least-squares path of output k makes spare microphones a background
//! that is uncorrelated with the outputs (Scheibler and Ono 2019).

use crate::{
    learn::statistics::spectrogram::{GROUPS_PER_TASK, LOADING, Spectrogram, Variances},
    numerics::{
        Matrices, hermitian,
        lanes::{Lanes, Phasors},
        spectrum::{LANES, vectorised},
    },
};

/// Takes so many `sweeps` over the rows of `unmixing`, and then scales each to its microphone in `references`, if any.
pub fn project(view: &Spectrogram, unmixing: &mut Matrices, variances: Variances, sweeps: usize, references: &[usize]) {
    let (channels, sources, weights) = (unmixing.columns, unmixing.rows, variances.weights());
    let parts = view.layout.map((0..view.groups()).step_by(GROUPS_PER_TASK).collect(), |first| {
        let (mut bins, mut results) = (Bins::new(channels, sources), Vec::new());
        let mut factors = vec![Lanes::ZERO; sources * channels * channels];
        for group in first..view.groups().min(first + GROUPS_PER_TASK) {
            vectorised! { view.weighted_covariances(&weights, group, &mut factors) }
            vectorised! { simd =>
                factors.chunks_exact_mut(channels * channels).for_each(|matrix| hermitian::factor(matrix, channels));
                for (source, filter) in bins.filters.chunks_exact_mut(channels).enumerate() {
                    unmixing.load_row(simd, source, group, filter);
                }
                bins.fit(view.covariance.group(group), &factors, sweeps, references);
            }
            results.extend_from_slice(&bins.filters);
        }
        results
    });
    let rows = parts.iter().flat_map(|part| part.chunks_exact(channels));
    vectorised! { simd =>
        for (index, row) in rows.enumerate() {
            for (column, filter) in row.iter().enumerate() {
                filter.conj().store(simd, &mut unmixing.entry_mut(index % sources, column)[index / sources * LANES..]);
            }
        }
    }
}

/// One group of bins.
struct Bins {
    channels: usize,
    /// By source and microphone: wᴴ, C wᴴ, and room for the paths.
    filters: Vec<Phasors>,
    crosses: Vec<Phasors>,
    paths: Vec<Phasors>,
    /// Room for W C Wᴴ, and for a column of its inverse.
    outputs: Vec<Lanes>,
    column: Vec<Phasors>,
}

impl Bins {
    fn new(channels: usize, sources: usize) -> Self {
        let [filters, crosses, paths] = [(); 3].map(|()| vec![Phasors::ZERO; sources * channels]);
        let (outputs, column) = (vec![Lanes::ZERO; sources * sources], vec![Phasors::ZERO; sources]);
        Self { channels, filters, crosses, paths, outputs, column }
    }

    #[inline(always)]
    fn fit(&mut self, covariance: &[Lanes], factors: &[Lanes], sweeps: usize, references: &[usize]) {
        let (channels, sources) = (self.channels, self.column.len());
        self.filters.iter_mut().for_each(|value| *value = value.conj());
        for source in 0..sources {
            self.renew_cross(source, covariance);
        }
        for step in 0..sweeps * sources {
            let (source, place) = (step % sources, step % sources * channels..(step % sources + 1) * channels);
            self.find_paths(source..source + 1);
            let (filter, path) = (&mut self.filters[place.clone()], &self.paths[place]);
            filter.copy_from_slice(path);
            hermitian::solve(&factors[source * channels * channels..][..channels * channels], filter);
            let scale = inner(path, filter).re.max(1e-20).sqrt().recip();
            filter.iter_mut().for_each(|value| *value = value.scaled(scale));
            self.renew_cross(source, covariance);
        }
        self.find_paths(0..references.len());
        for (source, &reference) in references.iter().enumerate() {
            let path = self.paths[source * channels + reference];
            self.filters[source * channels..][..channels].iter_mut().for_each(|value| *value = value.cross(path));
        }
    }

    #[inline(always)]
    fn renew_cross(&mut self, source: usize, covariance: &[Lanes]) {
        let filter = &self.filters[source * self.channels..][..self.channels];
        for (row, cross) in self.crosses[source * self.channels..][..self.channels].iter_mut().enumerate() {
            *cross = hermitian::row_times(covariance, row, filter);
        }
    }

    /// The columns `wanted` of A = C Wᴴ (W C Wᴴ)⁻¹.
    #[inline(always)]
    fn find_paths(&mut self, wanted: std::ops::Range<usize>) {
        let (channels, sources) = (self.channels, self.column.len());
        for (i, filter) in self.filters.chunks_exact(channels).enumerate() {
            let power = inner(filter, &self.crosses[i * channels..]).re;
            self.outputs[i * (sources + 1)] = power.max(0.0) * (1.0 + LOADING) + 1e-18;
            for j in i + 1..sources {
                hermitian::set_upper(&mut self.outputs, sources, i, j, inner(filter, &self.crosses[j * channels..]));
            }
        }
        hermitian::factor(&mut self.outputs, sources);
        for source in wanted {
            self.column.fill(Phasors::ZERO);
            self.column[source].re = Lanes::ONE;
            hermitian::solve(&self.outputs, &mut self.column);
            for channel in 0..channels {
                let mut path = Phasors::ZERO;
                for (j, &share) in self.column.iter().enumerate() {
                    path = path + self.crosses[j * channels + channel] * share;
                }
                self.paths[source * channels + channel] = path;
            }
        }
    }
}

/// aᴴ b, over the length of `a`.
#[inline(always)]
fn inner(a: &[Phasors], b: &[Phasors]) -> Phasors {
    let mut sum = Phasors::ZERO;
    for (&a, &b) in a.iter().zip(b) {
        sum = sum + b.cross(a);
    }
    sum
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        learn::{
            fixtures::rooms::{Heard, at_once},
            statistics::spectrogram::ALL_BINS,
        },
        measure::Room,
    };

    #[test]
    fn the_outputs_of_as_many_sources_as_microphones_add_up_to_their_reference() {
        let heard = Heard::new(&at_once(&Room::around_a_table(2, 2), 6));
        let view = Spectrogram::new(heard.layout.below(1000.0), &heard.blocks(), 1, 16);
        let mut unmixing = Matrices::selection(&[0, 1], 2, view.bins);
        let variances = view.powers(&unmixing, ALL_BINS);
        project(&view, &mut unmixing, variances, 2, &[1, 1]);
        assert!(unmixing.entry(0, 0)[40].norm() > 0.01);
        for bin in 20..100 {
            let sums = [0, 1].map(|channel| unmixing.entry(0, channel)[bin] + unmixing.entry(1, channel)[bin]);
            assert!(sums[0].norm() + (sums[1] - 1.0).norm() < 0.02, "{sums:?} in {bin}");
        }
    }
}
