//! Tells which tracks carry their own source, and not only noise or another's bleed.
//!
//! A track sounds when its level stands out from its noise floor, from the bleed that the other tracks are expected to
//! leave in it, and from the tail of its own sound. All three are learnt as ratios, so no gain knob matters.

use std::f32::consts::TAU;

use super::Turn;

/// The time between decisions, in milliseconds: an onset loses no more than this.
const HOP_MS: usize = 4;
/// The detector ignores what lies below this frequency, in Hz, such as an offset or rumble.
const RUMBLE_HZ: f32 = 80.0;
/// The time constant of the level, in milliseconds: about a period of a low voice.
const LEVEL_MS: f32 = 12.0;
/// The time constant with which a sound is expected to die away, in milliseconds: a reverberant room's.
const TAIL_MS: f32 = 90.0;

/// The noise floor is the lowest level in one to two such spans, in milliseconds. Speech always dips within one.
const FLOOR_SPAN_MS: usize = 1500;
/// The floor is not sought in this first stretch, in milliseconds, which the engine's delay may fill with silence.
const START_MS: usize = 150;
/// A sound stands this far above the floor, as a ratio of powers (9 dB) …
const ABOVE_FLOOR: f32 = 8.0;
/// … or, as a steady source has no dips, has this power (−40 dBFS) and is near the highest peak.
const PLAINLY_AUDIBLE: f32 = 1e-4;
/// A level is near a peak at this share of it (−6 dB).
const NEAR_PEAK: f32 = 0.25;

/// How fast a track's peak may rise and fall, in dB per second of its lead. A knock is too short to move it far.
const PEAK_DB_PER_SECOND: [f32; 2] = [70.0, -2.0];
/// Below this share of its own peak (−22 dB), a track holds only breath and reverberation.
const OWN_RANGE: f32 = 6e-3;
/// Below this share of the highest peak (−32 dB), it holds no source at all.
const WHOLE_RANGE: f32 = 6e-4;
/// A track has a source of its own once all the others have been below this share of it (−10 dB).
const ALONE: f32 = 0.1;

/// How fast a leakage rises and falls, in dB per second. It settles where a seventh of the ratios lie below it, which
/// are those of moments when the other source is silent.
const LEAKAGE_DB_PER_SECOND: [f32; 2] = [7.0, -38.0];
/// The least and the greatest leakage (−40 and −6 dB). It begins at the greatest.
const LEAKAGES: [f32; 2] = [1e-4, 0.25];
/// Bleed varies with the sound's spectrum, up to this multiple of that low quantile (14 dB).
const BLEED_SPREAD: f32 = 25.0;

/// Within a turn the thresholds drop to this share (−5 dB), so that it does not break up.
const HYSTERESIS: f32 = 0.32;
/// A turn ends after this long without sound, in milliseconds: more than the gap between words.
const HANG_MS: usize = 300;
/// Less sound than this, in milliseconds, is a click and no turn.
const SHORTEST_TURN_MS: usize = 120;

/// The share of the way that a one-pole smoother moves in a step.
pub(super) fn smoothing(step_ms: f32, time_constant_ms: f32) -> f32 {
    1.0 - (-step_ms / time_constant_ms).exp()
}

/// What is known of one track. All levels are powers.
#[derive(Clone, Copy, Debug)]
struct Track {
    rumble: f32,
    energy: f32,
    level: f32,
    /// The level, falling no faster than reverberation.
    tail: f32,
    /// The lowest level in this span of time and in the last.
    floors: [f32; 2],
    /// The level of its loud moments as the loudest track; zero if it never was.
    peak: f32,
    has_been_alone: bool,
    /// The first hop of the open turn, the hop after its last sound, and its hops of sound: zero if none is open.
    start: u64,
    end: u64,
    sounding_hops: usize,
    /// The first hop of the last turn and the hop after it, until they are taken.
    ended: Option<[u64; 2]>,
}

impl Track {
    const SILENT: Self = Self {
        rumble: 0.0,
        energy: 0.0,
        level: 0.0,
        tail: 0.0,
        floors: [f32::INFINITY; 2],
        peak: 0.0,
        has_been_alone: false,
        start: 0,
        end: 0,
        sounding_hops: 0,
        ended: None,
    };

    /// The factor on its thresholds.
    fn leniency(&self) -> f32 {
        if self.sounding_hops > 0 { HYSTERESIS } else { 1.0 }
    }

    fn is_audible(&self, highest_peak: f32) -> bool {
        let above_noise = self.leniency() * ABOVE_FLOOR * self.floors[0].min(self.floors[1]);
        self.level > above_noise.min(PLAINLY_AUDIBLE.max(NEAR_PEAK * highest_peak))
    }

    fn is_in_turn(&self) -> bool {
        self.sounding_hops >= SHORTEST_TURN_MS / HOP_MS
    }

    fn end_turn(&mut self) {
        if self.is_in_turn() {
            self.ended = Some([self.start, self.end]);
        }
        self.sounding_hops = 0;
    }
}

/// The one detector behind ducking, the status and the turns. Only [`Activity::new`] allocates.
#[derive(Clone, Debug)]
pub(crate) struct Activity {
    tracks: Vec<Track>,
    /// The share of a track's tail that is found in another's level, by the former and then the latter.
    leakages: Vec<f32>,
    hop_frames: usize,
    /// The smoothers' steps, and the factors by which a peak and a leakage rise and fall in a hop.
    rumble_step: f32,
    level_step: f32,
    tail_step: f32,
    peak_factors: [f32; 2],
    leakage_factors: [f32; 2],
    frames: usize,
    hops: u64,
}

