//! Keeps what is taken out of a track's microphone within the bleed and the noise that it can have.
//!
//! The Wiener filter gives each bin to whoever seems to rule it, and where two talk at once it is often wrong. At a
//! microphone with little bleed, that would do more harm than the bleed.

use super::model::WienerModel;
use crate::numerics::{
    hermitian::{TINY, sized},
    lanes::{Lanes, Phasors},
    spectrum::vectorised,
};

/// The factors on the mean bleed and on the noise from which a bin is taken to have lost some of its own talker.
const BLEED_MARGIN: f32 = 24.0;
const NOISE_MARGIN: f32 = 4.0;
/// The time constant with which a sound lingers in a room.
const LINGER_MS: f32 = 100.0;

pub struct Ceiling {
    kept: f32,
    /// By group and microphone, the recent peak of each bin's power, in balance.
    recent: Vec<Lanes>,
}

impl Ceiling {
    /// Only this allocates.
    pub fn new(hop_ms: f32, channels: usize, groups: usize) -> Self {
        Self { kept: (-hop_ms / LINGER_MS).exp(), recent: vec![Lanes::ZERO; channels * groups] }
    }

    pub fn reset(&mut self) {
        self.recent.fill(Lanes::ZERO);
    }

    /// Gives the `tracks` their microphones back where they are too far from them. Both are by group and then channel.
    pub fn limit(&mut self, model: &WienerModel, microphones: &[Phasors], tracks: &mut [Phasors]) {
        vectorised! {
            sized!(model.balance.len(), |channels| {
                let groups = self.recent.chunks_exact_mut(channels).zip(microphones.chunks_exact(channels));
                for (group, (recent, microphones)) in groups.enumerate() {
                    for ((recent, value), &weight) in recent.iter_mut().zip(microphones).zip(&model.balance) {
                        *recent = (value.power() * weight).max(*recent * self.kept);
                    }
                    for (number, track) in model.tracks.iter().enumerate() {
                        let (at, mut others) = (group * model.tracks.len() + number, Lanes::ZERO);
                        for (channel, &power) in recent.iter().enumerate() {
                            others += power * f32::from(channel != track.reference);
                        }
                        let noise = model.noise.group(group)[track.reference * (channels + 1)];
                        let most = model.bleeds[at] * others * BLEED_MARGIN + noise * NOISE_MARGIN + TINY;
                        let removed = microphones[track.reference] - tracks[at];
                        let excess = (removed.power() / most).min(1e3);
                        let steep = (excess * excess) * (excess * excess);
                        tracks[at] = tracks[at] + removed.scaled(steep / (steep + 1.0));
                    }
                }
            })
        }
    }
}
