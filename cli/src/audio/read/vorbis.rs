//! Vorbis. symphonia's own decoder garbles it in more than two channels.

use anyhow::{Context, Result};
use lewton::{
    audio::{PreviousWindowRight, read_audio_packet_generic},
    header::{IdentHeader, SetupHeader, read_header_ident, read_header_setup},
    samples::InterleavedSamples,
};

use crate::audio::Spec;

pub struct Vorbis {
    pub spec: Spec,
    identification: IdentHeader,
    setup: SetupHeader,
    overlap: PreviousWindowRight,
}

impl Vorbis {
    /// From the identification header and the setup header, one after the other.
    pub fn new(headers: &[u8]) -> Result<Self> {
        const IDENTIFICATION_BYTES: usize = 30;
        let (first, second) =
            headers.split_at_checked(IDENTIFICATION_BYTES).context("the Vorbis header is cut short")?;
        let identification = read_header_ident(first)?;
        let IdentHeader { audio_channels, audio_sample_rate, blocksize_0, blocksize_1, .. } = identification;
        Ok(Self {
            spec: Spec { channels: audio_channels.into(), rate: audio_sample_rate },
            setup: read_header_setup(second, audio_channels, (blocksize_0, blocksize_1))?,
            identification,
            overlap: PreviousWindowRight::new(),
        })
    }

    /// A packet's interleaved frames. The first has none.
    pub fn decode(&mut self, packet: &[u8]) -> Result<Vec<f32>> {
        let decoded: InterleavedSamples<f32> =
            read_audio_packet_generic(&self.identification, &self.setup, packet, &mut self.overlap)?;
        Ok(decoded.samples)
    }
}
