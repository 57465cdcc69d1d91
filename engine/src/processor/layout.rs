//! How a FIR is cut into partitions, and a filter in the form that the callback reads.

use std::{ops::Range, sync::Arc};

use nalgebra::DMatrix;

use super::wiener::WienerModel;
use crate::{
    config::Config,
    model::{Filter, Fir, TwoStage, max_fir_taps},
    numerics::{
        lanes::Phasors,
        simd::{LANES, TILE},
        spectrum::{self, Fft},
    },
};

/// The shortest block, in frames. The convolver changes state only at multiples of it.
pub(super) const TICK: usize = TILE;
/// The taps that are applied directly, so that the convolver adds no delay.
pub(super) const HEAD: usize = 2 * TICK;
/// The longest block, in milliseconds. Longer ones are cheaper, but a new FIR waits up to two before it is heard.
const LONGEST_BLOCK_MS: usize = 32;
/// The least ratio between two block lengths: below it, another set of FFTs costs more than it saves.
const BLOCK_RATIO: usize = 4;

/// A stretch of the FIR that is cut into partitions of one length.
///
/// It begins two blocks in: one for the input to arrive, and one to spread the work over (Gardner, 1995).
#[derive(Clone)]
pub(super) struct Segment {
    pub block: usize,
    taps: Range<usize>,
}

impl Segment {
    /// The [`Phasors`] in a spectrum. The last holds only the Nyquist bin.
    pub fn groups(&self) -> usize {
        self.block / LANES + 1
    }

    /// The partitions of a FIR of `taps` that lie in this segment.
    pub fn partitions(&self, taps: usize) -> usize {
        taps.min(self.taps.end).saturating_sub(self.taps.start).div_ceil(self.block)
    }
}

/// The shape of the filters of one run. It prepares them for an [`Unmixer`](crate::Unmixer).
#[derive(Clone)]
pub struct Layout {
    pub(super) config: Config,
    pub(super) max_taps: usize,
    /// From the shortest block to the longest.
    pub(super) segments: Vec<Segment>,
}

impl Layout {
    /// The layout for FIRs of up to [`max_fir_taps`]. The settings must have passed [`Config::validate`].
    pub fn new(config: &Config) -> Self {
        Self::with_max_taps(config, max_fir_taps(config))
    }

    /// The layout for FIRs of up to `max_taps`.
    pub fn with_max_taps(config: &Config, max_taps: usize) -> Self {
        let mut blocks = vec![TICK];
        let mut block = 1 << (LONGEST_BLOCK_MS * config.rate as usize / 1000).ilog2();
        while block >= BLOCK_RATIO * TICK {
            blocks.insert(1, block);
            block /= BLOCK_RATIO;
        }
        blocks.retain(|block| 2 * block < max_taps);

        let segments = blocks.iter().enumerate().map(|(index, &block)| Segment {
            block,
            taps: 2 * block..blocks.get(index + 1).map_or(max_taps, |next| 2 * next),
        });
        Self { config: config.clone(), max_taps, segments: segments.collect() }
    }

    pub(crate) fn config(&self) -> &Config {
        &self.config
    }

    /// Checks a filter and works out its spectra. This allocates, so it is not for a callback.
    pub fn prepare(&self, filter: &Filter) -> Result<Arc<Prepared>, FilterError> {
        self.prepare_learnt(filter, None, None)
    }

    /// As [`Layout::prepare`], for a filter that knows the input up to frame `learnt_at`. It shares the spectra of
    /// a filter with the `same_fir`, which spares the callback a crossfade.
    pub(crate) fn prepare_learnt(
        &self,
        filter: &Filter,
        learnt_at: Option<u64>,
        same_fir: Option<&Prepared>,
    ) -> Result<Arc<Prepared>, FilterError> {
        self.check(filter)?;
        let form = || match filter {
            Filter::Gains(gains) => Form::Gains(gains.clone()),
            Filter::Fir(fir) | Filter::TwoStage(TwoStage { fir, .. }) => {
                let length = sounding_length(fir);
                let spectra = self.segments.iter().map(|segment| spectra(segment, fir, length)).collect();
                Form::Fir { head: reversed_heads(fir), spectra }
            }
            Filter::Cleaned(_) => unreachable!("the check refuses it"),
        };
        let wiener = match filter {
            Filter::TwoStage(stages) => Some(WienerModel::new(&self.config, &stages.spatial)),
            _ => None,
        };
        Ok(Arc::new(Prepared {
            form: same_fir.map_or_else(|| Arc::new(form()), |same| same.form.clone()),
            wiener,
            learnt_at,
        }))
    }

    pub(crate) fn check(&self, filter: &Filter) -> Result<(), FilterError> {
        let (found, expected) = ([filter.sources(), filter.channels()], [self.config.sources, self.config.channels]);
        if found != expected {
            Err(FilterError::Shape { found, expected })
        } else if matches!(filter, Filter::Cleaned(_)) {
            Err(FilterError::Prediction)
        } else if filter.taps() > self.max_taps {
            Err(FilterError::TooLong { taps: filter.taps(), max_taps: self.max_taps })
        } else if !filter.is_finite() {
            Err(FilterError::NotFinite)
        } else if let Filter::TwoStage(TwoStage { spatial, fir_delay_frames, .. }) = filter {
            let (found, delay_frames) = ([spatial.tracks(), spatial.channels()], self.config.fir_delay_frames());
            if found != expected {
                Err(FilterError::Shape { found, expected })
            } else if self.config.wiener_hop_frames() == 0 || *fir_delay_frames != delay_frames {
                Err(FilterError::Latency)
            } else {
                Ok(())
            }
        } else {
            Ok(())
        }
    }