impl Activity {
    pub fn new(sources: usize, rate: u32) -> Self {
        let per_hop = |db_per_second: f32| 10f32.powf(db_per_second * HOP_MS as f32 / 10_000.0);
        Self {
            tracks: vec![Track::SILENT; sources],
            leakages: vec![LEAKAGES[1]; sources * sources],
            hop_frames: HOP_MS * rate as usize / 1000,
            rumble_step: TAU * RUMBLE_HZ / rate as f32,
            level_step: smoothing(HOP_MS as f32, LEVEL_MS),
            tail_step: smoothing(HOP_MS as f32, TAIL_MS),
            peak_factors: PEAK_DB_PER_SECOND.map(per_hop),
            leakage_factors: LEAKAGE_DB_PER_SECOND.map(per_hop),
            frames: 0,
            hops: 0,
        }
    }

    pub fn reset(&mut self) {
        self.tracks.fill(Track::SILENT);
        self.leakages.fill(LEAKAGES[1]);
        (self.frames, self.hops) = (0, 0);
    }

    /// Whether a track is in a turn.
    pub fn is_active(&self, track: usize) -> bool {
        self.tracks.get(track).is_some_and(Track::is_in_turn)
    }

    /// Whether a track is in a turn, or has begun a sound that may become one.
    pub fn may_be_active(&self, track: usize) -> bool {
        self.tracks[track].sounding_hops > 0
    }

    /// The turns that have ended. Only each track's last is kept, so call it at least every 0.3 s of audio.
    pub fn take_turns(&mut self) -> impl Iterator<Item = Turn> {
        let hop_frames = self.hop_frames as u64;
        self.tracks.iter_mut().enumerate().filter_map(move |(track, known)| {
            let [start, end] = known.ended.take()?.map(|hop| hop * hop_frames);
            Some(Turn { track, start, end })
        })
    }

    /// Ends the turns that are open.
    pub fn end_turns(&mut self) {
        self.tracks.iter_mut().for_each(Track::end_turn);
    }

    /// Takes finite, interleaved frames.
    pub fn observe(&mut self, interleaved: &[f32]) {
        interleaved.chunks_exact(self.tracks.len()).for_each(|frame| self.observe_frame(frame));
    }

    #[inline]
    pub fn observe_frame(&mut self, frame: &[f32]) {
        for (track, sample) in self.tracks.iter_mut().zip(frame) {
            let sound = sample - track.rumble;
            track.rumble += self.rumble_step * sound;
            track.energy += sound * sound;
        }
        self.frames += 1;
        if self.frames == self.hop_frames {
            (self.frames, self.hops) = (0, self.hops + 1);
            self.measure();
            let tails = self.tracks.iter().map(|track| track.tail).enumerate();
            let loudest = tails.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(track, _)| track);
            self.learn_from(loudest);
            self.decide(self.tracks[loudest].tail);
        }
    }

    fn highest_peak(&self) -> f32 {
        self.tracks.iter().map(|track| track.peak).fold(0.0, f32::max)
    }

    fn measure(&mut self) {
        for track in &mut self.tracks {
            track.level += self.level_step * (std::mem::take(&mut track.energy) / self.hop_frames as f32 - track.level);
            track.tail = track.level.max(track.tail * (1.0 - self.tail_step));
            if self.hops.is_multiple_of((FLOOR_SPAN_MS / HOP_MS) as u64) {
                track.floors = [track.level, track.floors[0]];
            } else if self.hops > (START_MS / HOP_MS) as u64 {
                track.floors[0] = track.floors[0].min(track.level);
            }
        }
    }

    /// Learns the loudest track's peak, and how much of it leaks into the others.
    fn learn_from(&mut self, loudest: usize) {
        let (highest_peak, count) = (self.highest_peak(), self.tracks.len());
        let Track { level, tail, peak, .. } = self.tracks[loudest];
        if !self.tracks[loudest].is_audible(highest_peak) {
            return;
        }
        if level == tail {
            let [rise, fall] = self.peak_factors;
            let rivals = self.tracks.iter().filter(|track| track.tail >= ALONE * level).count() - 1;
            let track = &mut self.tracks[loudest];
            track.peak = if peak > 0.0 { level.min(rise * peak).max(fall * peak) } else { level };
            track.has_been_alone |= rivals == 0 && level > WHOLE_RANGE * highest_peak;
        }
        if level > OWN_RANGE * peak {
            for (leakage, track) in self.leakages[loudest * count..].iter_mut().zip(&self.tracks) {
                let factor = self.leakage_factors[usize::from(track.level <= *leakage * tail)];
                *leakage = (*leakage * factor).clamp(LEAKAGES[0], LEAKAGES[1]);
            }
        }
    }

    fn decide(&mut self, loudest_tail: f32) {
        let (highest_peak, count) = (self.highest_peak(), self.tracks.len());
        for index in 0..count {
            let others = self.tracks.iter().enumerate().filter(|&(other, _)| other != index);
            let bleed =
                others.map(|(other, track)| self.leakages[other * count + index] * track.tail).fold(0.0, f32::max);
            let track = &mut self.tracks[index];
            let (level, leniency) = (track.level, track.leniency());
            // The loudest track is no other's bleed, and nor is a quiet talker at their usual level.
            let is_own = level >= (leniency * BLEED_SPREAD * bleed).min(loudest_tail)
                || (track.has_been_alone && level > NEAR_PEAK * track.peak);
            let is_in_range = level > leniency * (OWN_RANGE * track.peak).max(WHOLE_RANGE * highest_peak);
            if is_own && is_in_range && track.is_audible(highest_peak) {
                if track.sounding_hops == 0 {
                    track.start = self.hops - 1;
                }
                (track.end, track.sounding_hops) = (self.hops, track.sounding_hops.saturating_add(1));
            } else if self.hops - track.end >= (HANG_MS / HOP_MS) as u64 {
                track.end_turn();
            }
        }
    }
}
