//! Solo, mute and bypass, which touch only what is played.

use super::delay::DelayLine;
use crate::{CHANNELS, Config};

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

impl Routing {
    /// The gains with which a separated track, and the microphone of the same number, reach an output.
    fn gains(&self, output: usize, track: usize) -> [f32; 2] {
        let heard = self.solo.unwrap_or(output) == track && !self.muted[track];
        [f32::from(heard && !self.bypass), f32::from(heard && self.bypass)]
    }
}

/// Applies a [`Routing`], gliding from the last.
pub(super) struct Router {
    channels: usize,
    sources: usize,
    step: f32,
    /// Keeps the microphones in step with the sources, so that bypass does not jump in time.
    delay: DelayLine,
    /// By output and then track.
    gains: Vec<[f32; 2]>,
    is_straight_through: bool,
    /// Until then there is nothing to glide from, so a run that starts muted is never heard.
    has_played: bool,
}

impl Router {
    pub fn new(config: &Config) -> Self {
        let &Config { channels, sources, .. } = config;
        Self {
            channels,
            sources,
            step: 1000.0 / (RAMP_MS * config.rate as f32),
            delay: DelayLine::new(config.delay_frames() * channels),
            gains: (0..sources * sources).map(|i| Routing::default().gains(i / sources, i % sources)).collect(),
            is_straight_through: true,
            has_played: false,
        }
    }

    /// Turns `separated` into what is played. `raw` holds the finite frames that it came from, and is overwritten.
    pub fn process(&mut self, routing: &Routing, raw: &mut [f32], separated: &mut [f32]) {
        self.delay.process(raw);
        let step = if std::mem::replace(&mut self.has_played, true) { self.step } else { 1.0 };
        let is_default = *routing == Routing::default();
        if is_default && self.is_straight_through {
            return;
        }
        let mut tracks = [0.0; MAX_SOURCES];
        for (microphones, frame) in raw.chunks_exact(self.channels).zip(separated.chunks_exact_mut(self.sources)) {
            tracks[..self.sources].copy_from_slice(frame);
            self.is_straight_through = is_default;
            for (output, (sample, row)) in frame.iter_mut().zip(self.gains.chunks_exact_mut(self.sources)).enumerate() {
                *sample = 0.0;
                for (track, gains) in row.iter_mut().enumerate() {
                    let wanted = routing.gains(output, track);
                    if *gains != wanted {
                        *gains = [0, 1].map(|i| wanted[i].max(gains[i] - step).min(gains[i] + step));
                        self.is_straight_through = false;
                    }
                    *sample += gains[0] * tracks[track] + gains[1] * microphones.get(track).unwrap_or(&0.0);
                }
            }
        }
    }
}
