//! Gives each talker a track, and each track its reference microphone.

use super::{aim::Aim, speech::Timbre};
use crate::{
    config::{Direction, Geometry},
    learn::{
        estimators::{direction::locate, mixture::Class},
        statistics::{arrival::Arrivals, frames::Frame, isolation::Closeness, layout::Layout, noise::Noise},
    },
    model::Spatial,
    numerics::{Matrices, greatest},
};

/// The frames of sound, about 2 s of speech, until which what is known of a class may still be chance.
const YOUNG_FRAMES: f32 = 20.0;
/// What a microphone's lateness counts against it, in dB per millisecond, and between which. Across a small array that is
/// nothing, and at desks it outweighs any difference between the microphones' noise.
const LATE_DB: f32 = 4.0;
const ARRAY_MS: f32 = 0.6;
const LATEST_MS: f32 = 3.5;
/// How much clearer a microphone must be, in dB, for a talker to move to its track or to be given at it. While they
/// are young, less will do for the latter.
const CLEARER_DB: f32 = 6.0;
const YOUNG_CLEARER_DB: f32 = 2.0;
/// What a millisecond between two seats' delays counts for when a guest picks a track, in frames of sound.
const APART_FRAMES: f32 = 5.0;
/// The factor by which a sound must be less like speech than another to be left out for its sake.
const ODDER: f32 = 1.2;
/// The frames after a guest's birth, 2 s, in which a seat that was left may still seem to be heard.
const HANDOVER_FRAMES: usize = 32;
/// A class that was heard for fewer frames than the first, and not for as many as the second, was a cough or a door.
const BRIEF_FRAMES: f32 = 8.0;
const STALE_FRAMES: usize = 160;
/// The frames, and its mean share of them, from which a guest has turns; and the share below which a seat is a shadow.
const GUEST_FRAMES: f32 = 4.0;
const TURN_SHARE: f32 = 0.65;
const SHADOW_SHARE: f32 = 0.55;

/// What is known of a class beyond its covariance.
#[derive(Clone, Debug)]
pub struct Seat {
    pub id: usize,
    pub track: usize,
    /// The id of the first class of the same talker, who may have several as they lean to and fro.
    pub talker: usize,
    /// Whether it came to a track that was another talker's.
    pub is_guest: bool,
    /// The frames in which it has been heard, without forgetting.
    pub heard: f32,
    /// The same, each by the share that it had of that frame.
    ruled: f32,
    /// The numbers of the frames at which it was born, unless it was loaded, and at which it was last heard.
    pub born: Option<usize>,
    pub last: usize,
    pub arrivals: Arrivals,
    /// The close microphone that it is plainly loudest at, if any.
    close: Option<usize>,
    /// Known only with a geometry.
    pub direction: Option<Direction>,
    /// Whether it is the talker in the direction that was asked for.
    pub is_chosen: bool,
    /// Known only while tracks are short.
    pub timbre: Timbre,
}

/// The track of a seat that is yet to be given one.
const NOWHERE: usize = usize::MAX;

#[derive(Clone)]
pub struct Tracks {
    layout: Layout,
    /// In the order of the classes.
    pub seats: Vec<Seat>,
    /// By track, the microphone at which its talkers are given.
    pub references: Vec<usize>,
    /// The response, over the lowest short bins, of a filter whose order of outputs must be kept.
    pub order: Option<Matrices>,
    pub geometry: Option<Geometry>,
    pub aim: Option<Aim>,
    pub closeness: Closeness,
}

/// What [`Tracks::update`] goes by.
struct Evidence<'a> {
    classes: &'a [Class],
    window: &'a [Frame],
    /// Each class's power at each microphone, and the noise's, with the channels in balance.
    powers: Vec<Vec<f32>>,
    noise: f32,
}

impl Tracks {
    pub fn new(layout: Layout) -> Self {
        let references = (0..layout.tracks).map(|track| track % layout.channels).collect();
        Self {
            layout,
            seats: Vec::new(),
            references,
            order: None,
            geometry: None,
            aim: None,
            closeness: Closeness::new(layout.channels),
        }
    }

    fn seat(&self, class: &Class, used: &[bool]) -> Seat {
        Seat {
            id: class.id,
            track: NOWHERE,
            talker: class.id,
            is_guest: false,
            heard: 0.0,
            ruled: 0.0,
            born: None,
            last: 0,
            arrivals: Arrivals::new(self.layout, &class.covariance, class.sums.frames),
            direction: self
                .geometry
                .as_ref()
                .and_then(|geometry| locate(self.layout, geometry, &class.covariance, used)),
            close: None,
            is_chosen: false,
            timbre: Timbre::presumed(true),
        }
    }

