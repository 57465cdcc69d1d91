//! The two steps of EM for the [`mixture`](super::mixture): from frames to sums, and from sums to a covariance.

use crate::{
    learn::statistics::{frames::Frame, layout::Layout},
    numerics::{
        Covariances, Precisions,
        hermitian::{self, TINY, sized},
        lanes::{self, Lanes},
        spectrum::{self, vectorised},
    },
};

/// The power of the likelihoods, in place of the number of microphones. Those of an array are far from independent.
const SHARPNESS: f32 = 3.0;
/// The least likelihood against a bin's best, in bits, and the least prior. A class can then always come back.
const LEAST_SCORE: f32 = -30.0;
const LEAST_SHARE: f32 = 0.003;
/// The updates of a frame's priors in each step.
const ROUNDS: usize = 2;
/// The weight of a frame, and the prior of a class in it, below which it is not worth the work.
const QUIET: f32 = 0.05;
const ABSENT: f32 = 0.02;
/// What the neighbouring bins count for in a bin's covariance, in frames, and how many they are.
const NEIGHBOURS_WEIGHT: f32 = 2.0;
const NEIGHBOURS_REACH: usize = 8;
/// What sound from everywhere counts for among the neighbours, so that a band with no sound yet is broad.
const BROAD_WEIGHT: f32 = 0.05;
const LOADING: f32 = 1e-3;

/// A class's sufficient statistics.
#[derive(Clone)]
pub struct Sums {
    /// Σ γ x xᴴ / (xᴴ R⁻¹ x / M) and Σ γ, where γ is the posterior times the vote.
    pub outer: Covariances,
    pub mass: Vec<Lanes>,
    /// The class's energy at each microphone, in the band of a voice.
    pub energies: Vec<f32>,
    /// The frames in which it was heard.
    pub frames: f32,
}

impl Sums {
    pub fn zeros(channels: usize, groups: usize) -> Self {
        let outer = Covariances::zeros(channels, groups);
        Self { outer, mass: vec![Lanes::ZERO; groups], energies: vec![0.0; channels], frames: 0.0 }
    }

    /// Adds `factor` times `other`, over the groups that both have.
    pub fn add(&mut self, factor: f32, other: &Self) {
        self.outer.add(factor, &other.outer);
        spectrum::add_scaled(lanes::flat_mut(&mut self.mass), factor, lanes::flat(&other.mass));
        spectrum::add_scaled(&mut self.energies, factor, &other.energies);
        self.frames += factor * other.frames;
    }

    /// The mean power at each microphone while it is heard.
    pub fn powers(&self) -> Vec<f32> {
        self.energies.iter().map(|energy| energy / (self.frames + 1e-3)).collect()
    }

    /// The M step. A bin that has seen little leans on its neighbours.
    pub fn covariance(&self, balance: &[f32]) -> Covariances {
        let mut near = self.outer.clone().smoothed(NEIGHBOURS_REACH);
        near.add(BROAD_WEIGHT, &Covariances::broad(balance, near.groups()));
        let traces = near.traces(balance);
        near.scale(|group| traces[group].recip() * NEIGHBOURS_WEIGHT);
        near.add(1.0, &self.outer);
        near.loaded(LOADING, balance).normalised(balance)
    }
}

/// The E step, one frame at a time.
pub struct Expectation<'a> {
    voiced: usize,
    precisions: &'a [Precisions],
    /// By class.
    pub sums: Vec<Sums>,
    /// In the band of a voice, Σ vote × log₂ p(x) per microphone, and Σ vote.
    pub fit: [f32; 2],
    /// Of the last frame: x xᴴ by group; and by group and class, xᴴ R⁻¹ x / M and the posterior.
    outers: Covariances,
    distances: Vec<Lanes>,
    pub posteriors: Vec<Lanes>,
    /// A sum for each class, or for each microphone.
    totals: Vec<Lanes>,
}

impl<'a> Expectation<'a> {
    /// For classes of these `precisions`, of which there is at least one.
    pub fn new(layout: Layout, precisions: &'a [Precisions]) -> Self {
        let (channels, classes, groups) = (layout.channels, precisions.len(), precisions[0].log_volumes.len());
        Self {
            voiced: layout.voice_groups(),
            precisions,
            sums: vec![Sums::zeros(channels, groups); classes],
            fit: [0.0; 2],
            outers: Covariances::zeros(channels, groups),
            distances: vec![Lanes::ZERO; groups * classes],
            posteriors: vec![Lanes::ZERO; groups * classes],
            totals: vec![Lanes::ZERO; classes.max(channels)],
        }
    }

