//! Finds the samples and the metadata in WAV and its kin: RIFX, RF64 and BW64 (EBU Tech 3306), and Wave64.

use std::io;

use anyhow::{Context, Result, bail};

use super::{Encoding, Samples, Source};
use crate::audio::{Broadcast, MAX_CHANNELS, Spec, pcm::Pcm};

/// The sizes that sox, arecord and ffmpeg put in a header when they cannot know the length. Each may be rounded down to
/// whole frames.
const UNKNOWN_SIZES: [u64; 5] = [0x7fff_f000, 0x7fff_0000, 0x8000_0000, 0xffff_ffff, i64::MAX as u64 - 24];
/// The most bytes that are read of a chunk other than the samples.
const LONGEST_CHUNK: u64 = 1 << 20;

pub struct Wav {
    /// More than one if whole files were joined end to end.
    pub parts: Vec<Samples>,
    pub broadcast: Broadcast,
}

impl Wav {
    /// `None` if the source is not a WAV, or is a compressed one.
    pub fn open(source: &mut Source) -> Result<Option<Self>> {
        let (mut wav, mut next) = (Self { parts: Vec::new(), broadcast: Broadcast::default() }, Some(0));
        while let Some(start) = next
            && let Some(dialect) = Dialect::at(source, start)?
            && let Some(part) = dialect.part(source, start)?
        {
            if wav.parts.is_empty() {
                wav.broadcast = part.broadcast;
            }
            wav.parts.push(part.samples);
            next = part.next;
        }
        Ok(Some(wav).filter(|wav| !wav.parts.is_empty()))
    }
}

/// One header, and what it describes.
struct Part {
    samples: Samples,
    broadcast: Broadcast,
    /// Where another header follows.
    next: Option<u64>,
}

struct Chunk {
    name: [u8; 4],
    /// Of the contents.
    start: u64,
    size: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    Riff,
    BigEndian,
    /// Names of 16 bytes, and sizes of 8 that count the name and themselves.
    Wave64,
}

impl Dialect {
    fn at(source: &mut Source, start: u64) -> io::Result<Option<Self>> {
        let bytes = source.bytes_at(start, 12)?;
        Ok(match (bytes.get(..4), bytes.get(8..)) {
            (Some(b"RIFF" | b"RF64" | b"BW64"), Some(b"WAVE")) => Some(Self::Riff),
            (Some(b"RIFX"), Some(b"WAVE")) => Some(Self::BigEndian),
            (Some(b"riff"), Some(b"\xa5\xd6\x28\xdb")) => Some(Self::Wave64),
            _ => None,
        })
    }

    fn number(self, bytes: &[u8]) -> u64 {
        let append = |number: u64, &byte: &u8| number << 8 | u64::from(byte);
        if self == Self::BigEndian { bytes.iter().fold(0, append) } else { bytes.iter().rfold(0, append) }
    }

    fn chunk(self, source: &mut Source, at: u64) -> io::Result<Option<Chunk>> {
        let (name_bytes, header_bytes, counted) = if self == Self::Wave64 { (16, 24, 24) } else { (4, 8, 0) };
        let header = source.bytes_at(at, header_bytes)?;
        let is_named = |name: &&[u8; 4]| name.iter().all(|byte| (b' '..=b'~').contains(byte));
        Ok(header.first_chunk().filter(is_named).filter(|_| header.len() as u64 == header_bytes).map(|&name| Chunk {
            name,
            start: at + header_bytes,
            size: self.number(&header[name_bytes..]).saturating_sub(counted),
        }))
    }

    /// The chunk that follows `size` bytes of contents from `start`. Some writers leave the padding out.
    fn following(self, source: &mut Source, start: u64, size: u64) -> io::Result<Option<Chunk>> {
        let padding = size.wrapping_neg() % if self == Self::Wave64 { 8 } else { 2 };
        let end = start.saturating_add(size);
        let is_padded = padding != 1 || !source.bytes_at(end, 1)?.first().is_some_and(u8::is_ascii_alphabetic);
        self.chunk(source, end.saturating_add(if is_padded { padding } else { 0 }))
    }

