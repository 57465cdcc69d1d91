//! One command that works on the first day and on every later one.

use super::*;
use crate::support::root;

#[test]
fn a_set_up_is_saved_as_it_goes_and_separates_at_once_the_next_day() {
    let (mut jack, folder, scene) = (Jack::start(RATE, 256), Folder::new(), panned(RATE, 4.0));
    let start = |jack: &Jack, options: &str| {
        let mut command = folder.command(&format!("live --input jack --output jack {options}"));
        Background::start(jack.env(&mut command).env("XDG_STATE_HOME", folder.path("state")))
    };
    let file = folder.path("state/unbraid/desk.unbraid");
    start(&jack, "--remember ../desk").finish().fails(2, "a short name");
    let tape = jack.tape(scene.mixture.clone(), 2, 2);
    let mut live = start(&jack, "--remember desk");
    live.wait_until("a filter is saved", |_| file.exists());
    let first = std::fs::read(&file).unwrap();
    live.wait_until("the scene has played", |_| tape.frames() > scene.frames());
    live.end_with(SIGINT).ok();
    assert_ne!(std::fs::read(&file).unwrap(), first, "the last filter was not saved");

    jack.restart();
    let tape = jack.tape(scene.mixture.clone(), 2, 2);
    start(&jack, "--remember desk --duration 1").finish().ok();
    assert!(gain_db(&scene, &tape.recording(), SECOND / 5..SECOND * 4 / 5) > 25.0);
    start(&jack, "--remember desk --sources 1").finish().fails(2, "or delete that file");
}

#[test]
fn the_command_of_the_systemd_unit_waits_for_the_server_and_ends_in_good_order() {
    let (mut pulse, folder) = (Pulse::start(RATE, 2), Folder::new());
    let unit = std::fs::read_to_string(root().join("systemd/unbraid@.service")).unwrap();
    let command = unit.lines().find_map(|line| line.strip_prefix("ExecStart=/usr/bin/env unbraid ")).unwrap();
    let arguments = command.replace("%i", "desk").replace("$OPTIONS", "--input pulse:mic.monitor --status-json");
    pulse.stop();
    let mut live = Background::start(pulse.env(&mut folder.command(&arguments)));
    std::thread::sleep(std::time::Duration::from_millis(500));
    pulse.restart();
    let is_offered = || pulse.pactl(&["list", "short", "sources"]).contains("\tunbraid\t");
    live.wait_until("it runs", |live| live.stdout().contains("seconds"));
    assert!(is_offered());
    live.end_with(libc::SIGTERM).ok();
    assert!(!is_offered());
}
