//! Folders as input: finds their takes, and runs several as a batch.

mod grouping;
mod listing;

use std::{
    num::NonZero,
    path::{Path, PathBuf},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
};

use anyhow::{Result, bail};
use parking_lot::Mutex;

use crate::{
    audio::{NewFolders, Output, is_dash},
    console::{self, Console, quoted},
    exit::{self, wrong_call},
    file_options::FileOptions,
    names,
};

/// The files that were recorded together.
#[derive(Debug)]
struct Take {
    name: String,
    files: Vec<PathBuf>,
}

/// Calls `run` with the options for each take in the inputs, and with the take's own folder if there are several.
pub fn for_each_take(
    files: &FileOptions,
    console: &Console,
    run: impl Fn(FileOptions, Option<&Path>) -> Result<()> + Sync,
) -> Result<()> {
    let (folders, loose): (Vec<_>, Vec<_>) =
        files.inputs.iter().cloned().partition(|path| path.is_dir() && !is_dash(path));
    if folders.is_empty() {
        return run(files.clone(), None);
    } else if loose.iter().any(|path| !path.is_file()) || !loose.is_empty() && folders.len() > 1 {
        let missing = loose.iter().find(|path| !path.exists() && !is_dash(path));
        return Err(wrong_call(
            missing
                .map_or("give several folders alone, or one folder with the files that belong to it".into(), |path| {
                    format!("there is no file or folder {}", quoted(path))
                }),
        ));
    }
    let (mut takes, mut failed) = (Vec::new(), Vec::new());
    for folder in &folders {
        let found = listing::audio_files(folder, files)
            .and_then(|paths| grouping::takes([paths, loose.clone()].concat(), files, console));
        match found {
            Ok(found) => takes.extend(found),
            Err(error) if folders.len() == 1 || exit::interrupted() => return Err(error),
            Err(error) => {
                console::tell("error: ", format!("{error:#}"));
                failed.push(quoted(folder));
            }
        }
    }
    if let ([take], [_]) = (&takes[..], &folders[..]) {
        console.note(take.contents());
        return run(FileOptions { inputs: take.files.clone(), ..files.clone() }, None);
    } else if !Output::is_folder(&files.output) {
        return Err(wrong_call(format!("there are {} takes, so -o must name a folder, as in -o clean/", takes.len())));
    }
    let stems = names::distinct(takes.iter().map(|take| names::file_stem(&take.name)));
    takes.iter_mut().zip(stems).for_each(|(take, stem)| take.name = stem);
    let count = takes.len() + failed.len();
    failed.extend(batch(&takes, files, console, &run)?);
    if !failed.is_empty() {
        bail!("{} of {count} takes failed, and the others are written: {}", failed.len(), failed.join(", "));
    }
    console.status(format!("Wrote {count} takes to {}", quoted(&files.output)));
    Ok(())
}

/// Runs a take on each core, and returns the names of those that failed.
fn batch(
    takes: &[Take],
    files: &FileOptions,
    console: &Console,
    run: &(impl Fn(FileOptions, Option<&Path>) -> Result<()> + Sync),
) -> Result<Vec<String>> {
    let _output = NewFolders::create(&files.output)?;
    let (next, failed) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
    let one = |index: usize, take: &Take| {
        console::set_subject(&take.name);
        console.status(format!("take {} of {}: {}", index + 1, takes.len(), take.contents()));
        let output = files.output.join(&take.name);
        let options = FileOptions { inputs: take.files.clone(), output: output.clone(), ..files.clone() };
        let result = NewFolders::create(&output).and_then(|_folder| run(options, Some(&output)));
        result.inspect_err(|error| console::tell("error: ", format!("{error:#}"))).is_ok()
    };
    let work = || {
        while let index = next.fetch_add(1, Relaxed)
            && let Some(take) = takes.get(index).filter(|_| !exit::interrupted())
        {
            // On a thread of its own, so that not even a panic stops the rest.
            if !thread::scope(|scope| scope.spawn(|| one(index, take)).join().unwrap_or(false)) {
                failed.lock().push(index);
            }
        }
    };
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    thread::scope(|scope| (0..cores.min(takes.len())).for_each(|_| drop(scope.spawn(work))));
    if exit::interrupted() {
        bail!("interrupted; the takes that were finished are in {}", quoted(&files.output));
    }
    let failed = failed.into_inner();
    Ok((0..takes.len()).filter(|index| failed.contains(index)).map(|index| quoted(&takes[index].name)).collect())
}

impl Take {
    fn contents(&self) -> String {
        format!("reading {}", self.files.iter().map(quoted).collect::<Vec<_>>().join(", "))
    }
}
