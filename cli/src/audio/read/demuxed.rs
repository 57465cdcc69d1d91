//! One audio track of a container, from its first packet to the file's last.

use std::io;

use anyhow::{Result, bail, ensure};
use symphonia::core::{
    errors::Error,
    formats::{
        FormatReader,
        probe::{Hint, Probe, ProbeOptions},
        well_known::*,
    },
    io::MediaSourceStream,
};

use super::{
    Fault, Source,
    link::{Link, Piece, audio_tracks},
    mp4::{self, Movie},
};
use crate::audio::Spec;

type Container = Box<dyn FormatReader>;

const CHANGES: &str = "its rate or its channels change";

pub struct Demuxed {
    pub spec: Spec,
    /// The length that the container gives, if it gives one.
    pub frames: Option<u64>,
    /// The count of audio tracks in the container.
    pub tracks: usize,
    pub fault: Option<Fault>,
    /// None once it has ended.
    container: Option<Container>,
    /// Which of the audio tracks this is.
    index: usize,
    link: Link,
    source: Source,
    /// Where a Matroska file says that it ends.
    segment_end: Option<u64>,
    /// What is being given, and how many of its samples have been.
    piece: Piece,
    given: usize,
    frames_read: u64,
}

impl Demuxed {
    /// Opens the audio track of this `index`. `None` if the source is in no known format.
    pub fn open(mut source: Source, movie: &Movie, index: usize) -> Result<Option<Self>> {
        /// Enough for the first page of each of an Ogg's tracks.
        const HEAD_BYTES: u64 = 2048;
        let head = source.bytes_at(0, if source.length.is_some() { HEAD_BYTES } else { 32 })?;
        // Only these need to. Given the chance, symphonia guesses an MP3's length, and refuses files that are cut short.
        let may_seek = head.get(4..8) == Some(b"ftyp") && !movie.is_cut_short
            || head.starts_with(b"OggS")
            || head.starts_with(b"caff");
        let segment_end = segment_end(&mut source, 0)?;
        let stream = MediaSourceStream::new(source.media(0, may_seek)?, Default::default());
        let Some(mut container) = probe(stream, head.starts_with(b"ID3"))? else { return Ok(None) };

        let mut order: Vec<_> = audio_tracks(&*container).map(|track| track.id.to_le_bytes()).enumerate().collect();
        ensure!(order.len() >= movie.sound.len(), "it has audio in an unknown codec");
        if head.starts_with(b"OggS") {
            // They come sorted by their serial numbers, which are random.
            order.sort_by_key(|(_, serial)| {
                head.windows(18).position(|page| page.starts_with(b"OggS") && page.ends_with(serial))
            });
        }
        let index = order.get(index).map_or(index, |track| track.0);
        let mut link = Link::new(&*container, index)?;
        if link.format == FORMAT_ID_ISOMP4 {
            link.follow(movie.sound.get(index).and_then(|track| track.edit), mp4::apple_gapless(&mut *container));
        }
        Ok(Some(Self {
            spec: link.codec.spec(),
            frames: link.claimed_frames().map(|frames| frames as u64),
            tracks: order.len(),
            fault: movie.is_cut_short.then(Fault::cut_short),
            container: Some(container),
            index,
            link,
            source,
            segment_end,
            piece: Piece::default(),
            given: 0,
            frames_read: 0,
        }))
    }

    /// Fills the buffer with whole frames and returns their count, which falls short only at the end.
    pub fn read(&mut self, interleaved: &mut [f32]) -> usize {
        let (channels, mut filled) = (self.spec.channels, 0);
        while let rest @ [_, ..] = &mut interleaved[filled..] {
            let count = if self.piece.silence > 0 {
                let frames = self.piece.silence.min((rest.len() / channels) as u64);
                self.piece.silence -= frames;
                rest[..frames as usize * channels].fill(0.0);
                frames as usize * channels
            } else if let ready @ [_, ..] = &self.piece.interleaved[self.given..] {
                let count = ready.len().min(rest.len());
                rest[..count].copy_from_slice(&ready[..count]);
                self.given += count;
                count
            } else if let Some(container) = self.container.take() {
                self.container = self.advance(container).unwrap_or_else(|error| {
                    let seconds = self.frames_read as f64 / f64::from(self.spec.rate);
                    self.fault = Some(Fault::Undecodable(format!("cannot be decoded past {seconds:.1} s ({error})")));
                    None
                });
                0
            } else {
                break;
            };
            filled += count;
            self.frames_read += (count / channels) as u64;
        }
        filled / channels
    }