    /// Seats the last of the `classes`, which is a saved one, where it was.
    pub fn resume(&mut self, classes: &[Class], track: Option<usize>, used: &[bool]) {
        let class = &classes[self.seats.len()];
        let (heard, timbre) = (class.sums.frames, Timbre::presumed(track.is_some()));
        self.seats.push(Seat { track: track.unwrap_or(0), heard, ruled: heard, timbre, ..self.seat(class, used) });
        self.relate(classes);
    }

    /// Seats any new classes, which are the last, and looks over the others. `fresh` of the `window`'s frames are new.
    pub fn update(&mut self, classes: &[Class], window: &[Frame], fresh: usize, noise: &Noise) {
        let balanced = |class: &Class| class.sums.powers().iter().zip(&noise.balance).map(|(p, w)| p * w).collect();
        let powers = classes.iter().map(balanced).collect();
        let evidence = Evidence { classes, window, powers, noise: noise.power(self.layout) };
        let (now, used) = (window.last().map_or(0, |frame| frame.number), &noise.used());
        for (index, class) in classes.iter().enumerate().skip(self.seats.len()) {
            self.seats.push(Seat { born: Some(now.saturating_sub(fresh)), last: now, ..self.seat(class, used) });
            self.seats[index].track = self.first_track(&evidence, index);
        }
        for (seat, class) in self.seats.iter_mut().zip(classes) {
            let heard: f32 = class.activity(window).rev().take(fresh).sum();
            let newest = class.activity(window).rev().zip(class.shares.iter().rev()).take(fresh);
            seat.heard += heard;
            // A microphone that was muted seems to stand far above its floor.
            seat.close = self.closeness.own(&class.sums.powers()).filter(|_| !seat.arrivals.are_together());
            seat.ruled += newest.map(|(activity, share)| activity * share).sum::<f32>();
            if heard > 0.4 * fresh as f32 {
                seat.last = now;
                // Once it is known, about once a second is enough.
                if seat.heard < 2.0 * YOUNG_FRAMES || now % 16 < fresh {
                    seat.arrivals = Arrivals::new(self.layout, &class.covariance, class.sums.frames);
                    seat.direction =
                        self.geometry.as_ref().and_then(|g| locate(self.layout, g, &class.covariance, used));
                }
            }
        }
        for index in 0..classes.len() {
            self.relate(classes);
            self.reseat(&evidence, index);
        }
        self.aim.iter().for_each(|aim| aim.steer(&mut self.seats, self.layout.tracks));
        self.relate(classes);
        self.choose_references(&evidence, used);
    }

    /// By track, the direction of the class on it that has the greatest `rank`.
    pub fn directions(&self, rank: impl Fn(&Seat) -> usize) -> Vec<Option<Direction>> {
        let on = |track| self.seats.iter().filter(move |seat| self.track_of(seat) == Some(track));
        (0..self.layout.tracks).map(|track| on(track).max_by_key(|seat| rank(seat))?.direction).collect()
    }

    /// Whether each track has a microphone of its own, as when the number of sources is left to the input.
    fn follows_microphones(&self) -> bool {
        self.layout.tracks == self.layout.channels && self.order.is_none() && self.aim.is_none()
    }

    pub fn is_free(&self, track: usize) -> bool {
        self.seats.iter().all(|seat| seat.track != track)
    }

    /// By microphone, in dB, how well it hears a class against those on other tracks and against the noise, less its
    /// lateness. No gain knob changes it.
    fn clarity(&self, evidence: &Evidence, index: usize) -> Vec<f32> {
        let (seat, powers) = (&self.seats[index], &evidence.powers);
        let rivals = || self.seats.iter().zip(powers).filter(|(other, _)| other.track != seat.track && !other.is_guest);
        let clarity = |channel: usize| {
            let rest = rivals().map(|(_, powers)| powers[channel]).sum::<f32>() + evidence.noise;
            let late_ms = seat.arrivals.0[channel].map_or(2.0 * ARRAY_MS, |delay| delay.clamp(ARRAY_MS, LATEST_MS));
            10.0 * (powers[index][channel] / rest + 1e-30).log10() - LATE_DB * late_ms
        };
        (0..self.layout.channels).map(clarity).collect()
    }

