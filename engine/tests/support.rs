//! The scenes and the runs that most tests start from.

use unbraid::{
    Config, Event, Stream,
    measure::{Room, Scene, speech_like},
    nalgebra::DMatrix,
    offline::{self, Interleaved, Summary},
};

pub fn voices(count: usize, rate: usize, seconds: usize) -> Vec<Vec<f32>> {
    (1..=count as u64).map(|seed| speech_like(seed, rate as u32, seconds * rate)).collect()
}

/// Two sources mixed by gains, each loudest on a channel of its own, without noise.
pub fn on_a_desk(sources: &[Vec<f32>], rate: usize) -> Scene {
    Scene::mixed(sources, &DMatrix::from_row_slice(2, 2, &[1.0, 0.6, 0.5, 1.0]), rate as u32)
}

/// The sources round two microphones in a room, without noise.
pub fn at_a_table(sources: &[Vec<f32>], rate: usize) -> Scene {
    Scene::convolved(sources, &Room::around_a_table(sources.len(), 2).responses(rate as u32), rate as u32)
}

/// The aligned output, and the stream at its end.
pub fn through(mut stream: Stream, input: &[f32]) -> (Vec<f32>, Stream) {
    let mut output = Vec::new();
    stream.process_aligned(input, &mut output);
    stream.finish(&mut output);
    (output, stream)
}

pub fn streamed(config: &Config, input: &[f32]) -> (Vec<f32>, Stream) {
    through(Stream::new(config).unwrap(), input)
}

pub fn separated(config: &Config, samples: &[f32], fits_filter: bool) -> (Vec<f32>, Summary) {
    let (recording, mut output) = (Interleaved { samples, channels: config.inputs() }, Vec::new());
    let summary = offline::separate(config, &recording, &mut output, fits_filter).unwrap();
    (output, summary)
}

/// [`stream`] or [`separate`].
pub type Run = fn(&Config, &[f32]) -> Vec<f32>;

pub fn stream(config: &Config, input: &[f32]) -> Vec<f32> {
    let (output, mut stream) = streamed(config, input);
    let events = stream.take_events();
    assert!(!events.iter().any(|event| matches!(event, Event::LearnerFailed(_))), "{events:?}");
    output
}

pub fn separate(config: &Config, input: &[f32]) -> Vec<f32> {
    separated(config, input, false).0
}
