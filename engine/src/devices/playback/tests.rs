//! Two devices on simulated clocks, with a tone played from one to the other.

use std::{
    f64::consts::TAU,
    time::{Duration, Instant},
};

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

use super::*;

/// The tone's period in input frames.
const CYCLE: u64 = 64;

/// A ring that holds a tone, known by its frame numbers.
struct Tone {
    cycle: Vec<f32>,
    pushed: u64,
    taken: u64,
    lost: usize,
}

impl Feed for Tone {
    fn available(&self) -> usize {
        (self.pushed - self.taken) as usize
    }
    fn pull(&mut self, samples: &mut [f32]) {
        samples.iter_mut().zip(self.taken..).for_each(|(sample, at)| *sample = self.cycle[(at % CYCLE) as usize]);
        self.skip(samples.len());
    }
    fn skip(&mut self, frames: usize) {
        assert!(frames <= self.available(), "took {frames} of {} frames", self.available());
        self.taken += frames as u64;
    }
    fn count_lost(&mut self, frames: usize) {
        self.lost += frames;
    }
}

/// One device's callbacks.
struct Side {
    rate: f64,
    sizes: Vec<usize>,
    frames: usize,
    /// When the next callback is due, and when it will really run, in seconds.
    due: f64,
    runs: f64,
    xrun: bool,
}

struct Rig {
    playback: Playback,
    tone: Tone,
    epoch: Instant,
    input: Side,
    output: Side,
    /// How late a callback may be, in seconds.
    jitter: f64,
    random: Pcg64,
    buffer: Vec<f32>,
    recent: [f32; 2],
}

/// What a stretch of playback was like.
#[derive(Debug)]
struct Heard {
    lost: usize,
    /// The least and the most time from capture to playback, in milliseconds.
    delay_ms: (f64, f64),
    /// The largest departure from a pure tone, and the largest step between samples.
    roughness: f32,
    step: f32,
    peak: f32,
}

impl Rig {
    fn new(rates: [u32; 2], sizes: [&[usize]; 2], ppm: f64, lockstep: bool) -> Self {
        let delay_frames = rates[0] as usize / 100;
        let path = Path { rates, widths: [1; 2], delay_frames, lockstep, schedule: Schedule::OnDemand };
        let epoch = Instant::now();
        let side = |rate, sizes: &[usize], due| Side {
            rate,
            sizes: sizes.into(),
            frames: sizes[0],
            due,
            runs: due,
            xrun: false,
        };
        let cycle = (0..CYCLE).map(|at| (TAU * at as f64 / CYCLE as f64).sin() as f32).collect();
        Self {
            playback: Playback::new(path, Arc::new(Arrivals::new(epoch, rates[0]))),
            tone: Tone { cycle, pushed: 0, taken: 0, lost: 0 },
            epoch,
            input: side(f64::from(rates[0]) * (1.0 + ppm * 1e-6), sizes[0], 0.0),
            output: side(rates[1].into(), sizes[1], if lockstep { 0.0 } else { 0.0013 }),
            jitter: 0.0005,
            random: Pcg64::seed_from_u64(7),
            buffer: vec![0.0; 4096],
            recent: [0.0; 2],
        }
    }

