//! The multichannel Wiener filter of a frame, blended with the FIR's outputs by the error that each is likely to make.
//!
//! The Wiener filter errs where talkers overlap, by about own × others / all. The FIR errs by a part of each source's
//! power, its leak, which grows as a head moves. The leaks are learnt from the difference between the two outputs.

use super::{model::WienerModel, settings::Settings, variances::Variances};
use crate::numerics::{
    hermitian::{self, sized},
    lanes::{self, Lanes, Phasors},
    spectrum::vectorised,
};

/// The Wiener filter's error over own × others / all. It is above 1, since the variances are only estimates.
const OVERLAP_ERROR: f32 = 2.5;
/// While several talk at once, it can be sure of a bin and wrong. This is that error over the bin's power and the
/// square of the overlap, and the time constant of the overlap.
const TALK_ERROR: f32 = 4.0;
const OVERLAP_MS: f32 = 200.0;
/// The bins and the time constant of the neighbourhood.
const WIDE_REACH: usize = 4;
const WIDE_MS: f32 = 30.0;
/// The time constant of a leak while its source rules, and what the first guess counts for against that.
const LEAK_MS: f32 = 500.0;
const FIRST_WEIGHT: f32 = 0.02;
/// The most that one frame's error counts for, as a multiple of what was expected.
const MOST_SURPRISE: f32 = 10.0;

/// The part of a source's power that a track's FIR gets wrong, and the weight of the evidence for that.
#[derive(Clone, Copy)]
struct Leak {
    part: Lanes,
    weight: Lanes,
}

pub struct Blend {
    settings: Settings,
    hop_ms: f32,
    groups: usize,
    sources: usize,
    /// By source and group, the variances of the neighbourhood.
    wide: Vec<Lanes>,
    /// By track, group and source.
    leaks: Vec<Leak>,
    /// By track, how much its talkers and others have lately been speaking at once, up to a quarter.
    overlaps: Vec<f32>,
    // The rest holds nothing from one frame to the next.
    row: Vec<Lanes>,
    powers: Vec<Lanes>,
    total: Vec<Lanes>,
    solved: Vec<Phasors>,
}

impl Blend {
    /// For models of up to so many `sources`. Only this allocates.
    pub fn new(settings: Settings, hop_ms: f32, channels: usize, sources: usize, tracks: usize, groups: usize) -> Self {
        Self {
            settings,
            hop_ms,
            groups,
            sources,
            wide: vec![Lanes::ZERO; sources * groups],
            leaks: vec![Self::first_leak(settings); tracks * groups * sources],
            overlaps: vec![0.0; tracks],
            row: vec![Lanes::ZERO; groups],
            powers: vec![Lanes::ZERO; sources],
            total: vec![Lanes::ZERO; channels * channels],
            solved: vec![Phasors::ZERO; channels],
        }
    }

    fn first_leak(settings: Settings) -> Leak {
        Leak { part: Lanes::splat(settings.first_leak), weight: Lanes::splat(FIRST_WEIGHT) }
    }

    pub fn reset(&mut self) {
        self.wide.fill(Lanes::ZERO);
        self.overlaps.fill(0.0);
        self.leaks.fill(Self::first_leak(self.settings));
    }

    /// Replaces the FIR's outputs in `tracks` by the blend. Spectra are by group and then channel.
    pub fn correct(
        &mut self,
        model: &WienerModel,
        variances: &Variances,
        microphones: &[Phasors],
        tracks: &mut [Phasors],
    ) {
        self.note_overlaps(model, &variances.priors);
        let variances = &variances.values;
        vectorised! { self.look_around(model, variances) }
        vectorised! {
            sized!(model.balance.len(), |channels| {
                for (group, tracks) in tracks.chunks_exact_mut(model.tracks.len()).enumerate() {
                    let microphones = &microphones[group * channels..][..channels];
                    self.solve(model, variances, group, microphones);
                    for (track, linear) in tracks.iter_mut().enumerate() {
                        *linear = self.blended(model, variances, group, track, channels, *linear);
                    }
                }
            })
        }
    }

    fn note_overlaps(&mut self, model: &WienerModel, priors: &[f32]) {
        let all: f32 = priors[..model.sources.len()].iter().sum();
        for (number, overlap) in self.overlaps.iter_mut().enumerate() {
            let own: f32 = model
                .sources
                .iter()
                .zip(priors)
                .filter(|(source, _)| source.is_on[number])
                .map(|(_, prior)| prior)
                .sum();
            *overlap += (own * (all - own) - *overlap) * (1.0 - (-self.hop_ms / OVERLAP_MS).exp());
        }
    }