    /// The frames between moments at which every segment starts a block.
    pub(super) fn period(&self) -> usize {
        self.segments.last().map_or(TICK, |segment| segment.block)
    }
}

/// A filter that a run cannot use.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FilterError {
    /// It has other numbers of sources or microphones than the run.
    #[error("the filter gives {} sources from {} microphones, not {} from {}", found[0], found[1], expected[0], expected[1])]
    Shape {
        /// The filter's sources and microphones.
        found: [usize; 2],
        /// The run's sources and microphones.
        expected: [usize; 2],
    },
    /// Its FIRs are longer than the run has room for.
    #[error("the filter has {taps} taps, but these settings take {max_taps} at most")]
    TooLong {
        /// The filter's length.
        taps: usize,
        /// The run's limit: zero for a gains-only method.
        max_taps: usize,
    },
    /// It holds a NaN or an infinity.
    #[error("the filter holds a value that is not finite")]
    NotFinite,
    /// It has a Wiener stage, and the run has none, or one with another delay.
    #[error("the filter has a Wiener stage that these settings do not; use the latency that it was learnt with")]
    Latency,
    /// It takes out an echo or reverberation, and the run is not set to, or has other playback channels.
    #[error(
        "the filter takes out an echo or reverberation that these settings do not; use those that it was learnt with"
    )]
    Prediction,
}

/// A filter that is ready for the callback, from [`Layout::prepare`].
pub struct Prepared {
    pub(super) form: Arc<Form>,
    pub(super) wiener: Option<WienerModel>,
    /// The input frame up to which its learner had listened.
    pub(crate) learnt_at: Option<u64>,
}

impl Prepared {
    /// Whether its taps hold the run's whole delay, so that its output must go round the Wiener stage.
    pub(super) fn is_plain_fir(&self) -> bool {
        matches!(*self.form, Form::Fir { .. }) && self.wiener.is_none()
    }
}

pub(super) enum Form {
    Gains(DMatrix<f32>),
    Fir {
        /// The first taps, reversed, by source and then microphone, unless they are all zero.
        head: Vec<Option<[f32; HEAD]>>,
        /// By segment.
        spectra: Vec<Spectra>,
    },
}

/// A FIR's part of one segment.
pub(super) struct Spectra {
    /// The sources that have taps in it. An array's spare tracks only pass a microphone.
    pub sources: Vec<usize>,
    /// By group of bins, one of those sources, partition and microphone: the order in which they are read.
    pub bins: Vec<Phasors>,
}

fn is_silent(taps: &[f32]) -> bool {
    taps.chunks(TICK).all(|taps| taps.iter().fold(true, |is_silent, &tap| is_silent & (tap == 0.0)))
}

fn reversed_heads(fir: &Fir) -> Vec<Option<[f32; HEAD]>> {
    let head = |entry: usize| {
        let response = fir.response(entry / fir.channels(), entry % fir.channels());
        let head: [f32; HEAD] = std::array::from_fn(|index| response.get(HEAD - 1 - index).copied().unwrap_or(0.0));
        (!is_silent(&head)).then_some(head)
    };
    (0..fir.sources() * fir.channels()).map(head).collect()
}

/// The taps before the silence with which all responses end.
fn sounding_length(fir: &Fir) -> usize {
    let length = |entry: usize| {
        let response = fir.response(entry / fir.channels(), entry % fir.channels());
        response.chunks(HEAD).rposition(|taps| !is_silent(taps)).map_or(0, |last| (last + 1) * HEAD)
    };
    (0..fir.sources() * fir.channels()).map(length).fold(0, usize::max).min(fir.taps())
}

/// Of the first `length` taps of `fir`.
fn spectra(segment: &Segment, fir: &Fir, length: usize) -> Spectra {
    let (channels, partitions) = (fir.channels(), segment.partitions(length));
    let taps = segment.taps.start.min(length)..segment.taps.end.min(length);
    let has_taps =
        |&source: &usize| (0..channels).any(|channel| !is_silent(&fir.response(source, channel)[taps.clone()]));
    let sources: Vec<usize> = (0..fir.sources()).filter(has_taps).collect();
    let per_group = sources.len() * partitions * channels;
    let mut bins = vec![Phasors::ZERO; segment.groups() * per_group];
    let (mut fft, scale) = (Fft::new(2 * segment.block), 0.5 / segment.block as f32);
    for index in 0..per_group {
        let response = fir.response(sources[index / (partitions * channels)], index % channels);
        let taps = &response[segment.taps.start + index / channels % partitions * segment.block..];
        fft.signal.fill(0.0);
        spectrum::set_scaled(&mut fft.signal[..segment.block], scale, taps);
        fft.forward_to_groups(&mut bins[index..], per_group);
    }
    Spectra { sources, bins }
}
