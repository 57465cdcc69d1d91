//! What [`Talkers`] does once a block: it looks for a fault of the microphones, and lets a blind unmixing compete.

use super::Talkers;
use crate::learn::{
    estimators::mixture::Class,
    selector::{
        count,
        faults::{self, Verdict},
        rival::{self, Rival},
        tracks::Seat,
    },
    statistics::{
        archive::{Archive, Entry},
        blocks::Block,
        frames::Frame,
        layout::FRAMES,
    },
};

/// A blind unmixing gets its chance whenever the age has grown by a half, or by as many blocks as it is fitted to.
const REVIEW_BLOCKS: usize = 16;

/// What a new block has led to.
pub(crate) enum Review {
    /// Nothing should be fitted to it.
    Doubt,
    Usual,
    /// The archive has changed, so a FIR must start over.
    Replaced,
    /// The microphones' gains have changed. The talkers and the archive are back where they were before that, until
    /// they are given this.
    Turned(Turn),
}

/// What came after a change of the microphones' gains.
pub(crate) struct Turn {
    /// The number of its first block.
    pub first: usize,
    gains: Vec<f32>,
    frames: Vec<Frame>,
    entries: Vec<Entry>,
}

impl Talkers {
    /// Puts a new block into `archive` with who is heard in it, and looks for a fault.
    pub fn review(&mut self, block: Block, archive: &mut Archive) -> Review {
        let is_recent = |frame: &&Frame| frame.number >= block.number * FRAMES;
        // A sound that only one microphone hears has no weight, but it is a fault.
        let has_sound = self.frames.iter().rev().take_while(is_recent).any(|frame| frame.weight > 0.5 || frame.is_solo);
        let known = self.checkpoints.iter().take(1).flat_map(|(classes, ..)| classes);
        let is_array = self.tracks.seats.iter().all(|seat| seat.arrivals.own().is_none())
            && faults::are_heard_alike(&known.map(|class| class.sums.powers()).collect::<Vec<_>>(), &self.noise.used());
        let has_newcomer = self
            .tracks
            .seats
            .iter()
            .any(|seat| !seat.is_guest && seat.born > Some(self.now().saturating_sub(4 * FRAMES)));
        let verdict = has_sound.then(|| self.faults.observe(&block, is_array && !has_newcomer));
        let usual = if archive.push(block, &self.noise.used()) { Review::Replaced } else { Review::Usual };
        self.mixture.label(self.window(), archive);
        match verdict {
            None => return usual,
            Some(Verdict::Doubt) => return Review::Doubt,
            Some(Verdict::Usual) => {}
            Some(Verdict::Passed(first)) => drop(self.rewind(first, archive)),
            Some(Verdict::Turned(first, gains)) => {
                let (frames, entries) = self.rewind(first, archive);
                return Review::Turned(Turn { first, gains, frames, entries });
            }
        }
        let settled = |class: &Class| Class { shares: Vec::new(), memory: class.sums.clone(), ..class.clone() };
        self.checkpoints.push_back((
            self.mixture.classes.iter().map(settled).collect(),
            self.tracks.clone(),
            self.noise.clone(),
        ));
        self.checkpoints.drain(..self.checkpoints.len().saturating_sub(2));

        self.age += 1;
        usual
    }

    /// Has the classes [reconsidered](Self::reconsider) if that is due. Returns whether they were replaced.
    pub fn reconsider_if_due(&mut self, archive: &mut Archive) -> bool {
        if self.age < self.reviewed_at + self.reviewed_at.div_ceil(2).clamp(1, REVIEW_BLOCKS) {
            return false;
        }
        self.reviewed_at = self.age;
        let is_replaced = self.reconsider(archive, REVIEW_BLOCKS);
        if is_replaced {
            self.mixture.label(self.window(), archive);
        }
        is_replaced
    }

