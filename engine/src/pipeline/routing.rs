//! Solo, mute and bypass, which touch only what is played.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::delay::DelayLine;
use crate::config::{CHANNELS, Config};

const MAX_SOURCES: usize = *CHANNELS.end();
/// The time in which a switch takes effect, in milliseconds: at once to the ear, but with no click.
const RAMP_MS: f32 = 20.0;

/// What the listener has asked for.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Routing {
    pub solo: Option<usize>,
    pub muted: [bool; MAX_SOURCES],
    pub bypass: bool,
}

/// A [`Routing`] that callbacks can read: a bit for each mute, one for the bypass, and above them the solo, from 1.
#[derive(Default)]
pub(super) struct SharedRouting(AtomicU32);

impl SharedRouting {
    pub fn get(&self) -> Routing {
        Self::unpack(self.0.load(Relaxed))
    }

    pub fn change(&self, change: impl Fn(&mut Routing)) {
        let _ = self.0.fetch_update(Relaxed, Relaxed, |bits| {
            let mut routing = Self::unpack(bits);
            change(&mut routing);
            let flags = routing.muted.into_iter().chain([routing.bypass]).rev();
            Some(flags.fold(routing.solo.map_or(0, |solo| solo as u32 + 1), |bits, flag| bits << 1 | u32::from(flag)))
        });
    }

    fn unpack(bits: u32) -> Routing {
        let (flag, solo) = (|place| bits >> place & 1 == 1, (bits >> (MAX_SOURCES + 1)) as usize);
        Routing { solo: solo.checked_sub(1), muted: std::array::from_fn(flag), bypass: flag(MAX_SOURCES) }
    }
}

/// Who an output is for.
#[derive(Clone, Copy)]
pub(super) enum Mix {
    /// A channel for each source. A solo is on all of them.
    Listener,
    /// A channel for each source, whatever the solo, and a last one for the solo or the sum. It is never bypassed.
    Call,
}

impl Mix {
    /// The gains with which a separated track, and the microphone of the same number, reach an output.
    fn gains(self, routing: &Routing, sources: usize, output: usize, track: usize) -> [f32; 2] {
        let (chosen, bypass) = match self {
            Self::Listener => (routing.solo.unwrap_or(output), routing.bypass),
            Self::Call if output < sources => (output, false),
            Self::Call => (routing.solo.unwrap_or(track), false),
        };
        let heard = chosen == track && !routing.muted[track];
        [f32::from(heard && !bypass), f32::from(heard && bypass)]
    }
}

/// Applies a [`Routing`], gliding from the last.
pub(super) struct Router {
    mix: Mix,
    channels: usize,
    sources: usize,
    step: f32,
    /// Keeps the microphones in step with the sources, so that bypass does not jump in time.
    delay: DelayLine,
    /// By output and then track.
    gains: Vec<[f32; 2]>,
    /// Until then there is nothing to glide from, so a run that starts muted is never heard.
    has_played: bool,
}

impl Router {
    pub fn new(config: &Config, mix: Mix) -> Self {
        let &Config { channels, sources, .. } = config;
        Self {
            mix,
            channels,
            sources,
            step: 1000.0 / (RAMP_MS * config.rate as f32),
            delay: DelayLine::new(config.delay_frames() * channels),
            gains: vec![[0.0; 2]; (sources + usize::from(matches!(mix, Mix::Call))) * sources],
            has_played: false,
        }
    }

    pub fn outputs(&self) -> usize {
        self.gains.len() / self.sources
    }

    /// Fills `played` from `separated`. `raw` holds the finite frames that they came from, and is overwritten.
    pub fn process(&mut self, routing: &Routing, raw: &mut [f32], separated: &[f32], played: &mut [f32]) {
        self.delay.process(raw);
        let step = if std::mem::replace(&mut self.has_played, true) { self.step } else { 1.0 };
        let (sources, outputs) = (self.sources, self.outputs());
        played.fill(0.0);
        for (index, gains) in self.gains.iter_mut().enumerate() {
            let (output, track) = (index / sources, index % sources);
            let wanted = self.mix.gains(routing, sources, output, track);
            if *gains == wanted && wanted == [0.0; 2] {
                continue;
            }
            let frames = raw.chunks_exact(self.channels).zip(separated.chunks_exact(sources));
            for (played, (microphones, tracks)) in played.chunks_exact_mut(outputs).zip(frames) {
                if *gains != wanted {
                    *gains = [0, 1].map(|i| wanted[i].max(gains[i] - step).min(gains[i] + step));
                }
                played[output] += gains[0] * tracks[track] + gains[1] * microphones.get(track).unwrap_or(&0.0);
            }
        }
    }
}
