//! The output callback: takes sources on the input's clock, and gives a device's channels on its own.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
};

use rubato::{
    Adjustable, Async, FixedAsync, Resampler, Resizable, SincInterpolationParameters, SincInterpolationType,
    WindowFunction, audioadapter_buffers::direct::InterleavedSlice,
};

use super::{
    Moment,
    arrivals::{Arrival, Arrivals},
    pacer::{Clocks, Demand, MAX_CORRECTION, Pacer, Schedule},
};

/// The output frames made at a time, which sizes the buffers.
const PIECE_FRAMES: usize = 512;
/// The resampler's length, in frames at the lower rate. It is flat to about 90% of the band.
const SINC_FRAMES: usize = 128;
/// The fade back in after a break, in milliseconds: long enough not to click.
const FADE_IN_MS: f32 = 10.0;
/// The time constant with which the last sample before a break dies away, in milliseconds.
const DECAY_MS: f32 = 1.5;

/// Separated frames at the input's rate: the pipeline's output end.
pub(super) trait Feed {
    fn available(&self) -> usize;
    fn pull(&mut self, interleaved: &mut [f32]);
    fn skip(&mut self, frames: usize);
    fn count_lost(&mut self, frames: usize);
}

/// What playback shows to other threads. The numbers are the bits of an `f32`.
#[derive(Default)]
pub(super) struct Gauges {
    pub cushion_ms: AtomicU32,
    pub resampler_ms: AtomicU32,
    pub drift_ppm: AtomicU32,
    pub resampling: AtomicBool,
}

/// What playback takes and gives.
#[derive(Clone, Copy)]
pub(super) struct Path {
    /// The feed's rate, and the output's.
    pub rates: [u32; 2],
    /// The samples in a frame of the feed, and of the output.
    pub widths: [usize; 2],
    /// The frames that a gap in the input takes to reach the feed.
    pub delay_frames: usize,
    pub lockstep: bool,
    pub schedule: Schedule,
}

pub(super) struct Playback {
    pub gauges: Arc<Gauges>,
    arrivals: Arc<Arrivals>,
    pacer: Pacer,
    resampler: Async<f32>,
    resampling: bool,
    sources: usize,
    channels: usize,
    input_rate: f64,
    /// Input frames per output frame, by the devices' stated rates.
    step: f64,
    look_ahead: usize,
    /// The last frames played without the resampler, from which it starts without a seam.
    history: Vec<f32>,
    pulled: Vec<f32>,
    resampled: Vec<f32>,
    /// Rises to one after a break. It starts below zero, so that the break leaves the filter unheard.
    gain: f32,
    gain_after_break: f32,
    gain_step: f32,
    last_frame: Vec<f32>,
    /// What is left of the last frame before a break.
    tail: Vec<f32>,
    decay: f32,
}

impl Playback {
    pub fn new(path: Path, arrivals: Arc<Arrivals>) -> Self {
        let Path { rates: [input_rate, rate], widths: [sources, channels], delay_frames, lockstep, schedule } = path;
        let step = f64::from(input_rate) / f64::from(rate);
        let clocks = match (rate == input_rate, lockstep) {
            (true, true) => Clocks::Lockstep,
            (true, false) => Clocks::Alike,
            (false, _) => Clocks::Different,
        };
        let length = SINC_FRAMES * (step.round() as usize).max(1);
        let sinc = SincInterpolationParameters {
            interpolation: SincInterpolationType::Linear,
            oversampling_factor: 256,
            ..SincInterpolationParameters::new(length, WindowFunction::Blackman2)
        };
        let resampler =
            Async::new_sinc(1.0 / step, 1.0 + 2.0 * MAX_CORRECTION, &sinc, PIECE_FRAMES, sources, FixedAsync::Output)
                .expect("both rates are positive");
        let frames_per_ms = rate as f32 / 1000.0;
        let gain_step = 1.0 / (FADE_IN_MS * frames_per_ms);
        let gain_after_break = -gain_step * ((delay_frames + length) as f64 / step) as f32;
        Self {
            gauges: Arc::default(),
            arrivals,
            pacer: Pacer::new(clocks, schedule, input_rate, if clocks == Clocks::Alike { length / 2 } else { 0 }),
            resampling: clocks == Clocks::Different,
            sources,
            channels,
            input_rate: input_rate.into(),
            step,
            look_ahead: length / 2,
            history: vec![0.0; SINC_FRAMES * sources],
            pulled: vec![0.0; resampler.input_frames_max().max(PIECE_FRAMES) * sources],
            resampled: vec![0.0; PIECE_FRAMES * sources],
            resampler,
            gain: gain_after_break,
            gain_after_break,
            gain_step,
            last_frame: vec![0.0; channels],
            tail: vec![0.0; channels],
            decay: (-1.0 / (DECAY_MS * frames_per_ms)).exp(),
        }
    }

    /// The frames that could be filled now from so many `available` ones. `None` in a break.
    pub fn frames_ready(&self, available: usize) -> Option<usize> {
        let frames = (available.saturating_sub(self.overhead()) as f64 / self.step / self.speed()) as usize;
        self.pacer.is_playing().then_some(frames)
    }

    /// The frames that are pulled before they are due.
    pub fn read_ahead(&self) -> usize {
        self.pacer.drift().map_or(0, |_| self.look_ahead)
    }

    /// Whether to fill `frames` now from so many `available` ones, `lead` seconds before their time.
    pub fn is_ready(&self, available: usize, frames: usize, lead: f64) -> bool {
        self.frames_ready(available).map_or(lead * self.input_rate < self.pacer.silent_lead(), |ready| ready >= frames)
    }

