//! A running stream on one device, and how it is doing.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use cpal::{
    ErrorKind,
    traits::{DeviceTrait, StreamTrait},
};
use serde::Serialize;

use super::{
    Device, DeviceError, Format,
    catalogue::{Backend, silence_alsa},
    request_realtime,
    samples::Codec,
};
#[cfg(target_os = "linux")]
use super::{plugin::Plugin, server};

/// The most frames in one call of a callback. A larger buffer of the device's is cut into pieces.
pub const MAX_CALLBACK_FRAMES: usize = 16_384;
/// How long a device may take to open.
const OPEN_TIMEOUT: Duration = Duration::from_secs(5);
/// A device that has not called for this long is gone. PulseAudio's longest healthy pause is 2 s, at the start.
const SILENCE_LIMIT: Duration = Duration::from_secs(3);
/// The same, for a device that has reported errors ever since its last call. An xrun is over far sooner.
const FAILING_LIMIT: Duration = Duration::from_millis(700);
/// The rest after an error that follows another. cpal otherwise retries a dead device a million times a second.
const ERROR_REST: Duration = Duration::from_millis(1);

/// When a callback runs.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    /// The start of the call.
    pub at: Instant,
    /// Whether the device dropped audio since the call before.
    pub after_xrun: bool,
}

/// How a stream is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Health {
    /// The frames that have passed.
    pub frames: u64,
    /// The frames in the largest callback so far.
    pub callback_frames: usize,
    /// The overruns or underruns that the device reported. A burst counts once.
    pub xruns: u64,
    /// Whether the callback has real-time priority.
    pub realtime: bool,
    /// The time between the callback and the converter, as the device last reported it, in milliseconds.
    pub delay_ms: f64,
    /// Whether the device has gone away, or has stopped calling.
    pub gone: bool,
}

/// A running stream. Dropping it closes the device and drops the callback.
pub struct DeviceStream {
    _stream: Box<dyn Send>,
    counters: Arc<Counters>,
}

/// Written by the device's threads and read by any other. Each value stands alone, so no ordering is needed.
struct Counters {
    opened: Instant,
    /// When the last callback began, in microseconds after `opened`.
    called_us: AtomicU64,
    delay_us: AtomicU64,
    frames: AtomicU64,
    callback_frames: AtomicU64,
    xruns: AtomicU64,
    realtime: AtomicBool,
    /// Set by an error and cleared by the next callback.
    failing: AtomicBool,
    /// The same, for an xrun alone.
    dropped: AtomicBool,
    gone: AtomicBool,
}

impl Device {
    /// Starts calling `callback` with interleaved frames from the device, in any size.
    ///
    /// The device's thread asks for real-time priority once, before the first call.
    pub fn open_input(
        &self,
        format: &Format,
        mut callback: impl FnMut(&[f32], Moment) + Send + 'static,
    ) -> Result<DeviceStream, DeviceError> {
        self.open(format, |config, mut call, on_error| {
            let inner = match self.driver(format)? {
                Driver::Cpal(inner) => inner,
                #[cfg(target_os = "linux")]
                Driver::Own(thread) => {
                    return thread.start(call, on_error, move |samples, moment| callback(samples, moment));
                }
            };
            let on_data = move |data: &cpal::Data, info: &cpal::InputCallbackInfo| {
                let time = info.timestamp();
                let moment = call.begin(data.len(), time.callback.duration_since(time.capture));
                for start in (0..data.len()).step_by(call.floats.len()) {
                    let length = call.floats.len().min(data.len() - start);
                    (call.codec.read)(data, start, &mut call.floats[..length]);
                    callback(&call.floats[..length], Moment { after_xrun: moment.after_xrun && start == 0, ..moment });
                }
            };
            started(inner.build_input_stream_raw(
                config,
                format.sample_format,
                on_data,
                on_error,
                Some(OPEN_TIMEOUT),
            )?)
        })
    }

