//! The recordings in a folder.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use same_file::is_same_file;
use walkdir::{DirEntry, WalkDir};

use crate::{audio::extension, console::quoted, file_options::FileOptions};

/// Some of these cannot be decoded, but they are recordings, and an error is better than leaving them out.
const EXTENSIONS: &str = "3gp aac ac3 aif aifc aiff amr au avi bwf caf flac m2ts m4a m4v mka mkv mov mp2 mp3 mp4 mts \
                          mxf oga ogg opus rf64 w64 wav wave webm wma";
const HEADERLESS: &str = "pcm raw";

/// All that are in it or below it, but for hidden ones and those in the output. Numbers in names sort by their value.
pub fn audio_files(folder: &Path, options: &FileOptions) -> Result<Vec<PathBuf>> {
    let extensions = if options.raw.is_some() { HEADERLESS } else { EXTENSIONS };
    let is_audio = |path: &Path| extensions.split(' ').any(|known| known == extension(path));
    let is_hidden = |entry: &DirEntry| entry.file_name().as_encoded_bytes().starts_with(b".");
    let is_output = |path: &Path| path.is_dir() && is_same_file(path, &options.output).unwrap_or(false);
    let is_wanted = |entry: &DirEntry| entry.depth() == 0 || !(is_hidden(entry) || is_output(entry.path()));
    let mut paths = Vec::new();
    for entry in WalkDir::new(folder).sort_by_key(|entry| natural(entry.path())).into_iter().filter_entry(is_wanted) {
        let path = entry.with_context(|| format!("cannot read the folder {}", quoted(folder)))?.into_path();
        paths.extend((path.is_file() && is_audio(&path)).then_some(path));
    }
    // A file that was converted as an error advised stands in for its original.
    let converted = paths.clone();
    paths.retain(|path| !converted.contains(&path.with_added_extension("mka")));
    ensure!(
        !paths.is_empty(),
        "the folder {} holds no recordings; name the files if they have no extension",
        quoted(folder)
    );
    Ok(paths)
}

/// A key by which `Tr2` comes before `Tr10`.
fn natural(path: &Path) -> Vec<(usize, Vec<u8>)> {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes().to_ascii_lowercase();
    let runs = name.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { usize::MAX }, run.into())).collect()
}
