//! `--playback` and `--dereverb` on files.

use unbraid::measure::si_sdr;

use crate::support::{Folder, room, voices};

const RATE: usize = 16_000;

/// Writes `microphone.wav`, `far.wav`, and `call.wav` with the playback first. Returns the near voice.
fn call(folder: &Folder) -> Vec<f32> {
    let [near, far] = voices(2, RATE as u32, 6.0).try_into().unwrap();
    let echo = [0.0; RATE / 5].iter().chain(&far);
    let microphone: Vec<_> = near.iter().zip(echo).map(|(near, echo)| near + 0.8 * echo).collect();
    let both: Vec<_> = far.iter().zip(&microphone).flat_map(|(&far, &heard)| [far, heard]).collect();
    for (name, samples, channels) in [("microphone.wav", microphone, 1), ("far.wav", far, 1), ("call.wav", both, 2)] {
        folder.write(name, &samples, channels, RATE as u32);
    }
    near
}

#[test]
fn the_playback_is_any_channel_or_a_file_and_gets_no_track() {
    let folder = Folder::new();
    let near = call(&folder);
    for command in ["separate", "stream"] {
        for inputs in ["call.wav --playback 1", "microphone.wav far.wav --playback 2"] {
            let figures = folder.run(&format!("{command} {inputs} -o out.wav --force --json")).ok().json();
            assert_eq!(figures["playback_echo"]["delay_ms"].as_f64().map(f64::round), Some(200.0));
            let output = folder.read("out.wav");
            assert_eq!((output.channels, output.frames()), (1, near.len()));
            assert!(si_sdr(&near[3 * RATE..], &output.samples[3 * RATE..]) > 20.0, "{command} {inputs}");
        }
    }
}

#[test]
fn the_other_options_work_with_one_microphone_and_playback() {
    let folder = Folder::new();
    let near = call(&folder);
    for command in ["separate", "stream"] {
        let run = |options: &str| folder.run(&format!("{command} call.wav --force {options}"));
        run("--playback 1 -o out/ --save-filter desk.unbraid --report page.html --turns turns.rttm --keep-names").ok();
        run("--playback 1 -o out.wav --dereverb --duck --amount 30 --from 1 --to 5").ok();
        run("--playback 1 -o out.wav --filter desk.unbraid --freeze").ok();
        assert!(si_sdr(&near, &folder.read("out.wav").samples) > 20.0);
        run("--channels 2 --dereverb -o out.wav --filter desk.unbraid").fails(1, "name them with --playback");
    }
}

#[test]
fn a_dry_mono_file_is_left_as_it_is_with_a_note() {
    let folder = Folder::new();
    call(&folder);
    for command in ["separate", "stream"] {
        folder.run(&format!("{command} far.wav --dereverb -o out.wav --force")).ok().says("too dry");
        assert!(folder.read("out.wav") == folder.read("far.wav"));
    }
}

#[test]
fn a_frozen_filter_that_lacks_a_prediction_is_named_as_the_cause() {
    let folder = Folder::new();
    call(&folder);
    folder.run("stream call.wav --playback 1 -o out.wav --save-filter desk.unbraid").ok();
    for command in ["separate", "stream"] {
        let options = "--playback 1 --dereverb --filter desk.unbraid --freeze";
        let run = folder.run(&format!("{command} call.wav -o out.wav --force {options}")).ok();
        assert_eq!(run.says("--dereverb takes nothing out").stderr.matches("note: ").count(), 1);
    }
}

#[test]
fn impulse_responses_are_said_to_lack_the_wiener_stage_behind_a_prediction_too() {
    let (folder, scene) = (Folder::new(), room(8000, 10.0));
    let far = &voices(3, 8000, 10.0)[2];
    let frames = scene.mixture.chunks(2).zip([0.0; 400].iter().chain(far)).zip(far);
    let inputs: Vec<_> = frames.flat_map(|((x, echo), &far)| [x[0] + echo, x[1] - echo, far]).collect();
    folder.write("in.wav", &inputs, 3, 8000);
    let run = folder.run("separate in.wav --playback 3 -o out.wav --export-ir ir").ok();
    run.says("Took out the echo").says("cannot hold the Wiener stage");
}

#[test]
fn a_playback_channel_that_is_not_there_is_refused() {
    let folder = Folder::new();
    call(&folder);
    for command in ["separate", "stream"] {
        for (inputs, words) in [
            ("call.wav --playback 3", "--playback names channel 3, but the input has 2"),
            ("far.wav --playback 2", "--playback names channel 2, but the input has 1"),
            ("call.wav --playback 0", "they count from 1"),
            ("call.wav --playback 1,1", "channel 1 twice"),
            ("call.wav --playback 1,2", "leaves no microphone"),
            ("microphone.wav --playback far.wav", "as a further input"),
            ("call.wav --playback 1 --sources 2", "one microphone gives one source"),
        ] {
            folder.run(&format!("{command} {inputs} -o out.wav")).fails(2, words);
        }
    }
    assert_eq!(folder.names(), ["call.wav", "far.wav", "microphone.wav"]);
}
