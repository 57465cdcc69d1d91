//! Takes the playback's echo and the reverberation out of a recording, ahead of its separation.

use std::{io, ops::Range, path::Path};

use super::{Recording, Sink, Spool, Summary, separate_microphones};
use crate::{
    config::Config,
    echo::prediction::offline,
    model::{Filter, Model, Prediction},
    pipeline::EchoStatus,
    processor::flush_denormals,
};

/// Each stage but the last fills a working copy in `scratch`, which the next one reads.
pub(super) fn separate(
    config: &Config,
    recording: &dyn Recording,
    sink: &mut dyn Sink,
    fit_causal_filter: bool,
    scratch: &Path,
) -> io::Result<Summary> {
    let (cancels, separates) = (config.playback > 0, config.channels > 1);
    // The rough costs of the stages, for the progress.
    let costs = [2.0 * f64::from(cancels), f64::from(config.dereverb), 6.0 * f64::from(separates)];
    let share = |stages: usize| costs[..stages].iter().sum::<f64>() / costs.iter().sum::<f64>();
    let (mut prediction, mut copy, mut summary) = (Prediction::default(), None::<Spool>, Summary::default());
    for stage in (0..costs.len()).filter(|&stage| costs[stage] > 0.0) {
        let is_last = costs[stage + 1..].iter().all(|&cost| cost == 0.0);
        let spool = (!is_last).then(|| Spool::new(config.channels, scratch)).transpose()?;
        let part = &mut Part { sink: &mut *sink, spool, share: share(stage)..share(stage + 1) };
        let input = copy.as_ref().map_or(recording, |copy| copy);
        match stage {
            0 => prediction.echo = flush_denormals(|| offline::cancel(config, input, part))?,
            1 => prediction.reverberation = flush_denormals(|| offline::dereverberate(config, input, part))?,
            _ => summary = separate_microphones(config, input, part, fit_causal_filter)?,
        }
        copy = part.spool.take();
    }

    summary.echo = prediction.echo.as_ref().map(|path| EchoStatus::of(path, config.rate));
    summary.dereverberated = prediction.reverberation.is_some();
    summary.notes.extend(config.unneeded_cleaning(summary.echo.is_some(), summary.dereverberated));
    if summary.model == Model::PassThrough && prediction != Prediction::default() {
        summary.model = Model::Fir;
    }
    let unmixing = summary.filter.unwrap_or_else(|| Filter::pass_through(config.sources, config.channels));
    Ok(Summary { filter: Some(unmixing.after(prediction)), ..summary })
}

/// Where one stage writes, and its share of the progress.
struct Part<'a> {
    sink: &'a mut dyn Sink,
    spool: Option<Spool>,
    share: Range<f64>,
}

impl Sink for Part<'_> {
    fn write(&mut self, interleaved: &[f32]) -> io::Result<()> {
        match &mut self.spool {
            Some(spool) => spool.write(interleaved),
            None => self.sink.write(interleaved),
        }
    }

    fn progress(&mut self, done: f64) -> io::Result<()> {
        self.sink.progress(self.share.start + done * (self.share.end - self.share.start))
    }
}
