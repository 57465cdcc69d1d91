//! A killed process, a full disk and a server that goes away lose no take.

use std::{process::Command, thread::sleep, time::Duration};

use super::*;
use crate::support::BINARY;

#[test]
fn after_kill_9_a_recording_opens_and_lacks_a_second_at_most() {
    let (pulse, folder) = (Pulse::start(RATE, 2), Folder::new());
    let start =
        || Background::start(pulse.env(&mut folder.command("live --rate 16000 --record take.wav --status-json")));
    let seconds = |live: &Background| live.status()["seconds"].as_f64().unwrap_or(0.0);
    let mut live = start();
    live.wait_until("two seconds have come in", |live| seconds(live) > 2.0);
    // The status is a tenth of a second old at most.
    let given = ((seconds(&live) + 0.1) * f64::from(RATE)) as usize;
    assert_eq!(live.end_with(libc::SIGKILL).code, None);
    assert_eq!(folder.names(), ["take-microphones.wav", "take.wav"]);
    assert!(folder.names().iter().all(|name| folder.read(name).frames() + SECOND >= given));
    start().finish().fails(1, "--force");
}

#[test]
fn a_server_that_hangs_is_reported_and_does_not_keep_the_run_from_ending() {
    let (mut pulse, folder) = (Pulse::start(RATE, 2), Folder::new());
    let mut live = Background::start(pulse.env(&mut folder.command("live --output default --record take.wav")));
    live.wait_for("delay");
    pulse.signal(libc::SIGSTOP);
    live.wait_for("went away");
    // By now it is asking the server for its devices again.
    sleep(Duration::from_secs(1));
    let messages = live.end_with(SIGINT).ok().says("wrote 'take.wav'").stderr;
    pulse.signal(libc::SIGCONT);
    let take = folder.read("take.wav");
    assert!(take.frames() >= take.rate as usize * 9 / 10, "{messages}");
}

#[test]
fn a_full_disk_is_reported_keeps_what_was_written_and_does_not_stop_the_sound() {
    let (mut jack, folder, scene) = (Jack::start(RATE, 256), Folder::new(), panned(RATE, 4.0));
    let tape = jack.tape(scene.mixture.clone(), 2, 2);
    let mut bash = Command::new("bash");
    bash.args([
        "-c",
        "ulimit -f 100; exec \"$0\" live --input jack --output jack --duration 4 --record take.wav",
        BINARY,
    ]);
    let run = Background::start(jack.env(&mut bash).current_dir(folder.path(""))).finish();
    run.fails(1, "a recording ended early").says("cannot write 'take-microphones.wav'").says("the sound goes on");
    assert!(folder.read("take-microphones.wav").frames() > 12_700 && folder.read("take.wav").frames() > 12_000);
    assert!(gain_db(&scene, &tape.recording(), 5 * SECOND / 2..7 * SECOND / 2) > 25.0);
}

/// Checks that a run whose server has ended says so, rests, and has closed its recording. Gives that recording.
fn waits_quietly(live: &mut Background, folder: &Folder) -> Vec<f32> {
    live.wait_for("went away");
    let before = live.ticks();
    sleep(Duration::from_secs(1));
    assert!(live.ticks() - before < 30, "it spins");
    let (sources, microphones) = (folder.read("take.wav"), folder.read("take-microphones.wav"));
    assert_eq!(sources.frames(), microphones.frames());
    microphones.samples
}

fn told_once(live: Background) {
    let messages = live.end_with(SIGINT).ok().stderr;
    assert_eq!([messages.matches("went away").count(), messages.matches("is back").count()], [1, 1], "{messages}");
    assert!(messages.lines().count() < 40, "{messages}");
}

#[test]
fn when_jack_ends_the_take_is_closed_and_when_it_returns_the_sound_is_separated_at_once() {
    let (mut jack, folder, scene) = (Jack::start(RATE, 256), Folder::new(), panned(RATE, 3.0));
    let tape = jack.tape(scene.mixture.clone(), 2, 2);
    let mut live = on_jack(&jack, &folder, "--record take.wav");
    live.wait_until("the scene has played", |_| tape.frames() > scene.frames());
    jack.stop();
    let ending = &scene.mixture[scene.mixture.len() - 100..];
    assert!(waits_quietly(&mut live, &folder).windows(100).any(|samples| samples == ending), "the take is not whole");

    jack.restart();
    live.wait_for("is back");
    let tape = jack.tape(scene.mixture.clone(), 2, 2);
    tape.wait_for(SECOND);
    told_once(live);
    assert!(gain_db(&scene, &tape.recording(), SECOND / 5..SECOND * 4 / 5) > 25.0);
    assert!(folder.read("take-2.wav").frames() > SECOND / 2);
}

#[test]
fn when_pulseaudio_ends_the_take_is_closed_and_when_it_returns_the_sound_is_separated_at_once() {
    let (mut pulse, folder, scene) = (Pulse::start(RATE, 2), Folder::new(), panned(RATE, 5.0));
    let mut command = folder.command("live --input alsa:mic --output alsa:spk --rate 16000 --record take.wav");
    let mut live = Background::start(pulse.env(&mut command));
    pulse.wait_for_listeners(1);
    let mut audition = Audition::new(&scene);
    pulse.play(&audition.signal[..6 * SECOND]).0.wait().unwrap();
    pulse.stop();
    assert!(energy(&waits_quietly(&mut live, &folder)) > 0.7 * energy(&audition.signal[..6 * SECOND]));

    pulse.restart();
    let speaker = pulse.record("spk.monitor", 2);
    live.wait_for("is back");
    // Only the talkers alone are left, from which nothing could be learnt in time.
    audition.signal.drain(..6 * SECOND);
    pulse.play(&audition.signal).0.wait().unwrap();
    speaker.wait_for(speaker.frames() + SECOND / 2);
    told_once(live);
    let heard = speaker.recording();
    assert!(audition.gain_db([&channel(&heard, 2, 0), &channel(&heard, 2, 1)]) > 25.0);
    assert!(folder.read("take-2.wav").frames() > SECOND);
}
