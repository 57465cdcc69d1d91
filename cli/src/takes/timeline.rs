//! The chosen channels of all the devices, side by side.

use std::{io, ops::Range};

use anyhow::Result;
use unbraid::{
    align::{self, Channel, Spliced, Splices, Track},
    offline::Recording,
    sanitize,
};

use super::devices::Device;
use crate::{
    audio::{BLOCK_FRAMES, Origin, copy_channel},
    span::Span,
};

pub struct Timeline {
    pub devices: Vec<Device>,
    /// The device and the channel within it, for each microphone.
    pub picked: Vec<(usize, usize)>,
    /// What undoes the steps in each microphone's delay, within the span.
    pub steps: Vec<Splices>,
    pub rate: u32,
    /// The frames that are given.
    pub span: Range<usize>,
}

impl Timeline {
    pub fn new(devices: Vec<Device>, picked: Vec<(usize, usize)>, rate: u32, span: Span) -> Result<Self> {
        let frames = devices.iter().map(|device| device.spliced().frames()).max().unwrap_or(0);
        let steps = vec![Splices::default(); picked.len()];
        Ok(Self { devices, picked, steps, rate, span: span.within(frames, rate)? })
    }

    pub fn track(&self) -> Track<'_> {
        Track { recording: self, channels: self.picked.len(), rate: self.rate }
    }

    /// Keeps the channels of each device in step with the first of them.
    pub fn undo_steps(&mut self) -> io::Result<()> {
        for device in 0..self.devices.len() {
            let (slots, part) = (self.slots(device).collect::<Vec<_>>(), self.part(device));
            let channels: Vec<_> = slots.iter().map(|&(_, index)| Channel { track: part.track(), index }).collect();
            for ((slot, _), steps) in slots.iter().zip(align::find_steps(&channels)?) {
                self.steps[*slot] = steps;
            }
        }
        Ok(())
    }

    pub fn all_cover(&self, start: usize, frames: usize) -> bool {
        let [start, end] = [start, start + frames].map(|frame| (self.span.start + frame) as isize);
        self.devices.iter().all(|Device { splices, audio, .. }| {
            let is_in_gap = splices
                .slips
                .iter()
                .any(|slip| slip.frames > 0 && slip.frame < end && start < slip.frame + slip.frames);
            (splices.start..splices.end(audio.frames())).contains(&start) && !is_in_gap
        })
    }

    pub fn origin(&self) -> Origin {
        let seconds = |device: &Device| (self.span.start as isize - device.start()) as f64 / f64::from(self.rate);
        Origin::among(self.devices.iter().map(|device| (&device.about, seconds(device))))
    }

    /// Each of a device's microphones, with its channel there.
    fn slots(&self, device: usize) -> impl Iterator<Item = (usize, usize)> {
        self.picked.iter().enumerate().filter(move |(_, from)| from.0 == device).map(|(slot, from)| (slot, from.1))
    }

    fn part(&self, device: usize) -> Part<'_> {
        Part { whole: self.devices[device].spliced(), span: self.span.clone() }
    }
}

impl Recording for Timeline {
    fn frames(&self) -> usize {
        self.span.len()
    }

    fn read(&self, start: usize, interleaved: &mut [f32]) -> io::Result<()> {
        let (microphones, mut all) = (self.picked.len(), Vec::new());
        for device in 0..self.devices.len() {
            let part = self.part(device);
            let channels = part.whole.track.channels;
            if self.picked.iter().copied().eq((0..channels).map(|channel| (device, channel))) {
                part.read(start, interleaved)?;
                continue;
            }
            // In pieces, since the device may have far more channels than are picked.
            for (piece, result) in interleaved.chunks_mut(BLOCK_FRAMES * microphones).enumerate() {
                all.resize(result.len() / microphones * channels, 0.0);
                part.read(start + piece * BLOCK_FRAMES, &mut all)?;
                for (slot, channel) in self.slots(device) {
                    copy_channel((&all, channels, channel), (result, microphones, slot));
                }
            }
        }
        for (slot, splices) in self.steps.iter().enumerate().filter(|(_, splices)| !splices.slips.is_empty()) {
            let ((device, index), mut mono) = (self.picked[slot], vec![0.0; interleaved.len() / microphones]);
            let part = self.part(device);
            Spliced { track: Channel { track: part.track(), index }.as_track(), splices }.read(start, &mut mono)?;
            copy_channel((&mono, 1, 0), (interleaved, microphones, slot));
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
