//! `--playback`: what the loudspeakers play comes in beside the microphones.

use unbraid::measure::si_sdr;

use super::*;
use crate::support::voices;

/// Frames of a microphone that hears the playback 200 ms late, and of that playback; and the near voice alone.
fn call(seconds: f64) -> (Vec<[f32; 2]>, Vec<f32>) {
    let [near, far] = voices(2, RATE, seconds).try_into().unwrap();
    let echo = [0.0; SECOND / 5].iter().chain(&far);
    (near.iter().zip(echo).zip(&far).map(|((near, echo), &far)| [near + 0.8 * echo, far]).collect(), near)
}

#[test]
fn the_echo_of_a_playback_channel_is_taken_out_and_the_channel_is_not_recorded() {
    let (mut jack, folder, (frames, near)) = (Jack::start(RATE, 256), Folder::new(), call(8.0));
    let tape = jack.tape(frames.iter().flat_map(|&[heard, far]| [heard, 0.0, far]).collect(), 3, 2);
    on_jack(&jack, &folder, "--channels 1 --playback 3 --duration 8.2 --record take.wav")
        .finish()
        .ok()
        .says("less echo");
    assert_eq!(folder.read("take-microphones.wav").channels, 1);
    let played = channel(&tape.recording(), 2, 0);
    let aligned = &played[lag(&near, &played) as usize..];
    let ratio = si_sdr(&near[6 * SECOND..], &aligned[6 * SECOND..near.len()]);
    assert!(ratio > 15.0, "{ratio} dB");
    on_jack(&jack, &folder, "--playback 3 --duration 0.1").finish().ok().says("separating 2 microphones");
}

#[test]
fn the_echo_of_a_playback_device_is_found_at_its_delay() {
    const STEREO: &str = "front-left,front-right";
    let (pulse, folder) = (Pulse::start(RATE, 2), Folder::new());
    for (name, side) in ["headset", "line"].into_iter().zip(STEREO.split(',')) {
        let source = format!("source_name={name} master=mic.monitor channel_map=mono master_channel_map={side}");
        pulse.pactl(&["load-module", "module-remap-source", &source, "channels=1 remix=no"]);
    }
    let _playing = pulse.play(&call(6.0).0.as_flattened().repeat(10));
    let mut command = folder.command("live --input pulse:headset --playback pulse:line --virtual-mic --status-json");
    let mut live = Background::start(pulse.env(&mut command));
    let delay_ms = |live: &Background| live.status()["echo"]["delay_ms"].as_f64();
    live.wait_until("the echo is found", |live| delay_ms(live).is_some_and(|ms| (ms - 200.0).abs() < 20.0));
    live.end_with(SIGINT).ok();
}

#[test]
fn a_playback_device_may_come_late_and_go_away_and_the_microphones_are_recorded_whole() {
    let (pulse, folder) = (Pulse::start(RATE, 2), Folder::new());
    let start = |options: &str| {
        Background::start(pulse.env(&mut folder.command(&format!("live --input alsa:mic --playback {options}"))))
    };
    start("pulse:mic.monitor").finish().fails(2, "which is the input");
    start("nowhere").finish().fails(1, "\"nowhere\"");

    let mut live = start("hall-card --wait --record take.wav --status-json");
    live.wait_for("waiting for it");
    let card = pulse.plug_in("hall", "front-left,front-right");
    let seconds = |live: &Background| live.status()["seconds"].as_f64().unwrap_or(0.0);
    live.wait_until("it runs", |live| seconds(live) > 0.5);
    assert_eq!(live.status()["devices"]["playback"]["id"], "pulse:hall.monitor");
    pulse.unplug(&card);
    live.wait_for("pulse:hall.monitor went away");
    let before = seconds(&live);
    live.wait_until("the microphones go on", |live| seconds(live) > before + 0.5);
    pulse.plug_in("hall", "front-left,front-right");
    live.wait_for("is back");
    let before = seconds(&live);
    live.end_with(SIGINT).ok();
    let take = folder.read("take-microphones.wav");
    assert!(take.channels == 2 && take.frames() as f64 >= (before - 0.1) * f64::from(RATE), "{}", take.frames());
}
