//! Where each packet of a stream belongs in time.

use anyhow::{Context, Result, anyhow};
use symphonia::core::{
    formats::{FormatId, FormatReader, Track, well_known::*},
    packet::Packet,
    units::Timestamp,
};

use super::{Fault, LONGEST_GAP_SECONDS, codec::Codec, mp4::Edit};

/// A packet this late, in seconds, follows a gap, as when a call recorder stores no silence. Less is a clock's jitter.
const SHORTEST_GAP_SECONDS: f64 = 0.1;
/// Matroska's times are no more exact than this, in seconds.
const ROUNDING_SECONDS: f64 = 2e-3;
/// The most silence that stands in for one damaged packet, whatever length that claims.
const LONGEST_PACKET_FRAMES: i64 = 8192;
/// An MP3's frames are found by their headers, so this many in a row that fail are of another rate or channel count.
const FOREIGN_PACKETS: usize = 40;

/// One track of one stream. A file has several streams if files were joined end to end.
pub struct Link {
    pub track: Track,
    pub codec: Codec,
    pub format: FormatId,
    /// The frame of the recording that time stamp 0 stands for.
    origin: i64,
    /// The frame that will be decoded next, which is negative during the encoder's priming. None before the first.
    position: Option<i64>,
    /// The frame at which the encoder's padding starts, where the packets do not say.
    end: Option<i64>,
    /// The length of the last packet.
    packet_frames: i64,
    failures_in_a_row: usize,
}

/// What one packet adds to the recording.
#[derive(Default)]
pub struct Piece {
    /// The frames of silence before it.
    pub silence: u64,
    pub interleaved: Vec<f32>,
}

pub fn audio_tracks(container: &dyn FormatReader) -> impl Iterator<Item = &Track> {
    container.tracks().iter().filter(|track| track.codec_params.as_ref().is_some_and(|any| any.is_audio()))
}

impl Link {
    pub fn new(container: &dyn FormatReader, index: usize) -> Result<Self> {
        let track = audio_tracks(container).nth(index).context("it has no audio track")?.clone();
        let codec = Codec::new(&track).map_err(|error| anyhow!("its audio cannot be decoded ({error})"))?;
        let format = container.format_info().format;
        let mut link =
            Self { track, codec, format, origin: 0, position: None, end: None, packet_frames: 0, failures_in_a_row: 0 };
        link.end = link.claimed_frames().filter(|_| link.is_mpeg());
        Ok(link)
    }

    /// Plays only what an MP4's edit says, or the priming and the length in Apple's tag.
    pub fn follow(&mut self, edit: Option<Edit>, tagged: Option<(i64, Option<i64>)>) {
        let (priming, length) = tagged.unwrap_or_else(|| {
            let priming = edit.map(|edit| self.frames_of(edit.start)).or(self.codec.priming()).unwrap_or(0);
            let rest = self.claimed_frames().map(|frames| frames.saturating_sub(priming).max(0) as u64);
            (priming, rest.map(|rest| edit.unwrap_or_default().frames(rest, self.codec.spec().rate) as i64))
        });
        let delay = self.frames_of(edit.unwrap_or_default().delay);
        (self.origin, self.end) = (delay.saturating_sub(priming), length.map(|length| length.saturating_add(delay)));
    }

    /// The length that the container gives, if it gives one.
    pub fn claimed_frames(&self) -> Option<i64> {
        self.end.or(self.track.num_frames.and_then(|frames| frames.try_into().ok())).filter(|&frames| frames > 0)
    }

    /// How far the frames so far are past the length claimed, or short of it, in whole packets.
    pub fn packets_over(&self) -> Option<i64> {
        let over = self.position.unwrap_or(0).saturating_sub(self.claimed_frames()?);
        Some(
            over / self
                .packet_frames
                .max(self.track.codec_params.as_ref()?.audio()?.max_frames_per_packet.unwrap_or(0) as i64)
                .max(1024),
        )
    }

    pub fn is_mpeg(&self) -> bool {
        [FORMAT_ID_MP1, FORMAT_ID_MP2, FORMAT_ID_MP3].contains(&self.format)
    }

