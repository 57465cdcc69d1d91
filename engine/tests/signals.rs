//! What a signal can do to a run. Every fault is tried on every method, as a stream and as a finished recording.

use std::ops::Range;

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg32;
use unbraid::{
    Config, Method,
    measure::{Scene, speech_like},
};

use crate::support::{Run, at_a_table, on_a_desk, separate, stream};

const RATE: usize = 8000;
const FRAMES: usize = 29 * RATE;
const FAULT: Range<usize> = 10 * RATE..13 * RATE;
/// The gain is taken from 9 s after the fault's end.
const RECOVERED: usize = FAULT.end + 9 * RATE;

/// Changes the samples of the fault's span, which are stereo.
type Fault = fn(&mut [f32]);

const FAULTS: [(&str, Fault); 9] = [
    ("digital silence", |samples| samples.fill(0.0)),
    ("NaN and infinity", |samples| {
        samples
            .iter_mut()
            .step_by(97)
            .zip([f32::NAN, f32::INFINITY, f32::NEG_INFINITY].repeat(999))
            .for_each(|(x, y)| *x = y);
        samples[RATE..2 * RATE].fill(f32::NAN);
    }),
    ("clipping", |samples| samples.iter_mut().for_each(|x| *x = (*x * 30.0).clamp(-1.0, 1.0))),
    ("an offset", |samples| samples.iter_mut().step_by(2).for_each(|x| *x += 0.5)),
    ("denormals", |samples| samples.iter_mut().for_each(|x| *x *= 1e-38)),
    ("a bang", |samples| {
        let mut random = Pcg32::seed_from_u64(0);
        let ringing = samples.iter_mut().enumerate();
        ringing.for_each(|(n, x)| *x += random.random_range(-8.0..8.0) * (-5.0 * n as f32 / RATE as f32).exp());
    }),
    ("a turned knob", |samples| samples.iter_mut().step_by(2).for_each(|x| *x *= 4.0)),
    ("an unplugged microphone", |samples| samples.iter_mut().skip(1).step_by(2).for_each(|x| *x = 0.0)),
    ("a duplicated microphone", |samples| samples.chunks_mut(2).for_each(|frame| frame[1] = frame[0])),
];

/// Two sources that suit the method, before the microphones' noise.
fn scene(method: Method, is_room: bool) -> Scene {
    let mut sources = [1, 2].map(|seed| speech_like(seed, RATE as u32, FRAMES));
    if matches!(method, Method::Fobi | Method::Sobi) {
        sources[1] = (0..FRAMES).map(|n| 0.17 * ((n as f64 * 0.0131).fract() as f32 - 0.5)).collect();
    }
    if is_room { at_a_table(&sources, RATE) } else { on_a_desk(&sources, RATE) }
}

fn peak(samples: &[f32]) -> f32 {
    samples.iter().filter(|x| x.is_finite()).fold(0.0, |peak, x| peak.max(x.abs()))
}

/// Runs with the checks that hold for any input.
fn checked(run: Run, config: &Config, input: &[f32]) -> Vec<f32> {
    let output = run(config, input);
    assert_eq!(output.len(), input.len() / config.channels * config.sources);
    assert!(output.iter().all(|x| x.is_finite()) && peak(&output) <= 2.0 * peak(input), "{}", config.method);
    output
}

/// The faults after which the gain is more than 3 dB short of a clean run's.
fn shortfalls(run: Run, method: Method, is_room: bool) -> Vec<String> {
    let (config, scene) =
        (Config { method, ..Config::new(2, RATE as u32) }, scene(method, is_room).with_noise(-40.0, 0));
    let clean = scene.grade(&checked(run, &config, &scene.mixture), 2, RECOVERED..);
    assert!(clean.gain_db() > if is_room { 6.0 } else { 15.0 }, "{method} gains {}", clean.gain_db());
    let rms = (scene.mixture.iter().map(|x| x * x).sum::<f32>() / scene.mixture.len() as f32).sqrt();
    let whole = |change: &dyn Fn(f32) -> f32| scene.mixture.iter().map(|&x| change(x)).collect::<Vec<_>>();
    let mut inputs = vec![("−85 dBFS", whole(&|x| x * 10f32.powf(-85.0 / 20.0) / rms))];
    for (name, fault) in FAULTS {
        let mut input = scene.mixture.clone();
        fault(&mut input[2 * FAULT.start..2 * FAULT.end]);
        inputs.push((name, input));
    }
    let shortfall = |(name, input): (&str, Vec<f32>)| {
        let output = checked(run, &config, &input);
        // Each source must still be on the output that it had before the fault.
        let matching = scene.grade(&output, 2, FAULT.start / 2..FAULT.start).matching();
        let gain = scene.grade_matched(&output, 2, RECOVERED.., &matching).gain_db();
        (gain < clean.gain_db() - 3.0).then(|| format!("{method}, {name}: {gain:.1} dB, not {:.1}", clean.gain_db()))
    };
    inputs.into_iter().filter_map(shortfall).collect()
}