    /// Fills one callback's frames, `lead` seconds before their time.
    pub fn fill(&mut self, feed: &mut impl Feed, output: &mut [f32], moment: Moment, lead: f64) {
        let (engaging, speed) = (self.is_engaging(), self.speed());
        let span = (output.len() / self.channels) as f64 * self.step * speed;
        let (need, lead) = (span.ceil() as usize + self.overhead(), lead * self.input_rate);
        let arrival = self.arrivals.read(moment.at);
        let demand = Demand { available: feed.available(), span, need, lead, after_xrun: moment.after_xrun };
        let plan = self.pacer.plan(Arrival { now: arrival.now + lead, ..arrival }, demand);
        if plan.skip > 0 {
            feed.skip(plan.skip);
        }
        feed.count_lost(plan.lost);
        if plan.play {
            if engaging {
                self.start_resampling(feed);
            }
            // The pacer keeps its correction within the resampler's range.
            let _ = self.resampler.set_resample_ratio_relative(1.0 / speed, false);
            for piece in output.chunks_mut(PIECE_FRAMES * self.channels) {
                self.play(feed, piece);
            }
        } else {
            output.fill(0.0);
            self.tail.copy_from_slice(&self.last_frame);
            self.gain = self.gain_after_break;
        }
        self.smooth_breaks(output, plan.play);
        self.show();
    }

    fn is_engaging(&self) -> bool {
        !self.resampling && self.pacer.drift().is_some()
    }

    fn speed(&self) -> f64 {
        1.0 + self.pacer.correction()
    }

    /// The frames that a callback may pull beyond its span. The resampler's place between two frames can cost it one,
    /// and its start another.
    fn overhead(&self) -> usize {
        if self.is_engaging() { 2 + self.look_ahead } else { 2 * usize::from(self.resampling) }
    }

    /// Runs the resampler over what was just played and its look-ahead, so that its next frame is the one now due.
    fn start_resampling(&mut self, feed: &mut impl Feed) {
        let _ = self.resampler.set_chunk_size(SINC_FRAMES + self.look_ahead - 1);
        let (known, wanted) = (self.history.len(), self.resampler.input_frames_next() * self.sources);
        self.pulled[..known].copy_from_slice(&self.history);
        feed.pull(&mut self.pulled[known..wanted]);
        self.pacer.consume((wanted - known) / self.sources);
        self.resample();
        self.resampling = true;
    }

    fn play(&mut self, feed: &mut impl Feed, output: &mut [f32]) {
        let frames = output.len() / self.channels;
        let _ = self.resampler.set_chunk_size(frames);
        let wanted = if self.resampling { self.resampler.input_frames_next() } else { frames };
        let pulled = &mut self.pulled[..wanted * self.sources];
        feed.pull(pulled);
        self.pacer.consume(wanted);
        let tracks = if self.resampling {
            self.resample();
            &self.resampled
        } else {
            let (new, kept) = (pulled.len().min(self.history.len()), self.history.len().saturating_sub(pulled.len()));
            self.history.copy_within(new.., 0);
            self.history[kept..].copy_from_slice(&pulled[pulled.len() - new..]);
            &self.pulled
        };
        for (sources, channels) in tracks.chunks_exact(self.sources).zip(output.chunks_exact_mut(self.channels)) {
            fold(sources, channels);
        }
    }

    fn resample(&mut self) {
        let (input_frames, output_frames) = (self.resampler.input_frames_next(), self.resampler.output_frames_next());
        if let Ok(input) = InterleavedSlice::new(&self.pulled, self.sources, input_frames)
            && let Ok(mut output) = InterleavedSlice::new_mut(&mut self.resampled, self.sources, output_frames)
        {
            // Both buffers were sized for the largest piece.
            let _ = self.resampler.process_into_buffer(&input, &mut output, None);
        }
    }

    /// Lets the last frame before a break die away, and fades the sound in after it.
    fn smooth_breaks(&mut self, output: &mut [f32], playing: bool) {
        if self.gain < 1.0 {
            for frame in output.chunks_exact_mut(self.channels) {
                if playing {
                    self.gain = (self.gain + self.gain_step).min(1.0);
                }
                for (sample, tail) in frame.iter_mut().zip(&mut self.tail) {
                    *tail = if tail.abs() > f32::EPSILON { *tail * self.decay } else { 0.0 };
                    *sample = *sample * self.gain.max(0.0) + *tail;
                }
            }
        }
        if let Some(frame) = output.chunks_exact(self.channels).next_back() {
            self.last_frame.copy_from_slice(frame);
        }
    }

    fn show(&self) {
        let set = |gauge: &AtomicU32, value: f64| gauge.store((value as f32).to_bits(), Relaxed);
        let ms = 1000.0 / self.input_rate;
        set(&self.gauges.cushion_ms, self.pacer.cushion() * ms);
        set(&self.gauges.resampler_ms, if self.resampling { self.look_ahead as f64 * ms } else { 0.0 });
        set(&self.gauges.drift_ppm, self.pacer.drift().unwrap_or(0.0) * 1e6);
        self.gauges.resampling.store(self.resampling, Relaxed);
    }
}

/// Puts each source on its own channel. Sources past the last channel go round again and are averaged in, and a lone
/// source goes to both ears.
fn fold(sources: &[f32], channels: &mut [f32]) {
    let count = channels.len();
    for (channel, sample) in channels.iter_mut().enumerate() {
        let first = if sources.len() == 1 && channel == 1 { 0 } else { channel };
        let shared = sources.iter().skip(first).step_by(count);
        *sample = shared.clone().sum::<f32>() / shared.len().max(1) as f32;
    }
}

#[cfg(test)]
mod tests;
