//! Each track by itself: its bleed over time, and a switch between before and after.

use anyhow::Result;
use maud::{Markup, PreEscaped, html};
use unbraid::bleed::{Levels, TrackBleed};

use super::{Chart, Comparison, Page};
use crate::{bleed::in_words, names::Names};

/// Carries the place in the audio over from one player to the other. Without it the switch still shows either.
const SWITCH: &str = include_str!("switch.js");
/// The only script that a page may run. To renew it: `openssl dgst -sha256 -binary switch.js | base64`.
pub(super) const SWITCH_HASH: &str = "sha256-gA/4PVdMN0avOa2tKNxxgx2iCuwwNtrmGrMGrw0j7Dg=";

impl Page {
    pub fn tracks(&mut self, comparison: &Comparison, tracks: &[TrackBleed], names: &Names) -> Result<&mut Self> {
        let clips = comparison.clips()?;
        let section = |(index, track): (usize, &TrackBleed)| {
            let before = clips.microphone(track.microphone);
            html! {
                h2 { (names.title(index)) }
                p { "By estimate, " (in_words(track)) "." }
                (switch(index, before, clips.source(index, names)))
                @if !track.over_time.is_empty() { (comparison.marked(over_time(track)).render()) }
            }
        };
        let unused: Vec<_> =
            (0..clips.microphones()).filter(|&index| tracks.iter().all(|track| track.microphone != index)).collect();
        self.text(
            "Bleed is all that is not a track's own voice: other talkers, noise, and any damage to that voice. It is \
             estimated without ground truth, in dB against the voice's mean level. Lower is better.",
        );
        comparison.explain_excerpt(self);
        Ok(self.add(html! {
            @for track in tracks.iter().enumerate() { (section(track)) }
            @if !unused.is_empty() {
                h2 { "Other microphones" }
                div.sides { @for index in unused { (clips.microphone(index)) } }
            }
            script { (PreEscaped(SWITCH)) }
        }))
    }
}

fn switch(track: usize, before: Markup, after: Markup) -> Markup {
    html! {
        div.track {
            @for (side, is_shown) in [("Before", false), ("After", true)] {
                input id={ (side) (track) } type="radio" name={ "track" (track) } checked[is_shown];
                label for={ (side) (track) } { (side) }
            }
            (before)
            (after)
        }
    }
}

fn over_time(track: &TrackBleed) -> Chart {
    let line =
        |level: fn(&Levels) -> f64| track.over_time.iter().map(move |(seconds, levels)| (*seconds, level(levels)));
    Chart::new("seconds", "bleed, dB")
        .line("before", line(|levels| levels.before_db))
        .line("after", line(|levels| levels.after_db))
}
