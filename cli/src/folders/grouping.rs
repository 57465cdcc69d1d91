//! Which files were recorded together. A recorder's names say so for its own tracks, and the sound for all others.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rayon::prelude::*;
use unbraid::internal::{Onsets, Track};

use super::Take;
use crate::{
    audio::{Input, Stored},
    console::Console,
    exit,
    file_options::FileOptions,
    parts,
};

/// What one device recorded in one go: a file and its later parts, or all the tracks of a recorder's take.
struct Recorded {
    files: Vec<PathBuf>,
    /// The take's name, if a recorder gave it one.
    take: Option<String>,
    /// 0 if it cannot be read.
    channels: usize,
    has_time_code: bool,
    /// Of each track.
    onsets: Vec<Onsets>,
}

/// The takes among these files. One that cannot be read is a take of its own, which will fail.
pub fn takes(paths: Vec<PathBuf>, options: &FileOptions, console: &Console) -> Result<Vec<Take>> {
    let mut all = by_name(&paths, options)?;
    if all.len() > 1 {
        let bar = console.progress("Finding the takes", Some(all.len() as u64));
        all.par_iter_mut().for_each(|recorded| {
            // A fault shows again when the take is run.
            recorded.onsets = onsets(&recorded.files, options).unwrap_or_default();
            bar.inc(1);
        });
        exit::unless_interrupted()?;
    }
    let mut groups = by_sound(&all);
    adopt_lone_microphones(&mut groups, &all);
    let take = |group: &Vec<usize>| {
        let mut members: Vec<_> = group.iter().map(|&index| &all[index]).collect();
        // The first sets the clock.
        members.sort_by_key(|recorded| (!recorded.has_time_code, recorded.take.is_none()));
        let first = members[0];
        let fills_folder = members.len() > 1
            && (0..all.len()).all(|other| group.contains(&other) || all[other].folder() != first.folder());
        let folder = first.folder().canonicalize().ok().filter(|_| fills_folder);
        let name = folder.as_deref().and_then(Path::file_name).or(first.files[0].file_stem()).unwrap_or_default();
        let files = members.iter().flat_map(|recorded| recorded.files.clone()).collect();
        Take { name: first.take.clone().unwrap_or(name.to_string_lossy().into()), files }
    };
    Ok(groups.iter().map(take).collect())
}

impl Recorded {
    fn folder(&self) -> &Path {
        self.files[0].parent().unwrap_or(Path::new("."))
    }

    fn any_track(&self, other: &Self, holds: impl Fn(&Onsets, &Onsets) -> bool) -> bool {
        self.onsets.iter().any(|own| other.onsets.iter().any(|other| holds(own, other)))
    }
}

fn by_name(paths: &[PathBuf], options: &FileOptions) -> Result<Vec<Recorded>> {
    let (mut all, mut folders) = (Vec::<Recorded>::new(), Vec::from_iter(paths.iter().map(|path| path.parent())));
    folders.sort();
    folders.dedup();
    for folder in folders {
        let (first, mut inputs, mut pieces) = (all.len(), Vec::new(), Vec::new());
        for path in paths.iter().filter(|path| path.parent() == folder) {
            match Input::open(path, options.raw) {
                Ok(tracks) => inputs.extend(tracks),
                Err(_) => pieces.push((vec![path.clone()], 0, false)),
            }
        }
        for input in parts::join(inputs)? {
            let has_time_code = input.about.broadcast.time_code().is_some();
            pieces.push((input.paths().into_iter().map(Into::into).collect(), input.spec.channels, has_time_code));
        }
        for (files, channels, has_time_code) in pieces {
            let take = parts::take_of(&files[0].file_stem().unwrap_or_default().to_string_lossy()).map(String::from);
            match all[first..].iter_mut().find(|other| take.is_some() && other.take == take || other.files == files) {
                Some(other) => {
                    let new: Vec<_> = files.into_iter().filter(|file| !other.files.contains(file)).collect();
                    other.files.extend(new);
                    other.channels += channels;
                }
                None => all.push(Recorded { files, take, channels, has_time_code, onsets: Vec::new() }),
            }
        }
    }
    Ok(all)
}

fn onsets(files: &[PathBuf], options: &FileOptions) -> Result<Vec<Onsets>> {
    let inputs = files.iter().map(|path| Input::open(path, options.raw)).collect::<Result<Vec<_>>>()?;
    let of = |input| {
        let stored = Stored::unjudged(input, &options.scratch())?;
        Ok(Onsets::of(Track { recording: &stored, channels: stored.spec.channels, rate: stored.spec.rate })?)
    };
    parts::join(inputs.into_iter().flatten().collect())?.into_iter().map(of).collect()
}

/// The indices of those that share their sound, directly or through others.
fn by_sound(all: &[Recorded]) -> Vec<Vec<usize>> {
    let pairs: Vec<_> = (0..all.len()).flat_map(|b| (0..b).map(move |a| (a, b))).collect();
    let mut links: Vec<_> =
        pairs.into_par_iter().filter(|&(a, b)| all[a].any_track(&all[b], Onsets::share_sound)).collect();
    links.sort_by_key(|&(a, b)| all[a].folder() != all[b].folder());
    // A copy is no second microphone, and a camera that ran on does not make one take of a recorder's two.
    let clash = |a: usize, b: usize| {
        all[a].any_track(&all[b], Onsets::eq)
            || all[a].take.is_some() && all[b].take.is_some() && !links.contains(&(a.min(b), a.max(b)))
    };
    let mut groups: Vec<_> = (0..all.len()).map(|index| vec![index]).collect();
    for &(a, b) in &links {
        let [a, b] =
            [a, b].map(|index| groups.iter().position(|group| group.contains(&index)).expect("each is in one"));
        if a != b && !groups[a].iter().any(|&one| groups[b].iter().any(|&other| clash(one, other))) {
            let later = groups.remove(a.max(b));
            groups[a.min(b)].extend(later);
            groups[a.min(b)].sort();
        }
    }
    groups
}

/// A mono file that shares no sound is no take by itself. It is someone with headphones, and belongs with the only take
/// in its folder, or else with the others like it there.
fn adopt_lone_microphones(groups: &mut Vec<Vec<usize>>, all: &[Recorded]) {
    let is_lone = |group: &[usize]| matches!(group, &[only] if all[only].channels == 1 && all[only].take.is_none());
    let lone: Vec<_> = groups.iter().filter(|group| is_lone(group)).map(|group| group[0]).collect();
    groups.retain(|group| !is_lone(group));
    let takes = groups.len();
    for index in lone {
        let is_beside = |group: &usize| {
            groups[*group].iter().any(|&other| all[other].channels > 0 && all[other].folder() == all[index].folder())
        };
        let beside: Vec<_> = (0..takes).filter(is_beside).collect();
        match if let [only] = beside[..] { Some(only) } else { (takes..groups.len()).find(is_beside) } {
            Some(group) => groups[group].push(index),
            None => groups.push(vec![index]),
        }
    }
    groups.iter_mut().for_each(|group| group.sort());
    groups.sort();
}