    #[inline(always)]
    fn look_around(&mut self, model: &WienerModel, variances: &[Lanes]) {
        let (groups, kept) = (self.groups, (-self.hop_ms / WIDE_MS).exp());
        for (wide, variances) in
            self.wide.chunks_exact_mut(groups).zip(variances.chunks_exact(groups)).take(model.sources.len())
        {
            let row = &mut self.row[..model.unmixed];
            row.copy_from_slice(&variances[..model.unmixed]);
            lanes::smooth(row, WIDE_REACH);
            wide.iter_mut().zip(&*row).for_each(|(wide, &now)| *wide = *wide * kept + now * (1.0 - kept));
        }
    }

    /// solved = (Σ vₖ Rₖ + N)⁻¹ x
    #[inline(always)]
    fn solve(&mut self, model: &WienerModel, variances: &[Lanes], group: usize, microphones: &[Phasors]) {
        let (channels, entries) = (microphones.len(), microphones.len() * microphones.len());
        let (total, solved) = (&mut self.total[..entries], &mut self.solved[..channels]);
        total.copy_from_slice(&model.noise.values[group * entries..][..entries]);
        for (index, source) in model.sources.iter().enumerate() {
            let covariance = &source.covariance.values[group * entries..][..entries];
            hermitian::add_scaled(total, variances[index * self.groups + group], covariance);
        }
        solved.copy_from_slice(microphones);
        hermitian::factor(total, channels);
        hermitian::solve(total, solved);
    }

    /// A group of bins of the track `number`, whose FIR gave `linear`.
    #[inline(always)]
    fn blended(
        &mut self,
        model: &WienerModel,
        variances: &[Lanes],
        group: usize,
        number: usize,
        channels: usize,
        linear: Phasors,
    ) -> Phasors {
        let (settings, track) = (self.settings, model.tracks[number]);
        let (entries, diagonal) = (channels * channels, track.reference * (channels + 1));
        let (noise, is_blended) =
            (model.noise.values[group * entries + diagonal], track.is_unmixed && group < model.unmixed);
        let (mut wiener, mut own, mut others) = (Phasors::ZERO, Lanes::ZERO, Lanes::ZERO);
        for (index, source) in model.sources.iter().enumerate() {
            let (at, covariance) =
                (index * self.groups + group, &source.covariance.values[group * entries..][..entries]);
            let is_own = source.is_on[number];
            if is_own {
                wiener = wiener
                    + hermitian::row_times(covariance, track.reference, &self.solved[..channels]).scaled(variances[at]);
            }
            if is_blended {
                let power =
                    (variances[at] + (self.wide[at] - variances[at]) * settings.wide_share) * covariance[diagonal];
                self.powers[index] = power;
                if is_own { own += power } else { others += power }
            }
        }
        if !is_blended {
            return wiener;
        }
        let leaks = &mut self.leaks[(number * self.groups + group) * self.sources..][..model.sources.len()];
        let (per_power, mut fir_error) = ((own + others + noise).recip(), noise);
        for (leak, &power) in leaks.iter().zip(&self.powers) {
            fir_error += leak.part * power;
        }
        let overlap = self.overlaps[number];
        let doubt = settings.doubt(group);
        let talk_error = overlap * overlap * TALK_ERROR / (1.0 + settings.talk_doubt * (doubt - 1.0));
        let wiener_error = own * per_power * others * (OVERLAP_ERROR / doubt) + (own + others) * talk_error;
        let (difference, per_error) = (wiener - linear, (fir_error + wiener_error).recip());
        // A step of online EM, as large as the source's share of the error and of the power.
        let surprise = (difference.power() * per_error).min(MOST_SURPRISE) - 1.0;
        for (leak, &power) in leaks.iter_mut().zip(&self.powers) {
            let step = leak.part * power * per_error * (power * per_power) * (self.hop_ms / LEAK_MS);
            leak.weight += (Lanes::ONE - leak.weight) * step;
            leak.part = (leak.part + leak.part * surprise * step / leak.weight).max(1e-5).min(1e2);
        }
        linear + difference.scaled(fir_error * per_error)
    }
}
