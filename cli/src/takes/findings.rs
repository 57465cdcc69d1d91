//! What was done to the inputs, for people and for programs.

use serde::Serialize;
use unbraid::{align::Slip, echo::Echo, offline::Recording};

use super::{devices::Device, timeline::Timeline};
use crate::{file_options::padding_note, span::clock};

/// Times are those of the whole timeline, whatever `--from` says. Microphones and channels count from 1.
#[derive(Default, Serialize)]
pub struct Findings {
    inputs: Vec<Placement>,
    echoes: Vec<FoundEcho>,
    #[serde(skip)]
    pub notes: Vec<String>,
}

#[derive(Serialize)]
struct Placement {
    input: String,
    start_seconds: f64,
    drift_ppm: f64,
    rate: u32,
    slips: Vec<FoundSlip>,
}

#[derive(Serialize)]
struct FoundSlip {
    at_seconds: f64,
    /// Of silence put in, or if negative of sound left out.
    seconds: f64,
    /// None for all of them.
    channel: Option<usize>,
}

#[derive(Serialize)]
struct FoundEcho {
    from: usize,
    to: usize,
    delay_ms: f64,
}

impl Findings {
    /// Ends are worth a note only if the run `is_whole`.
    pub(super) fn new(timeline: &Timeline, echoes: &[Echo], is_whole: bool) -> Self {
        let (mut findings, rate) = (Self::default(), f64::from(timeline.rate));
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
            let missing = timeline.frames().saturating_sub(device.spliced().frames());
            findings.notes.extend(padding_note(name, missing, timeline.rate).filter(|_| is_whole));
            findings.inputs.push(placement);
        }
        for &Echo { from, to, delay_frames } in echoes {
            let delay_ms = 1000.0 * delay_frames as f64 / rate;
            let [source, holder] = [from, to].map(|microphone| {
                let (device, channel) = timeline.picked[microphone];
                let Device { audio, .. } = &timeline.devices[device];
                channel_name(&audio.name, (audio.spec.channels > 1).then_some(channel + 1))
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
        for ((_, channel), steps) in timeline.picked.iter().zip(&timeline.steps).filter(|(from, _)| from.0 == index) {
            slips.extend(steps.slips.iter().map(|step| found(step, timeline.span.start, Some(channel + 1))));
        }
        Self {
            input: device
                .audio
                .name
                .strip_prefix('\'')
                .and_then(|name| name.strip_suffix('\''))
                .unwrap_or(&device.audio.name)
                .into(),
            start_seconds: device.start() as f64 / rate,
            drift_ppm: device.drift_ppm,
            rate: device.about.spec.rate,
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

fn channel_name(input: &str, channel: Option<usize>) -> String {
    channel.map_or(input.into(), |channel| format!("channel {channel} of {input}"))
}
