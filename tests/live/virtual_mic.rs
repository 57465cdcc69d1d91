//! Each source as a microphone that another program records from.

use super::*;

fn offered(pulse: &Pulse) -> usize {
    pulse.pactl(&["list", "short", "sources"]).matches("\tunbraid_").count()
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
    assert_eq!(offered(pulse), 2);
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
