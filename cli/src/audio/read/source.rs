//! The bytes of a file or a pipe.

use std::{
    fs::File,
    io::{self, Cursor, Read, Seek, SeekFrom},
};

use symphonia::core::io::{MediaSource, ReadOnlySource};

/// A file or a pipe whose header can be looked at, and then read again from its start.
pub struct Source {
    file: File,
    /// The length of a regular file.
    pub length: Option<u64>,
    /// All that has been read of a pipe.
    seen: Vec<u8>,
}

impl Source {
    /// The most that a pipe may send ahead of its audio, in bytes.
    const LONGEST_HEADER: u64 = 64 << 20;

    pub fn new(file: File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        Ok(Self { file, length: metadata.is_file().then_some(metadata.len()), seen: Vec::new() })
    }

    /// `count` bytes from `position` on, or as many as there are.
    pub fn bytes_at(&mut self, position: u64, count: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        if let Some(length) = self.length {
            self.file.seek(SeekFrom::Start(position.min(length)))?;
            (&self.file).take(count).read_to_end(&mut bytes)?;
        } else {
            let end = position.saturating_add(count).min(Self::LONGEST_HEADER);
            (&self.file).take(end.saturating_sub(self.seen.len() as u64)).read_to_end(&mut self.seen)?;
            bytes.extend(self.seen.get(position as usize..self.seen.len().min(end as usize)).unwrap_or_default());
        }
        Ok(bytes)
    }

    /// The file itself. A pipe goes on after the last byte that was looked at.
    pub fn file(&self) -> io::Result<File> {
        self.file.try_clone()
    }

    /// The bytes for a demuxer: those of a file from `start` on, or all of a pipe's.
    pub fn media(&mut self, start: u64, may_seek: bool) -> io::Result<Box<dyn MediaSource>> {
        if self.length.is_some() {
            self.file.seek(SeekFrom::Start(start))?;
        }
        Ok(match self.length {
            Some(_) if may_seek => Box::new(self.file()?),
            _ => Box::new(ReadOnlySource::new(Cursor::new(std::mem::take(&mut self.seen)).chain(self.file()?))),
        })
    }
}