    /// Starts calling `callback` to fill interleaved frames for the device, in any size. They start as silence.
    ///
    /// The device's thread asks for real-time priority once, before the first call.
    pub fn open_output(
        &self,
        format: &Format,
        mut callback: impl FnMut(&mut [f32], Moment) + Send + 'static,
    ) -> Result<DeviceStream, DeviceError> {
        self.open(format, |config, mut call, on_error| {
            let inner = match self.driver(format)? {
                Driver::Cpal(inner) => inner,
                #[cfg(target_os = "linux")]
                Driver::Own(thread) => return thread.start(call, on_error, callback),
            };
            let on_data = move |data: &mut cpal::Data, info: &cpal::OutputCallbackInfo| {
                let time = info.timestamp();
                let moment = call.begin(data.len(), time.playback.duration_since(time.callback));
                for start in (0..data.len()).step_by(call.floats.len()) {
                    let length = call.floats.len().min(data.len() - start);
                    let floats = &mut call.floats[..length];
                    floats.fill(0.0);
                    callback(floats, Moment { after_xrun: moment.after_xrun && start == 0, ..moment });
                    (call.codec.write)(floats, data, start);
                }
            };
            started(inner.build_output_stream_raw(
                config,
                format.sample_format,
                on_data,
                on_error,
                Some(OPEN_TIMEOUT),
            )?)
        })
    }

    fn driver(
        &self,
        #[cfg_attr(not(target_os = "linux"), expect(unused))] format: &Format,
    ) -> Result<Driver<'_>, cpal::Error> {
        match &self.backend {
            #[cfg(target_os = "linux")]
            Backend::Server(node) => {
                Ok(Driver::Own(OwnThread::Server(server::Stream::open(node, self.direction, format).map_err(refusal)?)))
            }
            #[cfg(not(target_os = "linux"))]
            Backend::Server(_) => Err(ErrorKind::DeviceNotAvailable.into()),
            Backend::Cpal(inner) => {
                #[cfg(target_os = "linux")]
                if let Some(plugin) = Plugin::open(self.id(), self.direction, format) {
                    return Ok(Driver::Own(OwnThread::Plugin(plugin)));
                }
                Ok(Driver::Cpal(inner))
            }
        }
    }

    fn open(
        &self,
        format: &Format,
        build: impl FnOnce(
            cpal::StreamConfig,
            Call,
            Box<dyn FnMut(cpal::Error) + Send>,
        ) -> Result<Box<dyn Send>, cpal::Error>,
    ) -> Result<DeviceStream, DeviceError> {
        silence_alsa();
        let failure = |error| DeviceError::from_cpal(self.id(), &error);
        let config = cpal::StreamConfig {
            channels: format.channels.try_into().map_err(|_| failure(ErrorKind::UnsupportedConfig.into()))?,
            sample_rate: format.rate,
            // JACK takes only its server's size, which may have changed since the format was chosen.
            buffer_size: match format.buffer_frames {
                Some(frames) if !self.is_jack() => cpal::BufferSize::Fixed(frames),
                _ => cpal::BufferSize::Default,
            },
        };
        let counters = Arc::new(Counters::new());
        let call = Call {
            counters: counters.clone(),
            codec: Codec::of(format.sample_format).ok_or_else(|| failure(ErrorKind::UnsupportedConfig.into()))?,
            floats: vec![0.0; MAX_CALLBACK_FRAMES * format.channels],
            channels: format.channels,
            xruns_drop_audio: !self.is_jack(),
            started: false,
        };
        let (errors, rests) = (counters.clone(), !self.is_jack());
        let stream = build(config, call, Box::new(move |error| errors.note(&error, rests))).map_err(failure)?;
        Ok(DeviceStream { _stream: stream, counters })
    }
}

/// Who runs a device's callback.
enum Driver<'a> {
    Cpal(&'a cpal::Device),
    #[cfg(target_os = "linux")]
    Own(OwnThread),
}

/// A device that is open, and that a thread of this crate's is to serve.
#[cfg(target_os = "linux")]
enum OwnThread {
    Server(server::Stream),
    Plugin(Plugin),
}

