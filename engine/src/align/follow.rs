//! Follows the lag between two tracks through a recording, and finds where it jumps.
//!
//! The lag also jumps whenever someone else speaks, so it cannot be followed itself. But a jump of a clock moves every
//! talker and every reflection alike: the [`Pattern`] stays as it was, at another lag.

use std::{io, ops::Range};

use super::{
    ACOUSTIC_SECONDS, Track,
    onsets::{self, ENVELOPE_RATE},
    pair::{Pair, Pattern},
};

/// The probes in a window, which is compared with the past.
const WINDOW_PROBES: usize = 6;
/// The windows that must bear a jump out.
const WINDOWS_AHEAD: usize = 4;
/// The same, for a jump that is longer than a window.
const LASTING_WINDOWS: usize = 12;
/// The share of the past's pattern that is kept with each window: a few minutes' worth, in which heads move little.
const KEPT: f32 = 0.98;
/// The least jump, in seconds. A head that sways does less.
const LEAST_SECONDS: f64 = 0.6e-3;
/// The largest that a window shows by itself. Larger ones are looked for by the onsets.
const REACH_SECONDS: f64 = 0.1;
/// Up to this, in seconds, they are looked for first.
const NEARBY_SECONDS: f64 = 60.0;
/// A peak counts if it is this many times the RMS.
const CLEAR: f32 = 8.0;
/// After a jump, the likeness at the old lag is under this share of that at the new.
const LEFT_BEHIND: f32 = 0.5;
/// After this many windows without the pattern, only one in this many is looked for far away.
const PATIENCE: usize = 4;

/// From `frame` of the second track on, it has the first one's sound later by `by` frames more than before.
#[derive(Clone, Copy, Debug)]
pub struct Jump {
    pub frame: isize,
    pub by: isize,
}

/// How far a lag can jump.
#[derive(Clone, Copy, PartialEq)]
pub enum Clocks {
    /// Only as far as a link's delay can change.
    Shared,
    /// By any length of time, since either recorder may pause.
    Separate,
}

/// The lag at the start, which is `expected` unless the sound shows another, and its jumps. `None` if the tracks share
/// no sound.
pub fn follow(
    reference: Track,
    track: Track,
    expected: isize,
    clocks: Clocks,
) -> io::Result<Option<(isize, Vec<Jump>)>> {
    let mut follower = Follower { pair: Pair::new(reference, track), tracks: [reference, track], clocks, onsets: None };
    let window_frames = WINDOW_PROBES * follower.pair.probe_frames();
    let (mut lag, mut jumps) = (expected, Vec::<Jump>::new());
    let mut past: Option<Pattern> = None;
    // The start of the last window that had the pattern, and the count of those since.
    let (mut seen, mut misses) = (0, 0);
    for start in (0..track.recording.frames() as isize).step_by(window_frames) {
        let now = follower.windows(start, 1, lag)?;
        if past.as_ref().map_or_else(|| follower.is_clear(&now), |past| follower.is_unmoved(&now, past)) {
            past.get_or_insert_with(|| now.clone()).absorb(&now, KEPT);
            (seen, misses) = (start, 0);
            continue;
        }
        misses += 1;
        let mut found = past.as_ref().map_or(Ok(None), |past| follower.near(start, lag, &now, past))?;
        if found.is_none() && clocks == Clocks::Separate && (misses < PATIENCE || misses % PATIENCE == 0) {
            // Neither recorder goes back in time.
            let earliest = if past.is_some() { seen - lag - window_frames as isize } else { 0 };
            found = follower.far(start, lag, earliest, past.as_ref())?;
        }
        match (found, &mut past) {
            (Some(new), past) => {
                let ahead = follower.windows(start, 1, new)?;
                if let Some(past) = past {
                    past.absorb(&follower.windows(start, WINDOWS_AHEAD, new)?, 1.0);
                    let earliest = jumps.last().map_or(0, |jump| jump.frame + jump.by.max(0) + 1);
                    let frames = (seen - window_frames as isize).max(earliest)..start + 2 * window_frames as isize;
                    jumps.push(Jump { frame: follower.moment(frames, lag, new, past)?, by: new - lag });
                }
                // The old pattern may hold a talker who first spoke after the jump, and so at the wrong lag.
                (*past, lag, seen, misses) = (Some(ahead), new, start, 0);
            }
            // Someone has spoken for the first time, or has changed seat.
            (None, Some(past)) if follower.is_clear(&now) => past.absorb(&now, KEPT),
            (None, _) => {}
        }
    }
    Ok(past.map(|_| (lag - jumps.iter().map(|jump| jump.by).sum::<isize>(), jumps)))
}

