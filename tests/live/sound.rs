//! What goes in comes out separated: played, recorded and piped.

use std::{io::Read, process::Stdio};

use serde_json::Value;

use super::*;
use crate::{
    support::{floats, server::Process},
    turns,
};

#[test]
fn through_jack_a_mixture_is_played_and_recorded_separated_and_its_filter_works_at_once() {
    let (mut jack, folder, scene) = (Jack::start(48_000, 256), Folder::new(), panned(48_000, 5.0));
    let tape = jack.tape(scene.mixture.clone(), 2, 2);
    let mut live = on_jack(&jack, &folder, "--record take.wav --save-filter desk.unbraid --json");
    live.wait_until("the scene has played", |_| tape.frames() > scene.frames() + 9600);
    let summary = live.end_with(SIGINT).ok().json();
    let settled = 3 * 48_000..scene.frames();
    let gain = gain_db(&scene, &tape.recording(), settled.clone());
    assert!(gain > 25.0, "{gain} dB");

    // The card is a cycle from the program's output, which the program counts as that device's buffer.
    let (devices, statistics) = (&summary["devices"], &summary["statistics"]);
    let claimed = devices["delay"]["engine_ms"].as_f64().unwrap() + devices["delay"]["cushion_ms"].as_f64().unwrap();
    let measured = delay(&scene, &tape.recording()) as f64 / 48.0;
    assert!((-0.01..256.01 / 48.0).contains(&(measured - claimed)), "{measured} ms against {devices}");
    assert!(devices["drift_ppm"].is_null() && summary["realtime_priority"].is_boolean(), "{summary}");
    assert!(statistics["output_callback"]["p99_ms"].as_f64() > Some(0.0), "{statistics}");
    assert!(
        statistics["filter_age"]["count"].as_u64() > Some(0) && statistics["lost"]["recording"] == 0,
        "{statistics}"
    );

    let (sources, microphones) = (folder.read("take.wav"), folder.read("take-microphones.wav"));
    assert_eq!((sources.frames(), sources.rate), (microphones.frames(), 48_000));
    // The card may give a cycle before the program listens.
    let start = lag(&channel(&scene.mixture, 2, 0), &channel(&microphones.samples, 2, 0));
    let aligned =
        |audio: &[f32]| [&vec![0.0; 2 * (-start).max(0) as usize], &audio[2 * start.max(0) as usize..]].concat();
    assert!(aligned(&microphones.samples)[9600..scene.mixture.len()] == scene.mixture[9600..]);
    assert!(scene.grade(&aligned(&sources.samples), 2, settled).gain_db() > 25.0);

    let tape = jack.tape(scene.mixture.clone(), 2, 2);
    let frozen = on_jack(&jack, &folder, "--filter desk.unbraid --freeze --duration 1.5 -o again.wav --json").finish();
    assert_eq!(frozen.ok().json()["statistics"]["filters"], 0);
    assert!(gain_db(&scene, &tape.recording(), 9600..48_000) > 25.0);
    assert_eq!(folder.read("again.wav").frames(), 72_000);
}

#[test]
fn the_turns_of_a_live_run_follow_the_talkers_and_end_with_it() {
    let (mut jack, folder) = (Jack::start(RATE, 256), Folder::new());
    let _tape = jack.tape(turns::conversation(RATE).mixture, 2, 2);
    on_jack(&jack, &folder, "--duration 7 --turns t.txt").finish().ok();
    let labels = turns::labels(&folder, "t.txt");
    turns::assert_follow_the_script(&labels, 7);
    assert!(labels.iter().all(|&(_, end, _)| end <= 7.0), "{labels:?}");
}

#[test]
fn through_pulseaudio_a_mixture_is_played_separated() {
    let gain = Audition::new(&panned(48_000, 5.0)).through(&Pulse::start(48_000, 2), "");
    assert!(gain > 25.0, "{gain} dB");
}