#[cfg(target_os = "linux")]
impl OwnThread {
    fn start(
        self,
        mut call: Call,
        on_error: Box<dyn FnMut(cpal::Error) + Send>,
        mut callback: impl FnMut(&mut [f32], Moment) + Send + 'static,
    ) -> Result<Box<dyn Send>, cpal::Error> {
        let on_data = move |samples: &mut [f32], delay| {
            let moment = call.begin(samples.len(), delay);
            callback(samples, moment);
        };
        Ok(match self {
            Self::Server(stream) => Box::new(stream.start(on_data, on_error).map_err(refusal)?),
            Self::Plugin(plugin) => Box::new(plugin.start(on_data, on_error)),
        })
    }
}

#[cfg(target_os = "linux")]
fn refusal(error: std::io::Error) -> cpal::Error {
    cpal::Error::with_message(ErrorKind::DeviceNotAvailable, error.to_string())
}

fn started(stream: cpal::Stream) -> Result<Box<dyn Send>, cpal::Error> {
    stream.play()?;
    Ok(Box::new(stream))
}

impl DeviceStream {
    /// How the stream is doing now. Poll this, and drop a stream that is [`Health::gone`].
    pub fn health(&self) -> Health {
        let counters = &self.counters;
        let quiet = counters.opened.elapsed().saturating_sub(Duration::from_micros(counters.called_us.load(Relaxed)));
        let frames = counters.frames.load(Relaxed);
        let limit = if frames > 0 && counters.failing.load(Relaxed) { FAILING_LIMIT } else { SILENCE_LIMIT };
        Health {
            frames,
            callback_frames: counters.callback_frames.load(Relaxed) as usize,
            xruns: counters.xruns.load(Relaxed),
            realtime: counters.realtime.load(Relaxed),
            delay_ms: counters.delay_us.load(Relaxed) as f64 / 1000.0,
            gone: counters.gone.load(Relaxed) || quiet > limit,
        }
    }
}

impl Counters {
    fn new() -> Self {
        Self {
            opened: Instant::now(),
            called_us: 0.into(),
            delay_us: 0.into(),
            frames: 0.into(),
            callback_frames: 0.into(),
            xruns: 0.into(),
            realtime: false.into(),
            failing: false.into(),
            dropped: false.into(),
            gone: false.into(),
        }
    }

    fn note(&self, error: &cpal::Error, rests: bool) {
        match error.kind() {
            ErrorKind::DeviceChanged | ErrorKind::RealtimeDenied => {}
            ErrorKind::DeviceNotAvailable | ErrorKind::StreamInvalidated => self.gone.store(true, Relaxed),
            kind => {
                if kind == ErrorKind::Xrun && !self.dropped.swap(true, Relaxed) {
                    self.xruns.fetch_add(1, Relaxed);
                }
                if self.failing.swap(true, Relaxed) && rests {
                    thread::sleep(ERROR_REST);
                }
            }
        }
    }
}

/// What a device's thread owns, beside the callback.
struct Call {
    counters: Arc<Counters>,
    codec: Codec,
    floats: Vec<f32>,
    channels: usize,
    /// False for JACK, whose xruns are the whole graph's and come by another thread: they mark no place in the audio.
    xruns_drop_audio: bool,
    started: bool,
}

impl Call {
    fn begin(&mut self, samples: usize, delay: Duration) -> Moment {
        let counters = &self.counters;
        if !std::mem::replace(&mut self.started, true) {
            counters.realtime.store(request_realtime(), Relaxed);
        }
        let (at, frames) = (Instant::now(), (samples / self.channels) as u64);
        counters.called_us.store((at - counters.opened).as_micros() as u64, Relaxed);
        counters.delay_us.store(delay.as_micros() as u64, Relaxed);
        counters.frames.fetch_add(frames, Relaxed);
        counters.callback_frames.fetch_max(frames, Relaxed);
        counters.failing.store(false, Relaxed);
        Moment { at, after_xrun: counters.dropped.swap(false, Relaxed) && self.xruns_drop_audio }
    }
}
