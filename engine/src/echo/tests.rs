use super::*;
use crate::{
    align::{Timing, find_timings},
    measure::{Room, Scene, speech_like},
    numerics::convolve,
    recording::Interleaved,
};

const RATE: u32 = 8000;
const FRAMES: usize = 32 * RATE as usize;

/// A host and a guest who take turns, and overlap for a second each time.
fn voices() -> [Vec<f32>; 2] {
    [0, 1].map(|talker| {
        let speaks = |frame: usize| (frame / RATE as usize + 3 * talker) % 6 < 4;
        let voice = speech_like(talker as u64, RATE, FRAMES).into_iter().enumerate();
        voice.map(|(frame, x)| if speaks(frame) { x } else { 0.0 }).collect()
    })
}

/// A voice from a loudspeaker in a room, so many milliseconds later.
fn echo_of(voice: &[f32], ms: usize) -> Vec<f32> {
    let heard = convolve(voice, Room { rt60: 0.2, ..Room::around_a_table(1, 2) }.responses(RATE).response(0, 0));
    let gain = 0.25 * (energy(voice) / energy(&heard)).sqrt();
    std::iter::repeat_n(0.0, ms * RATE as usize / 1000).chain(heard.iter().map(|x| gain * x)).take(FRAMES).collect()
}

fn energy(samples: &[f32]) -> f32 {
    samples.iter().map(|x| x * x).sum()
}

fn sum(a: &[f32], b: &[f32]) -> Vec<f32> {
    a.iter().zip(b).map(|(a, b)| a + b).collect()
}

/// The echoes in two channels, and the channels without them.
fn cleaned(first: &[f32], second: &[f32]) -> (Vec<Echo>, [Vec<f32>; 2]) {
    let samples: Vec<f32> = first.iter().zip(second).flat_map(|(&a, &b)| [a, b]).collect();
    let track = Track { recording: &Interleaved { samples: &samples, channels: 2 }, channels: 2, rate: RATE };
    let (echoes, mut result) = (find(track).unwrap(), Vec::new());
    remove(track, &echoes, &mut result).unwrap();
    (echoes, [0, 1].map(|channel| result[channel..].iter().step_by(2).copied().collect()))
}

fn timing(first: &[f32], second: &[f32]) -> Timing {
    let recordings = [first, second].map(|samples| Interleaved { samples, channels: 1 });
    let tracks = recordings.each_ref().map(|recording| Track { recording, channels: 1, rate: RATE });
    find_timings(&tracks, RATE).unwrap()[1].unwrap()
}

fn left_db(found: &[f32], voice: &[f32], echo: &[f32]) -> f32 {
    10.0 * (found.iter().zip(voice).map(|(y, x)| (y - x).powi(2)).sum::<f32>() / energy(echo)).log10()
}

#[test]
fn an_echo_shifts_nothing_and_goes_while_its_source_stays_as_it_is() {
    let [host, guest] = voices();
    for ms in [80, 600] {
        let echo = echo_of(&host, ms);
        let heard = sum(&guest, &echo);
        assert_eq!([timing(&host, &heard), timing(&heard, &host)], [Timing::default(); 2]);
        let (echoes, [first, second]) = cleaned(&heard, &host);
        assert!(
            matches!(echoes[..], [Echo { from: 1, to: 0, delay_frames }] if delay_frames.abs_diff(8 * ms) < 80),
            "{echoes:?}"
        );
        assert!(second == host && left_db(&first, &guest, &echo) < -25.0, "{}", left_db(&first, &guest, &echo));
    }
}

#[test]
fn an_echo_is_followed_when_the_calls_delay_changes() {
    let [host, guest] = voices();
    let echo = [&echo_of(&host, 200)[..FRAMES * 5 / 8], &echo_of(&host, 250)[FRAMES * 5 / 8..]].concat();
    let left = left_db(&cleaned(&host, &sum(&guest, &echo)).1[1], &guest, &echo);
    assert!(left < -15.0, "{left}");
}

#[test]
fn a_late_start_in_a_shared_room_is_no_echo_with_one_talker_or_two() {
    for talkers in [1, 2] {
        let scene = Scene::convolved(&voices()[..talkers], &Room::around_a_table(talkers, 2).responses(RATE), RATE);
        let mixture = scene.with_noise(-40.0, 0).mixture;
        let [first, second] = [0, 1].map(|channel| mixture[channel..].iter().step_by(2).copied().collect::<Vec<_>>());
        assert!(timing(&first, &second[2400..]).start.abs_diff(2400) < 8);
        assert_eq!(cleaned(&first, &second[2400..]).0, []);
    }
}
