//! Brings recordings from separate devices into step.
//!
//! Each device starts when its button is pressed and counts time by its own crystal. A FIR filter needs the
//! microphones to stay within a fraction of a sample of each other, which 50 ppm undoes in a second. [`find_timings`]
//! measures each track's start and clock from the sound that the microphones share, and [`Retimed`] removes them.
//! A recorder may also pause or drop frames, and a wireless microphone change its delay. [`find_slips`] and
//! [`find_steps`] find where, and [`Spliced`] undoes it.

mod channel;
mod drift;
pub(crate) mod echoes;
mod follow;
mod onsets;
pub(crate) mod pair;
pub(crate) mod probes;
mod retimed;
mod slips;
mod spliced;

use std::io;

pub use channel::Channel;
pub use onsets::Onsets;
pub use retimed::Retimed;
pub use slips::{find_slips, find_steps};
pub use spliced::{Slip, Spliced, Splices};

use crate::recording::Recording;

/// The largest difference between two clocks that is found, in parts per million.
pub const MAX_DRIFT_PPM: f64 = 500.0;
/// An offset up to this, in seconds, may be the sound's own way from one microphone to another (10 m), and is kept.
const ACOUSTIC_SECONDS: f64 = 0.03;

/// What one device recorded.
#[derive(Clone, Copy)]
pub struct Track<'a> {
    /// The samples.
    pub recording: &'a dyn Recording,
    /// Samples per frame.
    pub channels: usize,
    /// The frames per second that the device claims.
    pub rate: u32,
}

/// Where a track lies on the common timeline. The default is in step with it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Timing {
    /// The timeline's frame at which the track starts.
    pub start: isize,
    /// How much faster its clock runs than the timeline's, in parts per million.
    pub drift_ppm: f64,
}

impl Timing {
    /// The timing that removes a remaining lag of `lag_frames + slope · frame`.
    fn corrected(self, lag_frames: f64, slope: f64) -> Self {
        Self {
            start: ((self.start as f64 - lag_frames) / (1.0 + slope)).round() as isize,
            drift_ppm: self.drift_ppm + slope * (1e6 + self.drift_ppm),
        }
    }
}

/// The timing of each track on a timeline of `rate` frames per second, which has the first track's clock and start.
/// `None` is a track that shares no sound with the others. Tracks that are in step get exactly the default,
/// and so does the start of one that only holds an [`echo`] of another.
///
/// Memory is bounded but for 100 values per second, which are needed only when the starts differ.
pub fn find_timings(tracks: &[Track], rate: u32) -> io::Result<Vec<Option<Timing>>> {
    let mut timings = vec![None; tracks.len()];
    // A microphone too far from the first to hear the same talkers may be near another.
    let mut references = Vec::new();
    if let Some(first) = timings.first_mut() {
        references.push((0, *first.insert(Timing::default())));
    }
    while let Some((reference, timing)) = references.pop() {
        let reference = Retimed::new(tracks[reference], rate, timing);
        for (index, &track) in tracks.iter().enumerate() {
            if timings[index].is_none() {
                timings[index] = place(&reference, track)?;
                references.extend(timings[index].map(|timing| (index, timing)));
            }
        }
    }
    Ok(timings)
}

/// The timeline's first frame: 0, or earlier if a track that started before the first one holds sound by then.
pub fn first_frame(tracks: &[Track], timings: &[Timing], rate: u32) -> io::Result<isize> {
    tracks.iter().zip(timings).try_fold(0, |first, (&track, timing)| {
        let early = timing.start < first && onsets::has_sound_within(track, -timing.start as f64 / f64::from(rate))?;
        Ok(if early { timing.start } else { first })
    })
}

fn place(reference: &Retimed, track: Track) -> io::Result<Option<Timing>> {
    if let Some(timing) = refine(reference, track, reference.timing)? {
        return Ok(Some(timing));
    }
    for seconds in onsets::likely_starts(&onsets::of(reference.track)?, &onsets::of(track)?) {
        let start = reference.timing.start + (seconds * f64::from(reference.rate)) as isize;
        if let Some(timing) = refine(reference, track, Timing { start, ..reference.timing })? {
            return Ok(Some(timing));
        }
    }
    Ok(None)
}

/// The exact timing, if the waveforms bear a rough one out.
fn refine(reference: &Retimed, track: Track, rough: Timing) -> io::Result<Option<Timing>> {
    let Some(timing) = fit(reference, track, rough)? else { return Ok(None) };
    // The far end of a long recording comes within reach only once most of the drift is gone.
    let seconds = track.recording.frames() as f64 / f64::from(track.rate);
    let is_partial = (timing.drift_ppm - rough.drift_ppm).abs() * 1e-6 * seconds > probes::DRIFTED_SECONDS;
    Ok(if is_partial { fit(reference, track, timing)?.or(Some(timing)) } else { Some(timing) })
}

fn fit(reference: &Retimed, track: Track, rough: Timing) -> io::Result<Option<Timing>> {
    let retimed = |timing| Retimed::new(track, reference.rate, timing);
    let mut lags = probes::Lags::measure(reference, &retimed(rough))?;
    let Some(slope) = lags.slope() else { return Ok(None) };
    lags.keep_near(slope);
    let at_slope = |slope| rough.corrected(lags.middle(slope), slope);
    let acoustic_frames = ACOUSTIC_SECONDS * f64::from(reference.rate);
    let starts_apart = |timing: Timing| timing.start.abs_diff(reference.timing.start) as f64 > acoustic_frames;

    let spectra = drift::CrossSpectra::measure(reference, &retimed(at_slope(slope)), &lags, slope)?;
    let slope = spectra.best_slope();
    // Different starts already show that there are two devices, so their drift needs less proof.
    let parts = if starts_apart(at_slope(slope)) { 2 } else { 4 };
    let timing = if spectra.is_steady(slope, parts) { at_slope(slope) } else { at_slope(0.0) };
    let in_step = Timing { start: reference.timing.start, ..timing };
    Ok(Some(if starts_apart(timing) && !is_echo(reference, track, timing)? { timing } else { in_step }))
}

/// Whether this timing would only line a sound up with its echo, in tracks that were in step.
fn is_echo(reference: &Retimed, track: Track, timing: Timing) -> io::Result<bool> {
    let lag_seconds = (reference.timing.start - timing.start) as f64 / f64::from(reference.rate);
    let mut tracks = [(reference.track, reference.timing), (track, timing)]
        .map(|(track, timing)| Retimed::new(track, reference.rate, timing));
    tracks.rotate_left(usize::from(lag_seconds < 0.0));
    Ok(echoes::DELAYS_SECONDS.contains(&lag_seconds.abs()) && echoes::is_one_way(&pair::Pair::of(tracks), 0)?)
}

#[cfg(test)]
mod tests;
