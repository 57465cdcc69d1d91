//! Gives a track its bare microphone while another is knocked or turns to static. That sound is in no model of the
//! room, and any filter would carry it over.

use super::model::WienerModel;
use crate::numerics::{
    hermitian::TINY,
    lanes::{self, Lanes, Phasors},
    spectrum::vectorised,
};

/// The factor by which both a FIR's output and the least bleed that any talker of that loudness would give must exceed
/// the microphone around a bin. Either alone does so when its own model is off.
const BEYOND: f32 = 6.0;
/// The part of the microphone's power that such excess must come to, with that of its recent peak added.
const ALARMING: f32 = 0.04;
const PEAK_SHARE: f32 = 0.3;
/// The factor on the noise, which the FIR of a small array may raise in the lowest bins.
const NOISE_GAIN: f32 = 10.0;
/// The time constants of a bin's power and of the peak, and the time that the way back takes, after as long a hold.
const RECENT_MS: f32 = 30.0;
const PEAK_MS: f32 = 4000.0;
const RELEASE_MS: f32 = 100.0;
/// The time that a sudden sound may take from the first microphone to the next.
const CROSSING_MS: f32 = 14.0;

#[derive(Clone)]
struct Watch {
    /// The microphone's recent power around each bin, and its peak over all bins.
    recent: Vec<Lanes>,
    peak: f32,
    /// The microphone's share of the track. Above 1, it is being held.
    share: f32,
}

pub struct Fallback {
    hop_ms: f32,
    /// For how long one microphone has heard what no other does.
    solo_ms: f32,
    /// By track.
    watches: Vec<Watch>,
    row: Vec<Lanes>,
}

impl Fallback {
    /// Only this allocates.
    pub fn new(hop_ms: f32, tracks: usize, groups: usize) -> Self {
        let row = vec![Lanes::ZERO; groups];
        Self { hop_ms, solo_ms: 0.0, watches: vec![Watch { recent: row.clone(), peak: 0.0, share: 0.0 }; tracks], row }
    }

    pub fn reset(&mut self) {
        self.solo_ms = 0.0;
        for watch in &mut self.watches {
            watch.recent.fill(Lanes::ZERO);
            (watch.peak, watch.share) = (0.0, 0.0);
        }
    }

    /// Takes a frame of the microphones and of the FIR's outputs, each by group and then channel.
    pub fn update(&mut self, model: &WienerModel, microphones: &[Phasors], linear: &[Phasors]) {
        let (channels, kept) = (model.balance.len(), (-self.hop_ms / RECENT_MS).exp());
        vectorised! {
            let solo = model.solo.of(microphones, &model.balance);
            self.solo_ms = if solo > 0.0 { self.solo_ms + self.hop_ms } else { 0.0 };
            let solo = if self.solo_ms > CROSSING_MS { 2.0 * solo } else { 0.0 };
            for (number, (track, watch)) in model.tracks.iter().zip(&mut self.watches).enumerate() {
                // A channel that has nothing in common with the room may have a talker of its own.
                let is_apart = model.balance[track.reference] == 0.0;
                watch.share = (watch.share - self.hop_ms / RELEASE_MS).max(solo).max(f32::from(is_apart));
                if !track.is_unmixed {
                    continue;
                }
                let row = &mut self.row[..model.unmixed];
                for (power, group) in row.iter_mut().zip(microphones.chunks_exact(channels)) {
                    *power = group[track.reference].power();
                }
                lanes::smooth(row, 2);
                let (mut beyond, mut all) = (Lanes::ZERO, Lanes::splat(TINY));
                for (group, (recent, now)) in watch.recent.iter_mut().zip(&*row).enumerate() {
                    *recent = now.max(*recent * kept);
                    let (diagonal, mut bleed, mut total) = (track.reference * (channels + 1), Lanes::splat(f32::MAX), Lanes::ZERO);
                    for (value, &weight) in microphones[group * channels..].iter().zip(&model.balance) {
                        total += value.power() * weight;
                    }
                    for source in model.sources.iter().filter(|source| !source.is_on[number]) {
                        bleed = bleed.min(total * source.covariance.group(group)[diagonal]);
                    }
                    let heard = *recent + model.noise.group(group)[diagonal] * NOISE_GAIN;
                    beyond += (linear[group * model.tracks.len() + number].power().min(bleed) - heard * BEYOND).max(0.0);
                    all += heard;
                }
                watch.peak = all.sum().max(watch.peak * (1.0 - self.hop_ms / PEAK_MS));
                let alarm = beyond.sum() / (all.sum() + watch.peak * PEAK_SHARE) / ALARMING - 1.0;
                watch.share = watch.share.max(alarm.min(2.0));
            }
        }
    }

    /// The part of `track` that is its microphone.
    pub fn share(&self, track: usize) -> f32 {
        self.watches[track].share.min(1.0)
    }
}
