//! What symphonia does not pass on of an MP4 or a MOV: which tracks are sound, and which part of each is to be played.

mod boxes;
mod pcm;

use std::io;

use symphonia::core::formats::FormatReader;

use super::{LONGEST_GAP_SECONDS, Run, Samples, Source, big_endian};
use boxes::Extent;
use pcm::Uncompressed;

/// The default is that of a file of another kind.
#[derive(Default)]
pub struct Movie {
    pub sound: Vec<SoundTrack>,
    pub is_cut_short: bool,
}

pub struct SoundTrack {
    /// If it plays as one piece.
    pub edit: Option<Edit>,
    uncompressed: Option<Uncompressed>,
}

/// The part of a track that is to be played, in seconds (ISO/IEC 14496-12, 8.6.6).
#[derive(Clone, Copy, Debug, Default)]
pub struct Edit {
    /// The silence before it.
    pub delay: f64,
    pub start: f64,
    /// 0 if it is not known.
    pub length: f64,
}

impl Movie {
    pub fn read(source: &mut Source) -> io::Result<Self> {
        let is_one = matches!(source.bytes_at(4, 4)?[..].as_array(), Some(b"ftyp" | b"moov" | b"mdat" | b"wide"));
        let Some(length) = source.length.filter(|_| is_one) else { return Ok(Self::default()) };
        let top = boxes::all(source, 0..length);
        let is_cut_short = top.last().is_some_and(|(name, extent)| name == b"mdat" && extent.end > length);
        let Some((_, movie)) = top.into_iter().find(|(name, _)| name == b"moov") else { return Ok(Self::default()) };
        let tracks = boxes::all(source, movie.clone()).into_iter().filter(|(name, _)| name == b"trak");
        Ok(Self {
            sound: tracks.filter_map(|(_, track)| SoundTrack::read(source, &movie, &track)).collect(),
            is_cut_short,
        })
    }
}

impl SoundTrack {
    fn read(source: &mut Source, movie: &Extent, track: &Extent) -> Option<Self> {
        boxes::header(source, track, &[b"mdia", b"hdlr"]).filter(|handler| &handler[8..12] == b"soun")?;
        let movie_ticks = ticks_per_second(&boxes::header(source, movie, &[b"mvhd"])?);
        let ticks = ticks_per_second(&boxes::header(source, track, &[b"mdia", b"mdhd"])?);
        let table = boxes::find(source, track, &[b"mdia", b"minf", b"stbl"])?;
        Some(Self {
            edit: boxes::header(source, track, &[b"edts", b"elst"]).and_then(|list| edit(&list, movie_ticks, ticks)),
            uncompressed: Uncompressed::of(source, &table, ticks),
        })
    }

    /// The part that is to be played, if the track is uncompressed.
    pub fn samples(&self, source: &Source) -> io::Result<Option<Samples>> {
        let Some(Uncompressed { spec, encoding, runs }) = &self.uncompressed else { return Ok(None) };
        let edit = self.edit.unwrap_or_default();
        let frames_of = |seconds: f64| (seconds * f64::from(spec.rate)).round() as u64;
        let mut ahead = frames_of(edit.start);
        let stored = runs.iter().fold(0, |sum: u64, run| sum.saturating_add(run.frames));
        let mut left = edit.frames(stored.saturating_sub(ahead), spec.rate);
        let played = runs.iter().map(|run| {
            let skipped = ahead.min(run.frames);
            let frames = (run.frames - skipped).min(left);
            (ahead, left) = (ahead - skipped, left - frames);
            let skipped_bytes = skipped.saturating_mul((spec.channels * encoding.bytes()) as u64);
            Run { byte: run.byte.map(|byte| byte.saturating_add(skipped_bytes)), frames }
        });
        let silence = Run { byte: None, frames: frames_of(edit.delay) };
        Samples::in_runs(source.file()?, std::iter::once(silence).chain(played), *encoding, *spec).map(Some)
    }
}

impl Edit {
    /// The frames to play of the `rest` that follow the start. An edit's length is often rounded to a millisecond or to
    /// a picture, so the track's own wins unless they really differ.
    pub fn frames(self, rest: u64, rate: u32) -> u64 {
        const ROUNDING_SECONDS: f64 = 2e-3;
        let is_shorter = self.length > 0.0 && self.length + ROUNDING_SECONDS < rest as f64 / f64::from(rate);
        if is_shorter { (self.length * f64::from(rate)).round() as u64 } else { rest }
    }
}

/// The priming and the length, in frames, from the tag that Apple's encoders write.
pub fn apple_gapless(container: &mut dyn FormatReader) -> Option<(i64, Option<i64>)> {
    let mut metadata = container.metadata();
    let tag = metadata.skip_to_latest()?.media.tags.iter().find(|tag| tag.raw.key.ends_with("iTunSMPB"))?;
    let text = tag.raw.value.to_string();
    let field = |index| i64::from_str_radix(text.split_whitespace().nth(index)?, 16).ok();
    Some((field(1)?, field(3).filter(|&frames| frames > 0)))
}

fn edit(list: &[u8], movie_ticks: u64, track_ticks: u64) -> Option<Edit> {
    let width = width(list);
    let entry = |index: usize| list[8 + index * (2 * width + 4)..][..2 * width].split_at(width);
    let is_delayed = entry(0).1.iter().all(|&byte| byte == 0xff);
    let (length, start) = entry(is_delayed.into());
    let seconds = |bytes, ticks| big_endian(bytes) as f64 / ticks as f64;
    (big_endian(&list[4..8]) == 1 + u64::from(is_delayed) && movie_ticks.min(track_ticks) > 0).then(|| Edit {
        delay: if is_delayed { seconds(entry(0).0, movie_ticks).min(LONGEST_GAP_SECONDS) } else { 0.0 },
        start: seconds(start, track_ticks),
        length: seconds(length, movie_ticks),
    })
}

/// A box of version 1 has times of 8 bytes in place of 4.
fn width(contents: &[u8]) -> usize {
    if contents[0] == 1 { 8 } else { 4 }
}

fn ticks_per_second(header: &[u8]) -> u64 {
    big_endian(&header[4 + 2 * width(header)..][..4])
}
