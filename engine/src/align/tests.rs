use std::f64::consts::TAU;

use super::*;
use crate::{
    measure::{Room, Scene, speech_like},
    recording::Interleaved,
};

const RATE: u32 = 16_000;
const FRAMES: usize = 24 * RATE as usize;

/// Two people who take turns, each 0.3 m from a microphone, and the first `lean` metres nearer the table's edge.
fn podcast(lean: f64) -> Scene {
    in_turns(lean, 3)
}

fn in_turns(lean: f64, turn_seconds: usize) -> Scene {
    let room = Room {
        microphones: vec![[1.8, 1.6, 1.1], [2.9, 1.7, 1.1]],
        seats: vec![[1.52 + lean, 1.55 + 2.0 * lean, 1.2], [3.18, 1.75, 1.2]],
        rt60: 0.2,
        ..Room::around_a_table(2, 2)
    };
    let voices = [0, 1].map(|talker| {
        let speaks = |frame: usize| frame / (turn_seconds * RATE as usize) % 2 == talker;
        let voice = speech_like(talker as u64, RATE, FRAMES).into_iter().enumerate();
        voice.map(|(frame, x)| if speaks(frame) { x } else { 0.0 }).collect::<Vec<_>>()
    });
    Scene::convolved(&voices, &room.responses(RATE), RATE).with_noise(-40.0, 0)
}

fn microphones(scene: &Scene) -> [Vec<f32>; 2] {
    [0, 1].map(|channel| scene.mixture[channel..].iter().step_by(2).copied().collect())
}

fn mono(samples: &[f32]) -> Interleaved<'_> {
    Interleaved { samples, channels: 1 }
}

fn track<'a>(recording: &'a Interleaved, rate: u32) -> Track<'a> {
    Track { recording, channels: 1, rate }
}

fn retime(samples: &[f32], from: u32, to: u32, timing: Timing) -> Vec<f32> {
    let recording = mono(samples);
    let retimed = Retimed::new(track(&recording, from), to, timing);
    let mut result = vec![0.0; retimed.frames()];
    result.chunks_mut(1001).enumerate().for_each(|(index, block)| retimed.read(1001 * index, block).unwrap());
    result
}

fn timing_of(reference: &[f32], other: &[f32], other_rate: u32) -> Option<Timing> {
    find_timings(&[track(&mono(reference), RATE), track(&mono(other), other_rate)], RATE).unwrap()[1]
}

#[test]
fn resampled_tones_are_within_90_db_of_the_exact_ones() {
    for (from, to, hz) in [(16_000, 16_000, 7000.0), (44_100, 48_000, 19_000.0), (48_000, 16_000, 7000.0)] {
        let tone = |seconds: f64| (TAU * hz * seconds).sin() as f32;
        let recorded: Vec<f32> = (0..from).map(|n| tone(f64::from(n) / f64::from(from) / 1.000_321)).collect();
        let found = retime(&recorded, from, to, Timing { start: 77, drift_ppm: 321.0 });
        let error = (500..to - 500).map(|n| (found[n as usize] - tone(f64::from(n - 77) / f64::from(to))).abs());
        let worst = error.fold(0.0, f32::max);
        assert!(worst < 3.2e-5, "{from} to {to} Hz: {worst}");
    }
}

#[test]
fn offsets_and_drifts_are_found_at_any_rate_and_polarity() {
    let [first, second] = microphones(&podcast(0.0));
    for (start, drift_ppm, rate, gain) in
        [(32_000, 100.0, RATE, 1.0), (-90_000, -450.0, 22_050, -0.01), (0, 4.0, RATE, 1.0), (5000, 0.0, RATE, 1.0)]
    {
        let moved = retime(&second, RATE, RATE, Timing { start: -start, drift_ppm: 0.0 });
        let clock = Timing { start: 0, drift_ppm: 1e6 / (1.0 + drift_ppm * 1e-6) - 1e6 };
        let recorded: Vec<f32> = retime(&moved, RATE, rate, clock).iter().map(|x| x * gain).collect();
        let found = timing_of(&first, &recorded, rate).unwrap();
        assert!((found.drift_ppm - drift_ppm).abs() < 0.1, "{found:?} for {drift_ppm} ppm");
        assert!(found.start.abs_diff(start) <= 2, "{found:?} for frame {start}");
    }
}

#[test]
fn microphones_on_one_clock_are_left_alone_even_if_someone_moves() {
    let still = podcast(0.0);
    let moves_once = still.clone().changing_to(&podcast(0.05), FRAMES / 3);
    let creeps =
        (1..4).fold(still.clone(), |scene, step| scene.changing_to(&podcast(0.01 * step as f64), step * FRAMES / 4));
    for scene in [still, moves_once, creeps] {
        let [first, second] = microphones(&scene);
        assert_eq!(timing_of(&first, &second, RATE), Some(Timing::default()));
    }
}

#[test]
fn unrelated_silent_and_tiny_tracks_have_no_timing() {
    let voice = speech_like(1, RATE, FRAMES);
    for other in [speech_like(2, RATE, FRAMES), vec![0.0; FRAMES], vec![f32::NAN; FRAMES], vec![0.5], vec![]] {
        assert_eq!(timing_of(&voice, &other, RATE), None);
    }
}

