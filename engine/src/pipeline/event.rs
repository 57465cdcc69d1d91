//! What a run has to tell.

use std::fmt;

use crossbeam_channel::{Receiver, Sender};
use serde::Serialize;

use super::ChannelFault;
use crate::{
    config::CHANNELS,
    learn::State,
    model::{FULL_FIR_MS, Model},
};

/// The events that are kept for a reader who is slow or absent. Older ones are dropped.
const KEPT: usize = 256;

/// Something that happened during a run. `Display` gives a message for the user.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// Learning entered another stage.
    State(State),
    /// Another kind of filter came into use.
    Model(Model),
    /// The first FIR is shorter than [`FULL_FIR_MS`], since a full one would pass the budget of time and memory.
    FirShortened {
        /// Its length in milliseconds.
        ms: usize,
    },
    /// A microphone is dead or duplicated, or works again.
    Channel(ChannelFault),
    /// More talkers have been heard than there are tracks, so some share one. It comes once in a run.
    MoreTalkers {
        /// The tracks that there are.
        tracks: usize,
    },
    /// The learner panicked, or gave a filter that cannot be used. The sound goes on with the last good filter.
    LearnerFailed(String),
    /// The learner fell seconds behind, and skipped to the present. The sound lost nothing.
    LearnerBehind {
        /// The frames that it did not see.
        frames: u64,
    },
}

impl Event {
    /// Whether the user should be told even when they have not asked for progress.
    pub fn is_warning(&self) -> bool {
        !matches!(self, Self::State(_) | Self::Model(_) | Self::MoreTalkers { .. })
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::State(State::Listening) => f.write_str("listening"),
            Self::State(State::Learning) => f.write_str("learning"),
            Self::State(State::Settled) => f.write_str("settled"),
            Self::State(State::Relearning) => f.write_str("relearning"),
            Self::Model(model) => write!(f, "the model is now {model}"),
            Self::FirShortened { ms } => write!(
                f,
                "the filters are {ms} ms long, not {FULL_FIR_MS}, to keep up; fewer channels or sources, or a lower rate, would lengthen them"
            ),
            Self::Channel(fault) => fault.fmt(f),
            Self::MoreTalkers { tracks } => {
                let count = tracks + 1;
                match ["a second", "a third", "a fourth", "a fifth"].get(count.wrapping_sub(2)) {
                    Some(ordinal) => write!(f, "{ordinal} talker was heard, and shares a track")?,
                    None => write!(f, "more than {tracks} talkers were heard, and some share a track")?,
                }
                if CHANNELS.contains(&count) { write!(f, "; --sources {count} gives another track") } else { Ok(()) }
            }
            Self::LearnerFailed(why) => write!(f, "the learner failed ({why}); the sound goes on with the last filter"),
            Self::LearnerBehind { frames } => {
                write!(f, "the learner fell behind and skipped {frames} frames; the sound is not affected")
            }
        }
    }
}

/// The queue of a run's events. Not for callbacks.
#[derive(Clone)]
pub(super) struct Events {
    sender: Sender<Event>,
    pub receiver: Receiver<Event>,
}

impl Events {
    pub fn new() -> Self {
        let (sender, receiver) = crossbeam_channel::bounded(KEPT);
        Self { sender, receiver }
    }

    pub fn send(&self, mut event: Event) {
        while let Err(full) = self.sender.try_send(event) {
            event = full.into_inner();
            let _ = self.receiver.try_recv();
        }
    }

    pub fn send_faults(&self, faults: Vec<ChannelFault>) {
        faults.into_iter().for_each(|fault| self.send(Event::Channel(fault)));
    }
}
