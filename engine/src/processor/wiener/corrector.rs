//! One frame of the Wiener stage: from the latest samples to what must be added to the FIR's outputs.

use super::{
    blend::Blend, ceiling::Ceiling, fallback::Fallback, model::WienerModel, settings::Settings, transform::Transform,
    variances::Variances,
};
use crate::{
    config::Config,
    model::Spatial,
    numerics::{lanes::Phasors, spectrum::vectorised},
};

pub struct Corrector {
    channels: usize,
    tracks: usize,
    transform: Transform,
    /// By group and then channel: the microphones, the FIR's outputs, and the result.
    microphones: Vec<Phasors>,
    linear: Vec<Phasors>,
    corrections: Vec<Phasors>,
    variances: Variances,
    blend: Blend,
    ceiling: Ceiling,
    fallback: Fallback,
}

impl Corrector {
    /// For frames of `size` samples, `hop` apart, of which the newest `length` are corrected. Only this allocates.
    pub fn new(config: &Config, settings: Settings, [size, length, hop]: [usize; 3]) -> Self {
        let &Config { channels, sources: tracks, rate, .. } = config;
        let (groups, hop_ms) = (Transform::groups(size, rate), 1000.0 * hop as f32 / rate as f32);
        let sources = Spatial::most_talkers(channels, tracks) + 1;
        Self {
            channels,
            tracks,
            transform: Transform::new(size, length, hop),
            microphones: vec![Phasors::ZERO; channels * groups],
            linear: vec![Phasors::ZERO; tracks * groups],
            corrections: vec![Phasors::ZERO; tracks * groups],
            variances: Variances::new(settings, hop_ms, channels, sources, tracks, groups),
            blend: Blend::new(settings, hop_ms, channels, sources, tracks, groups),
            ceiling: Ceiling::new(hop_ms, channels, groups),
            fallback: Fallback::new(hop_ms, tracks, groups),
        }
    }

    pub fn reset(&mut self) {
        self.variances.reset();
        self.blend.reset();
        self.ceiling.reset();
        self.fallback.reset();
    }

    /// Takes the frame of each microphone, with its offset.
    pub fn listen<'a>(&mut self, microphones: impl Iterator<Item = (&'a [f32], f32)>) {
        for (channel, (signal, offset)) in microphones.enumerate() {
            self.transform.analyse(signal, offset, &mut self.microphones[channel..], self.channels);
        }
    }

    /// Takes the same frame of each of the FIR's `outputs`, and adds each track's correction to its slice of `sums`.
    pub fn correct<'a>(
        &mut self,
        model: &WienerModel,
        outputs: impl Iterator<Item = (&'a [f32], f32)>,
        sums: impl Iterator<Item = &'a mut [f32]>,
    ) {
        for (track, (signal, offset)) in outputs.enumerate() {
            self.transform.analyse(signal, offset, &mut self.linear[track..], self.tracks);
        }
        self.variances.update(model, &self.microphones, &self.linear);
        self.fallback.update(model, &self.microphones, &self.linear);
        self.corrections.copy_from_slice(&self.linear);
        self.blend.correct(model, &self.variances, &self.microphones, &mut self.corrections);
        self.ceiling.limit(model, &self.microphones, &mut self.corrections);
        for (number, (track, sum)) in model.tracks.iter().zip(sums).enumerate() {
            let share = self.fallback.share(number);
            vectorised! {
                for (group, microphones) in self.microphones.chunks_exact(self.channels).enumerate() {
                    let (at, plain) = (group * self.tracks + number, microphones[track.reference]);
                    let blended = self.corrections[at];
                    self.corrections[at] = blended + (plain - blended).scaled(share) - self.linear[at];
                }
            }
            self.transform.synthesise(&self.corrections[number..], self.tracks, sum);
        }
    }
}
