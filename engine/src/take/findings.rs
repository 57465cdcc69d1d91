//! What was done to the inputs, for people and for programs.

use serde::Serialize;

use super::{Microphone, devices::Device, span::clock, timeline::Timeline};
use crate::{align::Slip, echo::Echo, offline::Recording, pipeline::ChannelFault};

/// What was done to the inputs. Times are those of the whole take, whatever the span.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Findings {
    /// Where each input lies.
    pub inputs: Vec<Placement>,
    /// The late echoes that are removed.
    pub echoes: Vec<FoundEcho>,
    /// The dead and the duplicated channels, counted through all the inputs.
    #[serde(skip)]
    pub faults: Vec<ChannelFault>,
    /// The placements and the echoes in words, where there is something to say.
    #[serde(skip)]
    pub notes: Vec<String>,
    /// The time of the output's first frame.
    #[serde(skip)]
    pub from_seconds: f64,
    /// The output's length.
    #[serde(skip)]
    pub frames: usize,
}

/// Where an input lies in its take.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Placement {
    /// Its name.
    pub input: String,
    /// The time of its first frame.
    pub start_seconds: f64,
    /// How much faster its clock runs than the first input's, in parts per million.
    pub drift_ppm: f64,
    /// The rate that it claims.
    pub rate: u32,
    /// Where it fell out of step.
    pub slips: Vec<FoundSlip>,
}

/// A pause, a dropout or a step in the delay.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct FoundSlip {
    /// When it was.
    pub at_seconds: f64,
    /// Of silence put in, or if negative of sound left out.
    pub seconds: f64,
    /// Counted from 1, or none for all of the input's.
    pub channel: Option<usize>,
}

/// The sound of one microphone, heard later in another.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct FoundEcho {
    /// The microphone that has the sound itself, counted from 1.
    pub from: usize,
    /// The microphone that holds the echo, counted from 1.
    pub to: usize,
    /// The usual delay.
    pub delay_ms: f64,
}

impl Findings {
    /// Ends are worth a note only if the run `is_whole`.
    pub(super) fn new(
        timeline: &Timeline,
        echoes: &[Echo],
        faults: Vec<ChannelFault>,
        is_whole: bool,
        notes: Vec<String>,
    ) -> Self {
        let (rate, frames) = (f64::from(timeline.rate), timeline.frames());
        let from_seconds = timeline.span.start as f64 / rate;
        let mut findings = Self { faults, notes, from_seconds, frames, ..Self::default() };
        for (index, device) in timeline.devices.iter().enumerate() {
            let (name, placement) = (&device.audio.name, Placement::new(timeline, index));
            if device.is_unrelated && echoes.is_empty() {
                let reference = &timeline.devices[0].audio.name;
                findings.notes.push(format!(
                    "{name} has no sound in common with {reference}, and is taken to be in step with it"
                ));
            }
            findings.notes.extend(placement.note(name, timeline.rate));
            findings.notes.extend(placement.slips.iter().map(|slip| slip.note(name)));
            let missing = frames.saturating_sub(device.spliced().frames());
            findings.notes.extend(padding_note(name, missing, timeline.rate).filter(|_| is_whole));
            findings.inputs.push(placement);
        }
        for &Echo { from, to, delay_frames } in echoes {
            let delay_ms = 1000.0 * delay_frames as f64 / rate;
            let [source, holder] = [from, to].map(|microphone| {
                let Microphone { input, channel, .. } = timeline.picked[microphone];
                let Device { audio, .. } = &timeline.devices[input];
                channel_name(&audio.name, (audio.channels > 1).then_some(channel + 1))
            });
            findings.notes.push(format!("{holder} holds an echo of {source}, {delay_ms:.0} ms late, which is removed"));
            findings.echoes.push(FoundEcho { from: from + 1, to: to + 1, delay_ms });
        }
        findings
    }
}

impl Placement {
    fn new(timeline: &Timeline, index: usize) -> Self {
        let (device, rate) = (&timeline.devices[index], f64::from(timeline.rate));
        let found = |slip: &Slip, first: usize, channel| FoundSlip {
            at_seconds: (slip.frame + first as isize) as f64 / rate,
            seconds: slip.frames as f64 / rate,
            channel,
        };
        let mut slips: Vec<_> = device.splices.slips.iter().map(|slip| found(slip, 0, None)).collect();
        for (Microphone { channel, .. }, steps) in
            timeline.picked.iter().zip(&timeline.steps).filter(|(from, _)| from.input == index)
        {
            slips.extend(steps.slips.iter().map(|step| found(step, timeline.span.start, Some(channel + 1))));
        }
        Self {
            input: device.audio.name.clone(),
            start_seconds: device.start() as f64 / rate,
            drift_ppm: device.drift_ppm,
            rate: device.rate,
            slips,
        }
    }

    fn note(&self, name: &str, rate: u32) -> Option<String> {
        let Self { start_seconds, drift_ppm, .. } = *self;
        let done: Vec<String> = [
            (self.rate != rate, format!("resampled from {} to {rate} Hz", self.rate)),
            (start_seconds > 0.0, format!("placed {start_seconds:.3} s into the output")),
            (start_seconds < 0.0, format!("trimmed by {:.3} s of silence at its start", -start_seconds)),
            (drift_ppm != 0.0, format!("corrected for a clock drift of {drift_ppm:+.2} ppm")),
        ]
        .into_iter()
        .filter_map(|(applies, text)| applies.then_some(text))
        .collect();
        (!done.is_empty()).then(|| format!("{name} was {}", done.join(", and ")))
    }
}

impl FoundSlip {
    fn note(&self, name: &str) -> String {
        /// Less than this, in seconds, is told as a change of delay.
        const DROPOUT_SECONDS: f64 = 0.03;
        let (name, at, ms) = (channel_name(name, self.channel), clock(self.at_seconds), 1000.0 * self.seconds);
        if self.seconds > DROPOUT_SECONDS {
            format!(
                "{name} lacks {:.3} s at {at}, where it paused or dropped out; silence keeps the rest in step",
                self.seconds
            )
        } else {
            format!("the delay of {name} steps by {:+.1} ms at {at}, and it is put back in step", -ms)
        }
    }
}

/// Says that an input was padded, if it is shorter than the rest.
pub fn padding_note(name: &str, missing_frames: usize, rate: u32) -> Option<String> {
    let seconds = missing_frames as f64 / f64::from(rate);
    (missing_frames > 0)
        .then(|| format!("{name} ends {seconds:.3} s before the longest input, and is padded with silence"))
}

fn channel_name(input: &str, channel: Option<usize>) -> String {
    channel.map_or(input.into(), |channel| format!("channel {channel} of {input}"))
}
