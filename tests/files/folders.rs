//! Folders as input, and batches.

use std::fs;

use unbraid::measure::{Room, Scene, speech_like};

use super::*;
use crate::support::channel;

/// A take of two talkers at four microphones, which no other `number` has.
fn take(number: u64) -> Scene {
    let voices = [0, 1].map(|talker| speech_like(10 * number + talker, 8000, 96_000));
    Scene::convolved(&voices, &Room::around_a_table(2, 4).responses(8000), 8000).with_noise(-40.0, number)
}

/// Writes one microphone, from a frame on.
fn record(folder: &Folder, name: &str, scene: &Scene, microphone: usize, start: usize) {
    fs::create_dir_all(folder.path(name).parent().unwrap()).unwrap();
    folder.write(name, &channel(&scene.mixture, 4, microphone)[start..], 1, 8000);
}

fn written(folder: &Folder) -> String {
    folder
        .shell("cd out; find . -mindepth 1 ! -type d -o -empty | cut -c3- | LC_ALL=C sort | xargs")
        .ok()
        .text()
        .trim()
        .into()
}

#[test]
fn a_folder_with_one_take_is_the_same_as_its_files() {
    let (folder, scene) = (Folder::new(), take(1));
    record(&folder, "show/mic2.wav", &scene, 0, 0);
    record(&folder, "show/mic10.WAV", &scene, 1, 4000);
    for other in ["notes.txt", "._mic2.wav"] {
        fs::write(folder.path("show").join(other), "not audio").unwrap();
    }
    let output = |inputs: &str| folder.run(&format!("separate {inputs} -o - --method jade")).ok().stdout;
    assert!(output("show") == output("show/mic2.wav show/mic10.WAV"));
    for _again in 0..2 {
        folder.run("separate show -o show/clean/ --force --method jade").ok().says("Wrote 2 sources");
    }
    fs::create_dir(folder.path("empty")).unwrap();
    folder.run("separate empty -o out/").fails(1, "holds no recordings");
}

#[test]
fn takes_are_told_by_their_names_and_their_sound_and_one_that_fails_stops_no_other() {
    let (folder, scenes) = (Folder::new(), [1, 2, 3, 4].map(take));
    for (name, scene, microphone, start) in [
        ("day/ZOOM0001/ZOOM0001_Tr1.WAV", 0, 0, 0),
        ("day/ZOOM0001/ZOOM0001_Tr2.WAV", 0, 1, 0),
        ("day/ZOOM0002/ZOOM0002_Tr1.WAV", 1, 0, 0),
        ("day/ZOOM0002/ZOOM0002_Tr2.WAV", 1, 1, 0),
        ("day/phones/ann.wav", 1, 2, 9000),
        ("day/phones/bob.wav", 2, 0, 0),
        ("day/phones/cat.wav", 2, 3, 7000),
        ("call/host.wav", 0, 0, 0),
        ("call/guest.wav", 3, 0, 0),
    ] {
        record(&folder, name, &scenes[scene], microphone, start);
    }
    fs::write(folder.path("day/broken.m4a"), "not audio").unwrap();
    folder.run("separate day call -o out.wav").fails(2, "must name a folder");
    let run = folder.run("separate day call -o out/ --keep-names --turns who.txt --method jade --json");
    assert_eq!((run.code, run.text().lines().count()), (Some(1), 4), "{}", run.stderr);
    run.says("error: broken: cannot read").says("1 of 5 takes failed");
    assert_eq!(
        written(&folder),
        "ZOOM0001/ZOOM0001_Tr1.wav ZOOM0001/ZOOM0001_Tr2.wav ZOOM0001/who.txt \
         ZOOM0002/ZOOM0002_Tr1.wav ZOOM0002/ZOOM0002_Tr2.wav ZOOM0002/ann.wav ZOOM0002/who.txt \
         bob/bob.wav bob/cat.wav bob/who.txt call/guest.wav call/host.wav call/who.txt"
    );
}

#[test]
fn each_stereo_file_is_a_take_even_if_it_is_a_copy() {
    let folder = with_input();
    folder.shell("mkdir show; cp in.wav show/ep1.wav; cp in.wav show/ep2.wav").ok();
    folder.run("separate show -o out/ --names a,b").ok().says("Wrote 2 takes");
    assert_eq!(written(&folder), "ep1/a.wav ep1/b.wav ep2/a.wav ep2/b.wav");
    folder.run("stream show -o out.wav").fails(1, "is a folder");
}
