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

use std::{fs::File, io};

pub use broadcast::{Broadcast, Origin};
pub use clip::{Clip, check_size, write_all};
pub use input::{About, Input};
pub use output::{Labels, NewFolders, Output, OutputOptions};
pub use pcm::Raw;
pub use pending::{Keep, check_free, write_file};
pub use stored::Stored;
pub use write::wav_bytes;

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
pub fn is_dash(path: &std::path::Path) -> bool {
    path.as_os_str() == "-"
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

/// Copies one channel to another, each given as interleaved samples, their count of channels and an index.
pub fn copy_channel(from: (&[f32], usize, usize), to: (&mut [f32], usize, usize)) {
    to.0.chunks_exact_mut(to.1).zip(from.0.chunks_exact(from.1)).for_each(|(a, b)| a[to.2] = b[from.2]);
}
