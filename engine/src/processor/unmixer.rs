//! The whole audio path: guard, cleaner, convolver, Wiener stage, limiter and ducker.

use std::sync::Arc;

use super::{
    Layout, Limiter, Prepared,
    activity::Activity,
    cleaner::{Cleaner, deinterleave, interleave},
    convolver::Convolver,
    ducker::Faders,
    flush_denormals,
    layout::TICK,
    sanitize,
    wiener::Wiener,
};
use crate::config::Config;

/// The engine's audio path with no learner: it applies the filters that it is offered.
///
/// Only [`Unmixer::new`] allocates. The output does not depend on how the input is cut into calls.
pub struct Unmixer {
    channels: usize,
    /// The samples in an input frame.
    width: usize,
    sources: usize,
    clean: Vec<f32>,
    /// The microphones, and then the playback.
    inputs: Vec<[f32; TICK]>,
    /// The two parts of the convolver's output: what goes through the Wiener stage, and what goes round it.
    tracks: Vec<[f32; TICK]>,
    late: Vec<[f32; TICK]>,
    pub(super) cleaner: Option<Cleaner>,
    convolver: Convolver,
    wiener: Option<Wiener>,
    limiter: Limiter,
    pub(crate) activity: Activity,
    faders: Option<Faders>,
}

impl Unmixer {
    /// Starts with `filter` in use from the first frame. All its filters must come from `layout`.
    pub fn new(layout: &Layout, filter: Arc<Prepared>, duck: bool) -> Self {
        let Config { channels, sources, rate, .. } = layout.config;
        Self {
            channels,
            width: layout.config.inputs(),
            cleaner: None,
            sources,
            clean: vec![0.0; TICK * layout.config.inputs()],
            inputs: vec![[0.0; TICK]; layout.config.inputs()],
            tracks: vec![[0.0; TICK]; sources],
            late: vec![[0.0; TICK]; sources],
            convolver: Convolver::new(layout, filter),
            wiener: (layout.config.wiener_hop_frames() > 0).then(|| Wiener::new(&layout.config)),
            activity: Activity::new(sources, rate),
            faders: duck.then(|| Faders::new(sources, rate)),
            limiter: Limiter::new(channels, sources, rate),
        }
    }

    /// Crossfades to `filter` as soon as it can: after any crossfade under way, gains at once and a FIR within 64 ms, or
    /// 96 ms if it follows gains. A later offer replaces one that still waits.
    ///
    /// Returns a filter that is no longer needed. A callback should pass it to another thread to be freed.
    pub fn offer(&mut self, filter: Arc<Prepared>) -> Option<Arc<Prepared>> {
        self.convolver.offer(filter)
    }

    /// Forgets the audio so far, as if there had been only silence, and keeps the filter.
    pub fn reset(&mut self) {
        self.cleaner.iter_mut().for_each(Cleaner::reset);
        self.convolver.reset();
        self.wiener.iter_mut().for_each(Wiener::reset);
        self.limiter.reset();
        self.activity.reset();
        self.faders.iter_mut().for_each(Faders::reset);
    }

    /// Filters as many whole frames as both slices have.
    pub fn process(&mut self, input: &[f32], output: &mut [f32]) {
        let frames = (input.len() / self.width).min(output.len() / self.sources);
        flush_denormals(|| {
            let mut done = 0;
            while done < frames {
                let count = self.convolver.frames_to_tick().min(frames - done);
                let clean = &mut self.clean[..count * self.width];
                clean.copy_from_slice(&input[done * self.width..][..clean.len()]);
                sanitize(clean);
                deinterleave(clean, &mut self.inputs);
                if self.width > self.channels {
                    interleave(&self.inputs[..self.channels], &mut clean[..count * self.channels]);
                }
                let clean = &clean[..count * self.channels];
                self.cleaner.iter_mut().for_each(|cleaner| cleaner.process(&mut self.inputs, count));
                let microphones = &self.inputs[..self.channels];
                self.convolver.process(microphones, count, [&mut self.tracks, &mut self.late]);
                if let Some(wiener) = &mut self.wiener {
                    let model = self.convolver.latest().and_then(|filter| filter.wiener.as_ref());
                    wiener.process(model, microphones, &mut self.tracks, count);
                }
                let output = &mut output[done * self.sources..][..count * self.sources];
                for (source, (track, late)) in self.tracks.iter().zip(&self.late).enumerate() {
                    let frames = output.chunks_exact_mut(self.sources).zip(track).zip(late);
                    frames.for_each(|((frame, sample), late)| frame[source] = sample + late);
                }
                self.limiter.process(clean, output);
                match &mut self.faders {
                    Some(faders) => faders.process(&mut self.activity, output),
                    None => self.activity.observe(output),
                }
                done += count;
            }
        });
    }

    /// The input frame up to which the learner of the filter in use had listened.
    pub(crate) fn learnt_at(&self) -> Option<u64> {
        self.convolver.in_use()?.learnt_at
    }
}