    /// Whether this is an MP3 that has given all that its header counts. Another file may follow.
    pub fn is_spent(&self) -> bool {
        let padding = i64::from(self.track.padding.unwrap_or(0));
        self.is_mpeg() && self.end.is_some_and(|end| self.position >= Some(end + padding))
    }

    pub fn has_changed_format(&self) -> bool {
        self.is_mpeg() && self.failures_in_a_row >= FOREIGN_PACKETS
    }

    /// A packet's part of the recording. Silence stands in for a damaged one, so that what follows keeps its place.
    pub fn decode(&mut self, packet: &Packet, fault: &mut Option<Fault>) -> Piece {
        let channels = self.codec.spec().channels;
        let decoded = self.codec.decode(packet);
        self.failures_in_a_row = if decoded.is_ok() { 0 } else { self.failures_in_a_row + 1 };
        let mut interleaved = decoded.unwrap_or_else(|error| {
            fault.get_or_insert(Fault::Damaged(format!("is damaged ({error})")));
            let stated = self.frames_in(Timestamp::new(packet.block_dur().get() as i64));
            let frames = if stated > 0 && self.format != FORMAT_ID_MKV { stated } else { self.packet_frames };
            vec![0.0; frames.min(LONGEST_PACKET_FRAMES) as usize * channels]
        });
        let frames = (interleaved.len() / channels) as i64;
        if frames == 0 {
            return Piece::default();
        }
        let (silence, start) = self.place(packet);
        if silence > 0 && [FORMAT_ID_FLAC, FORMAT_ID_OGG].contains(&self.format) {
            fault.get_or_insert(Fault::Damaged("has a gap, which is filled with silence".into()));
        }
        let padding = if self.format == FORMAT_ID_OGG { packet.trim_end.get() as i64 } else { 0 };
        let kept = self.end.map_or(frames, |end| end.saturating_sub(start)).min(frames - padding).max(0);
        interleaved.truncate(kept as usize * channels);
        interleaved.drain(..start.saturating_neg().clamp(0, kept) as usize * channels);
        (self.position, self.packet_frames) = (Some(start.saturating_add(frames)), frames);
        Piece { silence, interleaved }
    }

    fn frames_of(&self, seconds: f64) -> i64 {
        (seconds * f64::from(self.codec.spec().rate)).round() as i64
    }

    fn frames_in(&self, time: Timestamp) -> i64 {
        self.track.time_base.map_or(time.get(), |base| self.frames_of(base.calc_time_saturating(time).as_secs_f64()))
    }

    /// The frames of silence before a packet, and the frame at which it starts.
    fn place(&mut self, packet: &Packet) -> (u64, i64) {
        let stamped = self.frames_in(packet.pts).saturating_add(self.origin);
        let Some(position) = self.position else {
            let start = self.first_frame(packet, stamped);
            self.origin = self.origin.saturating_add(start.saturating_sub(stamped));
            return (start.max(0) as u64, start);
        };
        let shortest = if self.format == FORMAT_ID_FLAC { 1 } else { self.frames_of(SHORTEST_GAP_SECONDS) };
        match (shortest..self.frames_of(LONGEST_GAP_SECONDS)).contains(&stamped.saturating_sub(position)) {
            true => ((stamped.max(0) - position.max(0)) as u64, stamped),
            false => (0, position),
        }
    }

    fn first_frame(&self, packet: &Packet, stamped: i64) -> i64 {
        let unstamped = -self.codec.priming().unwrap_or(packet.trim_start.get() as i64);
        let offsets = self.frames_of(ROUNDING_SECONDS)..self.frames_of(LONGEST_GAP_SECONDS);
        let is_stamped = match self.format {
            // Its tracks may start at different times.
            FORMAT_ID_MKV => {
                offsets.contains(&stamped) || unstamped == 0 && offsets.contains(&stamped.saturating_neg())
            }
            FORMAT_ID_ISOMP4 => stamped < offsets.end,
            _ => self.is_mpeg(),
        };
        if is_stamped { stamped } else { unstamped }
    }
}
