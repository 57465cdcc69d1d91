//! `--geometry` and `--towards`.

use std::fs;

use serde_json::Value;
use unbraid::measure::{Room, Scene};

use crate::support::{Folder, channel, voices};

/// Where the two talkers of [`table`] sit.
const AZIMUTHS: [f64; 2] = [28.6, 208.6];

/// Both speak at once, at a ring of three microphones.
fn table() -> (Folder, Scene) {
    let scene = Scene::convolved(&voices(2, 8000, 12.0), &Room::around_a_table(2, 3).responses(8000), 8000);
    let folder = Folder::new();
    folder.write_mixture("in.wav", &scene);
    (folder, scene)
}

#[track_caller]
fn assert_at(source: &Value, azimuth: f64) {
    assert!((source["azimuth_deg"].as_f64().unwrap() - azimuth).abs() < 5.0, "{source} is not at {azimuth}°");
}

#[test]
fn the_talker_who_is_asked_for_is_on_the_first_track_and_each_has_a_direction() {
    let (folder, scene) = table();
    for (command, first) in [("separate", 0), ("separate", 1), ("stream", 0), ("stream", 1)] {
        let options = format!("--geometry ring:3:0.08 --towards {}", AZIMUTHS[first] - 380.0);
        let run = folder.run(&format!("{command} in.wav -o out.wav --force --json --report r.html {options}")).ok();
        let sources = &run.json()["sources"];
        assert_at(&sources[0], AZIMUTHS[first]);
        assert_at(&sources[1], AZIMUTHS[1 - first]);
        assert!(sources[0]["elevation_deg"].is_f64() && sources[2]["azimuth_deg"].is_null(), "{sources}");
        assert_eq!(String::from_utf8(folder.bytes("r.html")).unwrap().matches("°, elevation").count(), 2);

        let track = channel(&folder.read("out.wav").samples, 3, 0);
        let share = |image: &Vec<f32>| {
            let product = |m| channel(image, 3, m).iter().zip(&track).skip(64_000).map(|(a, b)| a * b).sum::<f32>();
            (0..3).map(product).fold(0.0, f32::max)
        };
        assert!(share(&scene.images[first]) > 5.0 * share(&scene.images[1 - first]), "{command} {options}");
    }
}

#[test]
fn a_file_gives_what_the_name_does_however_it_was_saved_and_a_saved_filter_keeps_the_directions() {
    let (folder, _) = table();
    let run = |options: &str| folder.run(&format!("stream in.wav -o out.wav --force {options}")).ok();
    let named = run("--geometry ring:3:0.08 --json --towards 30 --save-filter room.unbraid").json();
    for text in [
        "0.08 0 0\n-0.04 0.06928 0\n-0.04 -0.06928 0\n",
        "\u{feff}# the ring\r\n\r\n1.08\t2\t1\r\n0.96\t2.06928\t1\r\n0.96\t1.93072\t1",
        "channel,Y (m),X (m),Z (m)\n1,0,0.08,0\n2,0.06928,-0.04,0\n3,-0.06928,-0.04,0\n",
        "name;x;y;z\nfront;0,08;0;0\nleft;-0,04;0,06928;0\nright;-0,04;-0,06928;0\n",
    ] {
        fs::write(folder.path("array.txt"), text).unwrap();
        let statuses = run("--geometry array.txt --filter room.unbraid --freeze --status-json");
        let first: Value = serde_json::from_str(statuses.text().lines().next().unwrap()).unwrap();
        assert_at(&first["sources"][0], named["sources"][0]["azimuth_deg"].as_f64().unwrap());
    }
    assert_eq!(run("--filter room.unbraid --freeze --json").json()["sources"], 3);
}

#[test]
fn each_mistake_names_its_remedy() {
    let (folder, _) = table();
    fs::write(folder.path("flat.txt"), "0 0\n0.1 0\n0 0.1\n").unwrap();
    fs::write(folder.path("mm.txt"), "0 0 0\n100 0 0\n0 100 0\n").unwrap();
    for (options, words) in [
        ("--geometry respeaker-usb", "has 4 microphones, and 3 are in use"),
        ("--geometry respeaker", "respeaker-usb"),
        ("--geometry flat.txt", "x, y and z"),
        ("--geometry mm.txt", "in metres"),
        ("--geometry ring:3:0.08 --method jade", "choose one of auto"),
        ("--geometry ring:3:0.08 --towards nan", "number of degrees"),
        ("--towards 90", "--geometry"),
    ] {
        folder.run(&format!("separate in.wav -o out.wav {options}")).fails(2, words);
    }
    assert!(!folder.path("out.wav").exists());
}