    /// Whether two classes are one talker, who has leant another way at their own microphone.
    fn are_twins(&self, classes: &[Class], a: usize, b: usize) -> bool {
        let (first, second) = (&self.seats[a], &self.seats[b]);
        first.close.is_some() && first.close == second.close
            || classes[a].proven.and(classes[b].proven).is_none() && first.arrivals.share_a_microphone(&second.arrivals)
    }

    fn first_track(&self, evidence: &Evidence, index: usize) -> usize {
        if let Some(twin) = (0..index).find(|&other| self.are_twins(evidence.classes, other, index)) {
            return self.seats[twin].track;
        }
        let scores = match &self.order {
            Some(order) => passed(order, &evidence.classes[index]),
            None if self.follows_microphones() => self.clarity(evidence, index),
            None => vec![0.0; self.layout.tracks],
        };
        let free = (0..self.layout.tracks).filter(|&track| self.is_free(track));
        free.min_by(|&a, &b| scores[b].total_cmp(&scores[a])).unwrap_or(0)
    }

    fn reseat(&mut self, evidence: &Evidence, index: usize) {
        let Seat { track, is_guest, heard, .. } = self.seats[index];
        let clarity = self.clarity(evidence, index);
        let own = greatest(&clarity);
        // Among the first few words, any lead will do. Later it takes a microphone that is plainly their own.
        let is_early = self.seats.len() > 1 && self.seats.iter().all(|seat| seat.heard < 2.0 * YOUNG_FRAMES);
        let has_own = self.seats[index].arrivals.own() == Some(own);
        let lead_db = if is_early {
            0.0
        } else if has_own {
            CLEARER_DB
        } else {
            f32::INFINITY
        };
        if let Some(own) = self.seats[index].close.filter(|_| self.follows_microphones()) {
            self.seats[index].track = own;
        } else if is_guest && let Some(free) = (0..self.layout.tracks).find(|&track| self.is_free(track)) {
            self.seats[index].track = free;
        } else if is_guest && heard < YOUNG_FRAMES {
            self.seats[index].track = self.quietest_track(evidence, index);
        } else if self.follows_microphones() && clarity[own] > clarity[track] + lead_db {
            // Whoever is on the track of its own microphone makes way, unless that microphone is theirs too.
            let there: Vec<usize> = (0..self.seats.len()).filter(|&other| self.seats[other].track == own).collect();
            let stays = |&other: &usize| self.clarity(evidence, other)[own] > self.clarity(evidence, other)[track];
            if there.iter().any(|&other| self.are_twins(evidence.classes, other, index)) {
                self.seats[index].track = own;
            } else if !there.iter().any(stays) {
                there.iter().for_each(|&other| self.seats[other].track = track);
                self.seats[index].track = own;
            }
        }
    }

    /// The track for a guest. Whoever has been silent since its birth may be the same person in a new seat.
    fn quietest_track(&self, evidence: &Evidence, index: usize) -> usize {
        let (guest, mut scores) = (&self.seats[index], vec![0.0; self.layout.tracks]);
        let since = evidence.window.iter().filter(|frame| Some(frame.number) >= guest.born).count();
        for (seat, class) in self.seats.iter().zip(evidence.classes) {
            if seat.id != guest.id && seat.timbre.oddness() < 1.0 {
                let heard: f32 = class.activity(evidence.window).rev().take(since).sum();
                let apart_ms = seat.arrivals.apart(&guest.arrivals).min(1.0);
                // A seat that was hardly heard may have been a cough.
                scores[seat.track] -= heard + APART_FRAMES * apart_ms + 0.1 * seat.heard.min(YOUNG_FRAMES);
            }
        }
        greatest(&scores)
    }

    /// Works out which classes on each track are one talker, and which came later than its own.
    fn relate(&mut self, classes: &[Class]) {
        for index in 0..self.seats.len() {
            let mut there = (0..index).filter(|&other| self.seats[other].track == self.seats[index].track);
            let alone = (self.seats[index].id, there.clone().next().is_some());
            let twin = there.find(|&other| self.are_twins(classes, other, index)).map(|twin| &self.seats[twin]);
            (self.seats[index].talker, self.seats[index].is_guest) =
                twin.map_or(alone, |twin| (twin.talker, twin.is_guest));
        }
    }