    fn run(&mut self, seconds: f64) -> Heard {
        let (end, lost) = (self.output.due + seconds, self.tone.lost);
        let twice_cosine = 2.0 * (TAU / CYCLE as f64 * self.input.rate / self.output.rate).cos() as f32;
        let mut heard = Heard { lost: 0, delay_ms: (f64::MAX, 0.0), roughness: 0.0, step: 0.0, peak: 0.0 };
        while self.output.due < end {
            let is_input = self.input.runs <= self.output.runs;
            let side = if is_input { &mut self.input } else { &mut self.output };
            let at = self.epoch + Duration::from_secs_f64(side.runs);
            let (frames, due, after_xrun) = (side.frames, side.due, std::mem::take(&mut side.xrun));
            side.frames = side.sizes[self.random.random_range(0..side.sizes.len())];
            // An input calls when its frames have been captured, and an output when the last ones have been played.
            side.due += if is_input { side.frames } else { frames } as f64 / side.rate;
            side.runs = side.runs.max(side.due + self.jitter * self.random.random::<f64>());
            if is_input {
                if after_xrun {
                    self.playback.arrivals.note_gap();
                }
                self.tone.pushed += frames as u64;
                self.playback.arrivals.note(frames, at);
                continue;
            }
            let waiting = (self.tone.available() + self.input.frames) as f64 / self.input.rate;
            let delay_ms = 1000.0 * (due - self.input.due + waiting);
            heard.delay_ms = (heard.delay_ms.0.min(delay_ms), heard.delay_ms.1.max(delay_ms));
            self.playback.fill(&mut self.tone, &mut self.buffer[..frames], Moment { at, after_xrun }, 0.0);
            for &sample in &self.buffer[..frames] {
                let [older, old] = self.recent;
                heard.roughness = heard.roughness.max((sample - twice_cosine * old + older).abs());
                heard.step = heard.step.max((sample - old).abs());
                heard.peak = heard.peak.max(sample.abs());
                self.recent = [old, sample];
            }
        }
        Heard { lost: self.tone.lost - lost, ..heard }
    }

    fn drift_ppm(&self) -> f64 {
        self.playback.pacer.drift().expect("the audio is resampled") * 1e6
    }
}

impl Heard {
    fn assert_unbroken(&self) {
        // A frame that is dropped or repeated would show as 0.05 or more.
        assert!(self.lost == 0 && self.roughness < 0.005 && self.peak > 0.99, "{self:?}");
    }
}

#[test]
fn drifting_clocks_lose_no_frame_and_keep_the_delay() {
    for (period, ppm) in [(64, 500.0), (64, -500.0), (256, -500.0), (256, 40.0), (1024, 500.0)] {
        let mut rig = Rig::new([16_000; 2], [&[period], &[period]], ppm, false);
        assert_eq!(rig.run(0.5).lost, 0);
        let first = rig.run(0.5);
        rig.run(280.0).assert_unbroken();
        let last = rig.run(20.0);
        last.assert_unbroken();
        assert!(last.delay_ms.1 - last.delay_ms.0 < 0.3, "{period} frames, {ppm} ppm: {last:?}");
        assert!((last.delay_ms.1 - first.delay_ms.1).abs() < 1.0, "{first:?} then {last:?}");
        assert!((rig.drift_ppm() - ppm).abs() < 10.0, "{} for {ppm} ppm", rig.drift_ppm());
    }
}

/// `UNBRAID_SOAK_HOURS=24` makes it a day.
#[test]
#[ignore = "needs a while"]
fn a_long_run_with_wandering_drift_loses_no_frame() {
    let hours: f64 = std::env::var("UNBRAID_SOAK_HOURS").map_or(0.5, |hours| hours.parse().unwrap());
    let mut rig = Rig::new([8000; 2], [&[64], &[80]], 500.0, false);
    rig.run(0.5);
    rig.run(90.0).assert_unbroken();
    let (minutes, mut delay_ms) = ((hours * 60.0) as usize, (f64::MAX, 0.0_f64));
    for minute in 0..minutes {
        // A third of the time at +500 ppm, a third on the way down, and a third at -500 ppm.
        let ppm = (1500.0 - 3000.0 * minute as f64 / minutes as f64).clamp(-500.0, 500.0);
        rig.input.rate = 8000.0 * (1.0 + ppm * 1e-6);
        let heard = rig.run(60.0);
        heard.assert_unbroken();
        delay_ms = (delay_ms.0.min(heard.delay_ms.0), delay_ms.1.max(heard.delay_ms.1));
    }
    println!("{hours} h: {} frames lost, delay {:.2} to {:.2} ms", rig.tone.lost, delay_ms.0, delay_ms.1);
    assert!(delay_ms.1 - delay_ms.0 < 1.0);
}

#[test]
fn one_clock_is_never_resampled() {
    for lockstep in [true, false] {
        let mut rig = Rig::new([48_000; 2], [&[256], &[256]], 0.0, lockstep);
        rig.jitter = 0.004;
        rig.run(0.5);
        rig.run(120.0).assert_unbroken();
        assert!(!rig.playback.resampling);
        assert!(rig.buffer[..256].iter().all(|sample| rig.tone.cycle.contains(sample)), "the samples are the input's");
    }
}

