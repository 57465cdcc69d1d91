//! A stream to or from one of the server's devices, on a connection and a thread of its own.

use std::{
    ffi::CString,
    io,
    net::Shutdown,
    os::unix::net::UnixStream,
    thread::{self, JoinHandle},
    time::{Duration, Instant, SystemTime},
};

use cpal::ErrorKind;
use pulseaudio::protocol::{
    self, Command, Prop, Props, SampleFormat, SampleSpec, TagStructReader,
    stream::{BufferAttr, StreamFlags},
};

use super::{Node, SoundServer, connection::failure};
use crate::devices::{Direction, Format, MAX_CALLBACK_FRAMES};

/// The periods that an output keeps with the server.
const OUTPUT_PERIODS: u32 = 3;
/// How often the server is asked for the stream's delay.
const TIMING_INTERVAL: Duration = Duration::from_millis(250);
const SAMPLE_BYTES: usize = size_of::<f32>();

/// A stream that the server has made.
pub(in crate::devices) struct Stream {
    server: SoundServer,
    direction: Direction,
    format: Format,
    /// The stream's number on this connection.
    channel: u32,
    /// The bytes that the server has asked for and not been given.
    wanted: usize,
    /// One period, and the same as it travels.
    samples: Vec<f32>,
    bytes: Vec<u8>,
    /// The time between a callback and the converter.
    delay: Duration,
}

impl Stream {
    /// It has the device's own channel map, so that the server mixes nothing, and it ends when the device does.
    pub fn open(node: &Node, direction: Direction, format: &Format) -> io::Result<Self> {
        let mut server = SoundServer::connect()?;
        let period = format.buffer_frames.map_or(MAX_CALLBACK_FRAMES, |frames| frames as usize) * format.channels;
        let period_bytes = (period * SAMPLE_BYTES) as u32;
        let (channel_map, name) = (node.map, Some(CString::new(&*node.name)?));
        let sample_spec =
            SampleSpec { format: SampleFormat::Float32Le, channels: format.channels as u8, sample_rate: format.rate };
        let flags = StreamFlags { no_move: true, early_requests: true, ..StreamFlags::default() };
        let mut props = Props::new();
        props.set(Prop::MediaName, if direction == Direction::Input { c"Microphones" } else { c"Sources" });
        // WirePlumber 0.5 would otherwise take the default in place of a device that has just gone.
        props.set_bytes(c"node.dont-fallback", c"true".to_bytes_with_nul());
        let (channel, wanted) = if direction == Direction::Input {
            let stream = protocol::RecordStreamParams {
                source_name: name,
                buffer_attr: BufferAttr { fragment_size: period_bytes, ..BufferAttr::default() },
                sample_spec,
                channel_map,
                flags,
                props,
                ..Default::default()
            };
            (server.ask::<protocol::CreateRecordStreamReply>(&Command::CreateRecordStream(stream))?.channel, 0)
        } else {
            let stream = protocol::PlaybackStreamParams {
                sink_name: name,
                buffer_attr: BufferAttr {
                    target_length: OUTPUT_PERIODS * period_bytes,
                    minimum_request_length: period_bytes,
                    ..BufferAttr::default()
                },
                sample_spec,
                channel_map,
                flags,
                props,
                ..Default::default()
            };
            let reply: protocol::CreatePlaybackStreamReply = server.ask(&Command::CreatePlaybackStream(stream))?;
            (reply.channel, reply.requested_bytes as usize)
        };
        server.socket.get_ref().set_read_timeout(None)?;
        let (samples, bytes) = (vec![0.0; period], Vec::with_capacity(period_bytes as usize));
        Ok(Self { server, direction, format: *format, channel, wanted, samples, bytes, delay: Duration::ZERO })
    }

    /// Calls `on_data` with frames that were captured or are to be filled, a period at most, and the time between them
    /// and the converter. It goes on until the result is dropped.
    pub fn start(
        mut self,
        mut on_data: impl FnMut(&mut [f32], Duration) + Send + 'static,
        mut on_error: impl FnMut(cpal::Error) + Send + 'static,
    ) -> io::Result<Running> {
        let socket = self.server.socket.get_ref().try_clone()?;
        let thread = thread::Builder::new().name(format!("unbraid-{}", self.direction)).spawn(move || {
            let _ = self.run(&mut on_data, &mut on_error);
            on_error(ErrorKind::DeviceNotAvailable.into());
        })?;
        Ok(Running { socket, thread: Some(thread) })
    }