    /// Takes the next packet. Returns the container that has the one after, if there is any.
    fn advance(&mut self, mut container: Container) -> Result<Option<Container>> {
        match container.next_packet() {
            Ok(Some(packet)) if packet.track_id == self.link.track.id => {
                (self.piece, self.given) = (self.link.decode(&packet, &mut self.fault), 0);
                ensure!(!self.link.has_changed_format(), CHANGES);
                if self.link.is_spent() {
                    // Whatever is not audio here is a tag.
                    return self.start_link(probe(container.into_inner(), true).unwrap_or(None));
                }
                Ok(Some(container))
            }
            Ok(Some(_)) => Ok(Some(container)),
            Err(Error::ResetRequired) => self.start_link(Some(container)),
            Ok(None) => self.end(false),
            Err(Error::IoError(error)) if error.kind() == io::ErrorKind::UnexpectedEof => self.end(true),
            Err(error) => Err(error.into()),
        }
    }

    fn start_link(&mut self, container: Option<Container>) -> Result<Option<Container>> {
        if let Some(container) = &container {
            self.link = Link::new(&**container, self.index)?;
            ensure!(self.link.codec.spec() == self.spec, CHANGES);
        }
        Ok(container)
    }

    fn end(&mut self, is_abrupt: bool) -> Result<Option<Container>> {
        let over = self.link.packets_over();
        ensure!(self.link.format != FORMAT_ID_FLAC || over <= Some(0), "it holds more than its header says");
        // What a browser or a live encoder writes has no sizes, and ends where its bytes do.
        let lacks_its_end = is_abrupt && self.link.format == FORMAT_ID_OGG
            || self.segment_end.zip(self.source.length).is_some_and(|(end, length)| end > length);
        if lacks_its_end || over.is_some_and(|packets| packets < 0) {
            self.fault = Some(Fault::cut_short());
        }
        let Some(start) = self.segment_end.filter(|&end| Some(end) < self.source.length) else { return Ok(None) };
        self.segment_end = segment_end(&mut self.source, start)?;
        let rest = MediaSourceStream::new(self.source.media(start, false)?, Default::default());
        self.start_link(probe(rest, false)?)
    }
}

/// The byte after a Matroska file that begins at `start`, if its header says (RFC 8794, 4).
fn segment_end(source: &mut Source, start: u64) -> io::Result<Option<u64>> {
    let mut end = start;
    for id in [b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"] {
        let header = if source.length.is_some() { source.bytes_at(end, 12)? } else { Vec::new() };
        let Some((first, rest)) = header.strip_prefix(id).and_then(<[u8]>::split_first) else { return Ok(None) };
        let Some(rest) = rest.get(..first.leading_zeros() as usize) else { return Ok(None) };
        let unknown = (1 << (7 * (rest.len() + 1))) - 1;
        let size = rest.iter().fold(u64::from(*first), |size, &byte| size << 8 | u64::from(byte)) & unknown;
        if size == unknown {
            return Ok(None);
        }
        end += 5 + rest.len() as u64 + size;
    }
    Ok(Some(end))
}

/// The container that starts the stream, or with `search` the first in it. A search would find MP3 frames in any noise.
fn probe(stream: MediaSourceStream<'static>, search: bool) -> Result<Option<Container>> {
    /// Enough to reach the name of an MP4's first box.
    const MARKER_BYTES: u32 = 6;
    let defaults = ProbeOptions::default();
    let depth = if search { defaults.max_probe_depth } else { MARKER_BYTES };
    let mut probe = Probe::new_with_options(&ProbeOptions { max_probe_depth: depth, ..defaults });
    symphonia::default::register_enabled_formats(&mut probe);
    match probe.probe(&Hint::new(), stream, Default::default(), Default::default()) {
        Ok(container) => Ok(Some(container)),
        Err(Error::Unsupported(reason)) if reason.contains("no suitable format") => Ok(None),
        Err(error) => bail!("it is damaged, unfinished or of an unusual kind ({error})"),
    }
}
