//! What is said after a run about each track's bleed.

use std::fmt;

use serde::Serialize;
use unbraid::bleed::{Levels, TrackBleed};

use crate::names::Names;

#[derive(Serialize)]
pub struct TrackFigures {
    name: String,
    /// Counted from 1, among those that were picked.
    microphone: usize,
    bleed: Option<Levels>,
    #[serde(skip)]
    sentence: String,
}

pub fn figures(tracks: &[TrackBleed], names: &Names) -> Vec<TrackFigures> {
    let figures = |(index, track): (usize, &TrackBleed)| TrackFigures {
        name: names.given().get(index).cloned().unwrap_or(format!("source-{}", index + 1)),
        microphone: track.microphone + 1,
        bleed: track.levels,
        sentence: format!("{}: {}", names.label(index), in_words(track)),
    };
    tracks.iter().enumerate().map(figures).collect()
}

/// As in `the bleed was 8 dB below the voice, and about 19 dB of it went`.
pub fn in_words(track: &TrackBleed) -> String {
    let Some(Levels { before_db, after_db }) = track.levels else {
        return if track.has_voice { "nothing was removed" } else { "there is no voice on this track" }.into();
    };
    let was = match before_db.round() {
        0.0 => "as loud as".into(),
        db => format!("{} dB {}", db.abs(), if db < 0.0 { "below" } else { "above" }),
    };
    match (before_db - after_db).round() {
        db @ 1.0.. => format!("the bleed was {was} the voice, and about {db} dB of it went"),
        _ => format!("the bleed was {was} the voice, and the track may be no better; listen to it"),
    }
}

impl fmt::Display for TrackFigures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.sentence)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_words_have_no_signs() {
        let words = |before_db, after_db| {
            let mut track = TrackBleed::default();
            track.levels = Some(Levels { before_db, after_db });
            in_words(&track)
        };
        assert_eq!(words(-8.2, -27.0), "the bleed was 8 dB below the voice, and about 19 dB of it went");
        assert!(words(-0.2, 3.0).starts_with("the bleed was as loud as the voice, and the track may be no better"));
    }
}
