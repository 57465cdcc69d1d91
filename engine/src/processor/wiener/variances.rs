//! How loud each source is in each bin of a frame, from where the bin's sound comes from and who is speaking now.

use std::f32::consts::LOG2_E;

use super::{model::WienerModel, settings::Settings};
use crate::numerics::{
    hermitian::{self, TINY, sized},
    lanes::{self, Lanes, Phasors},
    spectrum::vectorised,
};

/// The power of the likelihoods, in place of the number of microphones. Those of an array are far from independent.
const SHARPNESS: f32 = 3.5;
/// The ratio to the noise at which a bin has about half a vote.
const HALF_SNR: f32 = 5.0;
/// The factor by which a bin must stand above its recent power for half a vote, and the time constant of that power.
const ECHO: f32 = 4.0;
const ECHO_MS: f32 = 50.0;
/// What a talker's likelihood is left with, however quiet their FIR's output is beside another's.
const FIR_LEAK: f32 = 0.01;
/// The updates of a frame's priors. Their power favours one talker at a time; the noise is never far away.
const ROUNDS: usize = 2;
const PRIOR_POWER: f32 = 1.25;
const LEAST_PRIOR: f32 = 1e-3;
const NOISE_PRIOR: f32 = 0.6;
/// Their power in the last posteriors, where the neighbouring bins have already taken them into account.
const LAST_PRIOR_POWER: f32 = 0.35;
/// The time constant of the variances. A shorter one makes the noise chirp.
const VARIANCE_MS: f32 = 24.0;
/// The least likelihood, against a bin's best, in bits. No model is surer than that.
const LEAST_SCORE: f32 = -20.0;
/// The vote of a bin that holds only noise, so that the noise can win a frame.
const LEAST_VOTE: f32 = 0.01;
/// The share of a neighbourhood that a source is taken to have at least.
const LEAST_SHARE: f32 = 1e-4;

/// Tables are by source, with the noise last, and then by group of bins.
pub struct Variances {
    settings: Settings,
    hop_ms: f32,
    groups: usize,
    /// The result.
    pub values: Vec<Lanes>,
    /// The recent votes for each source, and the recent power in each bin.
    presence: Vec<f32>,
    echoes: Vec<Lanes>,
    // The rest holds nothing from one frame to the next.
    likelihoods: Vec<Lanes>,
    posteriors: Vec<Lanes>,
    powers: Vec<Lanes>,
    votes: Vec<Lanes>,
    pub priors: Vec<f32>,
    observed: Vec<f32>,
    outer: Vec<Lanes>,
    outputs: Vec<Lanes>,
    sums: Vec<Lanes>,
}

impl Variances {
    /// For models of up to so many `sources`. Only this allocates.
    pub fn new(settings: Settings, hop_ms: f32, channels: usize, sources: usize, tracks: usize, groups: usize) -> Self {
        let (table, row) = (|| vec![Lanes::ZERO; (sources + 1) * groups], || vec![Lanes::ZERO; groups]);
        Self {
            settings,
            hop_ms,
            groups,
            values: table(),
            presence: vec![0.0; sources + 1],
            echoes: row(),
            likelihoods: table(),
            posteriors: table(),
            powers: row(),
            votes: row(),
            priors: vec![0.0; sources + 1],
            observed: vec![0.0; sources + 1],
            outer: vec![Lanes::ZERO; channels * channels],
            outputs: vec![Lanes::ZERO; tracks],
            sums: row(),
        }
    }

    pub fn reset(&mut self) {
        self.values.fill(Lanes::ZERO);
        self.echoes.fill(Lanes::ZERO);
        self.presence.fill(0.0);
    }

    /// Takes a frame of the microphones and of the FIR's outputs, each by group and then channel.
    pub fn update(&mut self, model: &WienerModel, microphones: &[Phasors], linear: &[Phasors]) {
        vectorised! { sized!(model.balance.len(), |channels| self.score(model, channels, microphones, linear)) }
        vectorised! {
            self.poll(model);
            self.share_out(model.sources.len() + 1);
        }
    }

    /// The part of a running mean that is left after a hop.
    #[inline(always)]
    fn kept(&self, time_constant_ms: f32) -> f32 {
        (-self.hop_ms / time_constant_ms).exp()
    }

