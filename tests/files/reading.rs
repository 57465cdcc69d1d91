//! Input that is missing, damaged, short or oddly named.

use std::fs;

use super::*;

#[test]
fn unusable_input_gets_one_message_and_no_output() {
    let folder = with_input();
    folder.write("mono.wav", &[0.1; 9000], 1, 16_000);
    folder.write("no-frames.wav", &[], 2, 16_000);
    fs::write(folder.path("empty.wav"), "").unwrap();
    fs::write(folder.path("text.wav"), "This is not audio.\n".repeat(99)).unwrap();
    fs::write(folder.path("header.wav"), &folder.bytes("in.wav")[..30]).unwrap();
    fs::write(folder.path("bad.m4a"), b"\0\0\0\x18ftypM4A \0\0\0\0M4A isom\xff\xff\xff\xffmoov").unwrap();
    let before = folder.names();
    for (input, words) in [
        ("missing.wav", "cannot read 'missing.wav'"),
        ("mono.wav", "is mono"),
        ("no-frames.wav", "is empty"),
        ("empty.wav", "is empty"),
        ("text.wav", "not audio"),
        ("header.wav", "damaged"),
        ("bad.m4a", "damaged"),
        ("-", "cannot read stdin"),
    ] {
        for (command, output) in COMMANDS.into_iter().flat_map(|command| [(command, "out.wav"), (command, "new/out/")])
        {
            folder.run(&format!("{command} {input} -o {output}")).fails(1, words);
            assert_eq!(folder.names(), before, "{command} {input}");
        }
    }
}

#[test]
fn a_truncated_file_gives_what_it_holds() {
    let folder = with_input();
    let whole = folder.bytes("in.wav");
    fs::write(folder.path("cut.wav"), &whole[..whole.len() - 8 * 16_000 - 3]).unwrap();
    folder.run("stream in.wav -o whole.flac").ok();
    fs::write(folder.path("cut.flac"), &folder.bytes("whole.flac")[..100_000]).unwrap();
    for command in COMMANDS {
        folder.run(&format!("{command} cut.wav -o out.wav --force")).ok().says("warning: 'cut.wav' is cut short");
        assert_eq!(folder.read("out.wav").frames(), 47_999);
        folder.run(&format!("{command} cut.flac -o out.wav --force")).ok().says("cut short");
        assert!((16_000..64_000).contains(&folder.read("out.wav").frames()));
    }
}

#[test]
fn a_recorder_that_lost_power_before_it_wrote_the_sizes_loses_nothing() {
    let folder = with_input();
    let mut bytes = folder.bytes("in.wav");
    let size = bytes.len() - 8 * 64_000 - 4;
    bytes[size..size + 4].fill(0);
    bytes[4..8].copy_from_slice(&(size as u32 - 4).to_le_bytes());
    fs::write(folder.path("unfinished.wav"), bytes).unwrap();
    for command in COMMANDS {
        let output = |input: &str| folder.run(&format!("{command} {input} -o -")).ok().stdout;
        assert!(output("unfinished.wav") == output("in.wav"));
    }
}

#[test]
fn a_file_too_short_to_learn_from_is_passed_through() {
    let folder = Folder::new();
    for frames in [1, 100, 3000] {
        let samples = &panned(16_000, 1.0).mixture[..2 * frames];
        folder.write("short.wav", samples, 2, 16_000);
        for command in COMMANDS {
            folder.run(&format!("{command} short.wav -o out.wav --force")).ok().says("too short");
            let output = folder.read("out.wav").samples;
            assert!(output.len() == samples.len() && output.iter().zip(samples).all(|(y, x)| (y - x).abs() < 1e-7));
        }
    }
}

#[test]
fn mono_files_of_unequal_length_are_padded() {
    let (folder, scene) = (Folder::new(), panned(16_000, 8.0));
    folder.write_microphones(&["a.wav", "b.wav"], &scene);
    folder.write("b.wav", &folder.read("b.wav").samples[..120_000], 1, 16_000);
    for command in COMMANDS {
        folder.run(&format!("{command} a.wav b.wav -o out.wav --force")).ok().says("'b.wav' ends 0.500 s before");
        let output = folder.read("out.wav");
        assert_eq!(output.frames(), 128_000);
        assert!(scene.grade(&output.samples, 2, 64_000..119_000).gain_db() > 40.0, "{command}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn any_name_will_do() {
    use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

    let folder = with_input();
    let wanted = folder.run("stream in.wav -o - --format f32le").ok().stdout;
    for name in ["Take 1 (final).WAV".as_bytes(), "録音 é مرحبا.Wav".as_bytes(), b"latin-\xe9.mp3", b"\x1b[2J\n"]
    {
        let input = folder.path("").join(OsStr::from_bytes(name));
        let output = folder.path("").join(OsStr::from_bytes(&[name, b" out.RAW"].concat()));
        fs::copy(folder.path("in.wav"), &input).unwrap();
        let run = crate::support::Run::from(folder.command("stream -o").args([&output, &input]).output().unwrap()).ok();
        assert!(fs::read(output).unwrap() == wanted && !run.stderr.contains('\x1b'));
    }
}