#[test]
fn different_rates_and_varying_callbacks_play_a_pure_tone() {
    let cases: [(_, [&[usize]; 2], _); 4] = [
        ([16_000, 48_000], [&[160], &[256]], 500.0),
        ([48_000, 44_100], [&[1024], &[341]], -500.0),
        ([96_000, 16_000], [&[512], &[64]], 0.0),
        ([48_000, 48_000], [&[341, 512, 17, 1024], &[1024, 1, 341, 700]], 300.0),
    ];
    for (rates, sizes, ppm) in cases {
        let mut rig = Rig::new(rates, sizes, ppm, false);
        rig.run(0.5);
        rig.run(60.0).assert_unbroken();
    }
}

#[test]
fn after_a_stall_the_sound_fades_back_in_at_the_same_delay() {
    // Each side either falls behind and catches up, drops audio and says so, or drops it silently.
    let faults: [fn(&mut Side); 3] = [
        |side| side.runs += 0.1,
        |side| (side.due, side.runs, side.xrun) = (side.due + 0.1, side.runs + 0.1, true),
        |side| (side.due, side.runs) = (side.due + 0.1, side.runs + 0.1),
    ];
    for (ppm, lockstep) in [(0.0, false), (500.0, false), (0.0, true)] {
        for (index, fault) in faults.iter().enumerate() {
            for input in [true, false] {
                let mut rig = Rig::new([16_000; 2], [&[80], &[80]], ppm, lockstep);
                rig.run(60.0);
                let before = rig.run(1.0);
                fault(if input { &mut rig.input } else { &mut rig.output });
                let during = rig.run(2.0);
                let after = rig.run(5.0);
                let case = format!(
                    "{ppm} ppm, lockstep {lockstep}, fault {index}, input {input}: {before:?} {during:?} {after:?}"
                );
                assert!(during.step < 1.1 * before.step, "a click; {case}");
                assert_eq!(during.lost > 0, input || index > 0, "{case}");
                after.assert_unbroken();
                // In lockstep a stop is a whole period, and which callback ran first is not known.
                assert!((after.delay_ms.1 - before.delay_ms.1).abs() < if lockstep { 5.1 } else { 1.0 }, "{case}");
                assert_eq!(rig.playback.resampling, ppm != 0.0, "{case}");
            }
        }
    }
}

#[test]
fn an_output_that_fills_its_buffer_before_it_starts_loses_nothing() {
    let mut rig = Rig::new([48_000; 2], [&[1024], &[682]], 0.0, false);
    rig.run(0.04);
    (rig.output.due, rig.output.runs) = (rig.output.due + 0.03, rig.output.runs + 0.03);
    assert_eq!(rig.run(0.6).lost, 0);
    rig.run(5.0).assert_unbroken();
}

#[test]
fn lasting_load_widens_the_cushion_until_it_is_over() {
    let mut rig = Rig::new([48_000; 2], [&[256], &[256]], 0.0, false);
    rig.run(1.0);
    let before = rig.run(1.0);
    let mut load = |seconds: usize| -> usize {
        let stall = |_| {
            rig.input.runs += 0.025;
            rig.run(0.25).lost
        };
        (0..4 * seconds).map(stall).sum()
    };
    assert!(load(5) > 0);
    assert_eq!(load(30), 0);
    rig.run(22.0);
    let after = rig.run(1.0);
    after.assert_unbroken();
    assert!((after.delay_ms.1 - before.delay_ms.1).abs() < 1.0 && !rig.playback.resampling, "{before:?} {after:?}");
}

#[test]
fn every_source_is_heard_whatever_the_channel_count() {
    let folded = |sources: &[f32], channels| {
        let mut frame = vec![9.0; channels];
        fold(sources, &mut frame);
        frame
    };
    assert_eq!(folded(&[1.0, 2.0, 4.0], 2), [2.5, 2.0]);
    assert_eq!(folded(&[1.0, 2.0], 1), [1.5]);
    assert_eq!(folded(&[1.0, 2.0], 3), [1.0, 2.0, 0.0]);
    assert_eq!(folded(&[1.0], 3), [1.0, 1.0, 0.0]);
}