    fn choose_references(&mut self, evidence: &Evidence, used: &[bool]) {
        let has_own = self.layout.tracks == self.layout.channels;
        let spare: Vec<usize> = (0..used.len()).filter(|&channel| has_own || used[channel]).collect();
        for track in 0..self.layout.tracks {
            let here = (0..self.seats.len()).filter(|&index| self.track_of(&self.seats[index]) == Some(track));
            if self.follows_microphones() && self.closeness.is_close(track) {
                self.references[track] = track;
                continue;
            }
            let Some(index) = here.max_by(|&a, &b| self.seats[a].heard.total_cmp(&self.seats[b].heard)) else {
                self.references[track] = spare[track % spare.len()];
                continue;
            };
            let mut clarity = self.clarity(evidence, index);
            // A close microphone is its own track's alone.
            (0..used.len())
                .filter(|&m| self.follows_microphones() && self.closeness.is_close(m))
                .for_each(|m| clarity[m] = f32::MIN);
            let lead_db = if self.seats[index].heard < YOUNG_FRAMES { YOUNG_CLEARER_DB } else { CLEARER_DB };
            if clarity[greatest(&clarity)] > clarity[self.references[track]] + lead_db {
                self.references[track] = greatest(&clarity);
            }
        }
    }

    /// By channel, whether it hears the room: all do, unless the talkers reach others and none of them reaches it.
    pub fn used_channels(&self) -> Vec<bool> {
        let hears = |channel: usize| self.seats.iter().any(|seat| seat.arrivals.0[channel].is_some());
        let is_known = (0..self.layout.channels).any(hears);
        (0..self.layout.channels).map(|channel| !is_known || hears(channel)).collect()
    }

    /// Where `seat` is heard: nowhere, if its track is the chosen talker's, or it is not speech and a talker needs it.
    pub fn track_of(&self, seat: &Seat) -> Option<usize> {
        if self.seats.iter().any(|other| other.is_chosen && other.track == seat.track) {
            return seat.is_chosen.then_some(seat.track);
        }
        let outranks = |other: &Seat| {
            other.track == seat.track
                && other.talker != seat.talker
                && ODDER * other.timbre.oddness() < seat.timbre.oddness()
        };
        (seat.timbre.oddness() < 1.0 || !self.seats.iter().any(outranks)).then_some(seat.track)
    }

    /// The class `dropped` has become part of `kept`. The one that was heard more keeps its track.
    pub fn merge(&mut self, kept: usize, dropped: usize) {
        let Some(dropped) = self.seats.extract_if(.., |seat| seat.id == dropped).next() else { return };
        for seat in self.seats.iter_mut().filter(|seat| seat.id == kept) {
            seat.track = if dropped.heard > seat.heard { dropped.track } else { seat.track };
            seat.ruled += dropped.ruled;
            (seat.heard, seat.last) = (seat.heard + dropped.heard, seat.last.max(dropped.last));
        }
    }

    /// A seat that has gone stale by the frame `now`, or else the one that was heard longest ago, if there are too many.
    pub fn unneeded(&self, now: usize) -> Option<usize> {
        let (seats, most) = (&self.seats, Spatial::most_talkers(self.layout.channels, self.layout.tracks));
        let is_stale = |seat: &Seat| seats.len() > 1 && seat.heard < BRIEF_FRAMES && now > seat.last + STALE_FRAMES;
        let oldest = (0..seats.len()).min_by_key(|&index| seats[index].last).filter(|_| seats.len() > most);
        seats.iter().position(is_stale).or(oldest)
    }

    /// The seat that holds a track and is only ever heard beside another, while a guest has turns of their own. It is a
    /// part of another's voice. Unless more tracks than microphones were asked for, it may be one of two who talk at once.
    pub fn shadow(&self) -> Option<usize> {
        let share = |seat: &Seat| (seat.ruled + 1.0) / (seat.heard + 1.0);
        let has_turns = |seat: &Seat| seat.is_guest && seat.heard > GUEST_FRAMES && share(seat) > TURN_SHARE;
        let hosts = (0..self.seats.len()).filter(|&index| !self.seats[index].is_guest);
        let faintest = hosts.min_by(|&a, &b| share(&self.seats[a]).total_cmp(&share(&self.seats[b])))?;
        let is_told = self.layout.tracks > self.layout.channels;
        (is_told && share(&self.seats[faintest]) < SHADOW_SHARE && self.seats.iter().any(has_turns)).then_some(faintest)
    }