#[test]
fn the_timeline_starts_early_only_to_keep_sound() {
    let voice = speech_like(1, RATE, FRAMES / 4);
    let timings = [Timing::default(), Timing { start: -32_000, drift_ppm: 0.0 }];
    let first = |other: &[f32]| first_frame(&[track(&mono(&voice), RATE), track(&mono(other), RATE)], &timings, RATE);
    assert_eq!(first(&voice).unwrap(), -32_000);
    assert_eq!(first(&[&[0.0; 32_000], &voice[..]].concat()).unwrap(), 0);
}

const SECOND: usize = RATE as usize;

fn without(samples: &[f32], missing: std::ops::Range<usize>) -> Vec<f32> {
    [&samples[..missing.start], &samples[missing.end..]].concat()
}

/// The tracks on one timeline, and their splices.
fn repaired(recorded: &[Vec<f32>]) -> (Vec<Vec<f32>>, Vec<Splices>) {
    let recordings: Vec<_> = recorded.iter().map(|samples| mono(samples)).collect();
    let tracks: Vec<_> = recordings.iter().map(|recording| track(recording, RATE)).collect();
    let starts: Vec<_> = find_timings(&tracks, RATE).unwrap().iter().map(|timing| timing.map(|t| t.start)).collect();
    let all = find_slips(&tracks, &starts).unwrap();
    let read = |(&track, splices)| {
        let mut samples = vec![0.0; FRAMES];
        samples
            .chunks_mut(999)
            .enumerate()
            .for_each(|(k, block)| Spliced { track, splices }.read(999 * k, block).unwrap());
        samples
    };
    (tracks.iter().zip(&all).map(read).collect(), all)
}

#[test]
fn whichever_recorder_drops_out_gets_silence_there_and_nothing_else_moves() {
    let [first, second] = microphones(&podcast(0.0));
    let whole = [first.clone(), second, first.iter().map(|x| 0.5 * x).collect()];
    for (who, missing) in [(1, 160_000..176_000), (0, 130_000..210_001), (1, 250_000..251_024), (2, 200_000..203_000)] {
        let mut recorded = whole.clone();
        recorded[who] = without(&whole[who], missing.clone());
        let (found, splices) = repaired(&recorded);
        let counts: Vec<_> = splices.iter().map(|splices| splices.slips.len()).collect();
        assert_eq!((counts[who], counts.iter().sum()), (1, 1), "{splices:?}");
        let far = |frame: &usize| !(missing.start - SECOND / 4..missing.end + SECOND / 4).contains(frame);
        for (found, whole) in found.iter().zip(&whole) {
            assert!((0..FRAMES).filter(far).all(|frame| found[frame] == whole[frame]), "{splices:?} for {missing:?}");
        }
    }
}

fn steps(first: &[f32], second: &[f32]) -> Vec<Slip> {
    let samples: Vec<f32> = first.iter().zip(second).flat_map(|(&a, &b)| [a, b]).collect();
    let recording = Interleaved { samples: &samples, channels: 2 };
    let track = Track { recording: &recording, channels: 2, rate: RATE };
    find_steps(&[0, 1].map(|index| Channel { track, index })).unwrap().remove(1).slips
}

#[test]
fn a_step_in_a_channels_delay_is_found_to_the_frame() {
    let [first, second] = microphones(&podcast(0.0));
    for (at, later) in [(10 * SECOND, 64), (14 * SECOND, -17), (11 * SECOND, 400)] {
        let stepped = [&second[..at], &second[at.strict_sub_signed(later)..]].concat();
        let found = steps(&first, &stepped);
        assert!(
            matches!(found[..], [slip] if slip.frames == -later && slip.frame.abs_diff(at as isize) < SECOND / 4),
            "{found:?}"
        );
    }
}

#[test]
fn a_new_talker_or_a_new_seat_is_no_step() {
    let [first, second] = microphones(&in_turns(0.0, 12));
    assert_eq!(steps(&first, &second), []);
    let [first, second] = microphones(&podcast(0.0).changing_to(&podcast(0.4), FRAMES / 2));
    assert_eq!(steps(&first, &second), []);
    // Out of doors, two talkers differ in nothing but their lag.
    let voice = speech_like(1, RATE, FRAMES);
    assert_eq!(steps(&voice[50..], &without(&voice, FRAMES / 2..FRAMES / 2 + 100)), []);
}

#[test]
fn onsets_tell_one_occasion_from_two_with_the_same_jingle() {
    let onsets = |samples: &[f32]| Onsets::of(track(&mono(samples), RATE)).unwrap();
    let [first, second] = microphones(&podcast(0.0));
    assert!(onsets(&first).share_sound(&onsets(&second[5 * SECOND..])));
    let other = [&first[..6 * SECOND], &speech_like(7, RATE, FRAMES)].concat();
    for other in [&other[..], &[0.0; FRAMES], &[]] {
        assert!(!onsets(&first).share_sound(&onsets(other)));
    }
}