/// Both straight to the server, and through its ALSA plugin.
fn keeps_no_core_busy(pulse: &Pulse) {
    // At another rate the server sends its audio in pieces that are not the program's periods.
    let folder = Folder::new();
    let mut runs = ["--input alsa:mic --output alsa:spk", "--input alsa:plugin --output alsa:plugin"].map(|devices| {
        Background::start(pulse.env(&mut folder.command(&format!("live {devices} --method fastica --rate 44100"))))
    });
    runs.iter_mut().for_each(|live| live.wait_for("delay"));
    let before = runs.each_ref().map(Background::ticks);
    std::thread::sleep(std::time::Duration::from_secs(2));
    for (live, before) in runs.iter().zip(before) {
        assert!(live.ticks() - before < 40, "{} of 200 ticks: {}", live.ticks() - before, live.stderr());
    }
}

#[test]
fn through_pulseaudio_no_core_is_kept_busy() {
    keeps_no_core_busy(&Pulse::start(48_000, 2));
}

#[test]
#[ignore = "needs PipeWire, its ALSA plugin and WirePlumber"]
fn through_pipewire_a_mixture_is_played_separated_and_no_core_is_kept_busy() {
    let pipewire = Pulse::start_pipewire(48_000, 2);
    keeps_no_core_busy(&pipewire);
    let gain = Audition::new(&panned(48_000, 5.0)).through(&pipewire, "");
    assert!(gain > 25.0, "{gain} dB");
}

#[test]
fn a_16_khz_input_plays_on_a_48_khz_output_with_fewer_channels() {
    let (pulse, mut jack, folder) = (Pulse::start(RATE, 4), Jack::start(48_000, 512), Folder::new());
    let tape = jack.tape(Vec::new(), 0, 1);
    let mut command =
        folder.command("live --input alsa:mic --rate 16000 --sources 4 --output jack --output-channels 1");
    let mut live = Background::start(jack.add_to(pulse.env(&mut command)));
    live.wait_for("delay");
    let step = std::f32::consts::TAU * 1000.0;
    let tone: Vec<_> = (0..2 * SECOND).flat_map(|n| [0.0, 0.0, 0.0, 0.4 * (step * n as f32 / 16e3).sin()]).collect();
    pulse.play(&tone).0.wait().unwrap();
    live.end_with(SIGINT).ok().says("4 sources share").says("at 48000 Hz").says("resampled, drift");

    // A quarter of the tone, at its pitch, in most of the 10 ms that it sounds for.
    let is_tone = |piece: &&[f32]| {
        let part =
            |wave: fn(f32) -> f32| piece.iter().zip(0u16..).map(|(x, n)| x * wave(step * f32::from(n) / 48e3)).sum();
        (f32::hypot(part(f32::sin), part(f32::cos)) / 240.0 - 0.1).abs() < 0.002
    };
    let pieces = tape.recording().chunks_exact(480).filter(is_tone).count();
    assert!(pieces > 50, "{pieces}");
}

#[test]
fn a_pipe_gets_the_sources_and_the_status_goes_beside_it_until_its_reader_leaves() {
    let (mut jack, folder, scene) = (Jack::start(RATE, 256), Folder::new(), panned(RATE, 4.0));
    jack.tape(scene.mixture.clone(), 2, 2);
    let mut command = folder.command("live --input jack -o - --format f32le --status-json");
    let mut live = Process::spawn(jack.env(&mut command).stdout(Stdio::piped()).stderr(Stdio::piped()));
    let (mut audio, mut messages) = (vec![0; 4 * scene.mixture.len()], String::new());
    live.0.stdout.take().unwrap().read_exact(&mut audio).unwrap();
    live.0.stderr.take().unwrap().read_to_string(&mut messages).unwrap();
    assert!(live.0.wait().unwrap().success(), "{messages}");
    let piped = [vec![0.0; 2 * SECOND], floats(&audio)].concat();
    assert!(gain_db(&scene, &piped, 5 * SECOND / 2..7 * SECOND / 2) > 25.0);

    let (note, lines) = messages.split_once('\n').unwrap();
    assert!(note.contains("nothing is played"), "{note}");
    let lines: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    assert!(lines.len() > 10 && lines.iter().all(|line| line["lost_frames"] == 0), "{messages}");
    assert!(lines[0]["state"] == "listening" && lines[lines.len() - 1]["model"] == "gains", "{messages}");
    assert!([0, 1].iter().all(|&source| lines.iter().any(|line| line["sources"][source]["active"] == true)));
}
