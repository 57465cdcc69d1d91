//! Encoders.

mod container;
mod flac;
mod headers;
mod pcm;

pub use container::{Writer, container};
pub use headers::{Header, wav_bytes};
pub use pcm::PcmWriter;

/// The loudspeakers to name for so many tracks, as the bits of a WAV's channel mask, or `None` to name none.
///
/// Left to guess, players and encoders take 3 channels for 2.1 and 6 for 5.1, and drop one voice as the LFE. So these
/// counts get layouts without one. Above 10 there is no such layout that a downmix keeps whole, and the mask is empty.
fn channel_mask(channels: usize) -> Option<u32> {
    const FRONT: u32 = 0x7;
    const BACK_PAIR: u32 = 0x30;
    const INNER_PAIR: u32 = 0xc0;
    const BACK_CENTRE: u32 = 0x100;
    const SIDE_PAIR: u32 = 0x600;
    match channels {
        ..=2 | 4 | 5 => None,
        3 => Some(FRONT),
        6 => Some(FRONT | BACK_CENTRE | SIDE_PAIR),
        7 => Some(FRONT | BACK_PAIR | SIDE_PAIR),
        8 => Some(FRONT | BACK_PAIR | BACK_CENTRE | SIDE_PAIR),
        9 => Some(FRONT | BACK_PAIR | INNER_PAIR | SIDE_PAIR),
        10 => Some(FRONT | BACK_PAIR | INNER_PAIR | BACK_CENTRE | SIDE_PAIR),
        _ => Some(0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mask_has_a_loudspeaker_for_each_track_and_no_lfe() {
        for (channels, mask) in (1..=10).filter_map(|channels| Some((channels, channel_mask(channels)?))) {
            assert_eq!((mask.count_ones() as usize, mask & 0x8), (channels, 0));
        }
    }
}
