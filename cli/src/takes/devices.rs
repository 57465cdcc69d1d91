//! Brings the files of separate devices to one clock.

use std::{ops::Range, path::Path};

use anyhow::Result;
use unbraid::{
    align::{self, Retimed, Spliced, Splices, Timing, Track},
    offline::Recording,
};

use crate::{
    audio::{About, Spec, Stored},
    console::Console,
    span::Span,
};

/// Shorter inputs than this, in seconds, are not expected to show whether they share any sound.
const COMPARABLE_SECONDS: usize = 5;
/// How much is kept to either side of a span, in seconds, in case a device has slipped by then.
const MARGIN_SECONDS: usize = 120;

/// An input at the timeline's rate, without its drift.
pub struct Device {
    pub about: About,
    pub audio: Stored,
    pub splices: Splices,
    /// The frames at the input's start that `audio` lacks, since they lie far outside the span.
    pub skipped: usize,
    pub drift_ppm: f64,
    /// Whether it was found to have no sound in common with the others.
    pub is_unrelated: bool,
}

impl Device {
    pub fn spliced(&self) -> Spliced<'_> {
        Spliced { track: track(&self.audio), splices: &self.splices }
    }

    /// The timeline's frame for the input's first.
    pub fn start(&self) -> isize {
        self.splices.start - self.skipped as isize
    }
}

/// Unless the inputs are known to be `in_step`, their sound says where they lie.
pub fn place(
    inputs: Vec<Stored>,
    rate: u32,
    in_step: bool,
    span: Span,
    scratch: &Path,
    console: &Console,
) -> Result<Vec<Device>> {
    let (is_searched, tracks) = (!in_step && inputs.len() > 1, inputs.iter().map(track).collect::<Vec<_>>());
    let spinner = console.progress("Comparing the clocks", None);
    spinner.tick();
    let found =
        if is_searched { align::find_timings(&tracks, rate)? } else { vec![Some(Timing::default()); inputs.len()] };
    drop(spinner);

    let (wanted, margin) = (span.frames(rate), MARGIN_SECONDS * rate as usize);
    let earliest = found.iter().flatten().map(|timing| timing.start).fold(0, isize::min);
    let device = |(input, found): (Stored, &Option<Timing>)| {
        let Timing { start, drift_ppm } = found.unwrap_or_default();
        let is_comparable = input.frames() >= COMPARABLE_SECONDS * input.spec.rate as usize;
        // The timeline starts with the first input, or with the earliest.
        let kept = wanted.start.saturating_add_signed(earliest - start).saturating_sub(margin)
            ..wanted.end.saturating_add_signed(-start) + margin;
        let (about, kept) = (input.about.clone(), if is_searched { kept } else { 0..usize::MAX });
        let (audio, skipped) = resampled(input, rate, drift_ppm, kept, scratch, console)?;
        let splices = Splices { start: start + skipped as isize, slips: Vec::new() };
        Ok(Device { about, audio, splices, skipped, drift_ppm, is_unrelated: found.is_none() && is_comparable })
    };
    let mut devices: Vec<_> = inputs.into_iter().zip(&found).map(device).collect::<Result<_>>()?;
    if is_searched {
        let spinner = console.progress("Following the clocks", None);
        spinner.tick();
        follow(&mut devices, &found, rate)?;
    }
    Ok(devices)
}

fn follow(devices: &mut [Device], found: &[Option<Timing>], rate: u32) -> Result<()> {
    let tracks: Vec<_> = devices.iter().map(|device| track(&device.audio)).collect();
    let starts: Vec<_> = devices.iter().zip(found).map(|(device, found)| found.map(|_| device.splices.start)).collect();
    let mut splices = align::find_slips(&tracks, &starts)?;
    for ((splices, device), _) in splices.iter_mut().zip(&*devices).zip(found).filter(|(_, found)| found.is_none()) {
        splices.start = device.splices.start;
    }
    let timings: Vec<_> = splices.iter().map(|splices| Timing { start: splices.start, drift_ppm: 0.0 }).collect();
    // What was skipped is not looked at, and is taken to hold sound.
    let unheard = splices.iter().zip(&*devices).filter(|(_, device)| device.skipped > 0);
    let unheard = unheard.map(|(splices, device)| splices.start - device.skipped as isize);
    let first = unheard.fold(align::first_frame(&tracks, &timings, rate)?, isize::min);
    for (device, splices) in devices.iter_mut().zip(splices) {
        device.splices = splices;
        device.splices.delay(-first);
    }
    Ok(())
}

fn track(input: &Stored) -> Track<'_> {
    Track { recording: input, channels: input.spec.channels, rate: input.spec.rate }
}

/// The `kept` frames of an input on the right clock, and the first of them. Unless that is the input itself it is a
/// working copy, since it will be read many times.
fn resampled(
    input: Stored,
    rate: u32,
    drift_ppm: f64,
    kept: Range<usize>,
    scratch: &Path,
    console: &Console,
) -> Result<(Stored, usize)> {
    let retimed = Retimed::new(track(&input), rate, Timing { start: 0, drift_ppm });
    let kept = kept.start.min(retimed.frames())..kept.end.min(retimed.frames());
    if !retimed.resamples() && kept.len() == input.frames() {
        return Ok((input, 0));
    }
    let (spec, mut done) = (Spec { rate, ..input.spec }, 0);
    let bar = console.progress("Resampling", Some(kept.len() as u64));
    let copy = Stored::filled(input.name.clone(), spec, scratch, |block| {
        let frames = (block.len() / spec.channels).min(kept.len() - done);
        retimed.read(kept.start + done, &mut block[..frames * spec.channels])?;
        done += frames;
        bar.set_position(done as u64);
        Ok(frames)
    });
    Ok((copy?, kept.start))
}