    /// Returns when the stream or the connection has ended.
    fn run(
        &mut self,
        on_data: &mut impl FnMut(&mut [f32], Duration),
        on_error: &mut impl FnMut(cpal::Error),
    ) -> io::Result<()> {
        let (mut payload, mut next_timing) = (Vec::new(), Instant::now() + TIMING_INTERVAL);
        self.play(on_data)?;
        loop {
            let is_audio = self.server.receive(&mut payload)?;
            let has_moved_audio = if is_audio {
                self.capture(&payload, on_data);
                true
            } else {
                let mut rest = &payload[..];
                match Command::read_tag_prefixed(&mut rest, self.server.version).map(|(_, command)| command) {
                    Ok(Command::Request(request)) => self.wanted += request.length as usize,
                    Ok(Command::Reply) => self.read_timing(rest)?,
                    Ok(Command::Underflow(_) | Command::Overflow(_)) => on_error(ErrorKind::Xrun.into()),
                    Ok(Command::RecordStreamKilled(_) | Command::PlaybackStreamKilled(_)) => return Ok(()),
                    Ok(Command::RecordStreamMoved(_) | Command::PlaybackStreamMoved(_)) => return Ok(()),
                    _ => {}
                }
                self.play(on_data)?
            };
            if has_moved_audio && Instant::now() >= next_timing {
                next_timing = Instant::now() + TIMING_INTERVAL;
                let timing = protocol::LatencyParams { channel: self.channel, now: SystemTime::now() };
                self.server.send(&match self.direction {
                    Direction::Input => Command::GetRecordLatency(timing),
                    Direction::Output => Command::GetPlaybackLatency(timing),
                })?;
            }
        }
    }

    /// The server may cut its messages within a frame, so the start of one waits in `bytes` for its end.
    fn capture(&mut self, mut payload: &[u8], on_data: &mut impl FnMut(&mut [f32], Duration)) {
        let (channels, period_bytes) = (self.format.channels, self.samples.len() * SAMPLE_BYTES);
        while !payload.is_empty() {
            let piece;
            (piece, payload) = payload.split_at(payload.len().min(period_bytes - self.bytes.len()));
            self.bytes.extend(piece);
            let samples = &mut self.samples[..self.bytes.len() / SAMPLE_BYTES / channels * channels];
            samples.iter_mut().zip(self.bytes.as_chunks().0).for_each(|(to, &from)| *to = f32::from_le_bytes(from));
            self.bytes.drain(..samples.len() * SAMPLE_BYTES);
            if !samples.is_empty() {
                on_data(samples, self.delay);
            }
        }
    }

    /// Gives the server what it has asked for, and says whether that was anything.
    fn play(&mut self, on_data: &mut impl FnMut(&mut [f32], Duration)) -> io::Result<bool> {
        let (channels, wanted) = (self.format.channels, self.wanted);
        while self.wanted >= channels * SAMPLE_BYTES {
            let length = self.samples.len().min(self.wanted / SAMPLE_BYTES / channels * channels);
            let samples = &mut self.samples[..length];
            samples.fill(0.0);
            on_data(samples, self.delay);
            self.bytes.clear();
            self.bytes.extend(samples.iter().flat_map(|sample| sample.to_le_bytes()));
            protocol::write_memblock(self.server.socket.get_mut(), self.channel, &self.bytes, 0).map_err(failure)?;
            self.wanted -= self.bytes.len();
        }
        Ok(self.wanted < wanted)
    }

    fn read_timing(&mut self, mut reply: &[u8]) -> io::Result<()> {
        let mut reply = TagStructReader::new(&mut reply, self.server.version);
        let (device_us, queued_bytes) = if self.direction == Direction::Input {
            let timing: protocol::RecordLatency = reply.read().map_err(failure)?;
            (timing.source_usec, timing.write_offset - timing.read_offset)
        } else {
            // The question followed a callback, whose own frames are no part of its delay.
            let timing: protocol::PlaybackLatency = reply.read().map_err(failure)?;
            (timing.sink_usec, timing.write_offset - timing.read_offset - self.bytes.len() as i64)
        };
        let frames = queued_bytes.max(0) as f64 / (self.format.channels * SAMPLE_BYTES) as f64;
        // PipeWire can give a negative time as an unsigned one.
        let device = Duration::from_micros((device_us as i64).max(0) as u64);
        self.delay = device + Duration::from_secs_f64(frames / f64::from(self.format.rate));
        Ok(())
    }
}

/// The stream's thread. Dropping this ends it at once, even while the server hangs.
pub(in crate::devices) struct Running {
    socket: UnixStream,
    thread: Option<JoinHandle<()>>,
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.socket.shutdown(Shutdown::Both);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
