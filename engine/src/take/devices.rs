//! Brings the files of separate devices to one clock.

use std::{io, ops::Range};

use super::{BLOCK_FRAMES, Destination, Input, Options, Stage};
use crate::{
    align::{self, Retimed, Spliced, Splices, Timing},
    offline::{Recording, Sink},
};

/// Shorter inputs than this, in seconds, are not expected to show whether they share any sound.
const COMPARABLE_SECONDS: usize = 5;
/// How much is kept to either side of a span, in seconds, in case a device has slipped by then.
const MARGIN_SECONDS: usize = 120;

/// An input at the timeline's rate, without its drift.
pub struct Device<'a> {
    pub audio: Input<'a>,
    /// The input's own.
    pub rate: u32,
    pub splices: Splices,
    /// The frames at the input's start that `audio` lacks, since they lie far outside the span.
    pub skipped: usize,
    pub drift_ppm: f64,
    /// Whether it was found to have no sound in common with the others.
    pub is_unrelated: bool,
}

impl Device<'_> {
    pub fn spliced(&self) -> Spliced<'_> {
        Spliced { track: self.audio.track(), splices: &self.splices }
    }

    /// The timeline's frame for the input's first.
    pub fn start(&self) -> isize {
        self.splices.start - self.skipped as isize
    }
}

/// Unless the inputs are known to be in step, their sound says where they lie.
pub fn place<'a>(
    inputs: Vec<Input<'a>>,
    rate: u32,
    options: &Options<'a>,
    destination: &mut dyn Destination,
) -> io::Result<Vec<Device<'a>>> {
    let is_searched = !options.in_step && inputs.len() > 1;
    let found = if is_searched {
        destination.progress(Stage::Comparing, None)?;
        align::find_timings(&inputs.iter().map(Input::track).collect::<Vec<_>>(), rate)?
    } else {
        vec![Some(Timing::default()); inputs.len()]
    };

    let (wanted, margin) = (options.span.frames(rate), MARGIN_SECONDS * rate as usize);
    let earliest = found.iter().flatten().map(|timing| timing.start).fold(0, isize::min);
    let device = |(input, found): (Input<'a>, &Option<Timing>)| {
        let Timing { start, drift_ppm } = found.unwrap_or_default();
        let is_comparable = input.frames() >= COMPARABLE_SECONDS * input.rate as usize;
        // The timeline starts with the first input, or with the earliest.
        let kept = wanted.start.saturating_add_signed(earliest - start).saturating_sub(margin)
            ..wanted.end.saturating_add_signed(-start) + margin;
        let (own_rate, kept) = (input.rate, if is_searched { kept } else { 0..usize::MAX });
        let (audio, skipped) = resampled(input, rate, drift_ppm, kept, options, destination)?;
        let splices = Splices { start: start + skipped as isize, slips: Vec::new() };
        Ok(Device {
            audio,
            rate: own_rate,
            splices,
            skipped,
            drift_ppm,
            is_unrelated: found.is_none() && is_comparable,
        })
    };
    let mut devices: Vec<_> = inputs.into_iter().zip(&found).map(device).collect::<io::Result<_>>()?;
    if is_searched {
        destination.progress(Stage::Following, None)?;
        follow(&mut devices, &found, rate)?;
    }
    Ok(devices)
}

fn follow(devices: &mut [Device], found: &[Option<Timing>], rate: u32) -> io::Result<()> {
    let tracks: Vec<_> = devices.iter().map(|device| device.audio.track()).collect();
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

/// The `kept` frames of an input on the right clock, and the first of them. Unless that is the input itself it is a
/// working copy, since it will be read many times.
fn resampled<'a>(
    input: Input<'a>,
    rate: u32,
    drift_ppm: f64,
    kept: Range<usize>,
    options: &Options<'a>,
    destination: &mut dyn Destination,
) -> io::Result<(Input<'a>, usize)> {
    let retimed = Retimed::new(input.track(), rate, Timing { start: 0, drift_ppm });
    let kept = kept.start.min(retimed.frames())..kept.end.min(retimed.frames());
    if !retimed.resamples() && kept.len() == input.frames() {
        return Ok((input, 0));
    }
    let (mut spool, mut block) = (options.spool(input.channels)?, Vec::new());
    for start in kept.clone().step_by(BLOCK_FRAMES) {
        destination.progress(Stage::Resampling, Some((start - kept.start) as f64 / kept.len() as f64))?;
        block.resize(BLOCK_FRAMES.min(kept.end - start) * input.channels, 0.0);
        retimed.read(start, &mut block)?;
        spool.write(&block)?;
    }
    Ok((Input::new(&input.name, spool, input.channels, rate).guarded(options.proceed), kept.start))
}
