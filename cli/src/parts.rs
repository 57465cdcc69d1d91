//! Finds the files that a recorder split one long take into.

use std::{ops::RangeInclusive, path::Path};

use anyhow::Result;

use crate::audio::{Input, extension};

/// The sizes, in bytes, at which recorders close a file and go on in another: 2 and 4 GB, or GiB.
const FULL_SIZES: [RangeInclusive<u64>; 2] = [1_990_000_000..=1 << 31, 3_990_000_000..=1 << 32];

/// Appends each input that continues another to that one.
pub fn join(inputs: Vec<Input>) -> Result<Vec<Input>> {
    let count = inputs.len();
    let pairs = (0..count).flat_map(|a| (0..count).map(move |b| (a, b)));
    let mut links: Vec<_> = pairs.filter(|&(a, b)| continues(&inputs, &inputs[a], &inputs[b])).collect();
    // The tracks of a take all end at one time code, so each goes on in the file whose name is most like its own.
    links.sort_by_key(|&(a, b)| difference(&inputs[a].about.path, &inputs[b].about.path));
    let mut next = vec![None; count];
    for (a, b) in links {
        let closes_a_ring = std::iter::successors(Some(b), |&part| next[part]).any(|part| part == a);
        if next[a].is_none() && !next.contains(&Some(b)) && !closes_a_ring {
            next[a] = Some(b);
        }
    }
    let mut inputs: Vec<_> = inputs.into_iter().map(Some).collect();
    let whole = |first: usize| {
        let mut parts = std::iter::successors(Some(first), |&part| next[part]).filter_map(|part| inputs[part].take());
        let mut whole = parts.next().expect("each input is in one chain");
        parts.try_for_each(|part| whole.append(part)).map(|()| whole)
    };
    (0..count).filter(|&first| !next.contains(&Some(first))).map(whole).collect()
}

/// The take in the name of one of a recorder's tracks, such as `ZOOM0001` in `ZOOM0001_Tr1` or `ZOOM0001_LR-0002`.
pub fn take_of(stem: &str) -> Option<&str> {
    let stem = numbered(stem).map_or(stem, |(base, _)| base);
    let is_track = |track: &str| {
        let is_numbers = |rest: &str| !rest.is_empty() && rest.chars().all(|c| c.is_ascii_digit() || c == '_');
        let track = track.to_uppercase();
        let rest = track.strip_prefix("TR");
        rest.is_some_and(is_numbers)
            || ["LR", "MS", "XY", "L", "R", "MIC", "MIX", "L_R"].contains(&rest.unwrap_or(&track))
                && (rest.is_some() || track.len() == 2)
    };
    stem.match_indices('_').find(|&(at, _)| at > 0 && is_track(&stem[at + 1..])).map(|(at, _)| &stem[..at])
}

fn continues(all: &[Input], earlier: &Input, later: &Input) -> bool {
    let is_alike = (earlier.spec, earlier.about.track) == (later.spec, later.about.track)
        && earlier.about.path != later.about.path;
    is_alike
        && earlier.is_file
        && later.is_file
        && (follows_in_time(earlier, later) || follows_in_name(all, earlier, later))
}

fn follows_in_time(earlier: &Input, later: &Input) -> bool {
    let start = |input: &Input| input.about.broadcast.time_code();
    let end = start(earlier).zip(earlier.claimed_frames).map(|(start, frames)| start.saturating_add(frames));
    end.zip(start(later)).is_some_and(|(end, start)| end.abs_diff(start) <= 1)
        && earlier.about.broadcast.track_name(0) == later.about.broadcast.track_name(0)
}

fn follows_in_name(all: &[Input], earlier: &Input, later: &Input) -> bool {
    let is_beside = |a: &Path, b: &Path| a.parent() == b.parent() && extension(a) == extension(b);
    if !is_beside(&earlier.about.path, &later.about.path) {
        return false;
    }
    let stem = |input: &Input| input.about.path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let siblings: Vec<_> =
        all.iter().filter(|input| is_beside(&input.about.path, &later.about.path)).map(stem).collect();
    let size = earlier.about.path.metadata().map_or(0, |metadata| metadata.len());
    let starts = [earlier, later].map(|input| input.about.broadcast.time_code());
    let is_full = FULL_SIZES.iter().any(|sizes| sizes.contains(&size)) && starts.contains(&None);
    is_next_part(&stem(earlier), &stem(later), &siblings) || is_full && is_next_file(&stem(earlier), &stem(later))
}

