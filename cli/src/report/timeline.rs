//! Who spoke when, as a lane for each source.

use maud::{Markup, html};
use unbraid::{Config, Turn};

use super::chart::colour;
use crate::names::Names;

/// The steps across a lane: more than its pixels, and few enough to keep the page of a long recording small.
const STEPS: u64 = 2000;

pub(super) fn render(turns: &[Turn], names: &Names, config: &Config, frames: u64) -> Markup {
    let seconds = |frames: u64| frames as f64 / f64::from(config.rate);
    let lane = |track: usize| {
        let own = || turns.iter().filter(move |turn| turn.track == track);
        let spoken: u64 = own().map(|turn| turn.end - turn.start).sum();
        html! {
            figure {
                figcaption { (names.title(track)) ": " (format!("{:.1} s", seconds(spoken))) }
                svg.lane viewBox={ "0 0 " (STEPS) " 1" } preserveAspectRatio="none" role="img"
                    aria-label={ "The turns of " (names.label(track)) } fill=(format!("#{:x}", colour(track))) {
                    @for [start, end] in bars(own(), frames) { rect x=(start) width=(end - start) height="1" {} }
                }
            }
        }
    };
    html! {
        @for track in 0..config.sources { (lane(track)) }
        div.axis { @for quarter in 0..=4 { span { (format!("{:.1} s", seconds(frames * quarter / 4))) } } }
    }
}

/// The steps that one track's turns cover, given in order. Those that touch are joined.
fn bars<'a>(turns: impl Iterator<Item = &'a Turn>, frames: u64) -> Vec<[u64; 2]> {
    let mut bars: Vec<[u64; 2]> = Vec::new();
    for turn in turns {
        let [start, end] = [turn.start * STEPS / frames.max(1), (turn.end * STEPS).div_ceil(frames.max(1))];
        match bars.last_mut() {
            Some([_, last_end]) if start <= *last_end => *last_end = end,
            _ => bars.push([start, end]),
        }
    }
    bars
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn turns_too_close_to_tell_apart_make_one_bar() {
        let turns = [[0, 15], [18, 40], [100, 101]].map(|[start, end]| Turn { track: 0, start, end });
        assert_eq!(bars(turns.iter(), 10 * STEPS), [[0, 4], [10, 11]]);
    }
}
