//! The recorder's view of a run.

use crossbeam_channel::{Receiver, Sender, TrySendError};

/// The blocks that wait for a slow reader. They come every 5 ms at most, so this is 30 s or more.
const QUEUED_BLOCKS: usize = 6000;

/// A stretch of a run, on the input's clock and before solo, mute and bypass.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct TapBlock {
    /// The number of its first frame in the input.
    pub start: u64,
    /// The frames just before it that this tap lost, because its queue was full.
    pub lost: u64,
    /// The microphones, interleaved. What was not finite is zero.
    pub raw: Vec<f32>,
    /// The sources, interleaved, and aligned with the microphones: the delay is taken out.
    pub separated: Vec<f32>,
}

/// A run's audio, for a recorder or a display. As an iterator it waits for each block, and ends when the run stops.
///
/// The sound never waits for a tap. One that is not read for 30 s loses frames, and they are counted.
#[derive(Debug)]
pub struct Tap(Receiver<TapBlock>);

impl Tap {
    /// The next block, if one is waiting.
    pub fn try_next(&self) -> Option<TapBlock> {
        self.0.try_recv().ok()
    }

    /// The queue itself, to wait on with a timeout or beside others.
    pub fn receiver(&self) -> &Receiver<TapBlock> {
        &self.0
    }
}

impl Iterator for Tap {
    type Item = TapBlock;

    fn next(&mut self) -> Option<TapBlock> {
        self.0.recv().ok()
    }
}

/// The sending ends of a run's taps.
#[derive(Default)]
pub(super) struct Taps {
    /// Each with the frames that it has lost since its last block.
    senders: Vec<(Sender<TapBlock>, u64)>,
    closed: bool,
}

impl Taps {
    pub fn open(&mut self) -> Tap {
        let (sender, receiver) = crossbeam_channel::bounded(QUEUED_BLOCKS);
        self.senders.extend((!self.closed).then_some((sender, 0)));
        Tap(receiver)
    }

    pub fn any(&self) -> bool {
        !self.senders.is_empty()
    }

    pub fn close(&mut self) {
        *self = Self { senders: Vec::new(), closed: true };
    }

    /// Sends `frames` to each tap, and returns the frames that were lost, over all taps.
    pub fn send(&mut self, start: u64, frames: u64, raw: &[f32], separated: &[f32]) -> u64 {
        let mut newly_lost = 0;
        self.senders.retain_mut(|(sender, lost)| {
            match sender.try_send(TapBlock { start, lost: *lost, raw: raw.to_vec(), separated: separated.to_vec() }) {
                Ok(()) => *lost = 0,
                Err(TrySendError::Full(_)) => (*lost, newly_lost) = (*lost + frames, newly_lost + frames),
                Err(TrySendError::Disconnected(_)) => return false,
            }
            true
        });
        newly_lost
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tap_that_is_not_read_is_told_what_it_lost() {
        let mut taps = Taps::default();
        let tap = taps.open();
        drop(taps.open());
        let lost: u64 = (0..QUEUED_BLOCKS as u64 + 3).map(|start| taps.send(start, 1, &[], &[])).sum();
        assert_eq!((lost, tap.receiver().try_iter().count()), (3, QUEUED_BLOCKS));
        taps.send(6003, 1, &[], &[]);
        taps.close();
        assert_eq!(tap.chain(taps.open()).map(|block| (block.start, block.lost)).collect::<Vec<_>>(), [(6003, 3)]);
    }
}
