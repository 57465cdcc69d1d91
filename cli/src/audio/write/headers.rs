//! What goes before uncompressed samples.

use super::channel_mask;
use crate::audio::{Origin, Spec, pcm::Pcm};

/// A header's length is the same for any known count of frames, so that it can be rewritten as the file grows.
pub enum Header {
    /// It turns into RF64 at 4 GiB. The bytes are its chunks of metadata.
    Wav(Vec<u8>),
    Caf,
    None,
}

impl Header {
    /// A WAV header with the time code of `origin`, and the tracks' `names` if they have any.
    pub fn wav(spec: Spec, pcm: Pcm, origin: &Origin, names: &[String]) -> Self {
        // Each is padded from within, since some readers know nothing of RIFF's padding.
        let padded = |name, mut body: Vec<u8>, filler| {
            body.resize(body.len().next_multiple_of(2), filler);
            chunk(name, &body)
        };
        let bext = origin.bext(spec, pcm).map(|body| padded(b"bext", body, 0));
        let ixml = origin.ixml(spec, pcm, names).map(|text| padded(b"iXML", text.into(), b' '));
        Self::Wav(bext.into_iter().chain(ixml).flatten().collect())
    }

    /// The header for so many frames, or for a pipe, where that is not known.
    pub fn bytes(&self, spec: Spec, pcm: Pcm, frames: Option<u64>) -> Vec<u8> {
        match self {
            Self::Wav(metadata) => wav(spec, pcm, frames, metadata),
            Self::Caf => caf(spec, pcm, frames),
            Self::None => Vec::new(),
        }
    }
}

/// A whole 16-bit WAV file.
pub fn wav_bytes(interleaved: &[f32], spec: Spec) -> Vec<u8> {
    let mut bytes = wav(spec, Pcm::S16le, Some((interleaved.len() / spec.channels) as u64), &[]);
    Pcm::S16le.encode(interleaved, &mut bytes);
    bytes
}

fn chunk(name: &[u8; 4], body: &[u8]) -> Vec<u8> {
    [name, &(body.len() as u32).to_le_bytes(), body].concat()
}

/// The extensible kind is kept for when a channel mask is needed, since some readers refuse it.
fn wav_format(spec: Spec, pcm: Pcm) -> Vec<u8> {
    const EXTENSIBLE: [u8; 2] = [0xfe, 0xff];
    const SUBFORMAT_TAIL: &[u8] = b"\0\0\0\0\x10\0\x80\0\0\xaa\0\x38\x9b\x71";
    let (frame_bytes, bits) = (spec.channels * pcm.bytes(), (8 * pcm.bytes() as u16).to_le_bytes());
    let tag = [if pcm.is_float() { 3 } else { 1 }, 0];
    let (tag, extension) = match channel_mask(spec.channels) {
        Some(mask) => (EXTENSIBLE, [&[22, 0][..], &bits, &mask.to_le_bytes(), &tag, SUBFORMAT_TAIL].concat()),
        None => (tag, if pcm.is_float() { vec![0, 0] } else { Vec::new() }),
    };
    let fields = [
        &tag[..],
        &(spec.channels as u16).to_le_bytes(),
        &spec.rate.to_le_bytes(),
        &(spec.rate * frame_bytes as u32).to_le_bytes(),
        &(frame_bytes as u16).to_le_bytes(),
        &bits,
        &extension,
    ];
    chunk(b"fmt ", &fields.concat())
}

/// A JUNK chunk keeps the place of RF64's ds64 chunk (EBU Tech 3306).
fn wav(spec: Spec, pcm: Pcm, frames: Option<u64>, metadata: &[u8]) -> Vec<u8> {
    let chunks = [&wav_format(spec, pcm), metadata].concat();
    let unknown = u32::MAX.to_le_bytes();
    let Some(frames) = frames else { return [b"RIFF", &unknown[..], b"WAVE", &chunks, b"data", &unknown].concat() };

    let data = frames * (spec.channels * pcm.bytes()) as u64;
    let riff = (4 + 36 + chunks.len() + 8) as u64 + data.next_multiple_of(2);
    if let Ok(riff) = u32::try_from(riff) {
        let junk = chunk(b"JUNK", &[0; 28]);
        [b"RIFF", &riff.to_le_bytes()[..], b"WAVE", &junk, &chunks, b"data", &(data as u32).to_le_bytes()].concat()
    } else {
        let sizes =
            chunk(b"ds64", &[&riff.to_le_bytes()[..], &data.to_le_bytes(), &frames.to_le_bytes(), &[0; 4]].concat());
        [b"RF64", &unknown[..], b"WAVE", &sizes, &chunks, b"data", &unknown].concat()
    }
}

fn caf(spec: Spec, pcm: Pcm, frames: Option<u64>) -> Vec<u8> {
    const LITTLE_ENDIAN: u32 = 2;
    const LAYOUT_IS_A_MASK: u32 = 1 << 16;
    let chunk = |name: &[u8], body: &[u8]| [name, &(body.len() as u64).to_be_bytes(), body].concat();
    let (channels, bytes) = (spec.channels as u32, pcm.bytes() as u32);
    let fields =
        [LITTLE_ENDIAN | u32::from(pcm.is_float()), channels * bytes, 1, channels, 8 * bytes].map(u32::to_be_bytes);
    let description =
        chunk(b"desc", &[&f64::from(spec.rate).to_be_bytes()[..], b"lpcm", fields.as_flattened()].concat());
    let mask = channel_mask(spec.channels).filter(|&mask| mask != 0);
    let layout = mask.map(|mask| chunk(b"chan", [LAYOUT_IS_A_MASK, mask, 0].map(u32::to_be_bytes).as_flattened()));
    // The samples follow a count of edits, which is part of their chunk.
    let size = frames.map_or(u64::MAX, |frames| 4 + frames * u64::from(channels * bytes));
    [&b"caff\0\x01\0\0"[..], &description, &layout.unwrap_or_default(), b"data", &size.to_be_bytes(), &[0; 4]].concat()
}
