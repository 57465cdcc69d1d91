//! Where each talker is heard from, for the Wiener stage.

/// The spatial model of a room's talkers.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Spatial {
    channels: usize,
    tracks: usize,
    talkers: usize,
}

impl Spatial {
    /// A model that knows of nobody.
    pub fn empty(channels: usize, tracks: usize) -> Self {
        Self { channels, tracks, talkers: 0 }
    }

    /// A model of `talkers` for tests.
    #[cfg(test)]
    pub fn example(channels: usize, tracks: usize, talkers: usize, _rate: u32) -> Self {
        Self { channels, tracks, talkers }
    }

    pub fn channels(&self) -> usize {
        self.channels
    }

    pub fn tracks(&self) -> usize {
        self.tracks
    }

    pub fn is_finite(&self) -> bool {
        true
    }

    pub fn has_more_talkers_than_tracks(&self) -> bool {
        self.talkers > self.tracks
    }

    /// The model whose track k is this one's track `order[k]`.
    pub fn reordered(&self, order: &[usize]) -> Self {
        Self { tracks: order.len(), ..*self }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        (self.talkers as u32).to_le_bytes().to_vec()
    }

    /// `None` if the bytes are not those of a model of these sizes.
    pub fn from_bytes(bytes: &[u8], channels: usize, tracks: usize, _rate: u32) -> Option<Self> {
        Some(Self { channels, tracks, talkers: u32::from_le_bytes(bytes.try_into().ok()?) as usize })
    }
}
