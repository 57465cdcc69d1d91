//! Loopback tests round simulated loops.

use std::{
    f64::consts::{PI, TAU},
    time::{Duration, Instant},
};

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg32;
use unbraid::{
    internal::convolve,
    loopback::{GlitchKind::*, *},
    measure::{Room, lag, speech_like},
};

const RATE: u32 = 16_000;
const PERIOD: usize = 160;

/// What has been played on the two outputs.
struct Played([Vec<f32>; 2]);

impl Played {
    /// An output at any time, by a windowed sinc that looks 32 frames ahead.
    fn at(&self, output: usize, time: f64) -> f32 {
        let sample = |frame: f64| if frame < 0.0 { 0.0 } else { f64::from(self.0[output][frame as usize]) };
        if time.fract() == 0.0 {
            return sample(time) as f32;
        }
        let weight = |distance: f64| (PI * distance).sin() / (PI * distance) * (PI * distance / 64.0).cos().powi(2);
        (-31..=32)
            .map(|tap| time.floor() + f64::from(tap))
            .map(|frame| sample(frame) * weight(time - frame))
            .sum::<f64>() as f32
    }
}

/// Runs a test in which `path` gives each input frame, from its number and what has been played.
fn run(settings: Settings, mut path: impl FnMut(f64, &Played) -> [f32; 2]) -> Result<Report, LoopError> {
    let (mut player, mut listener, mut analyser) = start(settings);
    let (mut played, epoch) = (Played([Vec::new(), Vec::new()]), Instant::now());
    for first in (0..).step_by(PERIOD) {
        let (mut block, at) =
            ([[0.0; 2]; PERIOD], epoch + Duration::from_secs_f64(first as f64 / f64::from(settings.rate)));
        player.play(block.as_flattened_mut(), at);
        (0..2).for_each(|output| played.0[output].extend(block.map(|frame| frame[output])));
        let heard: Vec<_> = (first..first + PERIOD).flat_map(|frame| path(frame as f64, &played)).collect();
        listener.hear(&heard, at);
        if analyser.advance()? == Stage::Done {
            break;
        }
    }
    analyser.finish()
}

fn stereo() -> Settings {
    Settings::new(2, 2, RATE)
}

fn straight(time: f64, played: &Played) -> [f32; 2] {
    [0, 1].map(|output| played.at(output, time))
}

fn noise(rms: f32) -> impl FnMut() -> f32 {
    let mut random = Pcg32::seed_from_u64(5);
    move || rms * random.sample::<f32, _>(rand_distr::StandardNormal)
}

#[track_caller]
fn assert_near(found: f64, wanted: f64, tolerance: f64) {
    assert!((found - wanted).abs() <= tolerance, "{found} is not {wanted}");
}

#[test]
fn a_clean_loop_has_its_delay_to_a_hundredth_of_a_frame_and_no_fault() {
    for (rate, delay) in [(8000, 0.0), (16_000, 777.37), (44_100, 60_000.0), (192_000, 300.0)] {
        let report =
            run(Settings { rate, seconds: 1.0, ..stereo() }, |now, played| straight(now - delay, played)).unwrap();
        assert_near(report.round_trip_frames, delay, 0.01);
        assert_near(report.drift_ppm, 0.0, 0.5);
        assert!(report.spread_ms < 1e-3 && report.glitches.is_empty() && report.crosstalk_db.is_none(), "{report:?}");
        let paths: Vec<_> = report.paths.iter().map(|path| (path.output, path.input, path.inverted)).collect();
        assert_eq!(paths, [(1, 1, false), (2, 2, false)]);
        report.paths[0].response.iter().for_each(|band| assert_near(band.gain_db, 0.0, 0.1));
    }
}

#[test]
fn gains_polarity_crosstalk_noise_and_response_are_those_of_the_loop() {
    let mut hiss = noise(1e-5);
    let report = run(stereo(), |now, played| {
        let [left, right] = straight(now - 500.0, played);
        // The mean of three frames, weighted 1, 2, 1, has the response cos²(πf).
        let dulled = (played.at(0, now - 499.0) + 2.0 * left + played.at(0, now - 501.0)) / 4.0;
        [0.02 - 0.5 * right + 0.001 * left + hiss(), 2.0 * dulled + hiss()]
    })
    .unwrap();
    let [leak, dulled, inverted] = &report.paths[..] else { panic!("{:?}", report.paths) };
    let facts = |path: &Path| (path.output, path.input, path.connected, path.inverted);
    assert_eq!([leak, dulled, inverted].map(facts), [(1, 1, false, false), (1, 2, true, false), (2, 1, true, true)]);
    assert_near(leak.gain_db, -60.0, 0.5);
    assert_near(inverted.gain_db, -6.02, 0.05);
    assert_near(report.crosstalk_db.unwrap(), -60.0 - dulled.gain_db, 0.5);
    report.noise_floor_db.iter().for_each(|&floor| assert_near(floor, -100.0, 0.5));
    for Band { hz, gain_db, .. } in dulled.response.iter().filter(|band| band.hz < 4500.0) {
        assert_near(*gain_db, 6.02 + 40.0 * (PI * hz / f64::from(RATE)).cos().log10(), 0.5);
    }
    assert_near(report.round_trip_frames, 500.0, 0.02);
    assert_eq!((report.watched, report.glitch_count), ([1, 2], 0));
}

#[test]
fn a_drift_is_measured_and_is_no_glitch() {
    for ppm in [-500.0, 3.0, 1000.0] {
        let mut hiss = noise(1e-3);
        let report =
            run(stereo(), |now, played| [played.at(0, now / (1.0 + ppm * 1e-6) - 400.0) + hiss(), 0.0]).unwrap();
        assert_near(report.drift_ppm, ppm, 0.5);
        assert_eq!(report.glitches, []);
    }
}

