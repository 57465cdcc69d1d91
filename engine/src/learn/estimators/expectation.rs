//! The two steps of EM for the [`mixture`](super::mixture): from frames to sums, and from sums to a covariance.

use crate::{
    learn::statistics::{frames::Frame, layout::Layout},
    numerics::{
        Covariances, Precisions,
        hermitian::{self, TINY, sized},
        lanes::{self, Lanes},
        outers::{Outers, TILE, Tile, tiles},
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
/// The loading, and the microphones beyond which it grows with the fourth power of their number. A covariance of many
/// would learn a few seconds' frames by heart, and then keep them whoever speaks in them.
const LOADING: f32 = 1e-3;
const MANY: f32 = 8.0;
/// The frames that go through the groups of bins together.
const BATCH: usize = 16;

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
        let mut covariance = self.outer.clone().smoothed(NEIGHBOURS_REACH);
        let (size, broad) = (covariance.size, Covariances::broad(balance, 1));
        let loading = LOADING * (size as f32 / MANY).max(1.0).powi(4);
        vectorised! {
            for (near, own) in covariance.values.chunks_exact_mut(size * size).zip(self.outer.values.chunks_exact(size * size)) {
                for diagonal in (0..size * size).step_by(size + 1) {
                    near[diagonal] += broad.values[diagonal] * BROAD_WEIGHT;
                }
                let weight = Lanes::splat(NEIGHBOURS_WEIGHT) / hermitian::trace(near, balance);
                near.iter_mut().zip(own).for_each(|(near, &own)| *near = *near * weight + own);
                hermitian::load(near, loading, balance);
                let scale = hermitian::trace(near, balance).recip();
                near.iter_mut().for_each(|value| *value *= scale);
            }
        }
        covariance
    }
}

/// How well a class explains a group of bins in a tile of frames.
#[derive(Clone, Copy, Default)]
struct Score {
    /// xᴴ R⁻¹ x / M, and the likelihood against the bin's best.
    distances: Tile,
    likelihoods: Tile,
}

/// What a class has in each frame of a tile: its prior, and that times what the frame counts for in its sums.
#[derive(Clone, Copy)]
struct Part {
    priors: [f32; TILE],
    weights: [f32; TILE],
}

/// The E step. It takes a batch of frames through one group of bins after the other, so that the classes' matrices are
/// read from memory once for them all.
pub struct Expectation<'a> {
    voiced: usize,
    precisions: &'a [Precisions],
    /// By class.
    pub sums: Vec<Sums>,
    /// In the band of a voice, Σ vote × log₂ p(x) per microphone, and Σ vote.
    pub fit: [f32; 2],
    outers: Outers,
    /// By tile of the batch, group and class. The groups above the band of a voice have no say in the priors, so they take
    /// turns in one more place.
    scores: Vec<Score>,
    /// By class and microphone, and by class.
    energies: Vec<Lanes>,
    totals: Vec<Lanes>,
}

impl<'a> Expectation<'a> {
    /// For classes of these `precisions`, of which there is at least one.
    pub fn new(layout: Layout, precisions: &'a [Precisions]) -> Self {
        let (channels, classes, groups) = (layout.channels, precisions.len(), precisions[0].log_volumes.len());
        Self {
            voiced: layout.voice_groups(),
            precisions,
            sums: (0..classes).map(|_| Sums::zeros(channels, groups)).collect(),
            fit: [0.0; 2],
            outers: Outers::new(channels),
            scores: Vec::new(),
            energies: vec![Lanes::ZERO; classes * channels],
            totals: vec![Lanes::ZERO; classes],
        }
    }

