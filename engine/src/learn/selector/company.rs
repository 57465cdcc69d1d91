//! Picks the talkers that a FIR is fitted to, and its blocks. It can part no more talkers than there are microphones.

use std::cmp::Reverse;

use super::tracks::{Seat, Tracks};
use crate::{
    learn::statistics::{
        archive::Entry,
        blocks::{self, Block},
        layout::Layout,
    },
    numerics::{Covariances, greatest},
};

/// The frames of sound that a talker needs to be a source of the FIR.
const LEAST_FRAMES: f32 = 6.0;

/// One source of the FIR.
#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    /// Its classes, the one that was heard last first.
    pub ids: Vec<usize>,
    pub track: Option<usize>,
    pub reference: usize,
}

/// The talkers who are present, and the blocks in which nobody else is heard.
pub struct Company {
    pub members: Vec<Member>,
    pub entries: Vec<Entry>,
}

impl Company {
    /// Those who are heard most in `entries`, of which each counts for `decay` times the next.
    pub fn of(tracks: &Tracks, entries: &[Entry], decay: f32) -> Self {
        let mut seats: Vec<&Seat> = tracks.seats.iter().collect();
        seats.sort_by_key(|seat| (seat.talker, Reverse(seat.last)));
        let member = |seats: &[&Seat]| Member {
            ids: seats.iter().map(|seat| seat.id).collect(),
            track: tracks.track_of(seats[0]),
            reference: tracks.references[seats[0].track],
        };
        let channels = tracks.used_channels().into_iter().filter(|&used| used).count();
        Self::among(seats.chunk_by(|a, b| a.talker == b.talker).map(member).collect(), channels, entries, decay)
    }

    fn among(mut members: Vec<Member>, most: usize, entries: &[Entry], decay: f32) -> Self {
        let heard = |member: &Member, decay: f32| {
            let frames = |entry: &Entry| if entry.has(&member.ids) { entry.frames(&member.ids) } else { 0.0 };
            entries.iter().fold(0.0, |sum, entry| sum * decay + frames(entry))
        };
        members.retain(|member| heard(member, 1.0) >= LEAST_FRAMES);
        let mut outsiders = Vec::new();
        while members.len() > most {
            let absence: Vec<f32> = members.iter().map(|member| -heard(member, decay)).collect();
            outsiders.extend(members.remove(greatest(&absence)).ids);
        }
        let is_theirs = |entry: &&Entry| members.iter().any(|member| entry.has(&member.ids)) && !entry.has(&outsiders);
        let entries: Vec<Entry> = entries.iter().filter(is_theirs).cloned().collect();
        members.retain(|member| entries.iter().any(|entry| entry.has(&member.ids)));
        Self { members, entries }
    }

    /// Whether a FIR is worth fitting. A lone talker needs one only to clear the spare tracks of a `linear` run.
    pub fn takes_a_fir(&self, layout: Layout, linear: bool) -> bool {
        self.members.len() > usize::from(!linear) && self.entries.len() >= 2 && layout.tracks <= layout.channels
    }

    pub fn blocks(&self) -> Vec<&Block> {
        self.entries.iter().map(|entry| &*entry.block).collect()
    }

    /// Whether the same talkers are on the same tracks and microphones.
    pub fn is_like(&self, other: &Self) -> bool {
        let key = |member: &Member| (member.ids.iter().copied().min(), member.track, member.reference);
        self.members.iter().map(key).eq(other.members.iter().map(key))
    }

    /// The covariance of the lowest `bins`, with each talker heard about as much as the others. A causal filter trades
    /// one talker's leak against another's distortion, and cannot know who will speak next.
    pub fn fair_covariance(&self, bins: usize) -> Covariances {
        let total = |member: &Member| self.entries.iter().map(|entry| entry.frames(&member.ids)).sum::<f32>();
        let totals: Vec<f32> = self.members.iter().map(|member| total(member) + LEAST_FRAMES).collect();
        let rarity = |entry: &Entry| {
            self.members.iter().zip(&totals).map(|(member, total)| entry.frames(&member.ids) / total).sum::<f32>()
        };
        // Squared, since a rare talker shares blocks with a common one.
        blocks::covariance(bins, self.entries.iter().map(|entry| (&*entry.block, rarity(entry).powi(2))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::learn::statistics::archive::tests::archive_of;

    #[test]
    fn the_blocks_of_a_seat_that_was_left_are_used_only_if_there_is_a_microphone_for_it() {
        let archive = archive_of(&[&[0, 1], &[0, 1], &[], &[0, 2], &[2], &[0]]);
        let found = [2, 3].map(|most| {
            let members = (0..3).map(|id| Member { ids: vec![id], track: Some(0), reference: 0 }).collect();
            let company = Company::among(members, most, &archive.entries, 0.8);
            (company.members.len(), company.blocks().iter().map(|block| block.number).collect::<Vec<_>>())
        });
        assert_eq!(found, [(2, vec![3, 4, 5]), (3, vec![0, 1, 3, 4, 5])]);
    }
}