#[test]
fn each_kind_of_glitch_is_found_with_its_time_and_size() {
    let faults =
        [(Lost, 1), (Repeated, 1), (Inserted, 1), (Dropout, 3), (Inserted, 4000), (Lost, 3000), (Repeated, 160)];
    let faults = [&faults[..], &[(Dropout, 5000)]].concat();
    // One every 0.6 s, from within the stretch that the path is learnt from.
    let start_of = |index: usize| (3.8 + 0.6 * index as f64) * f64::from(RATE) + 77.0 * index as f64;
    let report = run(Settings { seconds: 6.0, ..stereo() }, |now, played| {
        let mut delay = 200.0;
        for (index, &(kind, frames)) in faults.iter().enumerate().filter(|(index, _)| now >= start_of(*index).round()) {
            let frames = f64::from(frames);
            match kind {
                Inserted | Dropout if now < start_of(index).round() + frames => return [0.0; 2],
                Inserted | Repeated => delay += frames,
                Lost => delay -= frames,
                Dropout => {}
            }
        }
        straight(now - delay, played)
    })
    .unwrap();
    let found: Vec<_> = report.glitches.iter().map(|glitch| (glitch.kind, glitch.frames as u32)).collect();
    assert_eq!(found, faults);
    for (index, glitch) in report.glitches.iter().enumerate() {
        assert_near(
            glitch.seconds - report.glitches[0].seconds,
            (start_of(index) - start_of(0)) / f64::from(RATE),
            2e-4,
        );
    }
}

#[test]
fn a_loudspeaker_in_a_humming_room_shows_only_the_glitch_that_it_has() {
    let responses = Room::around_a_table(1, 1).responses(RATE);
    let (response, mut hiss, mut heard) = (responses.response(0, 0), noise(2e-3), vec![0.0; 20 * RATE as usize]);
    let report = run(stereo(), |now, played| {
        let frame = now as usize;
        if frame.is_multiple_of(PERIOD) {
            heard[frame..].iter_mut().zip(convolve(&played.0[0][frame..], response)).for_each(|(sum, x)| *sum += x);
        }
        let delay = if frame < 5 * RATE as usize { 300 } else { 200 };
        [heard[frame.saturating_sub(delay)] + hiss() + 0.02 * (TAU * 50.0 * now / f64::from(RATE)).sin() as f32, 0.0]
    })
    .unwrap();
    assert_near(report.repeats[0].round_trip_ms * 16.0, 300.0 + lag(&[1.0], response) as f64, 0.6);
    assert_eq!(report.glitches.iter().map(|glitch| (glitch.kind, glitch.frames)).collect::<Vec<_>>(), [(Lost, 100)]);
}

#[test]
fn silence_noise_and_a_voice_are_not_taken_for_a_loop() {
    let (mut hiss, voice) = (noise(0.1), speech_like(1, RATE, 10 * RATE as usize));
    assert!(matches!(run(stereo(), |_, _| [0.0, f32::NAN]), Err(LoopError::NothingCameBack)));
    assert!(matches!(run(stereo(), |now, _| [hiss(), voice[now as usize]]), Err(LoopError::NothingCameBack)));
}

#[test]
fn a_cable_that_is_pulled_is_a_dropout_to_the_end() {
    let pulled =
        |now: f64, played: &Played| if now < 5.0 * f64::from(RATE) { straight(now - 9.0, played) } else { [0.0; 2] };
    let report = run(stereo(), pulled).unwrap();
    let [Glitch { kind: Dropout, seconds, frames, .. }] = report.glitches[..] else { panic!("{:?}", report.glitches) };
    assert_near(seconds + frames as f64 / f64::from(RATE), report.seconds, 1e-6);
}

#[test]
fn a_mixture_is_separated_after_a_drifting_loop_and_needs_two_channels() {
    let settings = Settings { separate: true, seconds: 1.0, ..stereo() };
    let mut hiss = noise(1e-5);
    let report = run(settings, |now, played| straight(now * 0.9999 - 900.0, played).map(|x| hiss() - x)).unwrap();
    let separation = report.separation.unwrap();
    assert_near(separation.before_db, 5.23, 0.05);
    assert!(separation.gain_db > 25.0, "{separation:?}");
    assert!(matches!(run(settings, |now, played| [played.at(0, now), 0.0]), Err(LoopError::OneChannel)));
}

#[test]
fn distortion_and_ripple_are_those_of_the_loop() {
    // x + ax² on a tone of peak p gives a second harmonic of ap/2 against it, and an offset.
    let peak = 5.0 * 10f64.powf(-26.0 / 20.0);
    let settings = Settings { distortion: true, seconds: 1.0, ..stereo() };
    let report = run(settings, |now, played| {
        let [left, right] = straight(now - 3000.0, played);
        [
            left + 0.1 * (left * left - (peak * peak / 2.0) as f32 * f32::from(left != 0.0)),
            right + 0.25 * played.at(1, now - 3002.0),
        ]
    })
    .unwrap();
    let [bent, combed] = &report.paths[..] else { panic!("{:?}", report.paths) };
    assert_near(bent.thd_n_db.unwrap(), 20.0 * (0.1 * peak / 2.0).log10(), 0.1);
    assert!(combed.thd_n_db.unwrap() < -120.0, "{combed:?}");
    assert_near(combed.ripple_db.unwrap(), 20.0 * (1.25_f64 / 0.75).log10(), 0.3);
}
