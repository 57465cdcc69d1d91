//! The two ends of a test, which run in the audio callbacks.

use std::{sync::Arc, time::Instant};

use ringbuf::{HeapCons, HeapProd, traits::*};

use super::{probe::Probe, separation::Mixture, survey::Survey, tone::Tone};

/// What the outputs are to play.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Cue {
    #[default]
    Silence,
    /// A burst on each output in turn.
    Survey,
    /// The probe, without end, on this output.
    Watch(usize),
    Tone,
    /// The mixture, once, on these outputs.
    Mixture([usize; 2]),
}

/// When a callback ran, and the number of its first frame.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stamp {
    pub frame: u64,
    pub at: Instant,
}

/// The output's end of a test. It never allocates, frees, locks, logs, makes a system call or panics.
pub struct Player {
    pub(super) outputs: usize,
    pub(super) probe: Arc<Probe>,
    pub(super) survey: Survey,
    pub(super) tone: Tone,
    pub(super) mixture: Option<Arc<Mixture>>,
    pub(super) cues: HeapCons<Cue>,
    /// Each with the cue that is being played, and the frame at which that began.
    pub(super) stamps: HeapProd<(Stamp, (Cue, u64))>,
    pub(super) playing: (Cue, u64),
    pub(super) frame: u64,
}

impl Player {
    /// Fills the interleaved frames of a callback that began `at`.
    pub fn play(&mut self, interleaved: &mut [f32], at: Instant) {
        if let Some(cue) = self.cues.try_pop() {
            self.playing = (cue, self.frame);
        }
        let _ = self.stamps.try_push((Stamp { frame: self.frame, at }, self.playing));
        interleaved.fill(0.0);
        let (cue, began) = self.playing;
        for outputs in interleaved.chunks_exact_mut(self.outputs) {
            let since = (self.frame - began) as usize;
            match cue {
                Cue::Silence => {}
                Cue::Survey => {
                    if let Some(output) = self.survey.output_at(since) {
                        outputs[output] = self.probe.sample(self.frame);
                    }
                }
                Cue::Watch(output) => outputs[output] = self.probe.sample(self.frame),
                Cue::Tone => {
                    if let Some((output, sample)) = self.tone.at(since) {
                        outputs[output] = sample;
                    }
                }
                Cue::Mixture([left, right]) => {
                    let frame = self.mixture.as_ref().and_then(|mixture| mixture.frames.get(since));
                    [outputs[left], outputs[right]] = frame.copied().unwrap_or_default();
                }
            }
            self.frame += 1;
        }
    }
}

/// The input's end of a test. It never allocates, frees, locks, logs, makes a system call or panics.
pub struct Listener {
    pub(super) inputs: usize,
    pub(super) audio: HeapProd<f32>,
    pub(super) stamps: HeapProd<Stamp>,
    pub(super) frame: u64,
}

impl Listener {
    /// Takes the interleaved frames of a callback that began `at`.
    pub fn hear(&mut self, interleaved: &[f32], at: Instant) {
        let frames = interleaved.len() / self.inputs;
        let _ = self.stamps.try_push(Stamp { frame: self.frame, at });
        self.audio.push_slice(&interleaved[..frames * self.inputs]);
        self.frame += frames as u64;
    }
}
