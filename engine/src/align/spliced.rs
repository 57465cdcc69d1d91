//! A track with its slips undone.

use std::io;

use super::Track;
use crate::recording::Recording;

/// The sound fades out before a splice and in after it for this long, in seconds, so that it does not click.
const FADE_SECONDS: f32 = 1e-3;

/// A place where a track fell out of step, and what puts it back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slip {
    /// On the timeline.
    pub frame: isize,
    /// The frames of silence that stand in for what was not recorded, or if negative those that are left out.
    pub frames: isize,
}

/// Where a track's frames lie on a timeline of its own rate. The default leaves them where they are.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Splices {
    /// The timeline's frame at which the track starts.
    pub start: isize,
    /// In their order.
    pub slips: Vec<Slip>,
}

impl Splices {
    /// The timeline's frame after the last of a track of so many `frames`.
    pub fn end(&self, frames: usize) -> isize {
        self.start + frames as isize + self.slips.iter().map(|slip| slip.frames).sum::<isize>()
    }

    /// Moves the whole track later.
    pub fn delay(&mut self, frames: isize) {
        self.start += frames;
        self.slips.iter_mut().for_each(|slip| slip.frame += frames);
    }

    /// Makes room for time that the timeline lacked, in a track of so many `frames`.
    pub(super) fn insert(&mut self, gap: Slip, frames: usize) {
        if gap.frame <= self.start {
            self.delay(gap.frames);
        } else if gap.frame < self.end(frames) {
            let at = self.slips.partition_point(|slip| slip.frame <= gap.frame);
            self.slips[at..].iter_mut().for_each(|slip| slip.frame += gap.frames);
            match self.slips[..at].last_mut() {
                Some(slip) if gap.frame <= slip.frame + slip.frames => slip.frames += gap.frames,
                _ => self.slips.insert(at, gap),
            }
        }
    }
}

/// A [`Track`] as a recording on the timeline. It is silent wherever the track has nothing.
#[derive(Clone, Copy)]
pub struct Spliced<'a> {
    /// At the timeline's rate.
    pub track: Track<'a>,
    /// Where its frames go.
    pub splices: &'a Splices,
}

impl Spliced<'_> {
    /// The result as a track of its own.
    pub fn as_track(&self) -> Track<'_> {
        Track { recording: self, ..self.track }
    }
}

impl Recording for Spliced<'_> {
    fn frames(&self) -> usize {
        self.splices.end(self.track.recording.frames()).max(0) as usize
    }

    /// It may also be read past its end.
    fn read(&self, start: usize, interleaved: &mut [f32]) -> io::Result<()> {
        let (Track { recording, channels, rate }, slips) = (self.track, &self.splices.slips);
        let wanted = start as isize..(start + interleaved.len() / channels) as isize;
        interleaved.fill(0.0);
        // The timeline's frame for the track's frame 0, and the first frame of each piece in turn.
        let (mut origin, mut first) = (self.splices.start, self.splices.start);
        for next in slips.iter().map(Some).chain([None]) {
            let end = next.map_or(isize::MAX, |slip| slip.frame).min(origin + recording.frames() as isize);
            let part = first.max(wanted.start).max(origin)..end.min(wanted.end);
            if !part.is_empty() {
                let samples =
                    &mut interleaved[(part.start - wanted.start) as usize * channels..][..part.len() * channels];
                recording.read((part.start - origin) as usize, samples)?;
            }
            if let Some(slip) = next {
                (origin, first) = (origin + slip.frames, slip.frame + slip.frames.max(0));
            }
        }
        let fade = (FADE_SECONDS * rate as f32) as isize;
        for (slip, distance) in slips.iter().flat_map(|slip| (0..fade).map(move |distance| (slip, distance))) {
            for frame in [slip.frame - 1 - distance, slip.frame + slip.frames.max(0) + distance] {
                if wanted.contains(&frame) {
                    let samples = &mut interleaved[(frame - wanted.start) as usize * channels..][..channels];
                    samples.iter_mut().for_each(|sample| *sample *= (distance as f32 + 0.5) / fade as f32);
                }
            }
        }
        Ok(())
    }
}
