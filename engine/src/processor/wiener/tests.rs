//! The stage on sources that each rule one microphone, with the model of [`Spatial::example`].

use super::*;
use crate::measure::{Scene, speech_like};

const RATE: usize = 8000;
/// The amplitude at which each source reaches the other's microphone.
const BLEED: f32 = 0.1;

/// The two tracks, in step with the `microphones`, with a FIR that passes those through.
fn run(microphones: &[Vec<f32>; 2], spatial: &Spatial) -> [Vec<f32>; 2] {
    let config = Config { latency_ms: 4.0, ..Config::new(2, RATE as u32) };
    let (mut stage, model) = (Wiener::new(&config), WienerModel::new(&config, spatial));
    let mut tracks = [Vec::new(), Vec::new()];
    for start in (0..microphones[0].len() - TICK).step_by(TICK) {
        let input = microphones.each_ref().map(|signal| *signal[start..].first_chunk().unwrap());
        let mut output = input;
        stage.process(Some(&model), &input, &mut output, TICK);
        tracks.iter_mut().zip(output).for_each(|(track, output)| track.extend(output));
    }
    tracks.map(|mut track| track.split_off(config.delay_frames()))
}

/// The first source speaks for 2 s, and then the second. Their bleed is late enough to be incoherent.
fn turns() -> ([Vec<f32>; 2], [Vec<f32>; 2]) {
    let mut voices = [1, 2].map(|seed| speech_like(seed, RATE as u32, 4 * RATE));
    voices[0][2 * RATE..].fill(0.0);
    voices[1][..2 * RATE].fill(0.0);
    let microphone =
        |own: usize| (0..4 * RATE).map(|n| voices[own][n] + BLEED * voices[1 - own][n.saturating_sub(24)]).collect();
    let mut microphones: [Vec<f32>; 2] = [0, 1].map(microphone);
    for (seed, signal) in microphones.iter_mut().enumerate() {
        *signal = Scene::from_images(vec![signal.clone()], 1, RATE as u32).with_noise(-55.0, seed as u64).mixture;
    }
    (voices, microphones)
}

/// The energy of the difference, in dB against that of `wanted`.
fn error_db(found: &[f32], wanted: &[f32]) -> f32 {
    let error: f32 = found.iter().zip(wanted).map(|(a, b)| (a - b).powi(2)).sum();
    10.0 * (error / spectrum::dot(wanted, wanted)).log10()
}

#[test]
fn the_bleed_goes_and_each_voice_stays_whole_even_on_an_offset() {
    let (voices, mut microphones) = turns();
    let errors = |found: &[Vec<f32>; 2]| [0, 1].map(|k| error_db(&found[k][RATE / 4..], &voices[k][RATE / 4..]));
    let before = errors(&microphones);
    microphones[1].iter_mut().for_each(|sample| *sample += 0.3);
    let mut tracks = run(&microphones, &Spatial::example(2, 2, 2, RATE as u32));
    tracks[1].iter_mut().for_each(|sample| *sample -= 0.3);
    let after = errors(&tracks);
    assert!((0..2).all(|k| after[k] < before[k] - 6.0), "from {before:?} to {after:?}");
}

#[test]
fn a_stranger_is_heard_on_the_spare_track() {
    let (voices, microphones) = turns();
    let tracks = run(&microphones, &Spatial::example(2, 2, 1, RATE as u32));
    assert!(error_db(&tracks[1], &voices[1]) < -20.0, "{}", error_db(&tracks[1], &voices[1]));
}

#[test]
fn static_on_one_microphone_leaves_the_other_track_its_microphone() {
    let (voices, mut microphones) = turns();
    let loudness = 300.0 * (spectrum::dot(&voices[0], &voices[0]) / RATE as f32).sqrt();
    microphones[1]
        .iter_mut()
        .enumerate()
        .for_each(|(n, sample)| *sample += loudness * ((n * n) as f64 * 0.7).sin() as f32);
    let tracks = run(&microphones, &Spatial::example(2, 2, 2, RATE as u32));
    assert!(error_db(&tracks[0][RATE / 4..], &microphones[0][RATE / 4..]) < -50.0);
}
