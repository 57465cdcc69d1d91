//! Follows the host's timeline, to find its jumps and what is played again.
//!
//! A loop that went to the learner each time round would soon be all that it knew, and the filter would fit that alone.

use std::{mem, ops::Range};

use Position::{Playing, Recording, Stopped};

/// How much of what was learnt from is not learnt from again, in seconds: about what the learner itself keeps.
const MEMORY_SECONDS: i64 = 30;
/// The most stretches of the timeline that are remembered.
const STRETCHES: usize = 32;

/// Where a block comes from.
#[derive(Clone, Copy)]
pub enum Position {
    /// The timeline, from this frame on.
    Playing(i64),
    /// The microphones, whose sound goes on whatever the timeline does.
    Recording,
    /// Nothing, or microphones that are monitored.
    Stopped,
}

pub struct Playhead {
    rate: i64,
    /// The last block, with its frames.
    last: Option<(Position, i64)>,
    /// Whether the learner lacks something between its last frame and the next.
    has_gap: bool,
    /// What has been learnt from, newest first.
    heard: [Range<i64>; STRETCHES],
}

/// How a block stands to those before it.
#[derive(Debug, PartialEq)]
pub struct Block {
    pub has_jumped: bool,
    /// Whether it is to be learnt from, and if so whether it does not follow on from the last that was.
    pub is_new: bool,
    pub follows_gap: bool,
}

impl Playhead {
    pub fn new(rate: u32) -> Self {
        Self { rate: rate.into(), last: None, has_gap: false, heard: Default::default() }
    }

    /// Notes that the next block does not follow on from the last, wherever it lies.
    pub fn interrupt(&mut self) {
        self.has_gap |= self.last.is_some();
    }

    /// Lets all the timeline be learnt from again.
    pub fn forget(&mut self) {
        self.heard = Default::default();
    }

    pub fn advance(&mut self, position: Position, frames: usize) -> Block {
        let frames = frames as i64;
        let has_jumped = match (self.last.replace((position, frames)), position) {
            (None | Some((Recording, _)), _) | (_, Recording) | (Some((Stopped, _)), Stopped) => false,
            // A host that plays at up to twice the speed, or that rounds its positions, does not jump.
            (Some((Playing(last), length)), Playing(position)) => {
                !(-1..=2 * length + 1).contains(&position.saturating_sub(last))
            }
            _ => true,
        };
        self.has_gap |= has_jumped;
        let is_new = match position {
            Playing(start) => self.hear(start..start.saturating_add(frames)),
            Recording | Stopped => true,
        };
        Block { has_jumped, is_new, follows_gap: mem::replace(&mut self.has_gap, !is_new) && is_new }
    }

    /// Remembers the block, unless it has been heard.
    fn hear(&mut self, block: Range<i64>) -> bool {
        let goes_on = !self.has_gap && !self.heard[0].is_empty();
        let middle = block.start.midpoint(block.end);
        if self.heard[goes_on.into()..].iter().any(|stretch| stretch.contains(&middle)) {
            return false;
        }
        if !goes_on {
            self.heard.rotate_right(1);
            self.heard[0].start = block.start;
        }
        self.heard[0].end = block.end;
        let mut room = MEMORY_SECONDS * self.rate;
        for stretch in &mut self.heard {
            stretch.start = stretch.start.clamp(stretch.end.saturating_sub(room), stretch.end);
            room -= stretch.end - stretch.start;
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays these seconds, a block each, and gives the number of jumps, of blocks that are learnt from, and of gaps.
    fn play(playhead: &mut Playhead, seconds: impl Iterator<Item = i64>) -> [usize; 3] {
        let blocks = seconds.map(|second| playhead.advance(Playing(100 * second), 100));
        blocks.fold([0; 3], |[jumps, new, gaps], block| {
            [
                jumps + usize::from(block.has_jumped),
                new + usize::from(block.is_new),
                gaps + usize::from(block.follows_gap),
            ]
        })
    }

    #[test]
    fn a_short_loop_is_learnt_from_once_until_it_is_forgotten() {
        let playhead = &mut Playhead::new(100);
        assert_eq!(play(playhead, (5..10).cycle().take(50)), [9, 5, 0]);
        assert_eq!(play(playhead, 0..20), [1, 15, 2]);
        playhead.forget();
        assert_eq!(play(playhead, 5..10), [1, 5, 1]);
    }

    #[test]
    fn a_long_loop_and_a_stopped_timeline_are_always_learnt_from() {
        let playhead = &mut Playhead::new(100);
        assert_eq!(play(playhead, (0..40).cycle().take(120)), [2, 120, 2]);
        assert_eq!(playhead.advance(Stopped, 100), Block { has_jumped: true, is_new: true, follows_gap: true });
        assert_eq!(playhead.advance(Stopped, 100), Block { has_jumped: false, is_new: true, follows_gap: false });
    }

    #[test]
    fn punching_in_and_out_is_no_jump() {
        let mut playhead = Playhead::new(100);
        let positions = [Stopped, Recording, Playing(500), Recording, Stopped];
        assert!(positions.into_iter().all(|position| !playhead.advance(position, 100).has_jumped));
    }

    #[test]
    fn another_speed_is_no_jump() {
        for step in [50, 150] {
            let mut playhead = Playhead::new(100);
            let mut blocks = (0..20).map(|index| playhead.advance(Playing(step * index), 100));
            assert!(blocks.all(|block| block == Block { has_jumped: false, is_new: true, follows_gap: false }));
        }
    }
}
