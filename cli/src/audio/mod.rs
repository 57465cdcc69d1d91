//! Audio files and pipes.

mod broadcast;
mod clip;
mod input;
mod output;
mod pcm;
mod pending;
mod read;
mod stored;
mod write;

use std::{fs::File, io, path::Path};

pub use broadcast::{Broadcast, Origin};
pub use clip::{Clip, check_size, write_all};
pub use input::{About, Input};
pub use output::{Labels, Output, OutputOptions};
pub use pcm::Raw;
pub use pending::{Keep, NewFolders, check_free, write_file};
pub use stored::Stored;
pub use write::wav_bytes;

use crate::console::quoted;

/// The frames that are read from a file at a time.
pub const BLOCK_FRAMES: usize = 8192;
/// The most channels in an input.
const MAX_CHANNELS: usize = 1024;

/// The shape of interleaved audio.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spec {
    pub channels: usize,
    pub rate: u32,
}

/// Whether the path stands for stdin or stdout.
pub fn is_dash(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// A file's name for a message, or that of the `stream` which `-` stands for.
pub fn name_or(path: &Path, stream: &str) -> String {
    if is_dash(path) { stream.into() } else { quoted(path) }
}

/// In lower case, and empty if there is none.
pub fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// Stdin or stdout as a file, without the standard library's buffer.
#[cfg(unix)]
fn unbuffered(stream: impl std::os::fd::AsFd) -> io::Result<File> {
    Ok(stream.as_fd().try_clone_to_owned()?.into())
}

#[cfg(windows)]
fn unbuffered(stream: impl std::os::windows::io::AsHandle) -> io::Result<File> {
    Ok(stream.as_handle().try_clone_to_owned()?.into())
}
