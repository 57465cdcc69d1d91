//! The inputs of `separate` as one recording: in step, at one rate, side by side, and without late echoes.

mod devices;
mod findings;
mod timeline;

use std::{io, path::Path};

use anyhow::Result;
use indicatif::ProgressBar;
use unbraid::{
    align::Track,
    echo,
    offline::{Recording, Sink},
};

pub use findings::Findings;
use timeline::Timeline;

use crate::{
    audio::{Origin, Spec, Spool, Stored},
    console::Console,
    span::Span,
};

#[derive(Clone, Copy, Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct TakeOptions {
    /// Take the files as starting together and sharing a clock, whatever their sound suggests
    #[arg(long)]
    pub in_step: bool,
    /// Leave a late echo of one track in another, as from a guest without headphones
    #[arg(long)]
    pub keep_echo: bool,
}

pub struct Takes {
    timeline: Timeline,
    /// If there were any.
    without_echoes: Option<Stored>,
}

impl Takes {
    /// Lays the `picked` channels of the inputs on one timeline, and says what that took.
    pub fn new(
        inputs: Vec<Stored>,
        picked: Vec<(usize, usize)>,
        options: TakeOptions,
        span: Span,
        scratch: &Path,
        console: &Console,
    ) -> Result<(Self, Findings)> {
        let rate = inputs.iter().map(|input| input.spec.rate).max().expect("an input is required");
        let devices = devices::place(inputs, rate, options.in_step, span, scratch, console)?;
        let mut timeline = Timeline::new(devices, picked, rate, span)?;
        let spinner = console.progress("Listening for slips and echoes", None);
        spinner.tick();
        if !options.in_step {
            timeline.undo_steps()?;
        }
        let echoes = if options.keep_echo { Vec::new() } else { echo::find(timeline.track())? };
        drop(spinner);
        let findings = Findings::new(&timeline, &echoes, span.is_all());
        findings.notes.iter().for_each(|note| console.note(note));
        let without_echoes = (!echoes.is_empty()).then(|| remove(timeline.track(), &echoes, scratch, console));
        Ok((Self { without_echoes: without_echoes.transpose()?, timeline }, findings))
    }

    /// The microphones in step, but with any echoes.
    pub fn as_recorded(&self) -> &dyn Recording {
        &self.timeline
    }

    /// Whether every input has these frames. Elsewhere some microphones are only padding.
    pub fn all_cover(&self, start: usize, frames: usize) -> bool {
        self.timeline.all_cover(start, frames)
    }

    pub fn origin(&self) -> Origin {
        self.timeline.origin()
    }
}

impl Recording for Takes {
    fn frames(&self) -> usize {
        self.timeline.frames()
    }

    fn read(&self, start: usize, interleaved: &mut [f32]) -> io::Result<()> {
        match &self.without_echoes {
            Some(stored) => stored.read(start, interleaved),
            None => self.timeline.read(start, interleaved),
        }
    }
}

fn remove(track: Track, echoes: &[echo::Echo], scratch: &Path, console: &Console) -> Result<Stored> {
    const STEPS: u64 = 1000;
    struct Spooling(Spool, ProgressBar);
    impl Sink for Spooling {
        fn write(&mut self, interleaved: &[f32]) -> io::Result<()> {
            self.0.write(interleaved)
        }

        fn progress(&mut self, done: f64) -> io::Result<()> {
            self.1.set_position((done * STEPS as f64) as u64);
            Ok(())
        }
    }
    let spool = Spool::new("the microphones".into(), Spec { channels: track.channels, rate: track.rate }, scratch)?;
    let mut sink = Spooling(spool, console.progress("Removing the echo", Some(STEPS)));
    echo::remove(track, echoes, &mut sink)?;
    sink.0.into_stored()
}
