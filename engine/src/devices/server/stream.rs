//! A stream to or from one of the server's devices, on a connection and a thread of its own.

use std::{
    ffi::CString,
    io,
    net::Shutdown,
    os::unix::net::UnixStream,
    process,
    thread::{self, JoinHandle},
    time::{Duration, Instant, SystemTime},
};

use cpal::ErrorKind;
use pulseaudio::protocol::{
    self, Command, Prop, Props, SampleFormat, SampleSpec, TagStructReader,
    props::PropsUpdateMode,
    stream::{BufferAttr, StreamFlags},
};

use super::{Node, SoundServer, connection::failure, queue::Queue};
use crate::devices::{Direction, Format, MAX_CALLBACK_FRAMES, health::Call, stream::Callback};

/// The periods that an output keeps with the server beyond the one that is due, unless its callback works ahead.
const SPARE_PERIODS: usize = 2;
/// The room in an output's queue beyond those, in seconds: more than the widest cushion.
const ROOM_S: f64 = 0.5;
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
    queue: Queue,
    /// A callback's frames, the same as they travel, and a whole message.
    samples: Vec<f32>,
    bytes: Vec<u8>,
    message: Vec<u8>,
    /// The time between the stream and the converter, once the server has told it.
    delay: Option<Duration>,
    /// On PipeWire, until [`Stream::join_group`] has sent it.
    group: Option<Props>,
}

impl Stream {
    /// It has the device's own channel map, so that the server mixes nothing, and it ends when the device does.
    pub fn open(node: &Node, direction: Direction, format: &Format) -> io::Result<Self> {
        let mut server = SoundServer::connect_with(node.tuning)?;
        let period = period_of(format);
        let period_bytes = (period * format.channels * SAMPLE_BYTES) as u32;
        let (channel_map, name) = (node.map, Some(CString::new(&*node.name)?));
        let sample_spec =
            SampleSpec { format: SampleFormat::Float32Le, channels: format.channels as u8, sample_rate: format.rate };
        let early_requests = direction == Direction::Input || node.is_on_pipewire;
        let flags = StreamFlags { no_move: true, early_requests, ..StreamFlags::default() };
        let props = properties(node, direction)?;
        let channel = if direction == Direction::Input {
            let stream = protocol::RecordStreamParams {
                source_name: name,
                buffer_attr: BufferAttr { fragment_size: period_bytes, ..BufferAttr::default() },
                sample_spec,
                channel_map,
                flags,
                props,
                ..Default::default()
            };
            server.ask::<protocol::CreateRecordStreamReply>(&Command::CreateRecordStream(stream))?.channel
        } else {
            let stream = protocol::PlaybackStreamParams {
                sink_name: name,
                buffer_attr: output_buffer(node, format),
                sample_spec,
                channel_map,
                flags,
                props,
                ..Default::default()
            };
            server.ask::<protocol::CreatePlaybackStreamReply>(&Command::CreatePlaybackStream(stream))?.channel
        };
        server.socket.get_ref().set_read_timeout(None)?;
        let samples = vec![0.0; MAX_CALLBACK_FRAMES * format.channels];
        let [bytes, message] = [(); 2].map(|()| Vec::with_capacity(2 * size_of_val(&*samples)));
        let queue = Queue::new(period, format.rate);
        let mut group = Props::new();
        group.set_bytes(c"node.group", CString::new(format!("unbraid-{}", process::id()))?.to_bytes_with_nul());
        let group = node.is_on_pipewire.then_some(group);
        Ok(Self { server, direction, format: *format, channel, queue, samples, bytes, message, delay: None, group })
    }

    /// Calls `callback` with frames that were captured or are to be filled, until the result is dropped.
    pub fn start(
        mut self,
        mut call: Call,
        mut callback: impl Callback,
        mut on_error: impl FnMut(cpal::Error) + Send + 'static,
    ) -> io::Result<Running> {
        let socket = self.server.socket.get_ref().try_clone()?;
        let thread = thread::Builder::new().name(format!("unbraid-{}", self.direction)).spawn(move || {
            let _ = self.run(&mut call, &mut callback, &mut on_error);
            on_error(ErrorKind::DeviceNotAvailable.into());
        })?;
        Ok(Running { socket, thread: Some(thread) })
    }

    /// Returns when the stream or the connection has ended.
    fn run(
        &mut self,
        call: &mut Call,
        callback: &mut impl Callback,
        on_error: &mut impl FnMut(cpal::Error),
    ) -> io::Result<()> {
        let (mut payload, mut next_timing) = (Vec::new(), Instant::now() + TIMING_INTERVAL);
        if self.direction == Direction::Output {
            self.play(call, callback)?;
        }
        loop {
            if self.server.receive(&mut payload)? {
                self.capture(&payload, call, callback);
                self.join_group()?;
            } else {
                let mut rest = &payload[..];
                match Command::read_tag_prefixed(&mut rest, self.server.version).map(|(_, command)| command) {
                    Ok(Command::Request(request)) => {
                        let frames = request.length as usize / SAMPLE_BYTES / self.format.channels;
                        self.queue.note_request(frames, Instant::now());
                        self.play(call, callback)?;
                        self.join_group()?;
                    }
                    Ok(Command::Reply) if !rest.is_empty() => self.read_timing(rest)?,
                    // A queue is empty when it starts.
                    Ok(Command::Underflow(_) | Command::Overflow(_)) if self.delay.is_some() => {
                        on_error(ErrorKind::Xrun.into());
                    }
                    Ok(Command::RecordStreamKilled(_) | Command::PlaybackStreamKilled(_)) => return Ok(()),
                    Ok(Command::RecordStreamMoved(_) | Command::PlaybackStreamMoved(_)) => return Ok(()),
                    _ => {}
                }
            }
            if Instant::now() >= next_timing {
                next_timing = Instant::now() + TIMING_INTERVAL;
                let timing = protocol::LatencyParams { channel: self.channel, now: SystemTime::now() };
                self.server.send(&match self.direction {
                    Direction::Input => Command::GetRecordLatency(timing),
                    Direction::Output => Command::GetPlaybackLatency(timing),
                })?;
            }
        }
    }

