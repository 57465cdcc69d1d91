//! The input's callback: picks the microphones out of a device's frames, and pushes them into the pipeline.

use std::{sync::Arc, time::Instant};

use super::joiner::Joiner;
use crate::{
    devices::{Moment, Picker, arrivals::Arrivals},
    pipeline::Input,
};

pub(super) struct Capture {
    input: Input,
    picker: Picker,
    joiner: Option<Joiner>,
    arrivals: Arc<Arrivals>,
    last_call: Option<Instant>,
}

impl Capture {
    pub fn new(input: Input, channels: Vec<usize>, joiner: Option<Joiner>, arrivals: Arc<Arrivals>) -> Self {
        Self { input, picker: Picker::new(channels), joiner, arrivals, last_call: None }
    }

    /// Takes a callback's frames, which are `width` wide.
    pub fn take(&mut self, samples: &[f32], width: usize, moment: Moment) {
        let frames = samples.len() / width;
        if let Some(last_call) = self.last_call.replace(moment.at).filter(|_| moment.after_xrun) {
            let elapsed = (moment.at - last_call).as_secs_f64() * f64::from(self.input.config().rate);
            self.release(last_call, true);
            self.input.gap((elapsed as usize).saturating_sub(frames));
            self.arrivals.note_gap();
        }
        if let Some(joiner) = &mut self.joiner {
            joiner.hold(self.picker.pick(samples, width));
            self.release(moment.at, false);
        } else {
            self.input.push(self.picker.pick(samples, width));
            self.arrivals.note(frames, moment.at);
        }
    }

    /// Pushes the last frames that were captured through the engine's delay, so that a recording of them is whole.
    pub fn flush(&mut self) {
        if let Some(last_call) = self.last_call.take() {
            self.release(last_call, true);
        }
        let (frames, width) = (self.input.config().delay_frames(), self.input.config().inputs());
        self.input.push(&vec![0.0; frames * width]);
        self.input.gap(0);
        self.arrivals.note_padding(frames);
    }

    /// Pushes the frames that have their playback channels, or before a gap `all` that wait for them.
    fn release(&mut self, at: Instant, all: bool) {
        let width = self.input.config().inputs();
        let Some(joiner) = &mut self.joiner else { return };
        joiner.release(at, all, |frames, captured| {
            self.input.push(frames);
            self.arrivals.note(frames.len() / width, captured);
        });
    }
}