struct Follower<'a> {
    pair: Pair<'a>,
    tracks: [Track<'a>; 2],
    clocks: Clocks,
    /// Of both tracks, once they are needed.
    onsets: Option<[Vec<f32>; 2]>,
}

impl Follower<'_> {
    fn windows(&self, start: isize, count: usize, lag: isize) -> io::Result<Pattern> {
        let probe = self.pair.probe_frames() as isize;
        self.pair.pattern((0..(count * WINDOW_PROBES) as isize).map(|index| start + index * probe + probe / 2), lag)
    }

    fn reach(&self) -> f64 {
        self.pair.frames_of(REACH_SECONDS)
    }

    /// Whether the tracks share a sound at about this lag.
    fn is_clear(&self, pattern: &Pattern) -> bool {
        pattern.correlation().peak_within(self.reach()).height > CLEAR
    }

    fn is_unmoved(&self, now: &Pattern, past: &Pattern) -> bool {
        let likeness = now.likeness(past);
        let [here, best] = [self.pair.frames_of(LEAST_SECONDS), self.reach()].map(|reach| likeness.peak_within(reach));
        here.height > CLEAR.max(LEFT_BEHIND * best.height)
    }

    /// The new lag, if the pattern has moved to one within reach and stays there.
    fn near(&self, start: isize, lag: isize, now: &Pattern, past: &Pattern) -> io::Result<Option<isize>> {
        let first = now.likeness(past).peak_within(self.reach());
        if first.height < CLEAR {
            return Ok(None);
        }
        let ahead = self.windows(start, WINDOWS_AHEAD, lag)?;
        let sway = self.pair.frames_of(LEAST_SECONDS);
        let likeness = ahead.likeness(past);
        let moved = likeness.peak(first.lag - sway..first.lag + sway);
        let is_far = self.clocks == Clocks::Separate && moved.lag.abs() > self.pair.frames_of(2.0 * ACOUSTIC_SECONDS);
        let has_jumped = moved.height > CLEAR
            && likeness.peak_within(sway).height < LEFT_BEHIND * moved.height
            && (is_far || self.is_same_room(&ahead.advanced(moved.lag), past));
        Ok(has_jumped.then_some(lag + moved.lag.round() as isize))
    }

    /// Whether two patterns share more than a direct path, which any two talkers do at some lag.
    fn is_same_room(&self, now: &Pattern, past: &Pattern) -> bool {
        /// The direct path's width to either side, and that of the reflections which are compared, in seconds.
        const DIRECT_SECONDS: f64 = 2.5e-3;
        const EARLY_SECONDS: f64 = 0.04;
        /// The least correlation of those reflections, and their least share of all that the patterns have in common.
        const LEAST_CORRELATION: f64 = 0.35;
        const LEAST_SHARE: f64 = 0.01;
        let (now, past) = (now.correlation(), past.correlation());
        let pairs: Vec<_> = now.values.iter().zip(&past.values).map(|(&x, &y)| (f64::from(x), f64::from(y))).collect();
        let product = |&(x, y): &(f64, f64)| x * y;
        let direct = (0..pairs.len()).max_by(|&a, &b| product(&pairs[a]).abs().total_cmp(&product(&pairs[b]).abs()));
        let [near, far] =
            [DIRECT_SECONDS, EARLY_SECONDS].map(|s| (self.pair.frames_of(s) / now.frames_per_value) as usize);
        let early = pairs.iter().enumerate().filter(|(at, _)| (near..far).contains(&at.abs_diff(direct.unwrap_or(0))));
        let [shared, own, other] = early.fold([0.0; 3], |[a, b, c], (_, (x, y))| [a + x * y, b + x * x, c + y * y]);
        shared > LEAST_CORRELATION * (own * other).sqrt()
            && shared > LEAST_SHARE * pairs.iter().map(product).sum::<f64>()
    }

    /// The new lag, if the next windows match the reference somewhere far from the old one, and after `earliest`.
    fn far(&mut self, start: isize, lag: isize, earliest: isize, past: Option<&Pattern>) -> io::Result<Option<isize>> {
        if self.onsets.is_none() {
            self.onsets = Some([onsets::of(self.tracks[0])?, onsets::of(self.tracks[1])?]);
        }
        let [reference, track] = self.onsets.as_ref().expect("they were just found");
        let per_value = self.pair.frames_of(1.0 / ENVELOPE_RATE as f64);
        let index = |frame: isize, values: &[f32]| ((frame as f64 / per_value) as usize).min(values.len());
        let end = start + (WINDOWS_AHEAD * WINDOW_PROBES * self.pair.probe_frames()) as isize;
        let piece = &track[index(start, track)..index(end, track)];
        // Most slips are short, and must not be crowded out by a sound that is repeated far away.
        let nearby = self.pair.frames_of(NEARBY_SECONDS) as isize;
        let mut lags = Vec::new();
        for frames in [earliest.max(start - lag - nearby)..end - lag + nearby, earliest..isize::MAX] {
            let first = index(frames.start, reference);
            let starts = onsets::likely_starts(&reference[first..index(frames.end, reference).max(first)], piece);
            lags.extend(
                starts
                    .into_iter()
                    .map(|seconds| start - (first as f64 * per_value + self.pair.frames_of(seconds)) as isize),
            );
        }
        lags.sort_by_key(|rough| rough.abs_diff(lag));

        // The whole pattern is better evidence than its peak, once it is known.
        let evidence = |start, count, lag, reach| {
            let pattern = self.windows(start, count, lag)?;
            io::Result::Ok(past.map_or_else(|| pattern.correlation(), |past| pattern.likeness(past)).peak_within(reach))
        };
        // A sound that is played again also matches for a while, so a long slip must hold in most of the next windows.
        let window_frames = WINDOW_PROBES * self.pair.probe_frames();
        let lasts = |lag: isize| {
            let [reference, track] = self.pair.spans();
            let starts = (start..track.end.min(reference.end + lag)).step_by(window_frames).take(LASTING_WINDOWS);
            let heights = starts
                .map(|start| Ok(evidence(start, 1, lag, self.reach())?.height))
                .collect::<io::Result<Vec<_>>>()?;
            io::Result::Ok(
                heights.len() > 1 && 4 * heights.iter().filter(|&&height| height > CLEAR).count() >= 3 * heights.len(),
            )
        };
        let acoustic = self.pair.frames_of(ACOUSTIC_SECONDS);
        for rough in lags.into_iter().filter(|rough| rough.abs_diff(lag) as f64 > 2.0 * acoustic) {
            if evidence(start, 1, rough, self.reach())?.height > CLEAR
                && let there = evidence(start, 2, rough, self.reach())?
                && there.height > CLEAR.max(evidence(start, 2, lag, acoustic)?.height / LEFT_BEHIND)
                && (rough.abs_diff(lag) < window_frames || lasts(rough)?)
            {
                return Ok(Some(rough + there.lag.round() as isize));
            }
        }
        Ok(None)
    }

    /// The frame of the track, among these, before which the `old` lag fits best and after which the `new` one does.
    fn moment(&self, frames: Range<isize>, old: isize, new: isize, pattern: &Pattern) -> io::Result<isize> {
        /// The moment is found to one of this many cells of a probe.
        const CELLS: usize = 128;
        /// Probes overlap by all but this many cells.
        const HOP: usize = CELLS / 4;
        // What the reference lacks lies between the two.
        let extra = (new - old).max(0);
        let (probe, cell) = (self.pair.probe_frames() as isize, self.pair.probe_frames() / CELLS);
        let cells = (frames.start..frames.end - extra).len() / cell;
        let mut lead = vec![0.0; cells + 2 * CELLS];
        for first in (0..cells + CELLS).step_by(HOP) {
            let middle = frames.start - probe / 2 + (first * cell) as isize;
            let before = self.pair.agreement(middle, old, pattern, CELLS)?;
            let after = self.pair.agreement(middle + extra, new, pattern, CELLS)?;
            lead[first..]
                .iter_mut()
                .zip(before.iter().zip(after))
                .for_each(|(sum, (old, new))| *sum += f64::from(old - new));
        }
        let sums = lead[CELLS..][..cells].iter().scan(0.0, |sum, lead| Some(std::mem::replace(sum, *sum + lead)));
        let best = sums.enumerate().max_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |best| best.0);
        Ok(frames.start + (best * cell) as isize)
    }
}
