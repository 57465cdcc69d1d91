//! The learners of gains, on instantaneous mixtures.

use std::f64::consts::TAU;

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg32;
use unbraid::{
    Config, Method,
    measure::{Scene, speech_like},
    nalgebra::DMatrix,
};

use crate::support::{self, Run, at_a_table, on_a_desk, separate, separated, stream};

const RATE: usize = 8000;
const ONLINE: [Method; 4] = [Method::Auto, Method::NaturalGradient, Method::Kurtosis, Method::FastIca];

fn voices(count: usize, seconds: usize) -> Vec<Vec<f32>> {
    support::voices(count, RATE, seconds)
}

fn mixed(sources: &[Vec<f32>], gains: DMatrix<f32>) -> Scene {
    Scene::mixed(sources, &gains, RATE as u32).with_noise(-80.0, 0)
}

fn panned(sources: &[Vec<f32>]) -> Scene {
    on_a_desk(sources, RATE).with_noise(-80.0, 0)
}

fn config(method: Method, channels: usize) -> Config {
    Config { method, ..Config::new(channels, RATE as u32) }
}

fn target_db(method: Method) -> f64 {
    if method == Method::Auto { 45.0 } else { 25.0 }
}

#[test]
fn each_voice_comes_out_on_its_own_channel_at_its_level_there() {
    let scene = mixed(&voices(3, 15), DMatrix::from_row_slice(3, 3, &[0.4, -1.0, 0.3, -0.5, 0.2, 1.0, 1.0, 0.6, -0.4]));
    for (method, run) in ONLINE.into_iter().flat_map(|method| [(method, stream as Run), (method, separate)]) {
        let grade = scene.grade(&run(&config(method, 3), &scene.mixture), 3, 8 * RATE..);
        assert!(grade.gain_db() > target_db(method), "{method}: {grade:?}");
        assert!(
            grade.matching() == [2, 0, 1] && grade.mean(|source| source.level_error_db) < 0.1,
            "{method}: {grade:?}"
        );
    }
}

#[test]
fn a_change_of_mixing_is_followed_within_three_seconds_and_nobody_swaps() {
    let voices = voices(2, 18);
    let scene =
        panned(&voices).changing_to(&mixed(&voices, DMatrix::from_row_slice(2, 2, &[1.0, -0.4, 0.9, 1.0])), 12 * RATE);
    for method in ONLINE {
        let gain = scene.grade_matched(&stream(&config(method, 2), &scene.mixture), 2, 15 * RATE.., &[0, 1]).gain_db();
        assert!(gain > target_db(method) - 10.0, "{method}: {gain}");
    }
    let (output, summary) = separated(&config(Method::Auto, 2), &scene.mixture, false);
    assert!(matches!(summary.changes[..], [at] if at.abs_diff(12 * RATE) < RATE / 10), "{:?}", summary.changes);
    assert!(scene.grade_matched(&output, 2, .., &[0, 1]).gain_db() > 30.0);
}

#[test]
fn a_talker_who_returns_is_separated_at_once_with_or_without_noise() {
    let mut voices = voices(2, 140);
    voices[1][8 * RATE..138 * RATE].fill(0.0);
    for scene in [panned(&voices), on_a_desk(&voices, RATE)] {
        let output = stream(&config(Method::Auto, 2), &scene.mixture);
        let gain = scene.grade_matched(&output, 2, 138 * RATE.., &[0, 1]).gain_db();
        assert!(gain > 40.0, "{gain}");
    }
}

#[test]
fn talkers_who_take_turns_are_no_change_of_mixing() {
    let mut voices = voices(3, 24);
    for (talker, voice) in voices.iter_mut().enumerate() {
        // Each fades out while the next begins.
        let level = |n: usize| match (n + (3 - talker) * 2 * RATE) % (6 * RATE) {
            turn if turn < 2 * RATE => 1.0,
            turn => f32::from(turn < 3 * RATE) * 0.002,
        };
        voice.iter_mut().enumerate().for_each(|(n, sample)| *sample *= level(n));
    }
    let scene = mixed(&voices, DMatrix::from_row_slice(3, 3, &[1.0, 0.3, 0.2, 0.4, 1.0, 0.3, 0.2, 0.5, 1.0]));
    for run in [stream as Run, separate] {
        let grade = scene.grade_matched(&run(&config(Method::Auto, 3), &scene.mixture), 3, 7 * RATE.., &[0, 1, 2]);
        assert!(grade.gain_db() > 45.0, "{grade:?}");
    }
}