    /// Updates the `shares`, by frame and class, and adds each frame to each class's sums with its `weight(class, frame)`.
    pub fn add(&mut self, frames: &[Frame], shares: &mut [f32], weight: impl Fn(usize, usize) -> f32) {
        let classes = self.precisions.len();
        let heard: Vec<usize> = (0..frames.len()).filter(|&at| frames[at].weight >= QUIET).collect();
        for batch in heard.chunks(BATCH) {
            let tiles = tiles(&batch.iter().map(|&at| &frames[at]).collect::<Vec<_>>());
            self.score_voice(&tiles);
            let mut parts = vec![Part { priors: [1.0; TILE], weights: [0.0; TILE] }; tiles.len() * classes];
            for (index, &at) in batch.iter().enumerate() {
                let (frame, shares) = (&frames[at], &mut shares[at * classes..][..classes]);
                vectorised! { self.poll(index, frame, shares) }
                for (class, (part, &share)) in parts[index / TILE * classes..].iter_mut().zip(&*shares).enumerate() {
                    let weight = if share > ABSENT { weight(class, at) } else { 0.0 };
                    self.sums[class].frames += weight * share * share * frame.weight;
                    // Frames that a class has to itself show it best.
                    (part.priors[index % TILE], part.weights[index % TILE]) = (share, weight * share.sqrt() * share);
                }
            }
            vectorised! { sized!(self.energies.len() / classes, |channels| self.gather(&tiles, channels, &parts)) }
        }
    }

    /// The posteriors of `frame` in the band of a voice, by group and class, from these first `shares`.
    pub fn posteriors(&mut self, frame: &Frame, shares: &mut [f32]) -> Vec<Lanes> {
        if frame.weight < QUIET {
            return vec![Lanes::ZERO; self.voiced * shares.len()];
        }
        self.score_voice(&tiles(&[frame]));
        vectorised! { self.poll(0, frame, shares) }
        let mut posteriors = Vec::new();
        for scores in self.scores.chunks_exact(shares.len()).take(self.voiced) {
            let scale = evidence(scores, 0, shares).recip();
            posteriors.extend(scores.iter().zip(&*shares).map(|(score, &share)| score.likelihoods[0] * share * scale));
        }
        posteriors
    }

    /// Where the scores of a tile of the batch begin for a group of bins.
    #[inline(always)]
    fn place(&self, tile: usize, group: usize) -> usize {
        (tile * (self.voiced + 1) + group.min(self.voiced)) * self.precisions.len()
    }

    fn score_voice(&mut self, tiles: &[([&Frame; TILE], usize)]) {
        self.scores.resize(self.place(tiles.len(), 0).max(self.scores.len()), Score::default());
        let fit = vectorised! {
            let mut fit = Lanes::ZERO;
            sized!(self.energies.len() / self.totals.len(), |channels| {
                for group in 0..self.voiced {
                    for (tile, (frames, count)) in tiles.iter().enumerate() {
                        self.outers.load(Frame::groups(frames, group, channels));
                        let best = self.score(tile, group, channels);
                        for frame in 0..TILE {
                            fit += best[frame] * frames[frame].votes[group] * f32::from(frame < *count);
                        }
                    }
                }
            });
            fit.sum()
        };
        self.fit[0] += fit / SHARPNESS;
    }

    /// Scores the `tile` that is loaded, and returns each bin's best score.
    #[inline(always)]
    fn score(&mut self, tile: usize, group: usize, channels: usize) -> Tile {
        let (entries, start, mut best) = (channels * channels, self.place(tile, group), [Lanes::splat(f32::MIN); TILE]);
        let scores = &mut self.scores[start..][..self.precisions.len()];
        for (score, precisions) in scores.iter_mut().zip(self.precisions) {
            let (distances, log_volume) = (
                self.outers.dots(&precisions.forms.values[group * entries..][..entries]),
                precisions.log_volumes[group],
            );
            for frame in 0..TILE {
                let distance = distances[frame].max(TINY);
                let likelihood = (distance.log2() + log_volume) * -SHARPNESS;
                (score.distances[frame], score.likelihoods[frame], best[frame]) =
                    (distance, likelihood, best[frame].max(likelihood));
            }
        }
        for score in scores {
            for (likelihood, best) in score.likelihoods.iter_mut().zip(best) {
                *likelihood = (*likelihood - best).max(LEAST_SCORE).exp2();
            }
        }
        best
    }

