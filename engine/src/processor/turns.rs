//! Who spoke when.

use serde::Serialize;

use super::activity::Activity;

/// The most frames between two looks at the detector. At the lowest rate they are shorter than a pause between turns.
const PIECE_FRAMES: usize = 2048;

/// A stretch in which a track carries its own source. Pauses of up to 0.3 s lie within it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Turn {
    /// The track, counted from 0.
    pub track: usize,
    /// Its first frame.
    pub start: u64,
    /// The frame after its last.
    pub end: u64,
}

/// Finds the turns in separated tracks, as a run's status and [`Config::duck`](crate::Config::duck) see them.
#[derive(Clone, Debug)]
pub struct TurnFinder {
    sources: usize,
    activity: Activity,
    turns: Vec<Turn>,
}

impl TurnFinder {
    /// A finder for frames of `sources` samples.
    pub fn new(sources: usize, rate: u32) -> Self {
        Self { sources, activity: Activity::new(sources, rate), turns: Vec::new() }
    }

    /// Takes the next finite, interleaved frames, before any ducking.
    pub fn push(&mut self, separated: &[f32]) {
        for piece in separated.chunks(PIECE_FRAMES * self.sources) {
            self.activity.observe(piece);
            self.turns.extend(self.activity.take_turns());
        }
    }

    /// All the turns, in the order of their starts.
    pub fn finish(mut self) -> Vec<Turn> {
        self.activity.end_turns();
        self.turns.extend(self.activity.take_turns());
        self.turns.sort_by_key(|turn| (turn.start, turn.track));
        self.turns
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_pcg::Pcg32;

    use super::*;
    use crate::measure::speech_like;

    const RATE: usize = 8000;
    /// Who speaks in each span of 4 s.
    const SCRIPT: [[bool; 2]; 6] =
        [[true, false], [false, true], [false, false], [true, false], [true, true], [false, true]];

    /// Two talkers and a spare track, each with the others' `bleed`, with steady noise, and times its `knob`.
    fn tracks(bleed: f32, noise: f32, knobs: [f32; 3]) -> Vec<f32> {
        let (frames, mut rng) = (4 * RATE * SCRIPT.len(), Pcg32::seed_from_u64(1));
        let voices = [1, 2].map(|seed| speech_like(seed, RATE as u32, frames));
        let frame = |n: usize| {
            let [a, b] = [0, 1].map(|talker| voices[talker][n] * f32::from(SCRIPT[n / (4 * RATE)][talker]));
            let sounds = [a + bleed * b, b + bleed * a, bleed * (a + b)];
            [0, 1, 2].map(|track| knobs[track] * (sounds[track] + noise * rng.random_range(-1.0..1.0)))
        };
        (0..frames).flat_map(frame).collect()
    }

    fn turns(tracks: &[f32]) -> Vec<Turn> {
        let mut finder = TurnFinder::new(3, RATE as u32);
        finder.push(tracks);
        finder.finish()
    }

    #[track_caller]
    fn assert_follow_the_script(turns: &[Turn], spans: std::ops::Range<usize>) {
        for (span, track) in spans.flat_map(|span| (0..3).map(move |track| (span, track))) {
            let [start, end] = [span, span + 1].map(|span| (4 * RATE * span) as u64);
            let within = |turn: &Turn| turn.end.min(end).saturating_sub(turn.start.max(start));
            let frames: u64 = turns.iter().filter(|turn| turn.track == track).map(within).sum();
            let (share, speaks) = (frames as f32 / (4 * RATE) as f32, SCRIPT[span].get(track) == Some(&true));
            assert!(if speaks { share > 0.6 } else { share < 0.05 }, "track {track} in span {span}: {share}");
        }
    }

    #[test]
    fn turns_follow_the_talkers_whatever_the_level_and_the_knobs() {
        for (bleed, noise, knobs) in [(0.05, 1e-4, [1.0; 3]), (0.05, 1e-4, [1e-3; 3]), (0.05, 4e-3, [8.0, 2.0, 8.0])] {
            assert_follow_the_script(&turns(&tracks(bleed, noise, knobs)), 0..6);
        }
    }

    #[test]
    fn bleed_only_5_db_down_is_no_turn() {
        assert_follow_the_script(&turns(&tracks(0.56, 4e-3, [1.0; 3])), 0..4);
    }

    #[test]
    fn a_knock_is_no_turn_and_hides_no_talker() {
        let mut tracks = tracks(0.05, 1e-4, [0.1; 3]);
        tracks[3 * 10 * RATE..][..3 * 80].iter_mut().step_by(6).for_each(|sample| *sample = 0.5);
        assert_follow_the_script(&turns(&tracks), 0..6);
    }

    #[test]
    fn silence_and_room_tone_have_no_turns() {
        let mut rng = Pcg32::seed_from_u64(2);
        assert_eq!(turns(&vec![0.0; 3 * 5 * RATE]), []);
        assert_eq!(turns(&(0..3 * 5 * RATE).map(|_| rng.random_range(-0.01..0.01)).collect::<Vec<_>>()), []);
    }
}
