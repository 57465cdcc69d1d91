//! The audio path between the host's buffers and the engine.

use std::{mem, sync::atomic::Ordering::Relaxed};

use unbraid::{Config, SetupError, Trainer, sanitize};

use crate::{
    learner::{Path, Paths},
    parameters::Parameters,
    playhead::Position,
    splice::Splice,
};

/// The most channels of any layout.
pub const CHANNELS: usize = 8;
/// The most frames that are interleaved at a time.
const PIECE_FRAMES: usize = 256;

/// [`Callback::process`] and [`Callback::reset`] never allocate, free, lock, log, make a system call or panic.
#[derive(Default)]
pub struct Callback {
    config: Option<Config>,
    paths: Option<Paths>,
    path: Option<Path>,
    splice: Splice,
    input: Vec<f32>,
    output: Vec<f32>,
}

impl Callback {
    pub fn activate(&mut self, config: &Config, is_offline: bool, parameters: &Parameters) -> Result<(), SetupError> {
        self.paths.get_or_insert_with(|| parameters.learner.paths());
        [self.input, self.output] = [(); 2].map(|()| vec![0.0; PIECE_FRAMES * config.channels]);
        pass_switches(parameters);
        if is_offline || self.config.as_ref() != Some(config) {
            self.config = None;
            parameters.learner.restart(config)?;
        }
        self.config = Some(config.clone());
        if is_offline {
            self.splice = Splice::default();
        }
        self.reset();
        Ok(())
    }

    pub fn delay_frames(&self) -> usize {
        self.config.as_ref().map_or(0, Config::delay_frames)
    }

    /// Forgets the audio so far, and keeps all that was learnt.
    pub fn reset(&mut self) {
        if let Some(path) = &mut self.path {
            path.processor.reset();
            path.amount.reset();
            path.playhead.interrupt();
        }
        self.splice.cut();
    }

    /// A render starts as `unbraid stream` does, from the filter alone.
    pub fn begin_render(&mut self, parameters: &Parameters) {
        if let Some(config) = self.config.clone().filter(|_| self.splice.has_sounded()) {
            self.activate(&config, true, parameters).expect("these settings have run before");
        }
    }

    /// Turns the microphones into the sources, in place.
    pub fn process(&mut self, buffers: &mut [&mut [f32]], position: Position, parameters: &Parameters) {
        self.follow(parameters);
        self.run(buffers, position, None);
    }

    /// As [`Callback::process`], but it learns in lockstep, however long that takes.
    pub fn render(&mut self, buffers: &mut [&mut [f32]], position: Position, parameters: &Parameters) {
        self.follow(parameters);
        self.run(buffers, position, parameters.learner.trainer().as_deref_mut());
    }

    /// Takes up any new trainer, and the parameters.
    fn follow(&mut self, parameters: &Parameters) {
        if let Some(paths) = &mut self.paths
            && paths.update()
        {
            mem::swap(&mut self.path, paths.output_buffer_mut());
            self.splice.cut();
        }
        let Some(path) = &mut self.path else { return };
        pass_switches(parameters);
        path.amount.set(parameters.amount_db(), parameters.bypass.value());
        let relearn = parameters.relearn.value();
        if path.relearn.replace(relearn) == Some(false) && relearn {
            parameters.learner.relearn_request.store(true, Relaxed);
            path.playhead.forget();
        }
    }

    fn run(&mut self, buffers: &mut [&mut [f32]], position: Position, mut lockstep: Option<&mut Trainer>) {
        let Some(Path { processor, feed, amount, playhead, .. }) = &mut self.path else { return };
        let Config { channels, rate, .. } = *processor.config();
        let frames = buffers.iter().map(|buffer| buffer.len()).min().unwrap_or(0);
        if frames == 0 || buffers.len() != channels || self.input.len() != PIECE_FRAMES * channels {
            return;
        }
        let block = playhead.advance(position, frames);
        if block.has_jumped {
            processor.reset();
            amount.reset();
            self.splice.cut();
        }
        if block.follows_gap {
            lockstep.as_mut().map_or_else(|| feed.gap(), |trainer| trainer.gap());
        }
        let mut start = 0;
        while start < frames {
            let to_update = lockstep.as_ref().map_or(usize::MAX, |trainer| trainer.frames_to_update());
            let piece = start..frames.min(start + PIECE_FRAMES.min(to_update));
            let [input, output] = [&mut self.input, &mut self.output].map(|all| &mut all[..piece.len() * channels]);
            for (channel, buffer) in buffers.iter().enumerate() {
                input.chunks_exact_mut(channels).zip(&buffer[piece.clone()]).for_each(|(frame, x)| frame[channel] = *x);
            }
            sanitize(input);
            self.splice.before(input, channels, rate);
            processor.process_interleaved(input, output);
            if block.is_new {
                lockstep.as_mut().map_or_else(|| feed.push_interleaved(input), |trainer| trainer.learn(input));
            }
            amount.process(input, output);
            self.splice.after(output, channels, rate);
            for (channel, buffer) in buffers.iter_mut().enumerate() {
                output
                    .chunks_exact(channels)
                    .zip(&mut buffer[piece.clone()])
                    .for_each(|(frame, y)| *y = frame[channel]);
            }
            start = piece.end;
        }
    }
}

fn pass_switches(parameters: &Parameters) {
    parameters.learner.frozen.store(parameters.freeze.value(), Relaxed);
    parameters.learner.dereverb.store(parameters.dereverb.value(), Relaxed);
}
