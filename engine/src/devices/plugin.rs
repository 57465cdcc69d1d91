//! Runs ALSA's plugins for PulseAudio and PipeWire, on which cpal would keep cores busy at real-time priority.
//!
//! They are used only where the server cannot be reached directly: through a PCM that does more than name a device, on
//! another machine, or on a PipeWire without its PulseAudio service. Cards with packed samples are run here too.
//!
//! cpal polls without pause for as long as a plugin claims to be ready and has less than a period. PulseAudio's does so
//! while part of a packet is unread, and that of PipeWire 0.3.65 until it is asked for its descriptors again.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use alsa::{
    ValueOr,
    pcm::{Access, HwParams, PCM},
};
use cpal::ErrorKind;

use super::{Direction, Format, MAX_CALLBACK_FRAMES, catalogue::silence_alsa, packed};

/// How the plugins describe themselves.
const NAMES: [&str; 2] = ["PulseAudio PCM I/O Plugin", "PipeWire PCM I/O Plugin"];
/// The periods that an input holds, which fill only while its thread is late, and that an output keeps in hand.
const INPUT_PERIODS: usize = 8;
const OUTPUT_PERIODS: usize = 3;
/// How long the thread waits for the device before it sees whether it should end, in milliseconds.
const WAIT_MS: u32 = 100;
/// The rest after a plugin has claimed to be ready and was not.
const REST: Duration = Duration::from_millis(1);

/// A device that is open and set up.
pub(super) struct Plugin {
    pcm: PCM,
    direction: Direction,
    format: Format,
    /// One period.
    samples: Vec<f32>,
}

impl Plugin {
    /// `None` unless the device with this id is one of the plugins or has packed samples, and takes this format.
    pub fn open(id: &str, direction: Direction, format: &Format) -> Option<Self> {
        let mut pcm = open_pcm(id, direction)?;
        if packed::is_packed(&pcm) {
            drop(pcm);
            pcm = open_pcm(&packed::converted(id)?, direction)?;
        } else {
            let mut description = alsa::Output::buffer_open().ok()?;
            pcm.dump(&mut description).ok()?;
            NAMES.iter().find(|name| description.to_string().contains(*name))?;
        }
        let period = set_up(&pcm, direction, format, format.buffer_frames?).ok()?.min(MAX_CALLBACK_FRAMES);
        Some(Self { pcm, direction, format: *format, samples: vec![0.0; period * format.channels] })
    }

    /// Calls `on_data` with frames that were captured or are to be filled, and the time between them and the converter.
    /// It goes on until the result is dropped.
    pub fn start(
        mut self,
        mut on_data: impl FnMut(&mut [f32], Duration) + Send + 'static,
        mut on_error: impl FnMut(cpal::Error) + Send + 'static,
    ) -> Running {
        let stop = Arc::new(AtomicBool::new(false));
        let stopped = stop.clone();
        let thread = thread::spawn(move || {
            silence_alsa();
            let mut result = self.begin();
            while !stopped.load(Relaxed) {
                result = match result.map_err(|error| io::Error::from_raw_os_error(error.errno()).kind()) {
                    Ok(()) | Err(io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => self.transfer(&mut on_data),
                    Err(io::ErrorKind::BrokenPipe) => {
                        on_error(ErrorKind::Xrun.into());
                        self.pcm.prepare().and_then(|()| self.begin())
                    }
                    Err(_) => return on_error(ErrorKind::DeviceNotAvailable.into()),
                }
            }
        });
        Running { stop, thread: Some(thread) }
    }

    /// An output starts by itself once it is full.
    fn begin(&self) -> alsa::Result<()> {
        if self.direction == Direction::Input { self.pcm.start() } else { Ok(()) }
    }

    /// Writes a period, or reads whatever is there of one, so that nothing is left half read.
    fn transfer(&mut self, on_data: &mut impl FnMut(&mut [f32], Duration)) -> alsa::Result<()> {
        let Format { channels, rate, .. } = self.format;
        let least = if self.direction == Direction::Input { channels } else { self.samples.len() };
        let available = || self.pcm.avail_update().map(|frames| frames as usize * channels);
        if available()? < least && (!self.pcm.wait(Some(WAIT_MS))? || available()? < least) {
            thread::sleep(REST);
            return Ok(());
        }
        let delay = Duration::from_secs_f64(self.pcm.delay().unwrap_or(0).max(0) as f64 / f64::from(rate));
        let (length, io) = (available()?.min(self.samples.len()), self.pcm.io_f32()?);
        let samples = &mut self.samples[..length];
        if self.direction == Direction::Input {
            let frames = io.readi(samples)?;
            on_data(&mut samples[..frames * channels], delay);
        } else {
            samples.fill(0.0);
            on_data(samples, delay);
            io.writei(samples)?;
        }
        Ok(())
    }
}

/// `None` unless the id is ALSA's, and the device opens.
pub(super) fn open_pcm(id: &str, direction: Direction) -> Option<PCM> {
    let side = if direction == Direction::Input { alsa::Direction::Capture } else { alsa::Direction::Playback };
    PCM::new(id.strip_prefix("alsa:")?, side, true).ok()
}

/// Gives the frames in the period that the device took.
fn set_up(pcm: &PCM, direction: Direction, format: &Format, period: u32) -> alsa::Result<usize> {
    let hardware = HwParams::any(pcm)?;
    hardware.set_access(Access::RWInterleaved)?;
    hardware.set_format(alsa::pcm::Format::float())?;
    hardware.set_channels(format.channels as u32)?;
    hardware.set_rate(format.rate, ValueOr::Nearest)?;
    let period = hardware.set_period_size_near(period as _, ValueOr::Nearest)?;
    let periods = if direction == Direction::Input { INPUT_PERIODS } else { OUTPUT_PERIODS };
    let buffer = hardware.set_buffer_size_near(periods as alsa::pcm::Frames * period)?;
    pcm.hw_params(&hardware)?;
    let software = pcm.sw_params_current()?;
    software.set_avail_min(period)?;
    software.set_start_threshold(buffer / period * period)?;
    pcm.sw_params(&software)?;
    Ok(period as usize)
}

/// The device's thread. Dropping this ends it.
pub(super) struct Running {
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.stop.store(true, Relaxed);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
