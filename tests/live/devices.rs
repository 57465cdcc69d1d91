//! Finding devices, and what is said when there is no suitable one.

use super::*;
use crate::support::{Run, server::Home};

#[test]
fn the_devices_of_both_servers_are_listed_with_ids_that_live_takes() {
    let (pulse, jack, folder) = (Pulse::start(48_000, 2), Jack::start(RATE, 256), Folder::new());
    let run = |arguments: &str| Run::from(jack.add_to(pulse.env(&mut folder.command(arguments))).output().unwrap());
    let listed = run("devices --json").ok().json();
    let find = |id: &str, side: &str| {
        let found = listed.as_array().unwrap().iter().find(|device| device["id"] == id && device["direction"] == side);
        found.unwrap_or_else(|| panic!("no {side} {id} in {listed}"))
    };
    assert_eq!(find("jack:input", "input")["format"]["rate"], RATE);
    assert_eq!(find("alsa:spk", "output")["name"], "test speaker");
    assert_eq!(find("alsa:default", "input")["format"]["channels"], 2);
    assert_eq!(find("pulse:mic.monitor", "input")["default"], true);
    let table = run("devices").ok();
    assert!(
        table.stderr.is_empty() && table.text().contains("* pulse:mic.monitor"),
        "{}{}",
        table.text(),
        table.stderr
    );

    run("live --duration 0.2").ok().says("from pulse:mic.monitor").says("nothing is played");
    run("live --input alsa:default --output pulse:spk --duration 0.2").ok().says("from alsa:default to pulse:spk");
    run("live --input MICROPH --duration 0.2").ok().says("from alsa:mic");
    run("live --input test --record take.wav").fails(1, "fits several devices");
    run("live --input alsa:mic --output zoom --record take.wav").fails(1, "no output device is called \"zoom\"");
    run("live --input jack --rate 48000").fails(1, "the nearest rate that it offers is 16000 Hz");
    run("live --input jack --buffer 64").fails(1, "the nearest size that it offers is 256");
    run("live --input jack --solo 3").fails(2, "there are 2");
    run("live --input jack --filter missing.unbraid").fails(1, "cannot use the filter");
    run("live --input headset").fails(1, "is mono").says("Aggregate Device");
    run("live --input alsa:mic --input jack").fails(2, "one clock");
    assert!(folder.names().is_empty());
}

#[test]
fn with_no_device_it_says_what_is_needed() {
    let (home, folder) = (Home::new(""), Folder::new());
    let run = |arguments: &str| Run::from(home.env(&mut folder.command(arguments)).output().unwrap());
    assert_eq!(run("live --record take.wav").fails(1, "two or more microphones").stderr.lines().count(), 1);
    run("loopback").fails(1, "no default audio input device");
    run("live --virtual-mic").fails(1, "needs PulseAudio or PipeWire");
    assert!(run("devices").ok().says("`unbraid demo` needs no device").text().contains("none"));
    assert!(folder.names().is_empty());
}