#[test]
fn a_newcomer_is_not_amplified() {
    let mut voices = voices(2, 8);
    voices[1][..4 * RATE].fill(0.0);
    let scene = panned(&voices);
    for method in ONLINE {
        let gain = scene.grade_matched(&stream(&config(method, 2), &scene.mixture), 2, 4 * RATE..6 * RATE, &[0, 1]);
        assert!(gain.gain_db() > 0.0, "{method}: {gain:?}");
    }
}

#[test]
fn steady_tones_and_white_noises_are_separated() {
    let mut random = Pcg32::seed_from_u64(0);
    let tones = [0.04, 0.171].map(|step| (0..12 * RATE).map(|n| 0.05 * (n as f64 * step).sin() as f32).collect());
    let noises = [(); 2].map(|()| (0..12 * RATE).map(|_| random.random_range(-0.1..0.1)).collect());
    for (name, scene) in [("tones", panned(&tones)), ("noises", panned(&noises))] {
        for (method, run) in ONLINE.into_iter().flat_map(|method| [(method, stream as Run), (method, separate)]) {
            let gain = scene.grade(&run(&config(method, 2), &scene.mixture), 2, 8 * RATE..).gain_db();
            assert!(gain > 25.0, "{name} by {method}: {gain}");
        }
    }
}

#[test]
fn instruments_that_swell_together_on_one_note_are_separated() {
    let instrument = |(index, hertz): (usize, f64)| {
        let sample = |t: f64| {
            let partial =
                |h: f64| (TAU * hertz * h * t + index as f64 * h * h).sin() / h.powf(1.0 + 0.5 * index as f64);
            0.05 * (0.6 + 0.4 * (TAU * 0.7 * t).sin()) * (1..=5).map(f64::from).map(partial).sum::<f64>()
        };
        (0..14 * RATE).map(|n| sample(n as f64 / RATE as f64) as f32).collect()
    };
    let instruments: Vec<_> = [220.0, 223.0, 216.0].into_iter().enumerate().map(instrument).collect();
    let scene = mixed(&instruments, DMatrix::from_row_slice(3, 3, &[1.0, 0.5, 0.3, 0.4, 1.0, 0.5, 0.3, 0.6, 1.0]));
    for (name, run) in [("stream", stream as Run), ("separate", separate)] {
        let gain = scene.grade(&run(&config(Method::Auto, 3), &scene.mixture), 3, 6 * RATE..).gain_db();
        assert!(gain > 30.0, "{name}: {gain}");
    }
}

#[test]
fn a_refitted_method_keeps_its_answer_through_sound_that_defeats_it() {
    // From 6 s on both sources are white, and SOBI's own answer is arbitrary.
    let mut random = Pcg32::seed_from_u64(0);
    let mut sources = voices(2, 24);
    for (source, period) in sources.iter_mut().zip([RATE, 3 * RATE / 4]) {
        for (n, sample) in source.iter_mut().enumerate().skip(6 * RATE) {
            *sample = random.random_range(-0.1..0.1) * if 2 * (n % period) < period { 1.0 } else { 0.1 };
        }
    }
    let scene = panned(&sources);
    let output = stream(&config(Method::Sobi, 2), &scene.mixture);
    let gain = scene.grade(&output, 2, 16 * RATE..).gain_db();
    assert!(gain > target_db(Method::Sobi), "{gain}");
}

#[test]
fn fewer_sources_are_taken_from_more_channels() {
    let scene = mixed(&voices(2, 12), DMatrix::from_row_slice(4, 2, &[1.0, 0.9, 0.8, 0.7, 0.1, 1.0, -0.7, 0.3]));
    for (method, run) in ONLINE.into_iter().flat_map(|method| [(method, stream as Run), (method, separate)]) {
        let output = run(&Config { sources: 2, ..config(method, 4) }, &scene.mixture);
        let grade = scene.grade(&output, 2, 6 * RATE..);
        assert!(grade.mean(|source| source.si_sdr_db) > target_db(method) + 5.0, "{method}: {grade:?}");
    }
}

