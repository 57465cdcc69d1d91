//! Through PulseAudio and PipeWire, a run gets the hardware's channels and stays with its own devices.

use std::{thread::sleep, time::Duration};

use super::*;
use crate::support::Run;

const SURROUND: &str = "front-left,front-right,front-center,lfe,rear-left,rear-right";
const PRO_AUDIO: &str = "aux0,aux1,aux2,aux3,aux4,aux5";

fn start(pulse: &Pulse, folder: &Folder, options: &str) -> Background {
    Background::start(pulse.env(&mut folder.command(&format!("live --rate 16000 --method fastica {options}"))))
}

/// The channel of [`numbered`] that each channel of a frame carries, from 1. Silence is 0.
fn numbers(frame: &[f32]) -> Vec<f32> {
    frame.iter().map(|sample| (sample * 1600.0).round() / 100.0).collect()
}

/// Half a minute in which each channel holds its own number, in sixteenths.
fn numbered(channels: u8) -> Vec<f32> {
    (0..30 * SECOND).flat_map(|_| (1..=channels).map(|number| f32::from(number) / 16.0)).collect()
}

fn channel_n_is_the_hardwares_nth(pulse: &Pulse) {
    for (name, map) in [("surround", SURROUND), ("pro", PRO_AUDIO)] {
        let (folder, card, speakers) = (Folder::new(), format!("{name}-in"), format!("{name}-out"));
        pulse.plug_in(&card, map);
        pulse.plug_in(&speakers, map);
        let listed = Run::from(pulse.env(&mut folder.command("devices")).output().unwrap()).ok().text().to_owned();
        let row = listed.lines().find(|row| row.contains(&format!("pulse:{card}.monitor "))).expect(&listed);
        assert!(row.contains(" 6 ch, ") && row.contains(&format!("{card}-card")), "{row}");

        let (_playing, heard) = (pulse.play_into(&card, map, &numbered(6)), pulse.record_all(&speakers, map));
        let devices = format!("--input pulse:{card}.monitor --output pulse:{speakers}");
        let mut live = start(pulse, &folder, &format!("{devices} --channels 2,3,4,5 --record take.wav"));
        let is_played = |frame: &[f32]| numbers(frame) == [2.0, 3.0, 4.0, 5.0, 0.0, 0.0];
        live.wait_until("it plays on the first four channels", |_| heard.recording().chunks(6).any(is_played));
        live.end_with(SIGINT).ok();
        let take = folder.read("take-microphones.wav").samples;
        assert!(take.chunks(4).any(|frame| numbers(frame) == [2.0, 3.0, 4.0, 5.0]), "{name}");
    }
    start(pulse, &Folder::new(), "--input alsa:mic --duration 0.1").finish().ok().says("separating 4 microphones");
}

#[test]
fn on_pulseaudio_channel_n_is_the_hardwares_nth() {
    channel_n_is_the_hardwares_nth(&Pulse::start(RATE, 4));
}

#[test]
#[ignore = "needs PipeWire, its ALSA plugin and WirePlumber"]
fn on_pipewire_channel_n_is_the_hardwares_nth() {
    channel_n_is_the_hardwares_nth(&Pulse::start_pipewire(RATE, 4));
}

fn waits_for_its_own_devices(pulse: &Pulse) {
    const STEREO: &str = "front-left,front-right";
    let (folder, _others) = (Folder::new(), pulse.play(&vec![0.5; 60 * SECOND]));
    let loudspeakers = pulse.record("spk.monitor", 2);
    let mut live = start(pulse, &folder, "--input usb-card --output headphones-card --wait --record take.wav");
    live.wait_for("waiting for it");
    let (card, headphones) = (pulse.plug_in("usb", STEREO), pulse.plug_in("headphones", STEREO));
    let playing = pulse.play_into("usb", STEREO, &numbered(2));
    live.wait_for("delay");
    pulse.unplug(&headphones);
    live.wait_for("pulse:headphones went away");
    sleep(Duration::from_millis(500));
    drop(playing);
    pulse.unplug(&card);
    sleep(Duration::from_secs(1));
    assert_eq!(pulse.pactl(&["list", "source-outputs"]).matches("\"Microphones\"").count(), 0);

    pulse.plug_in("usb", STEREO);
    pulse.plug_in("headphones", STEREO);
    let _playing = pulse.play_into("usb", STEREO, &numbered(2));
    live.wait_for("is back");
    live.wait_until("a second take begins", |_| folder.path("take-2.wav").exists());
    live.end_with(SIGINT).ok();
    for take in ["take-microphones.wav", "take-2-microphones.wav"] {
        assert!(folder.read(take).samples.iter().all(|&sample| sample < 0.2), "{take} has the other microphone");
    }
    assert_eq!(energy(&loudspeakers.recording()), 0.0);
}

#[test]
fn on_pulseaudio_it_waits_for_its_own_devices() {
    waits_for_its_own_devices(&Pulse::start(RATE, 2));
}

#[test]
#[ignore = "needs PipeWire, its ALSA plugin and WirePlumber"]
fn on_pipewire_it_waits_for_its_own_devices() {
    waits_for_its_own_devices(&Pulse::start_pipewire(RATE, 2));
}

#[test]
fn it_refuses_to_hear_its_own_output_and_a_loop_that_is_wired_round_it_stays_within_full_scale() {
    let (pulse, folder) = (Pulse::start(RATE, 2), Folder::new());
    start(&pulse, &folder, "--input alsa:loop --output alsa:spk").finish().fails(2, "would hear itself");

    let (mut jack, peak) = (Jack::start(RATE, 256), std::sync::Arc::new(std::sync::Mutex::new(0.0_f32)));
    let seen = peak.clone();
    jack.card(2, 2, move |played, captured| {
        let mut peak = seen.lock().unwrap();
        *peak = played.iter().fold(*peak, |peak, sample| peak.max(sample.abs()));
        captured.iter_mut().zip(played).for_each(|(to, from)| *to = 0.01 + 4.0 * from);
    });
    on_jack(&jack, &folder, "--duration 1.5").finish().ok();
    assert_eq!(*peak.lock().unwrap(), 1.0);
}
