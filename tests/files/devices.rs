//! Microphones that were recorded on devices of their own.

use unbraid::measure::si_sdr;

use super::*;
use crate::support::{channel, floats, room, voices};

#[test]
fn files_that_are_in_step_are_left_untouched() {
    let (folder, scene) = (Folder::new(), room(8000, 8.0));
    folder.write_mixture("in.wav", &scene);
    folder.write_microphones(&["a.wav", "b.wav"], &scene);
    let output = |inputs: &str| folder.run(&format!("separate {inputs} -o -")).ok().stdout;
    assert!(output("a.wav b.wav") == output("in.wav"));
}

#[test]
fn stream_refuses_two_rates_and_names_separate() {
    let folder = Folder::new();
    folder.write("a.wav", &[0.1; 99], 1, 16_000);
    folder.write("b.wav", &[0.1; 99], 1, 48_000);
    folder.run("stream a.wav b.wav -o out.wav").fails(1, "separate brings them into step");
}

#[test]
#[ignore = "needs ../shared and Python"]
fn an_offset_and_100_ppm_cost_under_3_db() {
    let folder = Folder::new();
    folder.write_shared_scene("desk-mics");
    folder.python(
        "import numpy as np, scipy.signal, soundfile
mix, rate = soundfile.read('mix.wav')
clocked = lambda x, ppm: scipy.signal.resample(x, round(len(x) * (1 + ppm * 1e-6)))
early = np.r_[np.zeros(5 * rate // 2), mix[:, 1]]
for name, x in dict(ann=mix[:, 0], early=clocked(early, -100), late=clocked(mix[5 * rate // 2 :, 1], 100)).items():
    soundfile.write(f'{name}.wav', x, rate, 'FLOAT')",
    );
    let images = [0, 1].map(|k| channel(&folder.read(&format!("truth/{k}.wav")).samples, 2, k));
    let microphones = [0, 1].map(|k| channel(&folder.read("mix.wav").samples, 2, k));
    // Sound's own way between the microphones cannot be told from an offset, so a track may lie a frame or two out.
    let gain_db = |inputs: &str| {
        let run = folder.run(&format!("separate {inputs} -o - --format f32le")).ok();
        assert!(!run.stderr.contains("warning"), "{}", run.stderr);
        let gain = |k: usize| {
            let (track, image) = (channel(&floats(&run.stdout), 2, k), &images[k][48_000..704_000]);
            let best = (47_998..=48_002).map(|start| si_sdr(image, &track[start..])).fold(f64::MIN, f64::max);
            best - si_sdr(image, &microphones[k][48_000..])
        };
        (gain(0) + gain(1)) / 2.0
    };
    let [clean, early, late] = ["mix.wav", "ann.wav early.wav", "ann.wav late.wav"].map(gain_db);
    println!("in step {clean:.1} dB, early {early:.1} dB, late {late:.1} dB");
    assert!(early.min(late) > clean - 3.0, "{early} and {late} dB, not {clean}");
}

#[test]
fn a_dropout_and_a_step_are_followed_and_told() {
    let (folder, scene) = (Folder::new(), room(8000, 24.0));
    let [first, second] = [0, 1].map(|k| channel(&scene.mixture, 2, k));
    folder.write("a.wav", &first, 1, 8000);
    folder.write("b.wav", &[&second[..96_000], &second[104_000..]].concat(), 1, 8000);
    let stepped = second[..96_000].iter().chain(&second[96_000 - 32..]);
    folder.write("ab.wav", &first.iter().zip(stepped).flat_map(|(&a, &b)| [a, b]).collect::<Vec<_>>(), 2, 8000);
    for (inputs, input, seconds, words) in [
        ("a.wav b.wav", 1, 1.0, "'b.wav' lacks 1.000 s at 0:1"),
        ("ab.wav", 0, -0.004, "the delay of channel 2 of 'ab.wav' steps by +4.0 ms at 0:1"),
    ] {
        let run = folder.run(&format!("separate {inputs} -o out.wav --force --json")).ok().says(words);
        let slip = &run.json()["inputs"][input]["slips"][0];
        assert!(slip["seconds"] == seconds && (slip["at_seconds"].as_f64().unwrap() - 12.0).abs() < 0.2, "{slip}");
        assert!(!run.stderr.contains("warning"), "{}", run.stderr);
        let gain = scene.grade(&folder.read("out.wav").samples, 2, 112_000..190_000).gain_db();
        assert!(gain > 12.0, "{inputs}: {gain}");
    }
}

#[test]
fn a_guests_echo_is_removed_unless_it_is_to_be_kept() {
    let (folder, mut voices) = (Folder::new(), voices(2, 8000, 20.0));
    for (talker, voice) in voices.iter_mut().enumerate() {
        voice.chunks_mut(20_000).skip(talker).step_by(2).for_each(|turn| turn.fill(0.0));
    }
    let late = [0.0; 2400].iter().chain(&voices[0]);
    folder.write("host.wav", &voices[0], 1, 8000);
    folder.write(
        "guest.wav",
        &voices[1].iter().zip(late).map(|(x, echo)| x + 0.25 * echo).collect::<Vec<_>>(),
        1,
        8000,
    );
    let run = folder
        .run("separate host.wav guest.wav -o out.wav --json")
        .ok()
        .says("'guest.wav' holds an echo of 'host.wav', 300 ms");
    assert_eq!(run.json()["inputs"][1]["start_seconds"], 0.0);
    let clean = |name: &str, k: usize| si_sdr(&voices[k], &channel(&folder.read(name).samples, 2, k));
    assert!(clean("out.wav", 0).min(clean("out.wav", 1)) > 30.0, "{} {}", clean("out.wav", 0), clean("out.wav", 1));
    folder.run("separate host.wav guest.wav -o kept.wav --keep-echo --method jade").ok();
    assert!(clean("kept.wav", 1) < 15.0);
}

#[test]
fn the_parts_of_a_take_are_read_as_one_in_any_order() {
    let (folder, scene) = (Folder::new(), panned(8000, 6.0));
    folder.write_mixture("in.wav", &scene);
    for track in 1..=2 {
        for (part, samples) in ["", "-0001", "-0002"].iter().zip(channel(&scene.mixture, 2, track - 1).chunks(17_000)) {
            folder.write(&format!("ZOOM0001_Tr{track}{part}.WAV"), samples, 1, 8000);
        }
    }
    for command in COMMANDS {
        let joined = folder.shell(&format!("unbraid {command} ZOOM* -o -")).ok().says("read as one");
        assert!(joined.stdout == folder.run(&format!("{command} in.wav -o -")).ok().stdout);
    }
}
