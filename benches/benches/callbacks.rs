//! The output callback's time at 64 frames and 48 kHz, at the pace of a device and with a new filter every 100 ms.
//!
//! It is the tail that counts, and caches cool between callbacks, so this keeps a histogram and does not loop hot.

use std::{
    thread,
    time::{Duration, Instant},
};

use unbraid::{
    Config, Filter, Fir, Pipeline, Setup, Stream,
    devices::request_realtime,
    learn::{Learner, State},
    max_fir_taps,
    measure::{Room, Scene, speech_like},
    nalgebra::DMatrix,
};

const RATE: u32 = 48_000;
const FRAMES: usize = 64;
const SECONDS: usize = 10;
const LEARNT_SECONDS: usize = 20;

/// Hands over the same filter again and again, and so keeps the crossfades coming.
struct Restless(Filter);

impl Learner for Restless {
    fn block_frames(&self) -> usize {
        RATE as usize / 10
    }
    fn learn(&mut self, _: &[f32]) -> Option<Filter> {
        Some(self.0.clone())
    }
    fn start_from(&mut self, _: &Filter) {}
    fn relearn(&mut self) {}
    fn state(&self) -> State {
        State::default()
    }
}

fn longest_fir(channels: usize) -> Filter {
    let mut fir = Fir::zeros(channels, channels, max_fir_taps(&Config::new(channels, RATE)));
    (0..channels * channels).for_each(|entry| fir.response_mut(entry / channels, entry % channels).fill(1e-4));
    Filter::Fir(fir)
}

/// A talker for each microphone, all at once, which leaves the Wiener stage the most to do.
fn room(channels: usize, seconds: usize) -> Vec<f32> {
    let voices: Vec<_> = (1..=channels as u64).map(|seed| speech_like(seed, RATE, seconds * RATE as usize)).collect();
    Scene::convolved(&voices, &Room::around_a_table(channels, channels).responses(RATE), RATE)
        .with_noise(-40.0, 0)
        .mixture
}

/// What a stream has learnt of that room, once it has both stages.
fn both_stages(channels: usize) -> Filter {
    let mut stream = Stream::new(&Config::new(channels, RATE)).expect("the settings are within the limits");
    stream.process_aligned(&room(channels, LEARNT_SECONDS), &mut Vec::new());
    let filter = stream.filter();
    assert!(matches!(filter, Filter::TwoStage(_)), "{channels} microphones gave only {}", filter.model());
    filter
}

fn measure(name: &str, filter: Filter) {
    let channels = filter.channels();
    let setup = Setup { filter: Some(filter.clone()), frozen: false, learner: Some(Box::new(Restless(filter))) };
    let Pipeline { mut input, mut output, controller } =
        unbraid::start_with(&Config::new(channels, RATE), setup).expect("the settings are within the limits");
    let period = Duration::from_secs_f64(FRAMES as f64 / f64::from(RATE));
    let microphones = room(channels, SECONDS);
    let device = thread::spawn(move || {
        let (realtime, began, mut sources) = (request_realtime(), Instant::now(), vec![0.0; channels * FRAMES]);
        for (count, microphones) in (1..).zip(microphones.chunks_exact(channels * FRAMES)) {
            thread::sleep((began + period * count).saturating_duration_since(Instant::now()));
            input.push(microphones);
            output.process(&mut sources);
        }
        realtime
    });
    let priority = if device.join().expect("callbacks do not panic") { "real-time" } else { "ordinary" };
    controller.stop();
    let times = controller.statistics().input_callback.percentiles();
    let [p50, p99, p999] = [times.p50_ms, times.p99_ms, times.p999_ms].map(|ms| ms / period.as_secs_f64() / 10.0);
    println!("{name:18} p50 {p50:5.2}%, p99 {p99:5.2}%, p99.9 {p999:5.2}% of the period, at {priority} priority");
}

fn main() {
    measure("2×2 gains", Filter::Gains(DMatrix::from_row_slice(2, 2, &[1.0, -0.6, -0.5, 1.0])));
    measure("2×2, longest FIR", longest_fir(2));
    measure("4×4, longest FIR", longest_fir(4));
    measure("2×2, both stages", both_stages(2));
    measure("4×4, both stages", both_stages(4));
    measure("8×8, both stages", both_stages(8));
}
