//! `--turns`, the report's timeline and `stream --status-json`.

use serde_json::Value;
use unbraid::{measure::Scene, nalgebra::DMatrix};

use crate::support::{Folder, voices};

/// Who speaks in each span of 4 s.
const SCRIPT: [usize; 4] = [0, 1, 0, 1];

pub fn conversation(rate: u32) -> Scene {
    let mut voices = voices(2, rate, 16.0);
    for (span, talker) in SCRIPT.into_iter().enumerate() {
        voices[1 - talker][span * 4 * rate as usize..][..4 * rate as usize].fill(0.0);
    }
    Scene::mixed(&voices, &DMatrix::from_row_slice(2, 2, &[1.0, 0.3, 0.3, 1.0]), rate).with_noise(-60.0, 0)
}

/// The start, the end and the track of each of Audacity's labels.
pub fn labels(folder: &Folder, name: &str) -> Vec<(f64, f64, usize)> {
    let label = |line: &str| {
        let [start, end, name] = line.split('\t').collect::<Vec<_>>()[..] else { panic!("{line:?}") };
        (start.parse().unwrap(), end.parse().unwrap(), name["source-".len()..].parse::<usize>().unwrap() - 1)
    };
    String::from_utf8(folder.bytes(name)).unwrap().lines().map(label).collect()
}

#[track_caller]
pub fn assert_follow_the_script(labels: &[(f64, f64, usize)], seconds: usize) {
    let mut tenths = [0; 2];
    for time in (0..10 * seconds).map(|tenth| f64::from(tenth as u32) / 10.0) {
        for (.., track) in labels.iter().filter(|(start, end, _)| (*start..*end).contains(&time)) {
            tenths[usize::from(*track == SCRIPT[time as usize / 4])] += 1;
        }
    }
    assert!(tenths[0] <= seconds / 2 && tenths[1] > 8 * seconds, "{tenths:?} tenths are wrong and right: {labels:?}");
}

#[test]
fn the_turns_follow_the_talkers_in_both_formats_and_in_the_report_ducked_or_not() {
    let folder = Folder::new();
    folder.write_mixture("chat.wav", &conversation(8000));
    for command in ["stream", "separate"] {
        folder.run(&format!("{command} chat.wav -o out.wav --force --turns t.txt --report page.html")).ok();
        let labels = labels(&folder, "t.txt");
        assert_follow_the_script(&labels, 16);

        folder.run(&format!("{command} chat.wav -o out.wav --force --turns t.rttm --duck")).ok();
        let line = |&(start, end, track): &(f64, f64, usize)| {
            format!("SPEAKER chat 1 {start:.3} {:.3} <NA> <NA> source-{} <NA> <NA>\n", end - start, track + 1)
        };
        assert_eq!(String::from_utf8(folder.bytes("t.rttm")).unwrap(), labels.iter().map(line).collect::<String>());

        let page = String::from_utf8(folder.bytes("page.html")).unwrap();
        assert_eq!(page.split_once("Who spoke when").unwrap().1.matches("<rect").count(), labels.len());
    }
}

#[test]
fn a_streams_status_comes_ten_times_a_second_and_follows_the_turns() {
    let folder = Folder::new();
    folder.write_mixture("chat.wav", &conversation(8000));
    let run = folder.run("stream chat.wav -o out.wav --turns t.txt --status-json").ok();
    let (lines, labels) =
        (run.text().lines().map(|line| serde_json::from_str(line).unwrap()), labels(&folder, "t.txt"));
    let statuses: Vec<Value> = lines.collect();
    assert_eq!((statuses.len(), &run.stderr[..]), (160, ""));
    for (status, track) in statuses.iter().flat_map(|status| [(status, 0), (status, 1)]) {
        let time = status["seconds"].as_f64().unwrap();
        let within = |early: f64, late: f64| {
            labels.iter().any(|&(start, end, of)| of == track && (start + early..end + late).contains(&time))
        };
        let is_right = if status["sources"][track]["active"] == true { within(0.0, 0.32) } else { !within(0.6, 0.0) };
        assert!(is_right, "track {track} in {status}: {labels:?}");
    }

    let piped = folder.run("stream chat.wav -o - --format f32le --status-json --json").ok();
    assert!(crate::support::floats(&piped.stdout) == folder.read("out.wav").samples);
    assert!(piped.stderr.lines().count() == 161 && piped.stderr.contains("\"frames\":128000"), "{}", piped.stderr);
}

#[test]
fn a_file_of_turns_that_cannot_be_written_is_refused_before_the_work() {
    let folder = Folder::new();
    folder.write("in.wav", &[0.0; 200], 2, 8000);
    std::fs::write(folder.path("notes.txt"), "mine").unwrap();
    for command in ["stream", "separate"] {
        for (name, code, words) in [("t.csv", 2, ".rttm"), ("notes.txt", 1, "--force"), ("no/t.rttm", 1, "no folder")] {
            folder.run(&format!("{command} in.wav -o out.wav --turns {name}")).fails(code, words);
        }
    }
    assert_eq!(folder.names(), ["in.wav", "notes.txt"]);
}
