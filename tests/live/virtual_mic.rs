//! Each source as a microphone that another program records from.

use super::*;

/// The microphones, and the monitor of the sink behind them.
fn offered(pulse: &Pulse) -> usize {
    pulse.pactl(&["list", "short", "sources"]).matches("\tunbraid").count()
}

fn carry_a_source_each_and_leave_nothing_behind(pulse: &Pulse) {
    let folder = Folder::new();
    let start =
        |options: &str| Background::start(pulse.env(&mut folder.command(&format!("live --input alsa:mic {options}"))));
    let mut live = start("--virtual-mic");
    live.wait_for("unbraid source 1");
    assert!(pulse.pactl(&["list", "sources"]).contains("Description: unbraid source 2"));
    start("--virtual-mic").finish().fails(1, "another `unbraid live`");

    let (audition, calls) =
        (Audition::new(&panned(48_000, 5.0)), ["unbraid_1", "unbraid_2"].map(|name| pulse.record(name, 1)));
    pulse.play(&audition.signal).0.wait().unwrap();
    calls[0].wait_for(calls[0].frames() + SECOND);
    // The two clients started apart, and end together.
    let [first, second] = calls.map(|call| call.recording());
    let common = first.len().min(second.len());
    let gain = audition.gain_db([&first[first.len() - common..], &second[second.len() - common..]]);
    assert!(gain > 25.0, "{gain} dB");
    live.end_with(SIGINT).ok();
    assert_eq!(offered(pulse), 0);

    let mut crashing = start("--virtual-mic --names Zoë,o'\"\\x=$(y)");
    crashing.wait_for("unbraid Zoë");
    assert!(pulse.pactl(&["list", "sources"]).contains("Description: unbraid o’”∖x=$(y)\n"));
    crashing.end_with(libc::SIGKILL);
    assert_eq!(offered(pulse), 4);
    start("--duration 0.1").finish().ok();
    assert_eq!(offered(pulse), 0);
}

#[test]
fn on_pulseaudio_they_carry_a_source_each_and_leave_nothing_behind() {
    carry_a_source_each_and_leave_nothing_behind(&Pulse::start(48_000, 2));
}

#[test]
#[ignore = "needs PipeWire, its ALSA plugin and WirePlumber"]
fn on_pipewire_they_carry_a_source_each_and_leave_nothing_behind() {
    carry_a_source_each_and_leave_nothing_behind(&Pulse::start_pipewire(48_000, 2));
}

fn a_call_hears_the_solo_and_the_run_never_hears_itself(pulse: &Pulse, microphones: &str) {
    let (folder, _playing) = (Folder::new(), pulse.play(&[0.125, 0.25].repeat(60 * SECOND)));
    pulse.pactl(&["set-default-source", microphones]);
    // The second run finds the choice that the server has stored, and the microphones that the first left.
    for (options, level, signal) in [("--solo 2", 0.25, libc::SIGKILL), ("", 0.375, SIGINT)] {
        let arguments =
            format!("live --input pulse --virtual-mic {} --record take.wav --force {options}", unchanged(&folder));
        let mut live = Background::start(pulse.env(&mut folder.command(&arguments)));
        live.wait_for("can now pick");
        pulse.pactl(&["set-default-source", "unbraid"]);
        let call = pulse.record("unbraid", 1);
        let is_heard = |sample: &&f32| (*sample - level).abs() < 1e-3;
        live.wait_until("the call hears it", |_| call.recording().iter().filter(is_heard).count() > SECOND);
        assert!(!pulse.pactl(&["get-default-sink"]).contains("unbraid"));
        live.end_with(signal).says(&format!("from pulse:{microphones}"));
        let take = folder.read("take-microphones.wav").samples;
        assert!(take.len() > SECOND && take.chunks(2).all(|frame| frame[0] < 0.15 && frame[1] < 0.3));
        if microphones.ends_with(".monitor") {
            // PulseAudio stores no choice without its module for that.
            pulse.pactl(&["set-default-source", microphones]);
        }
    }
}

#[test]
fn on_pulseaudio_a_call_hears_the_solo_and_the_run_never_hears_itself() {
    a_call_hears_the_solo_and_the_run_never_hears_itself(&Pulse::start(RATE, 2), "mic.monitor");
}

#[test]
#[ignore = "needs PipeWire, its ALSA plugin and WirePlumber"]
fn on_pipewire_a_call_hears_the_solo_and_the_run_never_hears_itself() {
    a_call_hears_the_solo_and_the_run_never_hears_itself(&Pulse::start_pipewire(RATE, 2), "microphones");
}

#[test]
fn a_run_ends_while_the_server_hangs_and_the_next_removes_its_microphones() {
    let (mut pulse, folder) = (Pulse::start(RATE, 2), Folder::new());
    let mut live = Background::start(pulse.env(&mut folder.command("live --virtual-mic")));
    live.wait_for("can now pick");
    pulse.signal(libc::SIGSTOP);
    live.wait_for("went away");
    live.end_with(SIGINT).ok();
    pulse.signal(libc::SIGCONT);
    assert_eq!(offered(&pulse), 4);
    Background::start(pulse.env(&mut folder.command("live --duration 0.1"))).finish().ok();
    assert_eq!(offered(&pulse), 0);
}