    fn part(self, source: &mut Source, start: u64) -> Result<Option<Part>> {
        const DAMAGED: &str = "its WAV header is damaged or cut short";
        let mut whole = self.chunk(source, start)?.context(DAMAGED)?;
        let (mut format, mut large_size, mut broadcast) = (None, None, Broadcast::default());
        let mut next = self.chunk(source, whole.start + if self == Self::Wave64 { 16 } else { 4 })?;
        let data = loop {
            let chunk = next.context(DAMAGED)?;
            match &chunk.name {
                b"data" => break chunk,
                b"fmt " => format = Some(contents(source, &chunk)?),
                b"ds64" => {
                    let sizes = contents(source, &chunk)?;
                    whole.size = self.number(sizes.get(..8).context(DAMAGED)?);
                    large_size = sizes.get(8..16).map(|size| self.number(size));
                }
                _ => note(&mut broadcast, source, &chunk)?,
            }
            next = self.following(source, chunk.start, chunk.size)?;
        };
        let format = format.filter(|format| format.len() >= 16).context(DAMAGED)?;
        let Some((encoding, spec)) = self.format(&format)? else { return Ok(None) };

        let frame_bytes = self.number(&format[12..14]).max(1);
        let is_unknown = UNKNOWN_SIZES.iter().any(|unknown| unknown / frame_bytes == data.size / frame_bytes);
        let mut size = large_size.or((!is_unknown).then_some(data.size));
        let mut next_part = None;
        if let Some((length, claimed)) = source.length.zip(size) {
            let fits = |chunk: &Chunk| chunk.size <= length - chunk.start;
            let mut next = self.following(source, data.start, claimed)?;
            // A recorder that lost power leaves the size of an earlier moment, with more samples after it.
            let is_finished = whole.start.saturating_add(whole.size) >= length || next.as_ref().is_some_and(fits);
            let end = data.start.saturating_add(claimed);
            let rest = source.bytes_at(end, frame_bytes.max(8))?;
            if !is_finished && rest.len() >= 8 && !rest.starts_with(b"ID3") && !rest.starts_with(b"TAG") {
                size = None;
            }
            while let Some(chunk) = next {
                if chunk.name == whole.name {
                    next_part = Some(chunk.start - (whole.start - start));
                    break;
                }
                note(&mut broadcast, source, &chunk)?;
                next = self.following(source, chunk.start, chunk.size)?;
            }
        } else {
            size = size.filter(|&size| size > 0);
        }
        let samples = Samples::new(source.file()?, data.start, size, encoding, spec)?;
        Ok(Some(Part { samples, broadcast, next: next_part }))
    }

    /// The meaning of a `fmt ` chunk, unless the samples are compressed.
    fn format(self, chunk: &[u8]) -> Result<Option<(Encoding, Spec)>> {
        const INTEGER: u64 = 1;
        const FLOAT: u64 = 3;
        const A_LAW: u64 = 6;
        const MU_LAW: u64 = 7;
        const EXTENSIBLE: u64 = 0xfffe;
        let [tag, channels, rate, frame_bytes, bits] =
            [0..2, 2..4, 4..8, 12..14, 14..16].map(|at| self.number(&chunk[at]));
        if !(1..=MAX_CHANNELS as u64).contains(&channels) || rate == 0 {
            bail!("its WAV header is damaged: it claims {channels} channels at {rate} Hz");
        }
        let spec = Spec { channels: channels as usize, rate: rate as u32 };
        let tag = chunk.get(24..28).filter(|_| tag == EXTENSIBLE).map_or(tag, |subformat| self.number(subformat));
        let encoding = match (tag, Pcm::of(tag == FLOAT, bits)) {
            (INTEGER, Some(Pcm::S24le)) if frame_bytes == 4 * channels => Encoding::Low24,
            (INTEGER | FLOAT, Some(pcm)) if self == Self::BigEndian => Encoding::BigEndian(pcm),
            (INTEGER | FLOAT, Some(pcm)) => Encoding::LittleEndian(pcm),
            (A_LAW, _) => Encoding::ALaw,
            (MU_LAW, _) => Encoding::MuLaw,
            _ => return Ok(None),
        };
        Ok(Some((encoding, spec)))
    }
}

fn contents(source: &mut Source, chunk: &Chunk) -> io::Result<Vec<u8>> {
    source.bytes_at(chunk.start, chunk.size.min(LONGEST_CHUNK))
}

fn note(broadcast: &mut Broadcast, source: &mut Source, chunk: &Chunk) -> io::Result<()> {
    match &chunk.name {
        b"bext" => broadcast.read_bext(&contents(source, chunk)?),
        b"iXML" => broadcast.read_ixml(&contents(source, chunk)?),
        _ => {}
    }
    Ok(())
}
