//! Loads a page in headless Chromium, and says what that made of it.

use std::{fs, process::Command};

use serde::Deserialize;

use super::{Folder, background::Background};

/// Runs beside the page, and logs its findings once the players have decoded their audio.
const PROBE: &str = r#"<!doctype html><meta charset="utf-8">
<iframe src="PAGE" width="400" height="800"></iframe>
<script>
onload = async () => {
  const page = frames[0].document, all = selector => [...page.querySelectorAll(selector)];
  const decode = async player => {
    const bytes = await (await fetch(player.src)).arrayBuffer();
    const audio = await new OfflineAudioContext(1, 1, 16000).decodeAudioData(bytes);
    if (!player.readyState) await new Promise(done => player.onloadedmetadata = done);
    return { seconds: player.duration, peak: audio.getChannelData(0).reduce((a, b) => Math.max(a, b)) };
  };
  // Which side a track shows, and where its player stands, after a switch to "Before" at a quarter of a second.
  const flip = track => {
    const [before, after] = track.querySelectorAll("audio");
    after.currentTime = 0.25;
    track.querySelector("label").click();
    return before.offsetHeight > 0 && after.offsetHeight == 0 && Math.abs(before.currentTime - 0.25) < 0.01;
  };
  console.log("FOUND " + JSON.stringify({
    text: page.body.innerText,
    charts: all("svg").filter(svg => svg.getBBox().width > 0 && svg.querySelector("polyline[stroke-width='2']")).length,
    images: all("img").filter(image => image.naturalWidth > 0).length,
    players: await Promise.all(all("audio").map(decode)),
    switches: all(".track").filter(flip).length,
    scripts: all("script").length,
    foreign: all("link, [href], [src]:not([src^='data:'])").length,
    overflows: page.documentElement.scrollWidth > 400,
  }) + " END");
};
</script>"#;

#[derive(Debug, Deserialize)]
pub struct Inspection {
    pub text: String,
    /// Those that show a line.
    pub charts: usize,
    /// Those that could be decoded.
    pub images: usize,
    pub players: Vec<Player>,
    /// Those that show the other side, at the same spot.
    pub switches: usize,
    scripts: usize,
    foreign: usize,
    overflows: bool,
}

#[derive(Debug, Deserialize)]
pub struct Player {
    pub seconds: f64,
    pub peak: f64,
}

/// Also asserts that the page refers to nothing outside itself, and fits a phone's screen.
pub fn inspect(folder: &Folder, name: &str) -> Inspection {
    fs::write(folder.path("probe.html"), PROBE.replace("PAGE", name)).unwrap();
    let profile = tempfile::tempdir().unwrap();
    let mut browser = Background::start(
        Command::new("chromium")
            .args(["--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--enable-logging=stderr"])
            .args(["--allow-file-access-from-files", "--disable-background-networking"])
            .arg("--host-resolver-rules=MAP * ~NOTFOUND")
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .arg(folder.path("probe.html")),
    );
    browser.wait_for(" END");
    let log = browser.stderr();
    let found = log.split_once("FOUND ").unwrap().1.rsplit_once(" END").unwrap().0;
    let inspection: Inspection = serde_json::from_str(found).unwrap();
    assert!(inspection.foreign == 0 && !inspection.overflows, "{inspection:?}");
    assert_eq!(inspection.scripts, inspection.switches.min(1), "only the switches have a script");
    inspection
}
