//! Before and after, gathered in bounded memory while a run goes on.

use anyhow::Result;
use maud::{Markup, html};
use unbraid::{Config, sanitize};

use super::{Chart, Page, clip};
use crate::{
    audio::{Clip, Spec},
    names::Names,
};

/// The longest excerpt, in seconds.
const EXCERPT_SECONDS: usize = 30;
/// The highest rate of the players, in Hz.
const PLAYER_RATE: u32 = 24_000;
/// The most samples in all the players, which makes a page of about 10 MB, and in an excerpt at its own rate.
const PAGE_SAMPLES: usize = 3_500_000;
const EXCERPT_SAMPLES: usize = 12_000_000;
/// A later excerpt shows a better-learnt filter, so it is preferred if it has this share of the loudest one's energy.
const LOUD_ENOUGH: f64 = 0.5;
/// A source below this share of the energy is as good as silent.
const SILENT_SHARE: f64 = 1e-4;
/// More marks than this would hide the chart.
const MARKS: usize = 12;

pub struct Comparison {
    config: Config,
    excerpt_frames: usize,
    /// Input whose output has not come yet.
    waiting: Vec<f32>,
    current: Excerpt,
    chosen: Option<Excerpt>,
    greatest_energy: f64,
    marks: Vec<(f64, String)>,
}

#[derive(Default)]
struct Excerpt {
    start: usize,
    before: Vec<f32>,
    after: Vec<f32>,
}

impl Excerpt {
    /// The geometric mean of the sources' energies, which is high where all of them sound.
    fn energy(&self, sources: usize) -> f64 {
        let energy = |k: usize| self.after[k..].iter().step_by(sources).map(|&x| f64::from(x).powi(2)).sum::<f64>();
        let energies: Vec<_> = (0..sources).map(energy).collect();
        let floor = SILENT_SHARE * energies.iter().sum::<f64>();
        (energies.iter().map(|energy| (energy + floor).ln()).sum::<f64>() / sources as f64).exp()
    }
}

impl Comparison {
    pub fn new(config: &Config) -> Self {
        let (tracks, rate) = (config.channels.max(config.sources) + config.sources, config.rate as usize);
        let by_page = PAGE_SAMPLES / tracks / config.rate.min(PLAYER_RATE) as usize * rate;
        Self {
            config: config.clone(),
            excerpt_frames: (EXCERPT_SECONDS * rate).min(by_page).min(EXCERPT_SAMPLES / tracks),
            waiting: Vec::new(),
            current: Excerpt::default(),
            chosen: None,
            greatest_energy: 0.0,
            marks: Vec::new(),
        }
    }

    /// Takes the next frames of the microphones and of the aligned sources, which may come later.
    pub fn push(&mut self, microphones: &[f32], mut sources: &[f32]) {
        self.waiting.extend_from_slice(microphones);
        while !sources.is_empty() {
            let room = self.excerpt_frames * self.config.sources - self.current.after.len();
            let after = sources.split_off(..room.min(sources.len())).expect("the range is within it");
            let mut before: Vec<f32> =
                self.waiting.drain(..after.len() / self.config.sources * self.config.channels).collect();
            sanitize(&mut before);
            self.current.before.extend(before);
            self.current.after.extend_from_slice(after);
            if after.len() == room {
                let next = Excerpt { start: self.current.start + self.excerpt_frames, ..Excerpt::default() };
                let full = std::mem::replace(&mut self.current, next);
                let energy = full.energy(self.config.sources);
                self.greatest_energy = self.greatest_energy.max(energy);
                self.chosen =
                    if energy >= LOUD_ENOUGH * self.greatest_energy { Some(full) } else { self.chosen.take() };
            }
        }
    }

    /// Notes on the chart that something happened.
    pub fn mark(&mut self, seconds: f64, label: impl ToString) {
        if self.marks.len() < MARKS {
            self.marks.push((seconds, label.to_string()));
        }
    }

    /// Adds a spectrogram and a player for each microphone and each source, side by side.
    pub fn add_clips(&self, page: &mut Page) -> Result<()> {
        let clips = self.clips()?;
        self.explain_excerpt(page.heading("Before and after"));
        page.add(html! {
            div.sides {
                div { @for index in 0..self.config.channels { (clips.microphone(index)) } }
                div { @for index in 0..self.config.sources { (clips.source(index, &Names::default())) } }
            }
        });
        Ok(())
    }

    pub(super) fn clips(&self) -> Result<Clips> {
        let Excerpt { start, before, after } = self.chosen.as_ref().unwrap_or(&self.current);
        let Config { channels, sources, rate, .. } = self.config;
        let peak = before.iter().chain(after).fold(f32::MIN_POSITIVE, |peak, x| peak.max(x.abs()));
        let clip = |samples: &[f32], channels: usize| {
            let samples = samples.iter().map(|x| x / peak * 0.9).collect();
            Clip { samples, spec: Spec { channels, rate } }.at_rate(rate.min(PLAYER_RATE))
        };
        Ok(Clips {
            before: clip(before, channels)?,
            after: clip(after, sources)?,
            start_seconds: *start as f64 / f64::from(rate),
        })
    }

    pub(super) fn explain_excerpt(&self, page: &mut Page) {
        if self.chosen.is_some() && self.current.start + self.current.after.len() > self.excerpt_frames {
            page.text("An excerpt is played. All the tracks are turned up or down alike.");
        }
    }

    pub(super) fn marked(&self, chart: Chart) -> Chart {
        self.marks.iter().fold(chart, |chart, (seconds, label)| chart.mark(*seconds, label))
    }
}

/// The excerpt, ready to be shown.
pub(super) struct Clips {
    before: Clip,
    after: Clip,
    start_seconds: f64,
}

impl Clips {
    pub fn microphones(&self) -> usize {
        self.before.spec.channels
    }

    pub fn microphone(&self, index: usize) -> Markup {
        self.render(&format!("Before: microphone {}", index + 1), &self.before, index)
    }

    pub fn source(&self, index: usize, names: &Names) -> Markup {
        self.render(&format!("After: {}", names.label(index)), &self.after, index)
    }

    fn render(&self, name: &str, side: &Clip, index: usize) -> Markup {
        clip::render(name, &side.channel(index), side.spec.rate, self.start_seconds)
    }
}
