//! What the user has muted and soloed, for the virtual microphones.

use unbraid::Status;

#[derive(Clone, Debug, Default)]
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux has virtual microphones"))]
pub struct Selection {
    pub solo: Option<usize>,
    pub muted: Vec<usize>,
}

impl Selection {
    pub fn of(status: &Status) -> Self {
        let muted = (0..status.sources.len()).filter(|&source| status.sources[source].muted);
        Self { solo: status.solo, muted: muted.collect() }
    }

    /// A source's gain on its own microphone, and on the common one.
    #[cfg(target_os = "linux")]
    pub fn gains(&self, source: usize) -> [f32; 2] {
        let sounds = !self.muted.contains(&source);
        [sounds, sounds && self.solo.is_none_or(|solo| solo == source)].map(f32::from)
    }
}
