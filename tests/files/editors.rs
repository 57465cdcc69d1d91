//! Tracks that drop into an editor: their names, their time code and their channels.

use std::fs;

use unbraid::measure::si_sdr;

use super::{formats::save_pass_through, *};
use crate::support::{channel, floats, room, voices};

/// Gives a WAV a time code, and iXML with a name for each channel.
fn stamp(folder: &Folder, name: &str, time_reference: u64, tracks: &[&str]) {
    let chunk =
        |name: &[u8], body: &[u8]| [name, &(body.len() as u32).to_le_bytes(), body, &[0][..body.len() % 2]].concat();
    let bext = [&[0; 338][..], &time_reference.to_le_bytes(), &[0; 256]].concat();
    let track = |(k, name)| format!("<TRACK><INTERLEAVE_INDEX>{}</INTERLEAVE_INDEX><NAME>{name}</NAME></TRACK>", k + 1);
    let tracks: String = tracks.iter().enumerate().map(track).collect();
    let ixml = format!("<BWFXML><SCENE>12A</SCENE><TRACK_LIST>{tracks}</TRACK_LIST></BWFXML>");
    let chunks = [&folder.bytes(name)[8..], &chunk(b"bext", &bext), &chunk(b"iXML", ixml.as_bytes())].concat();
    fs::write(folder.path(name), chunk(b"RIFF", &chunks)).unwrap();
}

fn time_reference(folder: &Folder, name: &str) -> u64 {
    let bytes = folder.bytes(name);
    let bext = bytes.windows(4).position(|name| name == b"bext").expect("it has a time code") + 8;
    u64::from_le_bytes(bytes[bext + 338..].as_chunks().0[0])
}

#[test]
fn tracks_are_named_by_the_user_the_recorder_or_their_files() {
    let folder = with_input();
    folder.write_microphones(&["ann.wav", "bob.take.wav"], &panned(16_000, 1.0));
    fs::copy(folder.path("in.wav"), folder.path("poly.wav")).unwrap();
    stamp(&folder, "poly.wav", 0, &["Boom", "Q&amp;A/2"]);
    for command in COMMANDS {
        for (call, wanted) in [
            ("in.wav", ["source-1.wav", "source-2.wav"]),
            ("in.wav --names zoë,../bob", ["_.._bob.wav", "zoë.wav"]),
            ("ann.wav bob.take.wav --keep-names", ["ann.wav", "bob.take.wav"]),
            ("in.wav --keep-names", ["in-1.wav", "in-2.wav"]),
            ("poly.wav --keep-names", ["Boom.wav", "Q&A_2.wav"]),
        ] {
            folder.run(&format!("{command} {call} -o out/")).ok();
            assert_eq!(folder.names_in("out"), wanted);
            fs::remove_dir_all(folder.path("out")).unwrap();
        }
        for (call, words) in [
            ("in.wav --names a,b,c -o out/", "a name for each"),
            ("in.wav --names a,a -o out/", "twice"),
            ("in.wav --names a, -o out/", "empty"),
            ("in.wav --keep-names --sources 1 -o out/", "give --names"),
            ("ann.wav bob.take.wav --keep-names -o . --force", "is an input"),
        ] {
            folder.run(&format!("{command} {call}")).fails(2, words);
        }
    }
}

#[test]
fn a_span_gives_just_those_frames_at_their_time_code() {
    let folder = with_input();
    let whole = folder.read("in.wav").samples;
    stamp(&folder, "in.wav", 1 << 32, &[]);
    save_pass_through(&folder, 2, 16_000);
    for command in COMMANDS {
        for (span, frames) in
            [("--from 1.5 --to 0:03", 24_000..48_000), ("--to 1", 0..16_000), ("--from 3 --to 99", 48_000..64_000)]
        {
            folder.run(&format!("{command} in.wav {span} --filter pass.unbraid --freeze -o out.wav --force")).ok();
            assert!(folder.read("out.wav").samples == whole[2 * frames.start..2 * frames.end], "{command} {span}");
            assert_eq!(time_reference(&folder, "out.wav"), (1 << 32) + frames.start as u64);
        }
        folder.run(&format!("{command} in.wav --from 5 -o no.wav")).fails(1, "past the recording's end at 0:04.0");
        let pipe = folder.pipe(&format!("{command} - --raw s16le:16000:2 --from 5 -o no.wav"), &[1; 4 * 64_000]);
        pipe.fails(1, "past the recording's end at 0:04.0");
        assert!(!folder.path("no.wav").exists());
        folder.run(&format!("{command} in.wav --from 2 --to 1 -o no.wav")).fails(2, "must come after");
    }
}

#[test]
fn a_late_span_of_separate_devices_is_in_step() {
    let (folder, scene) = (Folder::new(), panned(8000, 140.0));
    let [first, second] = [0, 1].map(|k| channel(&scene.mixture, 2, k));
    folder.write("a.wav", &first[16_000..], 1, 8000);
    folder.write("b.wav", &second, 1, 8000);
    save_pass_through(&folder, 2, 8000);
    let run = folder
        .run("separate a.wav b.wav --from 2:10 --to 2:11 --filter pass.unbraid --freeze -o - --format f32le")
        .ok();
    assert!(floats(&run.stdout) == scene.mixture[130 * 16_000..131 * 16_000], "{}", run.stderr);
}

