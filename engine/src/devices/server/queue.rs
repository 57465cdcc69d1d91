//! Follows an output's queue in the server, by what is written to it and by the server's requests for more.

use std::time::{Duration, Instant};

/// The reads in a row that must be larger than the cycle to lengthen it. After a stall, a few are.
const LONGER_READS: usize = 8;

pub(super) struct Queue {
    period: usize,
    /// Requests that come within this of the first tell of one read.
    same_read: Duration,
    held: i64,
    cycle: usize,
    /// The latest read: when it began, and its frames so far.
    read: Option<(Instant, usize)>,
    /// The reads before it that were larger than the cycle: how many, and the least.
    longer: (usize, usize),
}

impl Queue {
    pub fn new(period: usize, rate: u32) -> Self {
        let same_read = Duration::from_secs_f64(period as f64 / f64::from(rate) / 2.0);
        Self { period, same_read, held: 0, cycle: period, read: None, longer: (0, usize::MAX) }
    }

    /// The frames that wait in it, or below 0 those that the server has read past its end.
    pub fn held(&self) -> i64 {
        self.held
    }

    /// The frames that the server takes at a time: the period, unless it cannot go so low, as in a virtual machine.
    pub fn cycle(&self) -> usize {
        self.cycle
    }

    pub fn note_written(&mut self, frames: usize) {
        self.held += frames as i64;
    }

    /// The server asks for as much as it has read.
    pub fn note_request(&mut self, frames: usize, at: Instant) {
        self.held -= frames as i64;
        if let Some((_, read)) = self.read.as_mut().filter(|(began, _)| at - *began < self.same_read) {
            *read += frames;
        } else if let Some((_, read)) = self.read.replace((at, frames)) {
            self.longer = (self.longer.0 + 1, self.longer.1.min(read));
            if read <= self.cycle || self.longer.0 == LONGER_READS {
                (self.cycle, self.longer) = (self.longer.1.max(self.period), (0, usize::MAX));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cycle_follows_the_servers_reads_and_neither_a_stall_nor_their_pieces() {
        let (mut queue, mut now) = (Queue::new(128, 48_000), Instant::now());
        let mut after = |reads: &[usize]| {
            for &frames in reads {
                now += Duration::from_secs_f64(frames as f64 / 48e3);
                [1, frames - 1].into_iter().for_each(|piece| queue.note_request(piece, now));
            }
            queue.cycle()
        };
        assert_eq!(after(&[128, 4096, 256, 256, 128]), 128);
        assert_eq!(after(&[2048, 1024, 1024, 1024, 3072, 1024, 1024, 1024, 1024]), 1024);
        assert_eq!([after(&[256; 2]), after(&[100; 2])], [256, 128]);
    }
}
