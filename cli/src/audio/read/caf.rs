//! Finds uncompressed samples in Apple's Core Audio Format, also if the file was never finished.

use std::io;

use super::{Encoding, Samples, Source, big_endian};
use crate::audio::{MAX_CHANNELS, Spec, pcm::Pcm};

/// `None` if the source is anything else.
pub fn samples(source: &mut Source) -> io::Result<Option<Samples>> {
    // The description is always the first chunk.
    let mut position = 52;
    let head = source.bytes_at(0, position)?;
    if head.len() < 52 || !head.starts_with(b"caff") || &head[28..32] != b"lpcm" {
        return Ok(None);
    }
    let [rate, flags, frame_bytes, channels, bits] =
        [20..28, 32..36, 36..40, 44..48, 48..52].map(|at| big_endian(&head[at]));
    let is_plain = |&pcm: &Pcm| pcm != Pcm::U8 && frame_bytes == channels * pcm.bytes() as u64;
    let pcm = Pcm::of(flags & 1 == 1, bits).filter(is_plain);
    let Some(pcm) = pcm.filter(|_| (1..=MAX_CHANNELS as u64).contains(&channels)) else { return Ok(None) };
    let encoding = if flags & 2 == 0 { Encoding::BigEndian(pcm) } else { Encoding::LittleEndian(pcm) };
    let spec = Spec { channels: channels as usize, rate: f64::from_bits(rate).round() as u32 };
    // A chunk has a name and a size, and the samples follow a count of edits.
    while let Some(header) = source.bytes_at(position, 16)?.as_array::<16>() {
        let size = big_endian(&header[4..12]);
        if header.starts_with(b"data") {
            let bytes = (size != u64::MAX).then(|| size.saturating_sub(4));
            return Samples::new(source.file()?, position + 16, bytes, encoding, spec).map(Some);
        }
        position = position.saturating_add(size).saturating_add(12);
    }
    Ok(None)
}
