//! A working copy on disk.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use parking_lot::Mutex;

use super::{Recording, Sink};

/// The samples that are converted at a time, so that a long read takes no memory of its own.
const PIECE_SAMPLES: usize = 1 << 15;

/// A recording in a nameless file: a [`Sink`] that can be read back. The system's cache is all the memory that it takes.
pub struct Spool {
    file: Mutex<File>,
    folder: PathBuf,
    channels: usize,
    samples: usize,
}

impl Spool {
    /// An empty one, on the disk of `folder`.
    pub fn new(channels: usize, folder: &Path) -> io::Result<Self> {
        let file = tempfile::tempfile_in(folder).map_err(|error| failure(folder, error))?;
        Ok(Self { file: Mutex::new(file), folder: folder.into(), channels, samples: 0 })
    }
}

impl Sink for Spool {
    fn write(&mut self, interleaved: &[f32]) -> io::Result<()> {
        let (file, bytes) = (self.file.get_mut(), interleaved.iter().map(|x| x.to_ne_bytes()).collect::<Vec<_>>());
        let written = file.seek(SeekFrom::End(0)).and_then(|_| file.write_all(bytes.as_flattened()));
        written.map_err(|error| failure(&self.folder, error))?;
        self.samples += interleaved.len();
        Ok(())
    }
}

impl Recording for Spool {
    fn frames(&self) -> usize {
        self.samples / self.channels
    }

    fn read(&self, start: usize, interleaved: &mut [f32]) -> io::Result<()> {
        let (mut file, mut bytes) = (self.file.lock(), vec![[0; 4]; interleaved.len().min(PIECE_SAMPLES)]);
        file.seek(SeekFrom::Start(4 * start as u64 * self.channels as u64))?;
        for piece in interleaved.chunks_mut(PIECE_SAMPLES) {
            file.read_exact(bytes[..piece.len()].as_flattened_mut()).map_err(|error| failure(&self.folder, error))?;
            piece.iter_mut().zip(&bytes).for_each(|(sample, &bytes)| *sample = f32::from_ne_bytes(bytes));
        }
        Ok(())
    }
}

fn failure(folder: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot keep a working copy in '{}': {error}", folder.display()))
}
