//! Finds the moments at which a talker changed seats, in a finished recording.

use super::tracks::Tracks;
use crate::learn::{estimators::mixture::Mixture, statistics::frames::Frame};

/// The frames in which each seat must be heard, and the part of them that may lie on the wrong side of the move.
const LEAST_FRAMES: f32 = 12.0;
const MOST_ASTRAY: f32 = 0.12;
/// Moves within so many frames are one event, such as a gain knob that was turned.
const APART_FRAMES: usize = 48;

/// The numbers of the frames in the `window` from which a track has a new class in place of an old one.
pub fn moves(mixture: &Mixture, tracks: &Tracks, window: &[Frame]) -> Vec<usize> {
    let seats = || tracks.seats.iter().zip(&mixture.classes);
    let mut moves = Vec::new();
    for (seat, class) in seats().filter(|(seat, _)| seat.is_guest) {
        let (new, mut old): (Vec<f32>, _) = (class.activity(window).collect(), vec![0.0; window.len()]);
        for (_, before) in seats().filter(|(other, _)| other.track == seat.track && other.id < seat.id) {
            old.iter_mut().zip(before.activity(window)).for_each(|(sum, activity)| *sum += activity);
        }
        // Going through the frames, the old class's lead is greatest at the move.
        let (mut lead, mut greatest, mut at) = (0.0, 0.0, 0);
        for (index, (old, new)) in old.iter().zip(&new).enumerate() {
            lead += old - new;
            if lead > greatest {
                (greatest, at) = (lead, index + 1);
            }
        }
        let is_clean = |[right, wrong]: [&[f32]; 2]| {
            let [right, wrong] = [right, wrong].map(|side| side.iter().sum::<f32>());
            right > LEAST_FRAMES && wrong < MOST_ASTRAY * right
        };
        if is_clean([&old[..at], &old[at..]]) && is_clean([&new[at..], &new[..at]]) {
            moves.extend(window.get(at).map(|frame| frame.number));
        }
    }
    moves.sort_unstable();
    moves.dedup_by(|later, earlier| *later < *earlier + APART_FRAMES);
    moves
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        learn::fixtures::rooms::{Heard, TURN, in_turns},
        measure::Room,
    };

    #[test]
    fn a_seat_that_is_left_for_good_is_a_move_and_one_that_is_returned_to_is_not() {
        let found = [[0, 1, 2, 0], [0, 1, 2, 1]].map(|speakers| {
            let heard = Heard::new(&in_turns(&Room::around_a_table(3, 2), &speakers));
            let (mixture, mut tracks) = (heard.mixture(&speakers), Tracks::new(heard.layout));
            tracks.update(&mixture.classes, &heard.frames, heard.frames.len(), &heard.noise);
            tracks.seats[2].track = tracks.seats[1].track;
            moves(&mixture, &tracks, &heard.frames)
        });
        assert!(matches!(found[0][..], [frame] if frame.abs_diff(2 * TURN) < 8) && found[1].is_empty(), "{found:?}");
    }
}