    /// The likelihoods: a talker's whatever its level, det(R)⁻¹ (xᴴ R⁻¹ x)⁻ᴹ, and the noise's at its own.
    #[inline(always)]
    fn score(&mut self, model: &WienerModel, channels: usize, microphones: &[Phasors], linear: &[Phasors]) {
        let (groups, count, kept) = (self.groups, model.sources.len(), self.kept(ECHO_MS));
        let (outer, entries) = (&mut self.outer[..channels * channels], channels * channels);
        let has_rows = model.tracks.iter().filter(|track| track.is_unmixed).count() > 1;
        for group in 0..groups {
            hermitian::outer(&microphones[group * channels..][..channels], outer);
            let mut power = Lanes::splat(TINY);
            for (channel, &weight) in model.balance[..channels].iter().enumerate() {
                power += outer[channel * (channels + 1)] * weight;
            }
            let snr = hermitian::dot(&model.noise_precisions.forms.values[group * entries..][..entries], outer);
            let snr = snr.max(0.0).min(TINY.recip());
            // An onset tells where a sound comes from, and the echoes after it do not.
            let vote = (snr - 1.0).max((snr + HALF_SNR) * LEAST_VOTE) / (snr + HALF_SNR);
            self.votes[group] = vote * (power / (power + self.echoes[group] * ECHO));
            self.echoes[group] = power + (self.echoes[group] - power) * kept;
            self.powers[group] = power;

            // The FIR sees further into the room than this window, so its outputs are evidence too.
            let (has_rows, linear) = (has_rows && group < model.unmixed, &linear[group * model.tracks.len()..]);
            let mut loudest = Lanes::splat(TINY);
            for track in (0..model.tracks.len() * usize::from(has_rows)).filter(|&track| model.tracks[track].is_unmixed)
            {
                self.outputs[track] = linear[track].power() * model.balance[model.tracks[track].reference];
                loudest = loudest.max(self.outputs[track]);
            }
            let leak = FIR_LEAK * self.settings.doubt(group);
            let per_loudest = (loudest * (1.0 + leak)).recip();

            let mut best = ((snr - 1.0) * LOG2_E + model.noise_precisions.log_volumes[group]) * -SHARPNESS;
            self.likelihoods[count * groups + group] = best;
            for (index, source) in model.sources.iter().enumerate() {
                let distance = hermitian::dot(&source.precisions.forms.values[group * entries..][..entries], outer);
                let score = (distance.max(TINY).log2() + source.precisions.log_volumes[group]) * -SHARPNESS;
                self.likelihoods[index * groups + group] = score;
                best = best.max(score);
            }
            for index in 0..=count {
                let likelihood = &mut self.likelihoods[index * groups + group];
                *likelihood = (*likelihood - best).max(LEAST_SCORE).exp2();
                let track = model.sources.get(index).and_then(|source| source.track);
                if has_rows && let Some(row) = track.filter(|&track| model.tracks[track].is_unmixed) {
                    *likelihood *= (self.outputs[row] + loudest * leak) * per_loudest;
                }
            }
        }
    }

    /// sums = Σ prior × likelihood, in the lowest `groups`.
    #[inline(always)]
    fn sum_evidence(&mut self, classes: usize, groups: usize) {
        self.sums.fill(Lanes::splat(TINY));
        for (&prior, likelihoods) in self.priors[..classes].iter().zip(self.likelihoods.chunks_exact(self.groups)) {
            hermitian::add_scaled(&mut self.sums[..groups], Lanes::splat(prior), likelihoods);
        }
    }

    /// The priors, which all bins share: who is speaking now, by the votes of this frame and the last few.
    #[inline(always)]
    fn poll(&mut self, model: &WienerModel) {
        let (classes, kept) = (model.sources.len() + 1, self.kept(self.settings.prior_ms));
        self.observed.fill(0.0);
        for rounds_left in (0..=ROUNDS).rev() {
            for ((prior, presence), observed) in self.priors.iter_mut().zip(&self.presence).zip(&self.observed) {
                *prior = observed + (presence - observed) * kept;
            }
            if rounds_left == 0 {
                self.presence.copy_from_slice(&self.priors);
            }
            let total = self.priors[..classes].iter().sum::<f32>() + TINY;
            for prior in &mut self.priors[..classes] {
                *prior = (*prior / total).powf(PRIOR_POWER) + LEAST_PRIOR;
            }
            self.priors[classes - 1] += NOISE_PRIOR;
            if rounds_left > 0 {
                self.sum_evidence(classes, model.voiced);
                let scales = &mut self.sums[..model.voiced];
                scales.iter_mut().zip(&self.votes).for_each(|(sum, &vote)| *sum = vote / *sum);
                for (index, likelihoods) in self.likelihoods.chunks_exact(self.groups).take(classes).enumerate() {
                    self.observed[index] = self.priors[index] * hermitian::dot(scales, likelihoods).sum();
                }
            }
        }
    }

    /// Shares each bin's power out by its posteriors, with those of its neighbours as a further prior.
    #[inline(always)]
    fn share_out(&mut self, classes: usize) {
        let (settings, groups, kept) = (self.settings, self.groups, self.kept(VARIANCE_MS));
        self.sum_evidence(classes, groups);
        self.sums.iter_mut().for_each(|sum| *sum = sum.recip());
        let tables = self.posteriors.chunks_exact_mut(groups).zip(self.likelihoods.chunks_exact(groups));
        for ((posteriors, likelihoods), &prior) in tables.zip(&self.priors[..classes]) {
            for ((posterior, &likelihood), &scale) in posteriors.iter_mut().zip(likelihoods).zip(&self.sums) {
                *posterior = likelihood * scale * prior;
            }
            lanes::smooth(posteriors, settings.near_reach);
            let weakened = prior.powf(LAST_PRIOR_POWER);
            for (posterior, &likelihood) in posteriors.iter_mut().zip(likelihoods) {
                *posterior = likelihood * (*posterior + LEAST_SHARE) * (*posterior + LEAST_SHARE) * weakened;
            }
        }
        self.sums.fill(Lanes::splat(TINY));
        for posteriors in self.posteriors.chunks_exact(groups).take(classes) {
            hermitian::add_scaled(&mut self.sums, Lanes::ONE, posteriors);
        }
        self.sums.iter_mut().for_each(|sum| *sum = sum.recip());
        for (now, values) in
            self.posteriors.chunks_exact_mut(groups).zip(self.values.chunks_exact_mut(groups)).take(classes - 1)
        {
            for ((now, &scale), &power) in now.iter_mut().zip(&self.sums).zip(&self.powers) {
                *now = *now * scale * power;
            }
            lanes::smooth(now, settings.variance_reach);
            values.iter_mut().zip(&*now).for_each(|(value, &now)| *value = *value * kept + now * (1.0 - kept));
        }
    }
}
