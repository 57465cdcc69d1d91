//! The stage after the FIR: a filter that changes from frame to frame, with who is speaking.
//!
//! ```text
//! microphones ─► transform ─► variances ─► Wiener filter ─► blend ─► ceiling ─► fallback ─► correction
//! FIR's outputs ─────┴──────────────────────────────────────┴─────────────────────┘
//! ```

mod blend;
mod ceiling;
mod corrector;
mod fallback;
mod model;
mod settings;
#[cfg(test)]
mod tests;
mod transform;
mod variances;

pub(crate) use self::{corrector::Corrector, model::WienerModel, settings::Settings};
use super::layout::TICK;
use crate::{
    config::Config,
    model::Spatial,
    numerics::spectrum::{self, fast_size},
};

/// The time constant with which a channel's offset is followed, in seconds. A faster one would bend the lowest voices.
const OFFSET_SECONDS: f32 = 4.0;

/// The samples that are analysed at once.
fn window_frames(config: &Config) -> usize {
    let usual = Settings::LIVE.window_ms * config.rate as usize / 1000;
    fast_size(usual.max(4 * config.wiener_hop_frames()))
}

impl WienerModel {
    /// For a stream with these settings. This allocates, so it is not for a callback.
    pub fn new(config: &Config, spatial: &Spatial) -> Self {
        Self::with_size(spatial, window_frames(config), config.rate)
    }
}

/// The latest samples of one signal, oldest first. The last hop is being filled.
#[derive(Clone)]
struct Line {
    samples: Vec<f32>,
    offset: f32,
}

impl Line {
    /// Moves the offset by a `step` towards the mean of the last `hop` of a frame of this `size`.
    fn follow_offset(&mut self, size: usize, hop: usize, step: f32) {
        self.offset += (spectrum::sum(&self.samples[size - hop..size]) / hop as f32 - self.offset) * step;
    }

    fn signal(&self) -> (&[f32], f32) {
        (&self.samples, self.offset)
    }
}

/// Corrects the tracks, and delays them by two hops. There is none in a run whose hop is zero.
pub(crate) struct Wiener {
    size: usize,
    hop: usize,
    /// The frames of the present hop that have arrived.
    filled: usize,
    /// Those with which the microphones' frame is whole. They are not delayed by the FIR, so their part of the work can
    /// go into an earlier callback. And whether that was done for this hop.
    early: usize,
    has_listened: bool,
    /// The weight of the next hop in the offsets, and the least that it falls to.
    offset_step: f32,
    least_offset_step: f32,
    /// The microphones' and then the tracks'. The former are longer by the FIR's delay, so all begin in step.
    lines: Vec<Line>,
    /// By track, two hops: the one being played, and the start of the next.
    corrections: Vec<Vec<f32>>,
    corrector: Corrector,
}

impl Wiener {
    pub fn new(config: &Config) -> Self {
        let (size, hop) = (window_frames(config), config.wiener_hop_frames());
        let lines = |length, count| vec![Line { samples: vec![0.0; length], offset: 0.0 }; count];
        Self {
            size,
            hop,
            filled: 0,
            early: hop - config.fir_delay_frames().min(hop / 2),
            has_listened: false,
            offset_step: 1.0,
            least_offset_step: hop as f32 / config.rate as f32 / OFFSET_SECONDS,
            lines: [lines(size + config.fir_delay_frames(), config.channels), lines(size, config.sources)].concat(),
            corrections: vec![vec![0.0; 2 * hop]; config.sources],
            corrector: Corrector::new(config, Settings::LIVE, [size, 2 * hop, hop]),
        }
    }

    /// Forgets the audio so far, without allocating.
    pub fn reset(&mut self) {
        for line in &mut self.lines {
            line.samples.fill(0.0);
            line.offset = 0.0;
        }
        self.corrections.iter_mut().for_each(|correction| correction.fill(0.0));
        (self.filled, self.offset_step, self.has_listened) = (0, 1.0, false);
        self.corrector.reset();
    }

    /// Takes the first `frames` of the finite, undelayed microphones and of the FIR's outputs, which it replaces.
    /// Without a model, the tracks are only delayed.
    pub fn process(
        &mut self,
        model: Option<&WienerModel>,
        microphones: &[[f32; TICK]],
        tracks: &mut [[f32; TICK]],
        frames: usize,
    ) {
        let mut done = 0;
        while done < frames {
            let due = if self.filled < self.early { self.early } else { self.hop };
            let (count, lacking) = ((due - self.filled).min(frames - done), self.hop - self.filled);
            for (line, input) in self.lines.iter_mut().zip(microphones.iter().chain(&*tracks)) {
                let end = line.samples.len() - lacking;
                line.samples[end..][..count].copy_from_slice(&input[done..][..count]);
            }
            for ((track, line), correction) in
                tracks.iter_mut().zip(&self.lines[microphones.len()..]).zip(&self.corrections)
            {
                let delayed = line.samples[self.size - lacking - 2 * self.hop..].iter().zip(&correction[self.filled..]);
                track[done..][..count].iter_mut().zip(delayed).for_each(|(to, (sample, more))| *to = sample + more);
            }
            (done, self.filled) = (done + count, self.filled + count);
            if self.filled == self.early {
                let lines = &mut self.lines[..microphones.len()];
                lines.iter_mut().for_each(|line| line.follow_offset(self.size, self.hop, self.offset_step));
                self.has_listened = model.is_some();
                if self.has_listened {
                    self.corrector.listen(lines.iter().map(Line::signal));
                }
            }
            if self.filled == self.hop {
                self.advance(model.filter(|_| self.has_listened));
            }
        }
    }

    /// Works out the correction of the frame that has just been completed.
    fn advance(&mut self, model: Option<&WienerModel>) {
        let (hop, channels) = (self.hop, self.lines.len() - self.corrections.len());
        self.lines[channels..].iter_mut().for_each(|line| line.follow_offset(self.size, hop, self.offset_step));
        self.offset_step = (self.offset_step / (1.0 + self.offset_step)).max(self.least_offset_step);
        for correction in &mut self.corrections {
            correction.copy_within(hop.., 0);
            correction[hop..].fill(0.0);
        }
        if let Some(model) = model {
            let outputs = self.lines[channels..].iter().map(Line::signal);
            self.corrector.correct(model, outputs, self.corrections.iter_mut().map(Vec::as_mut_slice));
        }
        self.lines.iter_mut().for_each(|line| line.samples.copy_within(hop.., 0));
        self.filled = 0;
    }
}