    /// Whether two talkers take turns on one track. After a change of seat, the old one falls silent.
    pub fn is_crowded(&self) -> bool {
        let sure = || self.seats.iter().filter(|seat| seat.heard > 2.0 * YOUNG_FRAMES && self.track_of(seat).is_some());
        let stays =
            |track: usize, since: usize| sure().any(|seat| seat.track == track && !seat.is_guest && seat.last > since);
        let crowds =
            |guest: &Seat| (0..self.layout.tracks).all(|track| stays(track, guest.born.unwrap_or(0) + HANDOVER_FRAMES));
        sure().filter(|seat| seat.is_guest).any(crowds)
    }
}

/// By row of `filter`, the summed logarithm of the power that it gives of `class`.
fn passed(filter: &Matrices, class: &Class) -> Vec<f32> {
    let powers = filter.times(&class.covariance.unpacked(filter.bins)).times_adjoint(filter);
    (0..filter.rows).map(|row| powers.entry(row, row).iter().map(|power| (power.re.abs() + 1e-30).ln()).sum()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        learn::fixtures::rooms::{Heard, at_desks, in_turns},
        measure::{Room, Scene},
    };

    /// The tracks after the classes of the turns have been heard to the end.
    fn seated(scene: &Scene, classes: &[usize], order: Option<Matrices>) -> Tracks {
        let heard = Heard::new(scene);
        let mut tracks = Tracks { order, ..Tracks::new(heard.layout) };
        tracks.update(&heard.mixture(classes).classes, &heard.frames, heard.frames.len(), &heard.noise);
        tracks
    }

    fn tracks_of(tracks: &Tracks) -> Vec<usize> {
        tracks.seats.iter().map(|seat| seat.track).collect()
    }

    #[test]
    fn a_talker_gets_their_own_microphone_at_any_gain_and_keeps_it_for_a_second_class() {
        for gain in [1.0, 0.03, 30.0] {
            let mut scene = in_turns(&at_desks(3), &[2, 0, 2]);
            scene.mixture.iter_mut().step_by(3).for_each(|sample| *sample *= gain);
            let tracks = seated(&scene, &[0, 1, 2], None);
            assert_eq!((tracks_of(&tracks), &tracks.references[..]), (vec![2, 0, 2], &[0, 1, 2][..]), "at {gain}");
            assert!(tracks.seats[2].talker == 0 && !tracks.seats[2].is_guest && tracks.is_free(1));
        }
    }

    #[test]
    fn a_part_of_a_voice_makes_way_for_a_guest_with_turns_if_the_talkers_were_counted() {
        let mut tracks = seated(&in_turns(&Room::around_a_table(3, 2), &[0, 1, 2]), &[0, 1, 2], None);
        let host = tracks.seats.iter().rposition(|seat| !seat.is_guest).unwrap();
        for (count, share, shadow) in [(3, 0.9, None), (3, 0.4, Some(host)), (2, 0.4, None)] {
            (tracks.layout.tracks, tracks.seats[host].ruled) = (count, share * tracks.seats[host].heard);
            assert_eq!(tracks.shadow(), shadow, "{count} tracks, a share of {share}");
        }
    }

    #[test]
    fn a_given_order_of_outputs_is_kept() {
        let tracks = seated(&in_turns(&at_desks(2), &[0, 1]), &[0, 1], Some(Matrices::selection(&[1, 0], 2, 200)));
        assert_eq!((tracks_of(&tracks), tracks.references), (vec![1, 0], vec![1, 0]));
    }

    #[test]
    fn a_third_talker_is_a_guest_and_a_hissing_channel_is_nobodys_microphone() {
        let tracks = seated(&in_turns(&Room::around_a_table(3, 2), &[0, 1, 2]), &[0, 1, 2], None);
        assert_eq!(tracks.seats.iter().map(|seat| seat.is_guest).collect::<Vec<_>>(), [false, false, true]);

        let mut scene = in_turns(&Room::around_a_table(2, 3), &[0, 1]);
        let hiss = Scene::from_images(vec![scene.mixture.clone()], 3, scene.rate).with_noise(10.0, 7).mixture;
        scene.mixture.iter_mut().zip(hiss).step_by(3).for_each(|(sample, hiss)| *sample = hiss - *sample);
        let tracks = seated(&scene, &[0, 1], None);
        assert_eq!(tracks.used_channels(), [false, true, true]);
        assert!(tracks.seats.iter().all(|seat| tracks.references[seat.track] != 0));
    }
}
