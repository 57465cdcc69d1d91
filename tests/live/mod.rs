//! `unbraid live` and `unbraid devices`, through private sound servers.

mod cards;
mod devices;
mod display;
mod every_day;
mod faults;
mod playback;
mod priority;
mod rooms;
mod servers;
mod sound;
mod virtual_mic;

use std::ops::Range;

use libc::SIGINT;
use unbraid::{
    Config, Filter, SavedFilter,
    measure::{Scene, lag},
};

use crate::support::{Folder, background::Background, channel, jack::Jack, panned, pulse::Pulse};

/// The rate of the tests that do not need more.
const RATE: u32 = 16_000;
const SECOND: usize = RATE as usize;

/// `unbraid live` from the card of `jack` to the same, with more `options`.
fn on_jack(jack: &Jack, folder: &Folder, options: &str) -> Background {
    Background::start(jack.env(&mut folder.command(&format!("live --input jack --output jack {options}"))))
}

/// The options with which a stereo run learns nothing, and gives its microphones as they are.
fn unchanged(folder: &Folder) -> &'static str {
    let saved = SavedFilter::new(&Config::new(2, RATE), Filter::Gains(nalgebra::DMatrix::identity(2, 2)));
    std::fs::write(folder.path("unity.unbraid"), saved.to_bytes()).unwrap();
    "--filter unity.unbraid --freeze"
}

/// The frames by which the first of two played channels lags the first talker of `scene`.
fn delay(scene: &Scene, played: &[f32]) -> usize {
    lag(&channel(&scene.images[0], 2, 0), &channel(played, 2, 0)).try_into().expect("nothing is played early")
}

/// The gain in dB over the frames `span` of a stereo scene, in what was played while the scene went in.
fn gain_db(scene: &Scene, played: &[f32], span: Range<usize>) -> f64 {
    scene.grade(&played[2 * delay(scene, played)..], 2, span).gain_db()
}

/// A stereo scene that ends with each of its two talkers alone. How well they are kept apart can then be measured
/// through a sound server that glitches or resamples.
struct Audition {
    signal: Vec<f32>,
    alone: [Vec<f32>; 2],
}

impl Audition {
    /// The scene's last two seconds are kept back, and give a second of each talker.
    fn new(scene: &Scene) -> Self {
        let second = 2 * scene.rate as usize;
        let (together, pause) = (scene.mixture.len() - 2 * second, vec![0.0; second / 4]);
        let alone = [0, 1].map(|talker| {
            let seconds = scene.images[talker][together..].windows(second).step_by(second / 4);
            seconds.max_by(|a, b| energy(a).total_cmp(&energy(b))).unwrap().to_vec()
        });
        Self {
            signal: [&scene.mixture[..together], &pause, &alone[0], &pause, &alone[1], &pause, &pause].concat(),
            alone,
        }
    }

    /// How much further apart the talkers are in the two `tracks` than at the microphones, in dB.
    fn gain_db(&self, tracks: [&[f32]; 2]) -> f64 {
        let lead = |[first, second]: [&[f32]; 2]| 10.0 * (energy(first) / energy(second)).log10();
        let [[raw_a, a], [raw_b, b]] = self.alone.each_ref().map(|alone| {
            let microphones = [0, 1].map(|index| channel(alone, 2, index));
            // Each talker is looked for on every track, and is where it sounds the loudest.
            let place =
                |track: &[f32]| lag(&microphones[0], track).clamp(0, (track.len() - microphones[0].len()) as isize);
            let fit = |track: &[f32]| {
                let found = track[place(track) as usize..].iter().zip(&microphones[0]);
                found.map(|(a, b)| a * b).sum::<f32>().abs()
            };
            let start = place(tracks.into_iter().max_by(|a, b| fit(a).total_cmp(&fit(b))).unwrap()) as usize;
            [
                lead([&microphones[0], &microphones[1]]),
                lead(tracks.map(|track| &track[start..][..microphones[0].len()])),
            ]
        });
        ((a - b).abs() - (raw_a - raw_b).abs()) / 2.0
    }

    /// Plays it through `live` from PulseAudio's `mic` to its `spk`, and gives the gain in what is heard there.
    fn through(&self, pulse: &Pulse, options: &str) -> f64 {
        let (folder, speaker) = (Folder::new(), pulse.record("spk.monitor", 2));
        let mut command = folder.command(&format!("live --input alsa:mic --output alsa:spk {options}"));
        let mut live = Background::start(pulse.env(&mut command));
        live.wait_for("delay");
        pulse.play(&self.signal).0.wait().unwrap();
        speaker.wait_for(speaker.frames() + SECOND);
        live.end_with(SIGINT).ok();
        let heard = speaker.recording();
        self.gain_db([&channel(&heard, 2, 0), &channel(&heard, 2, 1)])
    }
}

fn energy(signal: &[f32]) -> f64 {
    signal.iter().map(|&sample| f64::from(sample).powi(2)).sum()
}
