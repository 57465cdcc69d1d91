//! Decides between a room and an instantaneous mixture.

use crate::config::{Config, Method};
use crate::learn::statistics::phase::{Evidence, FEWEST_FRAMES, Phase, SIGNIFICANT};

/// The sound that a stream's choice rests on, in seconds.
pub const MEMORY_SECONDS: f32 = 6.0;
/// The mean product of successive sines from which the input is a room, and up to which it is not. A slight
/// mismatch between preamplifiers, which gains get past, gives under 0.01.
const ROOM_PRODUCT: f32 = 0.03;
const GAINS_PRODUCT: f32 = 0.01;
/// The same for the share of bins that lean.
const ROOM_SHARE: f32 = 0.1;
const GAINS_SHARE: f32 = 0.03;

/// The model that the input needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mixing {
    Instantaneous,
    Room,
}

impl Mixing {
    /// None while the evidence points neither way.
    pub fn of(phase: &Phase) -> Option<Self> {
        let Evidence { frames, product, deviation, leaning } = phase.evidence();
        if product > ROOM_PRODUCT + SIGNIFICANT * deviation || leaning > ROOM_SHARE {
            Some(Self::Room)
        } else {
            let is_level = product < GAINS_PRODUCT + SIGNIFICANT / 2.0 * deviation && leaning < GAINS_SHARE;
            (is_level && frames >= FEWEST_FRAMES).then_some(Self::Instantaneous)
        }
    }
}

/// Tells a learner of gains whether its input may be a room.
pub struct RoomWatch {
    channels: usize,
    /// None under `auto`, which uses gains only on a mixer.
    phase: Option<Phase>,
}

impl RoomWatch {
    /// Remembers about `seconds` of sound.
    pub fn new(config: &Config, seconds: f32) -> Self {
        let phase = (config.method != Method::Auto).then(|| Phase::new(config.channels, config.rate, seconds));
        Self { channels: config.channels, phase }
    }

    /// Takes a segment's worth of frames.
    pub fn observe(&mut self, interleaved: &[f32]) {
        if let Some(phase) = &mut self.phase {
            interleaved.chunks_exact(phase.frames() * self.channels).for_each(|frames| _ = phase.observe(frames));
        }
    }

    pub fn may_be_room(&self) -> bool {
        self.phase.as_ref().is_some_and(|phase| Mixing::of(phase) != Some(Mixing::Instantaneous))
    }
}

#[cfg(test)]
mod tests {
    use nalgebra::DMatrix;

    use super::*;
    use crate::measure::{Room, Scene, speech_like};

    const RATE: u32 = 16_000;

    fn verdict_on(parts: &[&[f32]]) -> Option<Mixing> {
        let mut phase = Phase::new(2, RATE, 5.0);
        parts.concat().chunks_exact(2 * phase.frames()).for_each(|frames| _ = phase.observe(frames));
        Mixing::of(&phase)
    }

    #[test]
    fn a_room_is_told_from_a_mixer_and_stays_one_through_a_long_pause() {
        let voices = [1, 2].map(|seed| speech_like(seed, RATE, 3 * RATE as usize));
        let mixer =
            Scene::mixed(&voices, &DMatrix::from_row_slice(2, 2, &[1.0, -0.6, 0.5, 1.0]), RATE).with_noise(-40.0, 1);
        let room = Scene::convolved(&voices, &Room::around_a_table(2, 2).responses(RATE), RATE).with_noise(-40.0, 1);
        let clean = Scene::convolved(&voices, &Room::around_a_table(2, 2).responses(RATE), RATE);
        let hiss: Vec<f32> = room.mixture.iter().zip(&clean.mixture).map(|(noisy, clean)| noisy - clean).collect();
        assert_eq!(verdict_on(&[&mixer.mixture]), Some(Mixing::Instantaneous));
        assert_eq!(verdict_on(&[&room.mixture]), Some(Mixing::Room));
        assert_eq!(verdict_on(&[&room.mixture, &hiss.repeat(20)]), Some(Mixing::Room));
        assert_eq!(verdict_on(&[&[0.0; 100_000]]), None);
    }
}
