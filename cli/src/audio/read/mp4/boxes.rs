//! The nested boxes that an MP4 or a MOV is made of (ISO/IEC 14496-12).

use std::ops::Range;

use crate::audio::read::{Source, big_endian};

/// The bytes of the file that a box's contents take.
pub type Extent = Range<u64>;

/// The name and the extent of each box.
pub fn all(source: &mut Source, mut within: Extent) -> Vec<([u8; 4], Extent)> {
    let mut found = Vec::new();
    while !within.is_empty() {
        let header = start(source, &within);
        let (header_size, size) = match big_endian(&header[..4]) {
            1 => (16, big_endian(&header[8..16])),
            size => (8, size),
        };
        if size < header_size {
            break;
        }
        let end = within.start.saturating_add(size);
        found.push((header.as_chunks().0[1], within.start + header_size..end));
        within.start = end;
    }
    found
}

/// The box at the end of a path of names.
pub fn find(source: &mut Source, within: &Extent, path: &[&[u8; 4]]) -> Option<Extent> {
    path.iter().try_fold(within.clone(), |within, &name| {
        Some(all(source, within).into_iter().find(|found| found.0 == *name)?.1)
    })
}

/// Enough of a box for any header, with zeros for what cannot be read.
pub fn start(source: &mut Source, extent: &Extent) -> Vec<u8> {
    const BYTES: usize = 64;
    let mut bytes = source.bytes_at(extent.start, BYTES as u64).unwrap_or_default();
    bytes.resize(BYTES, 0);
    bytes
}

/// The start of the box at the end of a path of names.
pub fn header(source: &mut Source, within: &Extent, path: &[&[u8; 4]]) -> Option<Vec<u8>> {
    find(source, within, path).map(|extent| start(source, &extent))
}

/// The numbers in a box that holds a count and then a table of them, each `width` bytes.
pub fn table(source: &mut Source, within: &Extent, name: &[u8; 4], width: usize) -> Option<Vec<u64>> {
    let extent = find(source, within, &[name])?;
    let bytes = source.bytes_at(extent.start, extent.end - extent.start).ok()?;
    Some(bytes.get(8..)?.chunks_exact(width).map(big_endian).collect())
}