    /// Finds the priors of the batch's frame `index`, by the votes of its onsets.
    #[inline(always)]
    fn poll(&mut self, index: usize, frame: &Frame, shares: &mut [f32]) {
        let (groups, at) = (self.scores[self.place(index / TILE, 0)..].chunks_exact(shares.len()), index % TILE);
        let totals = &mut self.totals[..];
        for _ in 0..ROUNDS {
            totals.fill(Lanes::ZERO);
            for (scores, &vote) in groups.clone().zip(&frame.onsets[..self.voiced]) {
                let scale = vote / evidence(scores, at, shares);
                totals.iter_mut().zip(scores).for_each(|(total, score)| *total += score.likelihoods[at] * scale);
            }
            shares.iter_mut().zip(&*totals).for_each(|(share, total)| *share *= total.sum());
            let total = shares.iter().sum::<f32>() + TINY;
            shares.iter_mut().for_each(|share| *share = *share / total + LEAST_SHARE);
        }
        let (mut fit, mut votes) = (Lanes::ZERO, Lanes::ZERO);
        for (scores, &vote) in groups.zip(&frame.votes[..self.voiced]) {
            (fit, votes) = (fit + evidence(scores, at, shares).log2() * vote, votes + vote);
        }
        self.fit = [self.fit[0] + fit.sum() / SHARPNESS, self.fit[1] + votes.sum()];
    }

    /// Adds the batch to the sums. The `parts` are by tile and class.
    #[inline(always)]
    fn gather(&mut self, tiles: &[([&Frame; TILE], usize)], channels: usize, parts: &[Part]) {
        let (classes, entries) = (self.precisions.len(), channels * channels);
        let is_present: Vec<bool> = parts.iter().map(|part| part.weights != [0.0; TILE]).collect();
        self.energies.fill(Lanes::ZERO);
        for group in 0..self.sums[0].mass.len() {
            for (tile, ((frames, _), parts)) in tiles.iter().zip(parts.chunks_exact(classes)).enumerate() {
                self.outers.load(Frame::groups(frames, group, channels));
                if group >= self.voiced {
                    self.score(tile, group, channels);
                }
                let (scores, mut scales) =
                    (&self.scores[self.place(tile, group)..][..classes], [Lanes::splat(TINY); TILE]);
                for (score, part) in scores.iter().zip(parts) {
                    for ((scale, likelihood), prior) in scales.iter_mut().zip(&score.likelihoods).zip(part.priors) {
                        *scale += *likelihood * prior;
                    }
                }
                for (scale, frame) in scales.iter_mut().zip(frames) {
                    *scale = frame.votes[group] / *scale;
                }
                for (class, ((sums, score), part)) in self.sums.iter_mut().zip(scores).zip(parts).enumerate() {
                    if !is_present[tile * classes + class] {
                        continue;
                    }
                    let (mut masses, mut scaled) = (scales, scales);
                    for frame in 0..TILE {
                        masses[frame] *= score.likelihoods[frame] * part.weights[frame];
                        scaled[frame] = masses[frame] / score.distances[frame];
                    }
                    sums.mass[group] += (masses[0] + masses[1]) + (masses[2] + masses[3]);
                    self.outers.add_to(&mut sums.outer.values[group * entries..][..entries], scaled);
                    if group < self.voiced {
                        for (channel, energy) in self.energies[class * channels..][..channels].iter_mut().enumerate() {
                            *energy += self.outers.weighted(channel * (channels + 1), masses);
                        }
                    }
                }
            }
        }
        let energies = self.sums.iter_mut().flat_map(|sums| &mut sums.energies);
        energies.zip(&self.energies).for_each(|(energy, total)| *energy += total.sum());
    }
}

/// Σ share × likelihood in a `frame` of a tile.
#[inline(always)]
fn evidence(scores: &[Score], frame: usize, shares: &[f32]) -> Lanes {
    let mut sum = Lanes::splat(TINY);
    for (score, &share) in scores.iter().zip(shares) {
        sum += score.likelihoods[frame % TILE] * share;
    }
    sum
}
