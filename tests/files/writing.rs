//! No file is harmed, and no take is lost.

use std::{
    fs,
    io::{self, PipeWriter, Write},
    thread,
    time::Duration,
};

use super::*;
use crate::support::background::Background;

#[test]
fn a_file_is_replaced_only_by_force_and_an_input_never() {
    let folder = with_input();
    let input = folder.bytes("in.wav");
    folder.shell("ln in.wav hard.wav; ln -s in.wav soft.wav; mkdir out; ln in.wav out/source-2.wav").ok();
    for command in COMMANDS {
        for (name, options) in
            [("old.wav", "-o old.wav"), ("old.html", "-o - --report old.html"), ("old", "-o - --save-filter old")]
        {
            fs::write(folder.path(name), "mine").unwrap();
            folder.run(&format!("{command} in.wav {options}")).fails(1, "--force");
            assert_eq!(folder.bytes(name), b"mine");
            folder.run(&format!("{command} in.wav {options} --force")).ok();
            assert_ne!(folder.bytes(name), b"mine");
        }
        for call in [
            "in.wav -o ./in.wav",
            "in.wav -o hard.wav",
            "in.wav -o soft.wav",
            "in.wav -o out/",
            "- -o in.wav <in.wav",
            "in.wav -o - >>in.wav",
        ] {
            folder.shell(&format!("unbraid {command} --force {call}")).fails(2, "is an input");
        }
    }
    assert!(folder.bytes("in.wav") == input && !folder.path("out/source-1.wav").exists());
}

#[test]
fn on_a_full_disk_stream_keeps_what_it_wrote_and_separate_leaves_nothing() {
    let folder = with_input();
    folder.shell("ulimit -f 200; unbraid stream in.wav -o take.wav").fails(1, "cannot write 'take.wav'");
    let take = folder.read("take.wav");
    assert!(take.frames() > 25_000 && folder.bytes("in.wav").len() > 8 * take.frames());
    let before = (folder.names(), folder.bytes("take.wav"));
    for output in ["out.wav", "out.flac", "new/out/", "take.wav --force"] {
        folder.shell(&format!("ulimit -f 100; unbraid separate in.wav -o {output}")).fails(1, "cannot write");
    }
    assert!((folder.names(), folder.bytes("take.wav")) == before);
}

#[test]
fn other_files_may_go_into_the_new_folder_of_the_tracks() {
    let folder = with_input();
    for command in COMMANDS {
        let options = format!("--report {command}/page.html --turns {command}/turns.txt --save-filter {command}/room");
        folder.run(&format!("{command} missing.wav -o {command}/ {options}")).fails(1, "missing.wav");
        assert!(!folder.path(command).exists());
        folder.run(&format!("{command} in.wav -o {command}/ {options}")).ok();
        assert_eq!(folder.names_in(command), ["page.html", "room", "source-1.wav", "source-2.wav", "turns.txt"]);
    }
}

#[test]
fn flac_into_a_pipe_is_refused_with_the_remedy() {
    let folder = with_input();
    folder.shell("ln -s /dev/stdout out.flac; unbraid stream in.wav -o out.flac | cat").fails(1, "write .wav");
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    let folder = with_input();
    for command in COMMANDS {
        let run = folder.shell(&format!("unbraid {command} in.wav -o - | head -c 100")).ok();
        assert_eq!((run.stdout.len(), &run.stderr[..]), (100, ""));
    }
}

/// A command that has been sent five seconds on a pipe that stays open, and the pipe.
fn fed(folder: &Folder, command: &str) -> (Background, PipeWriter) {
    let (reader, mut writer) = io::pipe().unwrap();
    let run = Background::start(folder.command(&format!("{command} - --raw f32le:16000:2 -o take.wav")).stdin(reader));
    let bytes: Vec<u8> = panned(16_000, 5.0).mixture.iter().flat_map(|x| x.to_le_bytes()).collect();
    writer.write_all(&bytes).unwrap();
    (run, writer)
}

#[test]
fn a_killed_stream_leaves_a_file_that_lacks_a_second_at_most() {
    let folder = Folder::new();
    let (mut run, _pipe) = fed(&folder, "stream");
    let frames = || hound::WavReader::open(folder.path("take.wav")).map_or(0, |reader| reader.duration());
    run.wait_until("the header counts all but the last second", |_| frames() >= 64_000);
    run.end_with(libc::SIGKILL);
    assert!(folder.read("take.wav").frames() >= 64_000);
}

#[test]
fn ctrl_c_ends_a_stream_whole_and_undoes_a_separate() {
    for command in COMMANDS {
        let folder = Folder::new();
        let (run, mut pipe) = fed(&folder, command);
        let recorder = thread::spawn(move || {
            while pipe.write_all(&[0; 8 * 160]).is_ok() {
                thread::sleep(Duration::from_millis(10));
            }
        });
        let run = run.end_with(libc::SIGINT);
        recorder.join().unwrap();
        if command == "stream" {
            run.ok();
            assert!(folder.read("take.wav").frames() >= 64_000);
        } else {
            run.fails(1, "interrupted");
            assert_eq!(folder.names(), [""; 0]);
        }
    }
}
