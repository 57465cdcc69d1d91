//! The blocks that the FIR is learnt from, with who is heard in each. What is known of a talker ages only while that
//! talker is heard.

use std::sync::Arc;

use super::{
    blocks::Block,
    layout::{FRAMES, Layout},
};
use crate::numerics::spectrum::Complex;

/// The frames of a block in which a talker must be heard to count there.
const HEARD_FRAMES: f32 = 1.5;
/// The part of the archive that is set aside for the latest blocks of each talker, in equal parts.
const RESERVED: f32 = 0.8;

#[derive(Clone)]
pub struct Entry {
    pub block: Arc<Block>,
    /// Each class's id, and the frames in which it is heard.
    activity: Vec<(usize, f32)>,
}

impl Entry {
    /// The frames in which the classes `ids` are heard.
    pub fn frames(&self, ids: &[usize]) -> f32 {
        self.activity.iter().filter(|(id, _)| ids.contains(id)).map(|(_, frames)| frames).sum()
    }

    pub fn has(&self, ids: &[usize]) -> bool {
        self.frames(ids) >= HEARD_FRAMES
    }
}

#[derive(Clone)]
pub struct Archive {
    /// Oldest first.
    pub entries: Vec<Entry>,
    pub capacity: usize,
    /// By channel, whether the blocks have it.
    used: Vec<bool>,
}

impl Archive {
    /// For `seconds` of sound, or as much as fits in `bytes`.
    pub fn new(layout: Layout, seconds: f32, bytes: usize) -> Self {
        let fitting = bytes / (layout.channels * layout.size() * size_of::<f32>());
        Self {
            entries: Vec::new(),
            used: vec![true; layout.channels],
            capacity: layout.blocks_in(seconds).min(fitting).max(8),
        }
    }

    #[cfg(test)]
    pub fn blocks(&self) -> Vec<&Block> {
        self.entries.iter().map(|entry| &*entry.block).collect()
    }

    /// Keeps the channels of `block` that are `used`. Returns whether the earlier blocks had to change with that.
    pub fn push(&mut self, block: Block, used: &[bool]) -> bool {
        let has_changed = self.used != used;
        if self.used.iter().zip(used).any(|(before, now)| !before && *now) {
            // They lack a channel.
            self.entries.clear();
        }
        self.used = used.to_vec();
        let first = if has_changed { 0 } else { self.entries.len() };
        self.entries.push(Entry { block: Arc::new(block), activity: Vec::new() });
        for (entry, channel) in (first..self.entries.len()).flat_map(|entry| (0..used.len()).map(move |m| (entry, m))) {
            if !used[channel] {
                Arc::make_mut(&mut self.entries[entry].block).spectra.row_mut(channel).fill(Complex::ZERO);
            }
        }
        has_changed
    }

    /// Notes, for the blocks that it covers, the `activity` of the class `id` in each numbered frame.
    pub fn label(&mut self, id: usize, activity: &[(usize, f32)]) {
        let Some(&(first, _)) = activity.first() else { return };
        for entry in self.entries.iter_mut().filter(|entry| entry.block.number * FRAMES + FRAMES / 2 >= first) {
            let inside = activity.iter().filter(|(frame, _)| frame / FRAMES == entry.block.number);
            entry.activity.retain(|&(other, _)| other != id);
            entry.activity.push((id, inside.map(|(_, activity)| activity).sum()));
        }
    }

    /// Drops the blocks before `recent` in which nobody is heard, and then the oldest down to the capacity. The latest
    /// of each of the classes `ids` are kept.
    pub fn trim(&mut self, ids: &[usize], recent: usize) {
        self.entries.retain(|entry| entry.block.number >= recent || entry.has(ids));
        let mut is_reserved = vec![false; self.entries.len()];
        for &id in ids {
            let heard =
                (0..self.entries.len()).rev().filter(|&index| self.entries[index].frames(&[id]) > 2.0 * HEARD_FRAMES);
            heard.take((RESERVED * self.capacity as f32) as usize / ids.len()).for_each(|i| is_reserved[i] = true);
        }
        let (mut excess, mut is_reserved) = (self.entries.len().saturating_sub(self.capacity), is_reserved.into_iter());
        self.entries.retain(|_| {
            let keep = is_reserved.next() == Some(true) || excess == 0;
            excess -= usize::from(!keep);
            keep
        });
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::config::Config;

    /// A block for each list of the classes that are heard in it.
    pub fn archive_of(heard: &[&[usize]]) -> Archive {
        let layout = Layout::new(&Config::new(2, 8000), false);
        let mut archive = Archive::new(layout, 10.0, usize::MAX);
        for (number, ids) in heard.iter().enumerate() {
            let samples: Vec<f32> = (0..2 * layout.size()).map(|n| (n as f32).sin()).collect();
            archive.push(
                Block::new(layout, number, &samples, &mut crate::numerics::spectrum::Fft::new(layout.size())),
                &[true; 2],
            );
            ids.iter().for_each(|&id| archive.label(id, &[(number * FRAMES, 8.0)]));
        }
        archive
    }

    #[test]
    fn silence_is_dropped_and_a_monologue_does_not_push_out_the_other_talker() {
        let mut archive = archive_of(&[[&[0][..], &[]].as_slice(), &[&[1][..]; 20]].concat());
        archive.trim(&[0, 1], 22);
        let numbers: Vec<usize> = archive.blocks().iter().map(|block| block.number).collect();
        assert_eq!(numbers, [0].into_iter().chain(13..22).collect::<Vec<_>>());
    }

    #[test]
    fn a_channel_that_goes_is_emptied_and_one_that_comes_back_starts_the_archive_over() {
        let mut archive = archive_of(&[&[0], &[0]]);
        let block = archive.blocks()[0].clone();
        assert!(archive.push(block.clone(), &[true, false]) && !archive.push(block.clone(), &[true, false]));
        assert!(archive.blocks().iter().all(|block| block.spectra.row(1).iter().all(|&value| value == Complex::ZERO)));
        assert!(archive.push(block, &[true; 2]) && archive.entries.len() == 1);
    }
}
