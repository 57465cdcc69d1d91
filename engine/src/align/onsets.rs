//! Rough offsets of any size, from when sounds begin and end.

use std::io;

use super::{Retimed, Timing, Track};
use crate::numerics::convolve;

/// The values of an envelope per second.
pub const ENVELOPE_RATE: usize = 100;
/// An envelope follows the sound around half of this frequency, in Hz, where speech is above both rumble and hiss.
const DECIMATED_HZ: usize = 3000;
/// How many offsets are offered. The waveforms decide among them.
const CANDIDATES: usize = 4;

/// When a track's sounds begin and end: enough to tell whether two files are of one occasion, in 400 bytes a second.
#[derive(Clone, Debug, PartialEq)]
pub struct Onsets(Vec<f32>);

impl Onsets {
    /// Reads the whole track.
    pub fn of(track: Track) -> io::Result<Self> {
        of(track).map(Self)
    }

    /// Whether much of the shorter one is found in the longer, and in the same order. A shared jingle is not enough.
    pub fn share_sound(&self, other: &Self) -> bool {
        /// The most pieces that are looked for, and their shortest and longest lengths in values.
        const PIECES: usize = 9;
        const LENGTHS: [usize; 2] = [2 * ENVELOPE_RATE, 20 * ENVELOPE_RATE];
        /// Two pieces agree if their offsets differ by no more than this, in seconds, and the drift between them.
        const AGREED_SECONDS: f64 = 0.025;
        let (short, long) = if self.0.len() < other.0.len() { (&self.0, &other.0) } else { (&other.0, &self.0) };
        let length = (short.len() / 4).clamp(LENGTHS[0], LENGTHS[1]);
        let count = (short.len() / length).min(PIECES);
        let place = |piece: usize| {
            let start = piece * (short.len() / count);
            let seconds = start as f64 / ENVELOPE_RATE as f64;
            Some((seconds, likely_starts(long, &short[start..][..length]).first()? - seconds))
        };
        let places: Vec<_> = (0..count).filter_map(place).collect();
        let agree = |a: &(f64, f64), b: &(f64, f64)| {
            (a.1 - b.1).abs() < AGREED_SECONDS + super::MAX_DRIFT_PPM * 1e-6 * (a.0 - b.0).abs()
        };
        let has_company = |place: &&(f64, f64)| places.iter().filter(|other| agree(place, other)).count() > 1;
        places.iter().filter(has_company).count() >= count.clamp(2, 3)
    }
}

/// A track's onsets and ends of sounds, at [`ENVELOPE_RATE`].
pub fn of(track: Track) -> io::Result<Vec<f32>> {
    Ok(changes(&envelope(track)?))
}

/// How long after `reference` the `track` may have started, in seconds, likeliest first. Both are onsets.
pub fn likely_starts(reference: &[f32], track: &[f32]) -> Vec<f64> {
    /// Peaks nearer than this, in values, lead to the same result.
    const SAME_PEAK: usize = 8;
    let reversed: Vec<f32> = track.iter().rev().copied().collect();
    let mut correlation = convolve(reference, &reversed);
    let mut starts = Vec::new();
    while starts.len() < CANDIDATES
        && let Some(peak) = (0..correlation.len()).max_by(|&a, &b| correlation[a].total_cmp(&correlation[b]))
        && correlation[peak] > 0.0
    {
        starts.push((peak as f64 + 1.0 - reversed.len() as f64) / ENVELOPE_RATE as f64);
        correlation.iter_mut().take(peak + SAME_PEAK).skip(peak.saturating_sub(SAME_PEAK)).for_each(|x| *x = 0.0);
    }
    starts
}

/// Whether the track's first `seconds` hold anything but silence or the steady noise that it has throughout.
pub fn has_sound_within(track: Track, seconds: f64) -> io::Result<bool> {
    /// The share of the time for which a track is taken to hold only its noise.
    const QUIET_SHARE: f64 = 0.1;
    /// Sound is this many times the power of that noise, or this share of the loudest, whichever is less.
    const ABOVE_NOISE: f32 = 30.0;
    const BELOW_LOUDEST: f32 = 1e-3;
    let mut powers = envelope(track)?;
    // The last few values may hold sound that reached this microphone before it reached the other.
    let count = ((seconds - super::ACOUSTIC_SECONDS) * ENVELOPE_RATE as f64) as usize;
    let early = powers.iter().take(count).copied().fold(0.0, f32::max);
    powers.retain(|&power| power > 0.0);
    powers.sort_by(f32::total_cmp);
    let Some(loudest) = powers.last() else { return Ok(false) };
    Ok(early > (ABOVE_NOISE * powers[(QUIET_SHARE * powers.len() as f64) as usize]).min(BELOW_LOUDEST * loudest))
}

/// The power over time.
fn envelope(track: Track) -> io::Result<Vec<f32>> {
    let (rate, whole) = (track.rate as usize, Retimed::new(track, track.rate, Timing::default()));
    let mut powers = Vec::new();
    for start in (0..track.recording.frames()).step_by(rate) {
        let second = whole.mono(start as isize, rate)?;
        powers.extend((0..ENVELOPE_RATE).map(|index| {
            let part = &second[index * rate / ENVELOPE_RATE..(index + 1) * rate / ENVELOPE_RATE];
            let sums = || part.chunks_exact((rate / DECIMATED_HZ).max(1)).map(|samples| samples.iter().sum::<f32>());
            sums().zip(sums().skip(1)).map(|(earlier, later)| (later - earlier).powi(2)).sum::<f32>()
        }));
    }
    Ok(powers)
}

/// The rises and falls of the level. They are alike at every microphone, however loud a talker is there, while the
/// levels themselves move against each other when people take turns.
fn changes(powers: &[f32]) -> Vec<f32> {
    /// In nepers of power. It keeps a cut into digital silence from outweighing the rest.
    const LARGEST: f32 = 2.0;
    let change = |three: &[f32]| ((three[2] + f32::MIN_POSITIVE) / (three[0] + f32::MIN_POSITIVE)).ln();
    powers.windows(3).map(|three| change(three).clamp(-LARGEST, LARGEST)).collect()
}
