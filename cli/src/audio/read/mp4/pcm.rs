//! A camera's uncompressed sound, which is read in place between the pictures.
//!
//! symphonia takes it a frame at a time, in two channels at most, and ignores its byte order.

use super::boxes::{self, Extent};
use crate::audio::{
    MAX_CHANNELS, Spec,
    pcm::Pcm,
    read::{Encoding, Run, Source, big_endian},
};

pub struct Uncompressed {
    pub spec: Spec,
    pub encoding: Encoding,
    pub runs: Vec<Run>,
}

impl Uncompressed {
    /// From a track's sample table, unless the track is compressed or lies in fragments.
    pub fn of(source: &mut Source, table: &Extent, ticks_per_second: u64) -> Option<Self> {
        let descriptions = boxes::find(source, table, &[b"stsd"])?;
        let (name, entry) = boxes::all(source, descriptions.start + 8..descriptions.end).into_iter().next()?;
        let (spec, encoding) = describe(source, &name, entry, ticks_per_second)?;
        // A sample is nearly always one frame, and otherwise its size says how many.
        let sample_bytes = big_endian(&boxes::header(source, table, &[b"stsz"])?[4..8]);
        let frames_per_sample = (sample_bytes / (spec.channels * encoding.bytes()) as u64).max(1);
        let offsets = boxes::table(source, table, b"stco", 4).or_else(|| boxes::table(source, table, b"co64", 8))?;
        // Each group gives its first chunk, counted from 1, and the samples in each.
        let groups = boxes::table(source, table, b"stsc", 4)?;
        let groups = groups.as_chunks::<3>().0;
        let run = |(index, byte): (usize, u64)| {
            let [_, samples, _] = groups[..groups.partition_point(|group| group[0] <= index as u64 + 1)].last()?;
            Some(Run { byte: Some(byte), frames: samples * frames_per_sample })
        };
        let runs: Vec<_> = offsets.into_iter().enumerate().map(run).collect::<Option<_>>()?;
        (sample_bytes > 0 && !runs.is_empty()).then_some(Self { spec, encoding, runs })
    }
}

/// The meaning of a sound description: one of QuickTime's three versions, or that of ISO/IEC 23003-5.
fn describe(source: &mut Source, name: &[u8; 4], entry: Extent, ticks_per_second: u64) -> Option<(Spec, Encoding)> {
    let fields = boxes::start(source, &entry);
    let [version, channels, bits, rate] = [8..10, 16..18, 18..20, 24..26].map(|at| big_endian(&fields[at]));
    let extensions = entry.start + if version == 0 { 28 } else { 44 }..entry.end;
    let says_little = boxes::header(source, &extensions, &[b"wave", b"enda"]).is_some_and(|order| order[1] == 1);
    // The field cannot hold a rate above 65535.
    let rate = if rate == 0 || ticks_per_second % (1 << 16) == rate { ticks_per_second } else { rate };
    let (mut channels, mut rate) = (channels, rate as u32);
    let (is_float, bits, is_little) = match name {
        b"twos" => (false, bits, false),
        b"sowt" => (false, bits, true),
        b"in24" => (false, 24, says_little),
        b"in32" => (false, 32, says_little),
        b"fl32" => (true, 32, says_little),
        b"fl64" => (true, 64, says_little),
        b"ipcm" | b"fpcm" => {
            let layout = boxes::header(source, &(entry.start + 28..entry.end), &[b"pcmC"])?;
            (name == b"fpcm", layout[5].into(), layout[4] & 1 == 1)
        }
        b"lpcm" if version == 2 => {
            let [bits, flags, frame_bytes] = [48..52, 52..56, 56..60].map(|at| big_endian(&fields[at]));
            (channels, rate) =
                (big_endian(&fields[40..44]), f64::from_bits(big_endian(&fields[32..40])).round() as u32);
            (frame_bytes * 8 == bits * channels).then_some((flags & 1 == 1, bits, flags & 2 == 0))?
        }
        _ => return None,
    };
    let pcm = Pcm::of(is_float, bits).filter(|&pcm| pcm != Pcm::U8)?;
    let encoding = if is_little { Encoding::LittleEndian(pcm) } else { Encoding::BigEndian(pcm) };
    ((1..=MAX_CHANNELS as u64).contains(&channels) && rate > 0)
        .then_some((Spec { channels: channels as usize, rate }, encoding))
}
