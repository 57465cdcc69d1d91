//! An output of a link, and its callback.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use super::{
    Port,
    side::{Loan, Side},
};
use crate::{
    config::Config,
    devices::{
        Delay, DeviceError, Format, Moment,
        arrivals::Arrivals,
        pacer::Schedule,
        playback::{Feed, Gauges, Path, Playback},
        stream::Callback,
    },
    pipeline::Output,
};

/// The most that a sound server's cushion has in reserve, in seconds: a few of the scheduler's time slices.
const MAX_RESERVE_S: f64 = 0.016;

pub(super) struct Outlet {
    pub side: Side<Output>,
    /// The samples in a frame of the pipeline's end.
    tracks: usize,
    /// Whether it feeds virtual microphones, which have the sound as soon as the server has read it.
    is_virtual: bool,
    gauges: Arc<Gauges>,
}

impl Outlet {
    pub fn new(port: Port, output: Output) -> Self {
        let tracks = output.channels();
        Self {
            tracks,
            is_virtual: tracks > output.config().sources,
            side: Side::new(port, output),
            gauges: Arc::default(),
        }
    }

    pub fn open(&mut self, config: &Config, input: &Port, arrivals: &Arc<Arrivals>) -> Result<(), DeviceError> {
        let Port { device, format } = &self.side.port;
        let period_s = f64::from(format.buffer_frames.unwrap_or(0)) / f64::from(format.rate);
        let reserve = |periods: f64| (periods * period_s).min(MAX_RESERVE_S) * f64::from(config.rate);
        let path = Path {
            rates: [config.rate, format.rate],
            widths: [self.tracks, format.used_channels],
            delay_frames: config.delay_frames(),
            lockstep: device.is_in_lockstep_with(&input.device),
            schedule: device
                .node()
                .map_or(Schedule::OnDemand, |node| Schedule::Ahead(reserve(node.tuning.reserve_periods))),
        };
        let playback = Playback::new(path, arrivals.clone());
        self.gauges = playback.gauges.clone();
        let stream = device.play(format, Player { loan: self.side.lend(), playback, format: *format })?;
        self.side.run(stream);
        Ok(())
    }

    /// `before`, which is up to the engine's end, and this output's own parts.
    pub fn delay(&self, before: Delay) -> Delay {
        let (cushion_ms, resampler_ms) = (read(&self.gauges.cushion_ms), read(&self.gauges.resampler_ms));
        let output_ms = if self.is_virtual { 0.0 } else { self.side.delay_ms() };
        let total_ms = before.total_ms + cushion_ms + resampler_ms + output_ms;
        Delay { total_ms, cushion_ms, resampler_ms, output_ms, ..before }
    }

    pub fn drift_ppm(&self) -> Option<f64> {
        self.gauges.resampling.load(Relaxed).then(|| read(&self.gauges.drift_ppm))
    }
}

fn read(gauge: &AtomicU32) -> f64 {
    f32::from_bits(gauge.load(Relaxed)).into()
}

struct Player {
    loan: Loan<Output>,
    playback: Playback,
    format: Format,
}

impl Callback for Player {
    const WORKS_AHEAD: bool = true;

    fn call(&mut self, samples: &mut [f32], moment: Moment, lead: f64) {
        let Some(output) = &mut self.loan.end else { return };
        let Format { channels, used_channels: used, rate, .. } = self.format;
        let frames = samples.len() / channels;
        output.timed(Duration::from_secs_f64(frames as f64 / f64::from(rate)), |output| {
            self.playback.fill(output, &mut samples[..frames * used], moment, lead);
            // Sound servers pass on any size, so a loop from the output to the input would grow without end.
            samples[..frames * used].iter_mut().for_each(|sample| *sample = sample.clamp(-1.0, 1.0));
            widen(samples, used, channels);
        });
    }

    fn is_ready(&self, frames: usize, lead: f64) -> bool {
        self.playback.is_ready(self.loan.end.as_ref().map_or(0, Output::available), frames, lead)
    }
}

/// Spreads frames of `used` channels, which lie at the start of `samples`, over frames of all `channels`.
fn widen(samples: &mut [f32], used: usize, channels: usize) {
    if used < channels {
        for frame in (0..samples.len() / channels).rev() {
            samples.copy_within(frame * used..(frame + 1) * used, frame * channels);
            samples[frame * channels + used..(frame + 1) * channels].fill(0.0);
        }
    }
}

impl Feed for Output {
    fn available(&self) -> usize {
        Output::available(self)
    }
    fn pull(&mut self, interleaved: &mut [f32]) {
        Output::pull(self, interleaved);
    }
    fn skip(&mut self, frames: usize) {
        Output::skip(self, frames);
    }
    fn count_lost(&mut self, frames: usize) {
        Output::count_lost(self, frames);
    }
}
