//! `unbraid loopback`, round loops that the tests make on private sound servers.

use std::{f64::consts::PI, process::Command};

use serde_json::{Value, json};

use crate::support::{
    Folder, Run,
    background::Background,
    browser,
    jack::{CARD, Jack},
    pulse::Pulse,
};

const PERIOD: usize = 512;

/// Plugs in a stereo card that gives each frame by `path`, from its number and all the frames played so far.
fn plug_in(jack: &mut Jack, path: impl Fn(usize, &[[f32; 2]]) -> [f32; 2] + Send + 'static) {
    let mut history = Vec::new();
    jack.card(2, 2, move |played, captured| {
        let first = history.len();
        history.extend_from_slice(played.as_chunks().0);
        captured.as_chunks_mut().0.iter_mut().zip(first..).for_each(|(frame, now)| *frame = path(now, &history));
    });
}

fn on_jack(jack: &Jack, folder: &Folder, options: &str) -> Run {
    Background::start(jack.env(&mut folder.command(&format!("loopback --input jack --output jack {options}")))).finish()
}

/// Each connection's output, input, gain to a dB, and whether it is inverted.
fn connections(report: &Value) -> Value {
    let paths = report["paths"].as_array().unwrap().iter().filter(|path| path["connected"] == true);
    paths
        .map(|path| json!([path["output"], path["input"], number(&path["gain_db"]).round() as i32, path["inverted"]]))
        .collect()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

#[test]
fn a_clean_loop_has_the_round_trip_of_jack_iodelay_and_no_fault() {
    const DELAY: usize = 1234;
    let (mut jack, folder) = (Jack::start(48_000, PERIOD), Folder::new());
    plug_in(&mut jack, |now, played| now.checked_sub(DELAY).map_or([0.0; 2], |then| played[then]));
    let limits = "--max-latency 26 --max-glitches 0 --max-drift 1 --max-noise -120 --max-crosstalk -100 \
                  --expect 1:1,2:2 --min-gain -0.1 --max-gain 0.1 --max-ripple 0.1 --max-thd -120";
    let report = on_jack(&jack, &folder, &format!("--duration 1.5 --separate --json {limits}")).ok().json();
    let frames = number(&report["round_trip_frames"]);
    assert!((frames - DELAY as f64).abs() < 0.01 && (number(&report["round_trip_ms"]) - frames / 48.0).abs() < 1e-6);
    assert_eq!(connections(&report), json!([[1, 1, 0, false], [2, 2, 0, false]]));
    assert!(report["glitches"] == json!([]) && report["crosstalk_db"].is_null(), "{report}");
    assert!(number(&report["separation"]["gain_db"]) > 25.0, "{report}");

    let mut iodelay = Background::start(jack.env(Command::new("stdbuf").args(["-o0", "jack_iodelay"])));
    jack.connect("jack_delay:out", &format!("{CARD}:playback_1"));
    jack.connect(&format!("{CARD}:capture_1"), "jack_delay:in");
    // It is one client, which hears in the next cycle what it played; the command is two, and hears it in the same.
    iodelay.wait_until("jack_iodelay reads the same, but for a period", |run| {
        let text = run.stdout();
        let readings = text.lines().filter(|line| line.contains("total roundtrip"));
        let last = readings.filter_map(|line| line.split_whitespace().next()?.parse::<f64>().ok()).next_back();
        last.is_some_and(|theirs| (theirs - PERIOD as f64 - frames).abs() < 1.0)
    });
}

#[test]
fn a_swapped_pair_an_inverted_channel_a_drift_and_a_dropout_are_found_and_fail_the_limits() {
    const RATE: usize = 16_000;
    const DROPOUT: std::ops::Range<usize> = 5 * RATE..5 * RATE + 200;
    let (mut jack, folder) = (Jack::start(RATE as u32, 256), Folder::new());
    plug_in(&mut jack, |now, played| {
        // A windowed sinc reads what was played at a pace that is 150 ppm slow.
        let then = now as f64 / 1.000_15 - 800.25;
        let mut frame = [0.0; 2];
        for (at, [left, right]) in played.iter().enumerate().skip((then as usize).saturating_sub(31)).take(64) {
            let angle = PI * (then - at as f64) + 1e-9;
            let weight = if then < 32.0 { 0.0 } else { (angle.sin() / angle * (angle / 64.0).cos().powi(2)) as f32 };
            frame = [frame[0] - 0.5 * weight * right, frame[1] + weight * left];
        }
        if DROPOUT.contains(&now) { [0.0; 2] } else { frame }
    });
    let run = on_jack(&jack, &folder, "--json --max-latency 40 --max-glitches 0 --max-drift 100");
    let report = run.fails(1, "--max-latency is 40").says("--max-glitches is 0").says("--max-drift is 100").json();
    assert_eq!(connections(&report), json!([[1, 2, 0, false], [2, 1, -6, true]]));
    assert!((number(&report["drift_ppm"]) - 150.0).abs() < 1.0, "{report}");
    // By the middle of the watch the drift has added 11 frames.
    assert!((number(&report["round_trip_frames"]) - 812.0).abs() < 3.0, "{report}");
    let [glitch] = &report["glitches"].as_array().unwrap()[..] else { panic!("{report}") };
    assert!(glitch["kind"] == "dropout" && (number(&glitch["frames"]) - 200.0).abs() < 4.0, "{glitch}");
    assert!((0.1..2.5).contains(&number(&glitch["seconds"])), "{glitch}");
}

#[test]
fn a_loop_that_clips_fails_with_no_limit_set() {
    let (mut jack, folder) = (Jack::start(16_000, 256), Folder::new());
    plug_in(&mut jack, |now, played| [played[now][0], (20.0 * played[now][1]).clamp(-1.0, 1.0)]);
    let run = on_jack(&jack, &folder, "--duration 1").fails(1, "input 2 clipped");
    assert!(!run.stderr.contains("input 1 clipped"), "{}", run.stderr);
}

#[test]
fn a_dead_a_crossed_an_inverted_a_faint_a_dull_and_a_bent_path_each_fail_on_the_chosen_channels() {
    let (mut jack, folder) = (Jack::start(16_000, 256), Folder::new());
    let mut last = 0.0;
    jack.card(5, 5, move |played, captured| {
        for (to, from) in captured.chunks_mut(5).zip(played.chunks(5)) {
            let dull = 0.03 * (from[2] + 0.5 * std::mem::replace(&mut last, from[2]));
            to.copy_from_slice(&[from[0], -from[1].clamp(-0.15, 0.15), 0.0, dull, 0.0]);
        }
    });
    let limits = "--expect 2:2,3:3,5:5 --min-gain -1 --max-ripple 1 --max-thd -60 --duration 1";
    let run = on_jack(&jack, &folder, &format!("--test-outputs 2,3,5 --test-inputs 2,3,4,5 {limits} --json"))
        .fails(1, "output 2 to input 2 is inverted")
        .says("--max-thd is -60, but output 2 to input 2")
        .says("output 3 does not reach input 3")
        .says("output 3 to input 4 is connected, but")
        .says("--min-gain is -1, but output 3 to input 4")
        .says("--max-ripple is 1, but output 3 to input 4")
        .says("output 5 does not reach input 5");
    assert_eq!(connections(&run.json()), json!([[2, 2, 0, true], [3, 4, -27, false]]));
    on_jack(&jack, &folder, "--test-inputs 2 --expect 1:1").fails(2, "list it in --test-inputs");
    on_jack(&jack, &folder, "--expect 1").fails(2, "as in 1:2");
}

#[test]
fn on_jack_it_can_be_wired_by_its_names() {
    let (mut jack, folder) = (Jack::start(16_000, 256), Folder::new());
    plug_in(&mut jack, |now, played| played[now]);
    let mut command = folder.command("loopback --input jack --output jack --unconnected 3 --duration 1 --expect 1:2");
    let run = Background::start(jack.env(&mut command));
    jack.connect("unbraid-loopback_out:out_0", "unbraid-loopback_in:in_1");
    run.finish().ok();
}

#[test]
fn it_works_through_pulseaudio_and_gives_no_figure_if_nothing_comes_back() {
    let (pulse, folder) = (Pulse::start(48_000, 2), Folder::new());
    let start = |options: &str| Background::start(pulse.env(&mut folder.command(&format!("loopback {options}"))));
    let report = start("--input alsa:loop --output alsa:spk --json --max-latency 300").finish().ok().json();
    assert_eq!(connections(&report), json!([[1, 1, 0, false], [2, 2, 0, false]]));
    assert!(number(&report["round_trip_ms"]) > 1.0, "{report}");

    let run = start("--input alsa:mic --output alsa:spk --json").finish().fails(1, "nothing came back").says("cable");
    assert!(run.stdout.is_empty());
    start("--level 0").finish().fails(2, "from -60 to -14");
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_charts_the_response_and_the_round_trip() {
    let (pulse, folder) = (Pulse::start(16_000, 2), Folder::new());
    let mut command = folder.command("loopback --input alsa:loop --output alsa:spk --duration 1.5 --report loop.html");
    let run = Background::start(pulse.env(&mut command)).finish().ok();
    let page = browser::inspect(&folder, "loop.html");
    let path = "output 2 to input 2: +0.00 dB, upright";
    assert!(page.charts == 2 && page.text.contains(path) && run.text().contains(path), "{}", page.text);
}