fn assert_recovery(run: Run, methods: &[Method], is_room: bool) {
    let found: Vec<_> = methods.iter().flat_map(|&method| shortfalls(run, method, is_room)).collect();
    assert!(found.is_empty(), "{found:#?}");
}

/// All but `iva`, which is `auto` in a room.
fn methods_of_gains() -> Vec<Method> {
    Method::ALL.iter().copied().filter(|&method| method != Method::Iva).collect()
}

#[test]
fn a_stream_of_a_mixer_recovers_from_every_fault() {
    assert_recovery(stream, &methods_of_gains(), false);
}

#[test]
fn a_recording_of_a_mixer_survives_every_fault() {
    assert_recovery(separate, &methods_of_gains(), false);
}

#[test]
fn a_stream_of_a_room_recovers_from_every_fault() {
    assert_recovery(stream, &[Method::Auto, Method::Iva], true);
}

#[test]
fn a_recording_of_a_room_survives_every_fault() {
    assert_recovery(separate, &[Method::Auto, Method::Iva], true);
}

fn every_run() -> impl Iterator<Item = (Method, &'static str, Run)> {
    Method::ALL.iter().flat_map(|&method| [(method, "stream", stream as Run), (method, "separate", separate)])
}

#[test]
fn zeros_give_zeros_and_any_length_is_kept() {
    for (method, name, run) in every_run() {
        let config = Config { method, ..Config::new(2, RATE as u32) };
        assert!(run(&config, &[0.0; 8 * RATE]).iter().all(|&x| x == 0.0), "{name} by {method}");
        for input in [&[][..], &[0.25, -0.5], &[0.25; 600]] {
            let output = checked(run, &config, input);
            assert!(output.iter().zip(input).all(|(y, x)| (y - x).abs() < 1e-6), "{name} by {method}");
        }
    }
}

#[test]
fn the_other_channels_are_separated_beside_a_dead_duplicated_or_constant_one() {
    type Third = fn(&[f32]) -> f32;
    let thirds: [(&str, Third); 3] = [("dead", |_| 0.0), ("duplicated", |frame| frame[0]), ("constant", |_| 0.01)];
    let mut found = Vec::new();
    for (method, name, run) in every_run() {
        let (scene, config) = (scene(method, method == Method::Iva).with_noise(-40.0, 0), Config::new(2, RATE as u32));
        let stereo = &scene.mixture[..2 * 15 * RATE];
        let clean = scene.grade(&run(&Config { method, ..config }, stereo), 2, 10 * RATE..).gain_db();
        for (fault, third) in thirds {
            let input: Vec<f32> = stereo.chunks(2).flat_map(|frame| [frame[0], frame[1], third(frame)]).collect();
            let output = checked(run, &Config { method, ..Config::new(3, RATE as u32) }, &input);
            let gain = scene.grade(&output, 3, 10 * RATE..).gain_db();
            found.extend(
                (gain < clean - 3.0).then(|| format!("{name} by {method}, {fault}: {gain:.1} dB, not {clean:.1}")),
            );
        }
    }
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn mono_posing_as_stereo_comes_out_whole() {
    let (voice, mut found) = (speech_like(1, RATE as u32, 8 * RATE), Vec::new());
    for (method, name, run) in every_run() {
        for other in [1.0, 0.0] {
            let input: Vec<f32> = voice.iter().flat_map(|&x| [x, other * x]).collect();
            let output = checked(run, &Config { method, ..Config::new(2, RATE as u32) }, &input);
            let [source] = Scene::from_images(vec![input], 2, RATE as u32).grade(&output, 2, ..).sources[..] else {
                panic!()
            };
            let is_whole = source.si_sdr_db > 25.0 && source.level_error_db < 1.0;
            found.extend((!is_whole).then(|| format!("{name} by {method}, {other}: {source:?}")));
        }
    }
    assert!(found.is_empty(), "{found:#?}");
}
