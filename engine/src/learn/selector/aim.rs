//! Keeps the first track for the talker in a given direction.

use super::tracks::Seat;
use crate::config::{Direction, Geometry};

/// How far from the direction a talker may be, in degrees.
pub const WITHIN_DEG: f32 = 45.0;
/// By how much a class may be further off than the nearest, and still be the same talker, who has leant over.
const LEAN_DEG: f32 = 10.0;
/// What a class gains on the others once it has been chosen, so that an estimate's wobble moves nobody.
const KEPT_DEG: f32 = 5.0;

/// An azimuth, as the array gives it.
#[derive(Clone, Copy, Debug)]
pub struct Aim(f32);

impl Aim {
    pub fn new(geometry: &Geometry, towards_deg: f32) -> Self {
        Self(geometry.direction([towards_deg, 0.0]).azimuth_deg)
    }

    fn off_deg(self, direction: Option<Direction>) -> f32 {
        direction.map_or(f32::INFINITY, |found| ((found.azimuth_deg - self.0 + 180.0).rem_euclid(360.0) - 180.0).abs())
    }

    /// Moves the chosen talker to the first of so many `tracks`, and others off it. They may have it for want of any
    /// other, while nobody is chosen.
    pub fn steer(self, seats: &mut [Seat], tracks: usize) {
        let off = |seat: &Seat| self.off_deg(seat.direction) - if seat.is_chosen { KEPT_DEG } else { 0.0 };
        let most = WITHIN_DEG.min(seats.iter().map(off).fold(f32::INFINITY, f32::min) + LEAN_DEG);
        for seat in &mut *seats {
            seat.is_chosen = off(seat) < most;
            seat.track = if seat.is_chosen { 0 } else { seat.track };
        }
        for index in 0..seats.len() {
            let heard_on = |track| seats.iter().filter(|seat| seat.track == track).map(|seat| 1.0 + seat.heard).sum();
            let quietest = (1..tracks).min_by(|&a, &b| f32::total_cmp(&heard_on(a), &heard_on(b)));
            let may_go = |&track: &usize| heard_on(track) == 0.0 || seats.iter().any(|seat| seat.is_chosen);
            if let Some(track) = quietest.filter(may_go).filter(|_| seats[index].track == 0 && !seats[index].is_chosen)
            {
                seats[index].track = track;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::{
        config::Config,
        learn::{
            fixtures::rooms::{RATE, geometry_of, in_turns},
            statistics::layout::Layout,
            talkers::{NOISE_FRAMES, Talkers},
        },
        measure::Room,
    };

    #[test]
    fn the_first_track_waits_for_the_talker_who_is_asked_for_and_nobody_is_lost_without_them() {
        // They sit at 29° and 209°.
        let room = Room::around_a_table(2, 3);
        let scene = in_turns(&room, &[0, 1]);
        let tracks = |sources, towards_deg| {
            let geometry = Some(geometry_of(&room));
            let config = Config { sources, geometry, towards_deg: Some(towards_deg), ..Config::new(3, RATE) };
            let mut talkers = Talkers::new(Layout::new(&config, false), NOISE_FRAMES).placed(&config);
            let after = |half| {
                talkers.observe(half);
                talkers.tracks.seats.iter().map(|seat| talkers.tracks.track_of(seat)).collect::<Vec<_>>()
            };
            scene.mixture.chunks(scene.mixture.len() / 2).map(after).collect::<Vec<_>>().concat()
        };
        assert_eq!(tracks(2, -150.0), [Some(1), Some(1), Some(0)]);
        assert_eq!(tracks(1, 200.0), [Some(0), None, Some(0)]);
        assert_eq!(tracks(2, 120.0), [Some(1), Some(1), Some(0)]);
    }
}