#[test]
fn the_step_and_its_decay_set_the_schedule() {
    let scene = panned(&voices(2, 20));
    let gain = |step, step_decay| {
        let output = stream(&Config { step, step_decay, ..config(Method::NaturalGradient, 2) }, &scene.mixture);
        scene.grade(&output, 2, 12 * RATE..).gain_db()
    };
    let (default, tiny, constant) = (gain(None, None), gain(Some(1e-5), None), gain(Some(1.0), Some(f64::INFINITY)));
    assert!(default > tiny + 10.0 && default > constant + 2.0, "{default}, {tiny} and {constant}");
}

/// Every method that learns gains alone.
fn named_methods() -> impl Iterator<Item = Method> {
    Method::ALL.iter().copied().filter(|method| !method.uses_firs())
}

/// The seconds from `first` on in which a source loses over 1 dB against its best microphone, or against 30 dB.
fn losses(scene: &Scene, output: &[f32], first: usize) -> Vec<String> {
    let in_second = |second: usize| {
        let sources = scene.grade(output, scene.channels, second * RATE..(second + 1) * RATE).sources.into_iter();
        let harmed = sources.filter(|source| source.si_sdr_db < source.raw_si_sdr_db.min(30.0) - 1.0);
        harmed.map(move |source| format!("second {second}: {source:?}"))
    };
    (first..scene.frames() / RATE).flat_map(in_second).collect()
}

#[test]
fn gains_leave_a_room_as_it_is() {
    let scene = at_a_table(&voices(2, 12), RATE).with_noise(-50.0, 0);
    for (method, run) in named_methods().flat_map(|method| [(method, stream as Run), (method, separate)]) {
        let output = run(&config(method, 2), &scene.mixture);
        let [gain, untouched] = [&output, &scene.mixture].map(|audio| scene.grade(audio, 2, ..).gain_db());
        assert!(gain > untouched - 0.1, "{method}: {gain} dB, not {untouched}");
    }
}

#[test]
fn no_second_of_a_mixer_is_worse_than_the_microphones() {
    let (mut voices, mut found) = (voices(2, 10), Vec::new());
    voices[1][..RATE].fill(0.0);
    for gains in [[1.0, 0.1, 0.1, 1.0], [1.0, 0.01, 0.6, 1.0], [1.0, 0.03, -0.02, 1.0]] {
        let scene = mixed(&voices, DMatrix::from_row_slice(2, 2, &gains));
        for method in named_methods().chain([Method::Auto]) {
            for (name, run) in [("stream", stream as Run), ("separate", separate)] {
                let losses = losses(&scene, &run(&config(method, 2), &scene.mixture), 1).into_iter();
                found.extend(losses.map(|loss| format!("{name} by {method} on {gains:?}, {loss}")));
            }
        }
    }
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn a_mixer_without_any_noise_gets_gains_at_once() {
    for seed in 0..4 {
        let mut voices = [1, 2].map(|k| speech_like(2 * seed + k, RATE as u32, 5 * RATE));
        voices[1][..RATE].fill(0.0);
        let scene = on_a_desk(&voices, RATE);
        let grade = scene.grade(&stream(&config(Method::Auto, 2), &scene.mixture), 2, 3 * RATE..);
        assert!(grade.gain_db() > 60.0, "{seed}: {grade:?}");
    }
}

#[test]
fn the_microphones_come_back_when_the_bleed_ends() {
    let voices = voices(2, 16);
    let scene = panned(&voices).changing_to(&mixed(&voices, DMatrix::identity(2, 2)), 8 * RATE);
    let of = |method| (method, losses(&scene, &stream(&config(method, 2), &scene.mixture), 11));
    let found: Vec<_> =
        named_methods().chain([Method::Auto]).map(of).filter(|(_, losses)| !losses.is_empty()).collect();
    assert!(found.is_empty(), "{found:#?}");
}