/// `X-0001` follows `X`. `X-0002` follows that too, unless nothing shows that they are not simply numbered microphones.
fn is_next_part(earlier: &str, later: &str, siblings: &[String]) -> bool {
    let Some((base, number)) = numbered(later) else { return false };
    if earlier == base {
        return number == 1 || number == 2 && !siblings.iter().any(|other| numbered(other) == Some((base, 1)));
    }
    number > 0
        && numbered(earlier) == Some((base, number - 1))
        && (take_of(base).is_some() || siblings.iter().any(|other| other == base))
}

/// Whether a counter of four digits or more has gone up by one, or the chapter ahead of it as on a GoPro.
fn is_next_file(earlier: &str, later: &str) -> bool {
    let pieces = |name: &str| -> Vec<String> {
        let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
        runs.map(|run| String::from_utf8_lossy(run).into()).collect()
    };
    let (earlier, later) = (pieces(earlier), pieces(later));
    let changed: Vec<_> = earlier.iter().zip(&later).filter(|(a, b)| a != b).collect();
    let [(a, b)] = changed[..] else { return false };
    let step = a.parse::<u64>().ok().zip(b.parse::<u64>().ok()).and_then(|(a, b)| b.checked_sub(a));
    earlier.len() == later.len() && a.len() >= 4 && matches!(step, Some(1 | 10_000))
}

/// `X` and 2 for `X-0002` or `X_002`.
fn numbered(stem: &str) -> Option<(&str, u32)> {
    let (base, digits) = stem.rsplit_once(['-', '_'])?;
    Some((base, digits.parse().ok().filter(|_| digits.len() >= 3 && digits.starts_with('0'))?))
}

/// The count of places at which two paths differ.
fn difference(a: &Path, b: &Path) -> usize {
    let [a, b] = [a, b].map(|path| path.as_os_str().as_encoded_bytes());
    a.len().max(b.len()) - a.iter().zip(b).filter(|(a, b)| a == b).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_follow_in_order_and_numbered_microphones_do_not() {
        let links = |names: &str| {
            let names: Vec<String> = names.split(' ').map(Into::into).collect();
            names.windows(2).map(|pair| is_next_part(&pair[0], &pair[1], &names)).collect::<Vec<_>>()
        };
        assert_eq!(links("show show-0001 show-0002 show-0004"), [true, true, false]);
        assert_eq!(links("show show_002"), [true]);
        assert_eq!(links("ZOOM0001_Tr1-0001 ZOOM0001_Tr1-0002 ZOOM0001_Tr2-0003"), [true, false]);
        assert_eq!(links("mic-0001 mic-0002"), [false]);
        assert_eq!(links("mic mic-1 mic-2"), [false, false]);
    }

    #[test]
    fn a_full_file_goes_on_under_the_next_count_and_not_the_next_track() {
        assert!(is_next_file("TASCAM_0009S12", "TASCAM_0010S12") && is_next_file("GH010123", "GH020123"));
        assert!(!is_next_file("TASCAM_0009S12", "TASCAM_0010S34") && !is_next_file("mic1", "mic2"));
    }

    #[test]
    fn a_recorders_tracks_name_their_take() {
        for stem in ["ZOOM0001_Tr1", "ZOOM0001_LR-0002", "ZOOM0001_Tr3_4", "ZOOM0001_TrMic"] {
            assert_eq!(take_of(stem), Some("ZOOM0001"));
        }
        assert_eq!(take_of("190101_001_Tr2"), Some("190101_001"));
        assert_eq!(["ann", "ann_tracy", "ann_mix"].map(take_of), [None; 3]);
    }
}