    /// Forgets what was learnt from about the block `first` on, and returns the frames and the blocks from there.
    fn rewind(&mut self, first: usize, archive: &mut Archive) -> (Vec<Frame>, Vec<Entry>) {
        if let Some(before) = std::mem::take(&mut self.checkpoints).pop_front() {
            (self.mixture.classes, self.tracks, self.noise) = before;
        }
        // The block before may hold its start.
        let first = first.saturating_sub(1);
        let frames = self.frames.split_off(self.frames.partition_point(|frame| frame.number < first * FRAMES));
        (self.first, self.fresh) = (self.frames.len(), 0);
        self.mixture.extend(&[]);
        (frames, archive.entries.split_off(archive.entries.partition_point(|entry| entry.block.number < first)))
    }

    /// Goes on after a change of gains, with the talkers scaled to them. Nothing from before is kept but those.
    pub fn turn(&mut self, Turn { first, gains, mut frames, mut entries }: Turn, archive: &mut Archive) {
        frames.retain(|frame| frame.number >= (first + 1) * FRAMES);
        entries.retain(|entry| entry.block.number > first);
        (self.frames, archive.entries, self.first, self.changed_at) = (frames, entries, 0, first + 1);
        self.noise.balance.iter_mut().zip(&gains).for_each(|(weight, gain)| *weight /= gain);
        self.mixture.classes.iter_mut().for_each(|class| class.amplify(&gains));
        if !self.frames.is_empty() {
            self.update_noise();
            self.mixture.extend(&self.frames);
            self.mixture.fit(&self.frames, &self.noise.balance, 2);
            self.mixture.label(&self.frames, archive);
            self.seat(0);
        }
    }

    /// Whether the first classes may be heard. Those of talkers at their own microphones may at once, a lone one after
    /// a review, and others after two. Until then, whole syllables can go astray where two talk at once.
    pub fn is_ready(&self) -> bool {
        let seats = &self.tracks.seats;
        seats.iter().any(|seat| seat.arrivals.own().is_some()) || self.reviewed_at > seats.len().min(2)
    }

    /// Lets a blind unmixing of the latest blocks, so many at `most`, compete with the classes. Returns whether it won.
    pub fn reconsider(&mut self, archive: &Archive, most: usize) -> bool {
        let oldest = self.frames.first().map_or(0, |frame| frame.number / FRAMES).max(self.changed_at);
        let first = archive.entries.partition_point(|entry| entry.block.number < oldest);
        let entries = &archive.entries[first.max(archive.entries.len().saturating_sub(most))..];
        let blocks: &Vec<&Block> = &entries.iter().map(|entry| &*entry.block).collect();
        // A guest, or one class that has everything, may be a sign that the classes have gone wrong.
        let is_heard = |seat: &&Seat| entries.iter().filter(|entry| entry.has(&[seat.id])).count() > entries.len() / 8;
        let seats = &self.tracks.seats;
        let is_plain = seats.iter().filter(is_heard).count() > 1
            && !seats.iter().any(|seat| seat.is_guest)
            && rival::take_turns(&self.mixture, self.window());
        if blocks.len() < 2 || self.mixture.classes.is_empty() || is_plain {
            return false;
        }
        self.learn();
        let first = self.frames.partition_point(|frame| frame.number < blocks[0].number * FRAMES).min(self.first);
        self.vote(first);
        let (window, balance) = (&self.frames[first..], &self.noise.balance);
        let Some(Rival { heirs, beaten }) =
            rival::challenge(self.layout, (&self.mixture, &self.tracks.seats), blocks, window, balance)
        else {
            return false;
        };

        let (classes, mut ids) = (&mut self.mixture.classes, Vec::new());
        classes.iter_mut().for_each(|class| class.shares = vec![0.0; window.len()]);
        for (class, ancestor) in heirs {
            let id = ancestor.map_or(self.next_id, |index| classes[index].id);
            self.next_id = self.next_id.max(id + 1);
            ids.push(id);
            match ancestor {
                Some(index) => classes[index] = Class { id, ..class },
                None => classes.push(Class { id, ..class }),
            }
        }
        for &index in beaten.iter().rev() {
            classes.remove(index);
            self.tracks.seats.remove(index);
        }
        count::prove(self.layout, &mut self.mixture, balance, &ids);
        self.first = first;
        self.seat(0);
        true
    }
}
