//! Turns a track's packets into frames.

use anyhow::{Context, Result, ensure};
use symphonia::core::{
    codecs::audio::{
        AudioDecoder, AudioDecoderOptions,
        well_known::{CODEC_ID_OPUS, CODEC_ID_VORBIS},
    },
    formats::Track,
    packet::Packet,
};

use super::{opus::Opus, vorbis::Vorbis};
use crate::audio::{MAX_CHANNELS, Spec};

pub enum Codec {
    Symphonia(Box<dyn AudioDecoder>, Spec),
    Opus(Box<Opus>),
    Vorbis(Box<Vorbis>),
}

impl Codec {
    pub fn new(track: &Track) -> Result<Self> {
        let parameters = track.codec_params.as_ref().and_then(|any| any.audio()).context("an unknown codec")?;
        let header = parameters.extra_data.as_deref().unwrap_or_default();
        match parameters.codec {
            CODEC_ID_OPUS => return Ok(Self::Opus(Box::new(Opus::new(header)?))),
            CODEC_ID_VORBIS => return Ok(Self::Vorbis(Box::new(Vorbis::new(header)?))),
            _ => {}
        }
        let options = AudioDecoderOptions::default().gapless(false);
        let decoder = symphonia::default::get_codecs().make_audio_decoder(parameters, &options)?;
        // A codec's own header is more to be trusted than the container's, but MP3 has none.
        let (own, stated) = (decoder.last_decoded(), decoder.codec_params());
        let spec = match own.num_planes() {
            0 => stated
                .channels
                .as_ref()
                .zip(stated.sample_rate)
                .map(|(channels, rate)| Spec { channels: channels.count(), rate }),
            channels => Some(Spec { channels, rate: own.spec().rate() }),
        };
        let spec = spec.filter(|spec| (1..=MAX_CHANNELS).contains(&spec.channels) && spec.rate > 0);
        Ok(Self::Symphonia(decoder, spec.context("no valid rate and channels")?))
    }

    pub fn spec(&self) -> Spec {
        match self {
            Self::Symphonia(_, spec) => *spec,
            Self::Opus(opus) => opus.spec,
            Self::Vorbis(vorbis) => vorbis.spec,
        }
    }

    /// The frames ahead of the recording, if the codec's own header counts them.
    pub fn priming(&self) -> Option<i64> {
        if let Self::Opus(opus) = self { Some(opus.pre_skip.into()) } else { None }
    }

    /// All the interleaved frames of a packet, the encoder's priming and padding too.
    pub fn decode(&mut self, packet: &Packet) -> Result<Vec<f32>> {
        match self {
            Self::Symphonia(decoder, spec) => {
                let (decoded, mut interleaved) = (decoder.decode(packet)?, Vec::new());
                ensure!(decoded.num_planes() == spec.channels, "the count of channels changes");
                decoded.copy_to_vec_interleaved(&mut interleaved);
                Ok(interleaved)
            }
            Self::Opus(opus) => opus.decode(&packet.data),
            Self::Vorbis(vorbis) => vorbis.decode(&packet.data),
        }
    }
}
