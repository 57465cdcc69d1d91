//! `--report` on `demo`, `stream` and `separate`.

use std::fs;

use crate::support::{Folder, browser::inspect, panned};

#[test]
#[ignore = "needs Chromium"]
fn each_page_shows_and_plays_before_and_after() {
    let (folder, name) = (Folder::new(), "<img>&amp;'.wav");
    folder.write_mixture(name, &panned(8000, 70.0));
    folder.write_mixture("short.wav", &panned(48_000, 3.0));
    for (arguments, (charts, switches), tracks, seconds, words) in [
        ("demo --panned".into(), (1, 0), 4, 22.0, "Gain once settled"),
        (format!("stream {name} -o out.wav --names <b>,&lt;"), (2, 2), 4, 30.0, name),
        ("separate short.wav --sources 1 -o one.wav".into(), (1, 1), 3, 3.0, "48000 Hz"),
    ] {
        folder.run(&format!("{arguments} --report page.html --force")).ok();
        let page = inspect(&folder, "page.html");
        assert_eq!(
            (page.charts, page.switches, page.images, page.players.len()),
            (charts, switches, tracks, tracks),
            "{page:?}"
        );
        assert!(
            page.players.iter().all(|player| (player.seconds - seconds).abs() < 0.01 && player.peak > 0.1),
            "{page:?}"
        );
        assert!(page.text.contains(words) && page.text.contains("An excerpt") == (seconds == 30.0), "{page:?}");
        assert_eq!(page.text.contains("After: <b>") && page.text.contains("After: &lt;"), switches == 2, "{page:?}");
    }
}

#[test]
fn a_page_changes_no_audio_and_is_made_of_any_input() {
    let folder = Folder::new();
    let mut broken = panned(8000, 3.0).mixture;
    broken[999] = f32::NAN;
    for samples in [&broken[..], &[0.0; 40_000], &[0.5, 0.25]] {
        folder.write("in.wav", samples, 2, 8000);
        for command in ["stream", "separate"] {
            let output = |options: &str| folder.run(&format!("{command} in.wav -o - {options}")).ok().stdout;
            assert!(output("--report page.html") == output(""));
            assert_eq!(String::from_utf8(folder.bytes("page.html")).unwrap().matches("<audio").count(), 4);
            fs::remove_file(folder.path("page.html")).unwrap();
        }
    }
}
