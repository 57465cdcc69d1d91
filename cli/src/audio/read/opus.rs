//! Opus, which symphonia finds in containers but does not decode.

use anyhow::{Context, Result, ensure};
use opus_pure::{MAX_PACKET_SAMPLES, OpusMSDecoder};

use crate::audio::Spec;

const RATE: u32 = 48_000;
/// For 3 to 8 channels in Vorbis's order of loudspeakers (RFC 7845, 5.1.1.2): which is first in a WAV, and so on.
const WAV_ORDERS: [&[usize]; 6] = [
    &[0, 2, 1],
    &[0, 1, 2, 3],
    &[0, 2, 1, 3, 4],
    &[0, 2, 1, 5, 3, 4],
    &[0, 2, 1, 6, 5, 3, 4],
    &[0, 2, 1, 7, 5, 6, 3, 4],
];

pub struct Opus {
    pub spec: Spec,
    /// The frames that the encoder put ahead of the recording.
    pub pre_skip: u16,
    decoder: OpusMSDecoder,
    gain: f32,
    /// The decoder's channel for each of the file's.
    order: Vec<usize>,
    decoded: Vec<f32>,
}

impl Opus {
    /// From the identification header (RFC 7845, 5.1). MP4 has it as version 0, with its numbers big-endian.
    pub fn new(header: &[u8]) -> Result<Self> {
        let (fixed, table) = header.split_first_chunk::<19>().context("the Opus header is cut short")?;
        let (channels, family) = (usize::from(fixed[9]), fixed[18]);
        let number = |at: usize| {
            (if fixed[8] == 0 { u16::from_be_bytes } else { u16::from_le_bytes })([fixed[at], fixed[at + 1]])
        };
        let decoder = OpusMSDecoder::new(RATE as i32, channels, family)?;
        let layout = decoder.layout();
        let mut order: Vec<usize> = (0..channels).collect();
        if family != 0 {
            let streams = [layout.nb_streams, layout.nb_coupled_streams].map(|count| count as u8);
            ensure!(table.starts_with(&streams), "an unusual layout of Opus streams");
            let place = |channel: usize| layout.mapping.iter().position(|index| Some(index) == table.get(2 + channel));
            let wanted = if family == 1 && channels > 2 { WAV_ORDERS[channels - 3] } else { &order };
            order = wanted
                .iter()
                .map(|&channel| place(channel))
                .collect::<Option<_>>()
                .context("an unusual Opus mapping")?;
        }
        Ok(Self {
            spec: Spec { channels, rate: RATE },
            pre_skip: number(10),
            decoder,
            gain: 10f32.powf(f32::from(number(16) as i16) / 256.0 / 20.0),
            order,
            decoded: vec![0.0; MAX_PACKET_SAMPLES * channels],
        })
    }

    /// A packet's interleaved frames.
    pub fn decode(&mut self, packet: &[u8]) -> Result<Vec<f32>> {
        ensure!(!packet.is_empty(), "an empty Opus packet");
        let frames = self.decoder.decode(packet, MAX_PACKET_SAMPLES, &mut self.decoded)?;
        let frames = self.decoded.chunks_exact(self.spec.channels).take(frames);
        Ok(frames.flat_map(|frame| self.order.iter().map(|&channel| self.gain * frame[channel])).collect())
    }
}
