//! Makes files without harming what is there, and without leaving half of one behind.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use same_file::Handle;
use tempfile::TempPath;

use super::is_dash;
use crate::{console::quoted, exit::wrong_call};

/// What becomes of a file if the run does not finish.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Keep {
    /// It is removed, and whatever had its name is untouched: for work that can be repeated.
    WhenFinished,
    /// It has its name from the first audio on, and stays: for a take.
    AsWritten,
}

/// Fails if writing to `path` would harm one of `inputs`, or without `force` any file, or if it has no folder to go in.
pub fn check_free(path: &Path, force: bool, inputs: &[PathBuf]) -> Result<()> {
    if path.is_dir() {
        bail!("{} is a folder; name a file", quoted(path));
    } else if !folder_of(path).is_dir() {
        bail!("cannot write {}: there is no folder {}", quoted(path), quoted(folder_of(path)));
    } else if path.is_file() {
        if Handle::from_path(path).is_ok_and(|output| is_input(&output, inputs)) {
            return Err(wrong_call(format!(
                "{} is an input, and is never overwritten; choose another name",
                quoted(path)
            )));
        } else if !force {
            bail!("{} exists; choose another name, or replace it with --force", quoted(path));
        }
    }
    Ok(())
}

/// Whether a regular file is one of `inputs`, under any name.
pub(super) fn is_input(output: &Handle, inputs: &[PathBuf]) -> bool {
    // Opening a named pipe to compare it could block.
    let files = inputs.iter().filter(|input| is_dash(input) || input.is_file());
    files
        .flat_map(|input| if is_dash(input) { Handle::stdin() } else { Handle::from_path(input) })
        .any(|h| h == *output)
}

/// Writes a whole file or none of it. Call [`check_free`] before the work that makes `contents`.
pub fn write_file(path: &Path, contents: &[u8], force: bool) -> Result<()> {
    let write = || {
        let (mut file, mut pending) = Pending::create(path, force)?;
        file.write_all(contents)?;
        pending.commit()
    };
    write().with_context(|| format!("cannot write {}", quoted(path)))
}

pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A file that has a hidden name, and is removed when dropped, until it is committed.
pub(super) struct Pending {
    /// None once committed, and for a device or a named pipe, which is written in place.
    hidden: Option<TempPath>,
    path: PathBuf,
    force: bool,
}

impl Pending {
    pub fn create(path: &Path, force: bool) -> io::Result<(File, Self)> {
        if path.exists() && !path.is_file() {
            return Ok((File::options().write(true).open(path)?, Self { hidden: None, path: path.into(), force }));
        }
        // A link keeps pointing at the file.
        let path = fs::canonicalize(path).unwrap_or_else(|_| path.into());
        let mut builder = tempfile::Builder::new();
        let (file, hidden) = builder
            .prefix(".unbraid-")
            .suffix(".part")
            .make_in(folder_of(&path), |name| File::create_new(name))?
            .into_parts();
        Ok((file, Self { hidden: Some(hidden), path, force }))
    }

    /// Gives the file its name, if it does not have it yet.
    pub fn commit(&mut self) -> io::Result<()> {
        match self.hidden.take() {
            Some(hidden) if self.force => Ok(hidden.persist(&self.path)?),
            Some(hidden) => Ok(hidden.persist_noclobber(&self.path)?),
            None => Ok(()),
        }
    }
}

/// Folders that were made for a run, deepest first. Those still empty at its end are removed.
#[derive(Default)]
pub struct NewFolders(Vec<PathBuf>);

impl NewFolders {
    pub fn create(path: &Path) -> Result<Self> {
        let new = Self(path.ancestors().take_while(|folder| !folder.exists()).map(Into::into).collect());
        fs::create_dir_all(path).map(|()| new).with_context(|| format!("cannot make the folder {}", quoted(path)))
    }
}

impl Drop for NewFolders {
    fn drop(&mut self) {
        for folder in &self.0 {
            let _ = fs::remove_dir(folder);
        }
    }
}