    /// Has PipeWire run all of this process's devices in one cycle, on one clock. Under version 0.3.65 a stream that
    /// asks for this before it runs often never starts.
    fn join_group(&mut self) -> io::Result<()> {
        let Some(group) = self.group.take() else { return Ok(()) };
        let update = protocol::UpdatePropsParams { index: self.channel, mode: PropsUpdateMode::Replace, props: group };
        self.server.send(&match self.direction {
            Direction::Input => Command::UpdateRecordStreamProplist(update),
            Direction::Output => Command::UpdatePlaybackStreamProplist(update),
        })
    }

    /// The server may cut its messages within a frame, so the start of one waits in `bytes` for its end.
    fn capture(&mut self, mut payload: &[u8], call: &mut Call, callback: &mut impl Callback) {
        let (channels, period) = (self.format.channels, period_of(&self.format));
        let delay = self.delay.unwrap_or_default() + Duration::from_secs_f64(self.seconds(period as i64));
        while !payload.is_empty() {
            let piece;
            (piece, payload) = payload.split_at(payload.len().min(period * channels * SAMPLE_BYTES - self.bytes.len()));
            self.bytes.extend(piece);
            let samples = &mut self.samples[..self.bytes.len() / SAMPLE_BYTES / channels * channels];
            samples.iter_mut().zip(self.bytes.as_chunks().0).for_each(|(to, &from)| *to = f32::from_le_bytes(from));
            self.bytes.drain(..samples.len() * SAMPLE_BYTES);
            if !samples.is_empty() {
                let moment = call.begin(samples.len(), delay);
                callback.call(samples, moment, 0.0);
            }
        }
    }

    /// Gives the server what its next cycle needs, and whatever more the callback has ready.
    fn play<C: Callback>(&mut self, call: &mut Call, callback: &mut C) -> io::Result<()> {
        let spare = if C::WORKS_AHEAD { 0 } else { (SPARE_PERIODS * period_of(&self.format)) as i64 };
        let delay = self.delay.unwrap_or_default() + Duration::from_secs_f64(self.seconds(spare));
        let (frames, room) = (self.queue.cycle().min(MAX_CALLBACK_FRAMES), room_of(&self.format));
        loop {
            let (held, lead) = (self.queue.held(), self.seconds(self.queue.held() - spare));
            let is_due = held - spare < self.queue.cycle() as i64;
            if !is_due && (held as usize + frames > room || !callback.is_ready(frames, lead)) {
                return Ok(());
            }
            let samples = &mut self.samples[..frames * self.format.channels];
            samples.fill(0.0);
            let moment = call.begin(samples.len(), delay);
            callback.call(samples, moment, lead);
            self.bytes.clear();
            self.bytes.extend(samples.iter().flat_map(|sample| sample.to_le_bytes()));
            self.server.send_audio(self.channel, &self.bytes, &mut self.message)?;
            self.queue.note_written(frames);
        }
    }

    fn read_timing(&mut self, mut reply: &[u8]) -> io::Result<()> {
        let mut reply = TagStructReader::new(&mut reply, self.server.version);
        let device_us = match self.direction {
            Direction::Input => reply.read::<protocol::RecordLatency>().map_err(failure)?.source_usec,
            Direction::Output => reply.read::<protocol::PlaybackLatency>().map_err(failure)?.sink_usec,
        };
        // PipeWire can give a negative time as an unsigned one.
        self.delay = Some(Duration::from_micros((device_us as i64).max(0) as u64));
        Ok(())
    }

    fn seconds(&self, frames: i64) -> f64 {
        frames as f64 / f64::from(self.format.rate)
    }
}

fn period_of(format: &Format) -> usize {
    format.buffer_frames.map_or(MAX_CALLBACK_FRAMES, |frames| frames as usize)
}

/// The frames that an output's queue can hold.
fn room_of(format: &Format) -> usize {
    (SPARE_PERIODS + 1) * period_of(format) + (ROOM_S * f64::from(format.rate)) as usize
}

/// Asks for a cycle of one period, and to be told of all that is read in each.
fn output_buffer(node: &Node, format: &Format) -> BufferAttr {
    let period = period_of(format);
    // PipeWire's cycle is the least request. PulseAudio's is the target less two of those, and it keeps quiet about what
    // falls short of one. It lets the queue grow past the target.
    let (target, request) =
        if node.is_on_pipewire { (room_of(format), period) } else { (period + period / 8 * 2, period / 8) };
    let bytes = |frames: usize| (frames * format.channels * SAMPLE_BYTES) as u32;
    // Without pre-buffering the server reads on through an underrun, so that the delay is afterwards what it was.
    BufferAttr {
        target_length: bytes(target),
        minimum_request_length: bytes(request),
        pre_buffering: 0,
        ..BufferAttr::default()
    }
}

fn properties(node: &Node, direction: Direction) -> io::Result<Props> {
    let mut props = Props::new();
    props.set(Prop::MediaName, if direction == Direction::Input { c"Microphones" } else { c"Sources" });
    // The desktop stores a volume under this, and that of the headphones must not reach a call.
    props.set(Prop::ApplicationId, CString::new(format!("unbraid.{}", node.name))?);
    // WirePlumber 0.5 would otherwise take the default in place of a device that has just gone.
    props.set_bytes(c"node.dont-fallback", c"true".to_bytes_with_nul());
    Ok(props)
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
