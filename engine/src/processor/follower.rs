//! The audio path as a host sees it: buffers of any layout and length, and filters that arrive by themselves.

use std::sync::Arc;

use super::{Layout, Prepared, Unmixer, cleaner::Cleaner};
use crate::config::Config;

/// The most frames of planar audio that are interleaved at a time: few enough to stay in the cache.
const PIECE_FRAMES: usize = 256;

/// What a new filter comes in. The retired one goes back in it, so that the trainer's thread frees it.
pub(crate) type Slot = Option<Arc<Prepared>>;

/// Turns microphones into tracks with the latest filter of the [`Trainer`](crate::Trainer) that made it.
///
/// It starts no thread, and no method allocates, frees, locks, logs, makes a system call or panics. Drop it outside
/// the callback. Given the same filters at the same frames, the output does not depend on how the input is cut.
pub struct Processor {
    config: Config,
    pub(crate) unmixer: Unmixer,
    latest: triple_buffer::Output<Slot>,
    /// A piece of planar audio, interleaved.
    input: Vec<f32>,
    output: Vec<f32>,
}

impl Processor {
    pub(crate) fn new(
        layout: &Layout,
        first: Arc<Prepared>,
        latest: triple_buffer::Output<Slot>,
        cleaner: Option<Cleaner>,
    ) -> Self {
        let config = layout.config().clone();
        let [input, output] = [config.inputs(), config.sources].map(|width| vec![0.0; PIECE_FRAMES * width]);
        let mut unmixer = Unmixer::new(layout, first, config.duck);
        unmixer.cleaner = cleaner;
        Self { unmixer, config, latest, input, output }
    }

    /// The run's settings.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The frames by which the tracks lag the microphones. Fixed for a run.
    pub fn delay_frames(&self) -> usize {
        self.config.delay_frames()
    }

    /// Takes a buffer per microphone and then per playback channel, and fills a buffer per track, for as many frames as
    /// the shortest has.
    ///
    /// An input without a buffer is silent. A buffer beyond the last input is ignored, and one beyond the last
    /// track is filled with silence.
    pub fn process(&mut self, microphones: &[impl AsRef<[f32]>], tracks: &mut [impl AsMut<[f32]>]) {
        let (channels, sources) = (self.config.inputs(), self.config.sources);
        let inputs = microphones.iter().take(channels).map(|buffer| buffer.as_ref().len());
        let frames = inputs.chain(tracks.iter_mut().map(|buffer| buffer.as_mut().len())).min().unwrap_or(0);
        self.follow();
        for start in (0..frames).step_by(PIECE_FRAMES) {
            let span = start..frames.min(start + PIECE_FRAMES);
            let input = &mut self.input[..span.len() * channels];
            input.fill(0.0);
            for (channel, buffer) in microphones.iter().take(channels).enumerate() {
                let samples = buffer.as_ref().iter().skip(start);
                input.chunks_exact_mut(channels).zip(samples).for_each(|(frame, &sample)| frame[channel] = sample);
            }
            self.unmixer.process(input, &mut self.output);
            for (track, buffer) in tracks.iter_mut().enumerate() {
                for (sample, frame) in buffer.as_mut()[span.clone()].iter_mut().zip(self.output.chunks_exact(sources)) {
                    *sample = frame.get(track).copied().unwrap_or(0.0);
                }
            }
        }
    }

    /// As [`Processor::process`], for as many whole interleaved frames as both slices have.
    pub fn process_interleaved(&mut self, microphones: &[f32], tracks: &mut [f32]) {
        self.follow();
        self.unmixer.process(microphones, tracks);
    }

    /// Forgets the audio so far, as a host asks when playback jumps. The latest filter is in full use at once.
    pub fn reset(&mut self) {
        self.follow();
        self.unmixer.reset();
    }

    /// Whether a track, counted from 0, carries its source now, as against noise or another's bleed.
    pub fn is_active(&self, track: usize) -> bool {
        self.unmixer.activity.is_active(track)
    }

    fn follow(&mut self) {
        self.unmixer.cleaner.iter_mut().for_each(Cleaner::follow);
        if self.latest.update() {
            let slot = self.latest.output_buffer_mut();
            *slot = slot.take().and_then(|filter| self.unmixer.offer(filter));
        }
    }
}
