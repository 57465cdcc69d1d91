//! `--save-filter`, `--filter`, `--freeze` and `--export-ir` on files.

use std::fs;

use unbraid::{SavedFilter, internal::convolve, measure::si_sdr};

use crate::support::{Folder, channel, panned, room};

#[test]
fn a_saved_filter_separates_from_the_first_sample_and_so_do_its_impulse_responses() {
    for (command, scene) in
        [("stream", room(8000, 16.0)), ("separate", room(8000, 16.0)), ("stream", panned(8000, 4.0))]
    {
        let folder = Folder::new();
        folder.write_mixture("in.wav", &scene);
        folder.run(&format!("{command} in.wav -o out.wav --latency 20 --save-filter f.unbraid --export-ir ir")).ok();
        let figures = folder.run("stream in.wav -o frozen.wav --filter f.unbraid --freeze --json").ok().json();
        assert_eq!(figures["delay_frames"], 160);
        folder.run("separate in.wav -o same.wav --filter f.unbraid --freeze").ok();
        folder.run("stream in.wav -o learning.wav --filter f.unbraid").ok();
        let frozen = folder.read("frozen.wav").samples;
        assert!(folder.read("same.wav").samples == frozen);
        for output in [&frozen, &folder.read("learning.wav").samples] {
            let gain = scene.grade(output, 2, ..3 * 8000).gain_db();
            assert!(gain > 8.0, "{command}: {gain}");
        }
        // Impulse responses hold the FIR alone.
        folder.run("stream in.wav -o linear.wav --filter f.unbraid --freeze --linear").ok();
        let frozen = folder.read("linear.wav").samples;
        for source in 0..2 {
            let [first, second] = [0, 1].map(|microphone| {
                let response = folder.read(&format!("ir/source-{}-from-microphone-{}.wav", source + 1, microphone + 1));
                convolve(&channel(&scene.mixture, 2, microphone), &response.samples)
            });
            let sum: Vec<f32> = first.iter().zip(second).map(|(a, b)| a + b).skip(160).collect();
            let worst = sum.iter().zip(channel(&frozen, 2, source)).fold(0.0, |worst, (a, b)| (a - b).abs().max(worst));
            assert!(worst < 1e-4, "{command}: {worst}");
        }
    }
}

#[test]
fn only_a_filter_with_a_wiener_stage_is_saved_as_version_2_and_a_linear_one_stays_linear() {
    let folder = Folder::new();
    folder.write_mixture("in.wav", &room(8000, 12.0));
    for (options, name, version) in [("", "both", 2), ("--linear", "fir", 1), ("--filter fir", "again", 1)] {
        folder.run(&format!("stream in.wav -o out.wav --force {options} --save-filter {name}")).ok();
        assert_eq!(folder.bytes(name)[8], version, "{name}");
    }
    folder.run("stream in.wav -o out.wav --force --sources 3 --save-filter crowd").ok();
    folder.run("separate in.wav -o three.wav --filter crowd --freeze").ok();
    assert_eq!(folder.read("three.wav").channels, 3);
    folder.run("stream in.wav -o no.wav --filter crowd --linear").fails(2, "3 sources from 2 microphones");
}

#[test]
fn separate_keeps_a_filters_order_and_falls_back_on_it() {
    let (folder, scene) = (Folder::new(), panned(8000, 6.0));
    folder.write_mixture("in.wav", &scene);
    folder.write("short.wav", &scene.mixture[..3000], 2, 8000);
    folder.run("separate in.wav -o out.wav --save-filter f.unbraid").ok();
    let saved = SavedFilter::load(&folder.path("f.unbraid")).unwrap();
    SavedFilter { filter: saved.filter.reordered(&[1, 0]), ..saved }.save(&folder.path("swapped.unbraid")).unwrap();
    folder.run("separate short.wav -o short-out.wav --filter swapped.unbraid").ok().says("used as it is");
    let grade = scene.grade(&folder.read("short-out.wav").samples, 2, ..);
    assert!(grade.matching() == [1, 0] && grade.gain_db() > 30.0, "{grade:?}");

    // One microphone was turned up since, so the saved filter no longer separates.
    folder.write("louder.wav", &scene.mixture.chunks(2).flat_map(|x| [x[0], 1.3 * x[1]]).collect::<Vec<_>>(), 2, 8000);
    folder.run("separate louder.wav -o again.wav --filter swapped.unbraid").ok();
    let [before, after] = ["out.wav", "again.wav"].map(|name| folder.read(name).samples);
    assert!(si_sdr(&channel(&before, 2, 0), &channel(&after, 2, 1)) > 40.0);
}

#[test]
fn a_filter_that_does_not_fit_is_refused_with_the_reason() {
    let (folder, scene) = (Folder::new(), panned(8000, 3.0));
    folder.write_mixture("in.wav", &scene);
    folder.write("three.wav", &scene.mixture, 3, 8000);
    folder.write("fast.wav", &scene.mixture, 2, 16_000);
    folder.run("stream in.wav -o - --save-filter f.unbraid").ok();
    let mut bytes = folder.bytes("f.unbraid");
    bytes[40] ^= 1;
    fs::write(folder.path("damaged"), bytes).unwrap();
    let before = folder.names();
    for (arguments, code, words) in [
        ("in.wav --filter damaged", 1, "checksum"),
        ("in.wav --filter in.wav", 1, "not a filter"),
        ("in.wav --filter missing", 1, "cannot use the filter 'missing'"),
        ("three.wav --filter f.unbraid", 1, "for 2 microphones"),
        ("fast.wav --filter f.unbraid", 1, "for 8000 Hz"),
        ("in.wav --filter f.unbraid --latency 5", 2, "leave out --latency"),
        ("in.wav --filter f.unbraid --sources 1", 2, "leave out --sources"),
    ] {
        for command in ["stream", "separate"] {
            folder.run(&format!("{command} {arguments} -o out.wav")).fails(code, words);
        }
    }
    assert_eq!(folder.names(), before);
}

#[test]
#[ignore = "needs ../shared and Python"]
fn a_filter_saved_in_a_measured_room_gains_10_db_at_once() {
    let folder = Folder::new();
    folder.write_shared_scene("small-room");
    folder.run("stream mix.wav -o out.wav --save-filter f.unbraid").ok();
    folder.run("stream mix.wav -o frozen.wav --filter f.unbraid --freeze").ok();
    let gain = folder.gain_db("frozen.wav --to 3");
    println!("{gain:.1} dB");
    assert!(gain > 10.0, "{gain}");
}
