//! What a file can do to `stream` and `separate`.

mod containers;
mod devices;
mod editors;
mod folders;
mod formats;
mod limits;
mod reading;
mod writing;

use crate::support::{Folder, panned};

const COMMANDS: [&str; 2] = ["stream", "separate"];

/// A folder with `in.wav`: four seconds of stereo at 16 kHz.
fn with_input() -> Folder {
    let folder = Folder::new();
    folder.write_mixture("in.wav", &panned(16_000, 4.0));
    folder
}