#[test]
fn parts_are_also_known_by_their_time_codes() {
    let (folder, scene) = (Folder::new(), panned(8000, 2.0));
    for (track, k) in ["L", "R"].into_iter().zip(0..) {
        for (part, samples) in channel(&scene.mixture, 2, k).chunks(8000).enumerate() {
            folder.write(&format!("T0{part}{track}.WAV"), samples, 1, 8000);
            stamp(&folder, &format!("T0{part}{track}.WAV"), 999 + 8000 * part as u64, &[]);
        }
    }
    save_pass_through(&folder, 2, 8000);
    let run =
        folder.run("separate T00L.WAV T00R.WAV T01R.WAV T01L.WAV --filter pass.unbraid --freeze -o - --format f32le");
    assert!(floats(&run.ok().stdout) == scene.mixture);
}

#[test]
#[ignore = "needs ../shared, and Python with wavinfo"]
fn wavinfo_reads_the_take_the_names_and_a_time_code_that_follows_any_shift() {
    let (folder, scene) = (Folder::new(), room(8000, 12.0));
    folder.write("recorder.wav", &channel(&scene.mixture, 2, 0)[16_000..], 1, 8000);
    stamp(&folder, "recorder.wav", 8000 * 36_000, &["Ann"]);
    folder.write("phone.wav", &channel(&scene.mixture, 2, 1), 1, 8000);
    folder.run("separate phone.wav recorder.wav --keep-names -o out/").ok();
    fs::copy(
        crate::support::root().join("../shared/data/formats/wavinfo/sounddevices_A101_1.WAV"),
        folder.path("real.wav"),
    )
    .unwrap();
    folder.run("separate real.wav --from 1 --names <a>,b&c -o poly.wav --format s24le").ok();
    let script = "import json, wavinfo
def read(name):
    wav = wavinfo.WavInfoReader(name)
    stamp = int(wav.ixml.parsed.findtext('SPEED/TIMESTAMP_SAMPLES_SINCE_MIDNIGHT_LO'))
    assert stamp == wav.bext.time_reference
    return [stamp, wav.ixml.scene, [track.name for track in wav.ixml.track_list], wav.bext.originator]
print(json.dumps([read(name) for name in ['out/phone.wav', 'out/Ann.wav', 'poly.wav']]))";
    let found: [(u64, String, Vec<String>, String); 3] = serde_json::from_value(folder.python(script).json()).unwrap();
    for ((time, scene, names, _), name) in found.iter().zip(["phone", "Ann"]) {
        assert!(time.abs_diff(8000 * 35_998) <= 4 && scene == "12A" && names == &[name], "{found:?}");
    }
    let (time, scene, names, originator) = &found[2];
    assert!(*time == 2_190_940_753 + 48_000 && scene == "A101" && names == &["<a>", "b&c"], "{found:?}");
    assert!(originator.starts_with("Sound Dev"));
}

#[test]
#[ignore = "needs ffmpeg"]
fn a_downmix_keeps_every_track() {
    for count in 3..=10 {
        let (folder, voices) = (Folder::new(), voices(count as u64, 8000, 0.2));
        // Each speaks in one stretch of its own.
        let sample = |n: usize, k: usize| if n / 160 == k { 0.1 + 0.1 * voices[k][n] } else { 0.0 };
        let samples: Vec<f32> = (0..160 * count * count).map(|index| sample(index / count, index % count)).collect();
        folder.write("in.wav", &samples, count, 8000);
        save_pass_through(&folder, count, 8000);
        for name in ["out.wav", "out.caf", "out.flac"].into_iter().take(if count > 8 { 2 } else { 3 }) {
            folder.run(&format!("separate in.wav --filter pass.unbraid --freeze -o {name}")).ok();
            let mono = floats(&folder.shell(&format!("ffmpeg -v error -i {name} -ac 1 -f f32le -")).ok().stdout);
            let levels: Vec<f32> = mono.chunks(160).map(|turn| turn.iter().sum()).collect();
            assert!(levels.iter().all(|&a| levels.iter().all(|&b| a > 0.25 * b)), "{count} in {name}: {levels:?}");
        }
    }
}

#[test]
fn an_amount_limits_the_gain_and_each_track_is_told_of() {
    let (folder, scene) = (Folder::new(), panned(8000, 12.0));
    folder.write_mixture("in.wav", &scene);
    for command in COMMANDS {
        let call = format!("{command} in.wav -o out.wav --force --names ann,bob --amount 12");
        folder.run(&call).ok().says("\n  bob: the bleed was");
        let gain = scene.grade(&folder.read("out.wav").samples, 2, 48_000..).gain_db();
        assert!((gain - 12.0).abs() < 0.5, "{command}: {gain}");
        let track = &folder.run(&format!("{call} --json")).ok().json()["tracks"][1];
        let [before, after] = ["before_db", "after_db"].map(|figure| track["bleed"][figure].as_f64().unwrap());
        let truth = -si_sdr(&channel(&scene.images[1], 2, 1), &channel(&scene.mixture, 2, 1));
        assert!(track["name"] == "bob" && track["microphone"] == 2 && (before - truth).abs() < 3.0, "{track}");
        assert!((9.0..=12.0).contains(&(before - after)), "{track}");
        folder.run(&format!("{command} in.wav -o no.wav --amount -6")).fails(2, "how many dB");
    }
}