    /// Updates the classes' `shares` of `frame`, and adds it to each class's sums with that class's `weight`.
    pub fn add(&mut self, frame: &Frame, shares: &mut [f32], weight: impl Fn(usize) -> f32) {
        if frame.weight < QUIET {
            return self.posteriors.fill(Lanes::ZERO);
        }
        vectorised! { sized!(self.outers.size, |channels| self.score(frame, channels)) }
        vectorised! { self.poll(frame, shares) }
        for (class, &share) in shares.iter().enumerate().filter(|&(_, &share)| share > ABSENT) {
            let weight = weight(class);
            self.sums[class].frames += weight * share * share * frame.weight;
            // Frames that a class has to itself show it best.
            let weight = weight * share.sqrt();
            vectorised! { sized!(self.outers.size, |channels| self.gather(frame, channels, class, weight)) }
        }
    }

    /// Leaves each class's likelihood against the bin's best in `posteriors`.
    #[inline(always)]
    fn score(&mut self, frame: &Frame, channels: usize) {
        let (classes, entries, mut fit) = (self.precisions.len(), channels * channels, Lanes::ZERO);
        for (group, likelihoods) in self.posteriors.chunks_exact_mut(classes).enumerate() {
            let outer = &mut self.outers.values[group * entries..][..entries];
            hermitian::outer(frame.group(group, channels), outer);
            let mut best = Lanes::splat(f32::MIN);
            for (class, (likelihood, precisions)) in likelihoods.iter_mut().zip(self.precisions).enumerate() {
                let distance = hermitian::dot(&precisions.forms.values[group * entries..][..entries], outer).max(TINY);
                self.distances[group * classes + class] = distance;
                *likelihood = (distance.log2() + precisions.log_volumes[group]) * -SHARPNESS;
                best = best.max(*likelihood);
            }
            for likelihood in likelihoods {
                *likelihood = (*likelihood - best).max(LEAST_SCORE).exp2();
            }
            if group < self.voiced {
                fit += best * frame.votes[group];
            }
        }
        self.fit[0] += fit.sum() / SHARPNESS;
    }

    /// Finds the priors, by the votes of the frame's onsets, and turns the likelihoods into posteriors.
    #[inline(always)]
    fn poll(&mut self, frame: &Frame, shares: &mut [f32]) {
        let classes = shares.len();
        for _ in 0..ROUNDS {
            self.totals.fill(Lanes::ZERO);
            for (likelihoods, &vote) in self.posteriors.chunks_exact(classes).zip(&frame.onsets[..self.voiced]) {
                hermitian::add_scaled(&mut self.totals, vote / evidence(likelihoods, shares), likelihoods);
            }
            shares.iter_mut().zip(&self.totals).for_each(|(share, total)| *share *= total.sum());
            let total = shares.iter().sum::<f32>() + TINY;
            shares.iter_mut().for_each(|share| *share = *share / total + LEAST_SHARE);
        }
        let (mut fit, mut votes) = (Lanes::ZERO, Lanes::ZERO);
        for (group, likelihoods) in self.posteriors.chunks_exact_mut(classes).enumerate() {
            let scale = evidence(likelihoods, shares).recip();
            likelihoods.iter_mut().zip(&*shares).for_each(|(likelihood, &share)| *likelihood *= scale * share);
            if group < self.voiced {
                (fit, votes) = (fit - scale.log2() * frame.votes[group], votes + frame.votes[group]);
            }
        }
        self.fit = [self.fit[0] + fit.sum() / SHARPNESS, self.fit[1] + votes.sum()];
    }

    #[inline(always)]
    fn gather(&mut self, frame: &Frame, channels: usize, class: usize, weight: f32) {
        let (classes, entries, sums) = (self.precisions.len(), channels * channels, &mut self.sums[class]);
        self.totals.fill(Lanes::ZERO);
        for (group, (sum, mass)) in sums.outer.values.chunks_exact_mut(entries).zip(&mut sums.mass).enumerate() {
            let (at, outer) = (group * classes + class, &self.outers.values[group * entries..][..entries]);
            let part = self.posteriors[at] * frame.votes[group] * weight;
            *mass += part;
            hermitian::add_scaled(sum, part / self.distances[at], outer);
            if group < self.voiced {
                for (channel, energy) in self.totals[..channels].iter_mut().enumerate() {
                    *energy += outer[channel * (channels + 1)] * part;
                }
            }
        }
        sums.energies.iter_mut().zip(&self.totals).for_each(|(energy, total)| *energy += total.sum());
    }
}

/// Σ share × likelihood
#[inline(always)]
fn evidence(likelihoods: &[Lanes], shares: &[f32]) -> Lanes {
    let mut sum = Lanes::splat(TINY);
    for (&likelihood, &share) in likelihoods.iter().zip(shares) {
        sum += likelihood * share;
    }
    sum
}
