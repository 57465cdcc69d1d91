//! Starts a callback on one device: through cpal, or on a thread of this crate's.

use std::{sync::Arc, time::Duration};

use cpal::{
    ErrorKind,
    traits::{DeviceTrait, StreamTrait},
};

use super::{
    Device, DeviceError, Format, Health, Moment,
    catalogue::{Backend, silence_alsa},
    health::{Call, Counters},
    samples::Codec,
};
#[cfg(target_os = "linux")]
use super::{plugin::Plugin, server};

/// The most frames in one call of a callback. A larger buffer of the device's is cut into pieces.
pub const MAX_CALLBACK_FRAMES: usize = 16_384;
/// How long a device may take to open.
const OPEN_TIMEOUT: Duration = Duration::from_secs(5);

/// What a device's thread calls.
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only a sound server is served ahead"))]
pub(super) trait Callback: Send + 'static {
    /// Whether it gives frames to a sound server as soon as it has them, and so keeps its cushion in the server's queue.
    /// There it covers every kind of lateness, the server's and this thread's included.
    const WORKS_AHEAD: bool = false;

    /// Takes or fills frames. `lead` is how many seconds ahead of the device's need they are, or below 0 how late.
    fn call(&mut self, samples: &mut [f32], moment: Moment, lead: f64);

    /// Whether it would fill so many frames now, which the device does not need yet.
    fn is_ready(&self, _frames: usize, _lead: f64) -> bool {
        false
    }
}

impl<F: FnMut(&mut [f32], Moment) + Send + 'static> Callback for F {
    fn call(&mut self, samples: &mut [f32], moment: Moment, _: f64) {
        self(samples, moment);
    }
}

/// A running stream. Dropping it closes the device and drops the callback.
pub struct DeviceStream {
    _stream: Box<dyn Send>,
    counters: Arc<Counters>,
}

impl Device {
    /// Starts calling `callback` with interleaved frames from the device, in any size.
    ///
    /// Real-time priority is asked for once, at the first call.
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
                    return thread.start(call, on_error, move |samples: &mut [f32], moment| callback(samples, moment));
                }
            };
            let (codec, mut buffer) = conversion(format)?;
            let on_data = move |data: &cpal::Data, info: &cpal::InputCallbackInfo| {
                let time = info.timestamp();
                let moment = call.begin(data.len(), time.callback.duration_since(time.capture));
                for start in (0..data.len()).step_by(buffer.len()) {
                    let length = buffer.len().min(data.len() - start);
                    (codec.read)(data, start, &mut buffer[..length]);
                    callback(&buffer[..length], Moment { after_xrun: moment.after_xrun && start == 0, ..moment });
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
    /// Real-time priority is asked for once, at the first call.
    pub fn open_output(
        &self,
        format: &Format,
        callback: impl FnMut(&mut [f32], Moment) + Send + 'static,
    ) -> Result<DeviceStream, DeviceError> {
        self.play(format, callback)
    }

    pub(super) fn play(&self, format: &Format, mut callback: impl Callback) -> Result<DeviceStream, DeviceError> {
        self.open(format, |config, mut call, on_error| {
            let inner = match self.driver(format)? {
                Driver::Cpal(inner) => inner,
                #[cfg(target_os = "linux")]
                Driver::Own(thread) => return thread.start(call, on_error, callback),
            };
            let (codec, mut buffer) = conversion(format)?;
            let on_data = move |data: &mut cpal::Data, info: &cpal::OutputCallbackInfo| {
                let time = info.timestamp();
                let moment = call.begin(data.len(), time.playback.duration_since(time.callback));
                for start in (0..data.len()).step_by(buffer.len()) {
                    let length = buffer.len().min(data.len() - start);
                    let floats = &mut buffer[..length];
                    floats.fill(0.0);
                    callback.call(floats, Moment { after_xrun: moment.after_xrun && start == 0, ..moment }, 0.0);
                    (codec.write)(floats, data, start);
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
            Backend::Server(node) => Ok(Driver::Own(OwnThread::Server(
                server::Stream::open(node, self.direction, format).map_err(refusal)?.into(),
            ))),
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
            // JACK takes only its server's size, which may have changed since the format was chosen. WASAPI calls once
            // in its own period whatever is asked, and would take the size for that of its whole ring.
            buffer_size: match format.buffer_frames {
                Some(frames) if !self.is_jack() && !self.id().starts_with("wasapi:") => cpal::BufferSize::Fixed(frames),
                _ => cpal::BufferSize::Default,
            },
        };
        let counters = Arc::new(Counters::new());
        let call = Call::new(counters.clone(), format.channels, !self.is_jack());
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
    Server(Box<server::Stream>),
    Plugin(Plugin),
}

#[cfg(target_os = "linux")]
impl OwnThread {
    fn start(
        self,
        mut call: Call,
        on_error: Box<dyn FnMut(cpal::Error) + Send>,
        mut callback: impl Callback,
    ) -> Result<Box<dyn Send>, cpal::Error> {
        Ok(match self {
            Self::Server(stream) => Box::new(stream.start(call, callback, on_error).map_err(refusal)?),
            Self::Plugin(plugin) => {
                let on_data = move |samples: &mut [f32], delay| {
                    let moment = call.begin(samples.len(), delay);
                    callback.call(samples, moment, 0.0);
                };
                Box::new(plugin.start(on_data, on_error))
            }
        })
    }
}

#[cfg(target_os = "linux")]
fn refusal(error: std::io::Error) -> cpal::Error {
    cpal::Error::with_message(ErrorKind::DeviceNotAvailable, error.to_string())
}

/// How cpal's samples become floats and back, and room for a callback's.
fn conversion(format: &Format) -> Result<(Codec, Vec<f32>), cpal::Error> {
    let codec = Codec::of(format.sample_format).ok_or(ErrorKind::UnsupportedConfig)?;
    Ok((codec, vec![0.0; MAX_CALLBACK_FRAMES * format.channels]))
}

fn started(stream: cpal::Stream) -> Result<Box<dyn Send>, cpal::Error> {
    stream.play()?;
    Ok(Box::new(stream))
}

impl DeviceStream {
    /// How the stream is doing now. Poll this, and drop a stream that is [`Health::gone`].
    pub fn health(&self) -> Health {
        self.counters.health()
    }
}
