//! The chosen channels of all the devices, side by side.

use std::{io, ops::Range};

use super::{BLOCK_FRAMES, Microphone, Span, SpanError, devices::Device, for_each_block};
use crate::{
    align::{self, Channel, Spliced, Splices, Track},
    config::Config,
    offline::Recording,
    pipeline::{ChannelFault, ChannelWatch},
    processor::sanitize,
};

pub struct Timeline<'a> {
    pub devices: Vec<Device<'a>>,
    pub picked: Vec<Microphone>,
    /// What undoes the steps in each microphone's delay, within the span.
    pub steps: Vec<Splices>,
    pub rate: u32,
    /// The frames that are given.
    pub span: Range<usize>,
}

impl<'a> Timeline<'a> {
    pub fn new(devices: Vec<Device<'a>>, picked: Vec<Microphone>, rate: u32, span: Span) -> Result<Self, SpanError> {
        let frames = devices.iter().map(|device| device.spliced().frames()).max().unwrap_or(0);
        let steps = vec![Splices::default(); picked.len()];
        Ok(Self { devices, picked, steps, rate, span: span.within(frames, rate)? })
    }

    pub fn track(&self) -> Track<'_> {
        Track { recording: self, channels: self.picked.len(), rate: self.rate }
    }

    /// Keeps the microphones of each device in step with the first of them.
    pub fn undo_steps(&mut self, config: &Config) -> io::Result<()> {
        for device in 0..self.devices.len() {
            let slots: Vec<_> = self.slots(device).filter(|&(slot, _)| slot < config.channels).collect();
            let part = self.part(device);
            let channels: Vec<_> = slots.iter().map(|&(_, index)| Channel { track: part.track(), index }).collect();
            for ((slot, _), steps) in slots.iter().zip(align::find_steps(&channels)?) {
                self.steps[*slot] = steps;
            }
        }
        Ok(())
    }

    /// The dead and the duplicated microphones, by their numbers among all the inputs' channels.
    pub fn faults(&self, config: &Config) -> io::Result<Vec<ChannelFault>> {
        let (channels, mut faults) = (self.picked.len(), Vec::new());
        if config.channels < 2 {
            return Ok(faults);
        }
        let mut watch = ChannelWatch::new(config.channels, self.rate);
        for_each_block(self, channels, |start, block| {
            if self.all_cover(start, block.len() / channels) {
                faults.extend(watch.observe(&config.microphones(block)));
            }
            Ok(())
        })?;
        faults.extend(watch.finish());
        Ok(faults.into_iter().map(|fault| fault.renumbered(|slot| self.picked[slot].index)).collect())
    }

    /// Whether every input has these frames. Elsewhere some microphones are only padding.
    fn all_cover(&self, start: usize, frames: usize) -> bool {
        let [start, end] = [start, start + frames].map(|frame| (self.span.start + frame) as isize);
        self.devices.iter().all(|Device { splices, audio, .. }| {
            let is_in_gap = splices
                .slips
                .iter()
                .any(|slip| slip.frames > 0 && slip.frame < end && start < slip.frame + slip.frames);
            (splices.start..splices.end(audio.frames())).contains(&start) && !is_in_gap
        })
    }

    /// Each of a device's microphones, with its channel there.
    fn slots(&self, device: usize) -> impl Iterator<Item = (usize, usize)> {
        self.picked
            .iter()
            .enumerate()
            .filter(move |(_, from)| from.input == device)
            .map(|(slot, from)| (slot, from.channel))
    }

    fn part(&self, device: usize) -> Part<'_> {
        Part { whole: self.devices[device].spliced(), span: self.span.clone() }
    }
}

impl Recording for Timeline<'_> {
    fn frames(&self) -> usize {
        self.span.len()
    }

    fn read(&self, start: usize, interleaved: &mut [f32]) -> io::Result<()> {
        let (microphones, mut all) = (self.picked.len(), Vec::new());
        for device in 0..self.devices.len() {
            let part = self.part(device);
            let channels = part.whole.track.channels;
            if self
                .picked
                .iter()
                .map(|from| (from.input, from.channel))
                .eq((0..channels).map(|channel| (device, channel)))
            {
                part.read(start, interleaved)?;
                continue;
            }
            // In pieces, since the device may have far more channels than are picked.
            for (piece, result) in interleaved.chunks_mut(BLOCK_FRAMES * microphones).enumerate() {
                all.resize(result.len() / microphones * channels, 0.0);
                part.read(start + piece * BLOCK_FRAMES, &mut all)?;
                for (slot, channel) in self.slots(device) {
                    let frames = result.chunks_exact_mut(microphones).zip(all.chunks_exact(channels));
                    frames.for_each(|(picked, all)| picked[slot] = all[channel]);
                }
            }
        }
        for (slot, splices) in self.steps.iter().enumerate().filter(|(_, splices)| !splices.slips.is_empty()) {
            let Microphone { input, channel: index, .. } = self.picked[slot];
            let (part, mut mono) = (self.part(input), vec![0.0; interleaved.len() / microphones]);
            Spliced { track: Channel { track: part.track(), index }.as_track(), splices }.read(start, &mut mono)?;
            interleaved.chunks_exact_mut(microphones).zip(mono).for_each(|(frame, sample)| frame[slot] = sample);
        }
        sanitize(interleaved);
        Ok(())
    }
}

/// What one device has of the span.
struct Part<'a> {
    whole: Spliced<'a>,
    span: Range<usize>,
}

impl Part<'_> {
    fn track(&self) -> Track<'_> {
        Track { recording: self, ..self.whole.track }
    }
}

impl Recording for Part<'_> {
    fn frames(&self) -> usize {
        self.span.len()
    }

    fn read(&self, start: usize, interleaved: &mut [f32]) -> io::Result<()> {
        self.whole.read(self.span.start + start, interleaved)
    }
}
