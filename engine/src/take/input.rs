//! What each device recorded, and which of its channels are microphones.

use std::io;

use super::{BLOCK_FRAMES, Proceed, TakeError};
use crate::{
    align::Track,
    config::{ConfigError, RATES},
    offline::Recording,
};

/// What one device recorded.
pub struct Input<'a> {
    pub(super) name: String,
    pub(super) recording: Box<dyn Recording + Send + 'a>,
    pub(super) channels: usize,
    pub(super) rate: u32,
}

/// Where a microphone of a take comes from. All count from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Microphone {
    /// The input.
    pub input: usize,
    /// The channel within it.
    pub channel: usize,
    /// The channel, counted through all the inputs.
    pub index: usize,
}

impl<'a> Input<'a> {
    /// A recording of `channels` at the `rate` that its device claims. Notes call it by its `name`.
    pub fn new(name: impl Into<String>, recording: impl Recording + Send + 'a, channels: usize, rate: u32) -> Self {
        Self { name: name.into(), recording: Box::new(recording), channels, rate }
    }

    pub(super) fn track(&self) -> Track<'_> {
        Track { recording: &*self.recording, channels: self.channels, rate: self.rate }
    }

    pub(super) fn frames(&self) -> usize {
        self.recording.frames()
    }

    /// The same input, which asks before each read whether the run may go on.
    pub(super) fn guarded(self, proceed: Option<Proceed<'a>>) -> Self {
        let Some(proceed) = proceed else { return self };
        Self { recording: Box::new(Guarded { recording: self.recording, proceed }), ..self }
    }

    /// Whether it has several channels that are all the same, as when an editor saves one microphone as stereo.
    fn is_repeated_mono(&self) -> io::Result<bool> {
        let mut block = Vec::new();
        for start in (0..self.frames()).step_by(BLOCK_FRAMES).filter(|_| self.channels > 1) {
            block.resize(BLOCK_FRAMES.min(self.frames() - start) * self.channels, 0.0);
            self.recording.read(start, &mut block)?;
            if block.chunks_exact(self.channels).any(|frame| frame.iter().any(|&x| x != frame[0])) {
                return Ok(false);
            }
        }
        Ok(self.channels > 1)
    }
}

/// The microphones of [`Take::new`](super::Take::new), and what the user should be told of them.
pub(super) fn pick(inputs: &[Input], channels: &[usize]) -> Result<(Vec<Microphone>, Vec<String>), TakeError> {
    let (mut all, mut notes) = (Vec::new(), Vec::new());
    for (input, recorded) in inputs.iter().enumerate() {
        if recorded.channels == 0 {
            return Err(ConfigError::Channels(0).into());
        } else if !RATES.contains(&recorded.rate) {
            return Err(ConfigError::Rate(recorded.rate).into());
        }
        let is_one = inputs.len() > 1 && channels.is_empty() && recorded.is_repeated_mono()?;
        if is_one {
            notes.push(format!("the channels of {} are all the same, and count as one microphone", recorded.name));
        }
        for channel in 0..if is_one { 1 } else { recorded.channels } {
            all.push(Microphone { input, channel, index: all.len() });
        }
    }
    let picked = channels.iter().enumerate().map(|(place, &index)| {
        let microphone = all.get(index).copied().filter(|_| !channels[..place].contains(&index));
        microphone.ok_or(TakeError::Channel { index, available: all.len() })
    });
    let picked = picked.collect::<Result<_, _>>()?;
    Ok((if channels.is_empty() { all } else { picked }, notes))
}

struct Guarded<'a> {
    recording: Box<dyn Recording + Send + 'a>,
    proceed: Proceed<'a>,
}

impl Recording for Guarded<'_> {
    fn frames(&self) -> usize {
        self.recording.frames()
    }

    fn read(&self, start: usize, interleaved: &mut [f32]) -> io::Result<()> {
        (self.proceed)()?;
        self.recording.read(start, interleaved)
    }
}
