//! The options that load, freeze, save and export a filter, shared by `live`, `stream` and `separate`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use unbraid::{Config, Filter, MismatchError, Model, SavedFilter, Setup};

use crate::{
    audio::{self, Keep, Labels, Output, OutputOptions, Spec},
    console::{Console, quoted},
    exit::wrong_call,
    options::EngineOptions,
};

/// What the commands' other outputs are called. A filter under such a name could replace one of them.
const OTHER_EXTENSIONS: [&str; 9] = ["wav", "wave", "rf64", "flac", "caf", "raw", "pcm", "html", "rttm"];

#[derive(Clone, Debug, Default, clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Saved filters")]
pub struct FilterOptions {
    /// Start from a saved filter, and take its latency
    #[arg(long, value_name = "FILE")]
    pub filter: Option<PathBuf>,
    /// Keep that filter as it is, and learn nothing
    #[arg(long, requires = "filter", conflicts_with = "towards")]
    pub freeze: bool,
    /// Save the last filter in use
    #[arg(long, value_name = "FILE")]
    pub save_filter: Option<PathBuf>,
    /// Write the last filter as impulse responses for a convolver: a WAV file from each microphone to each source
    #[arg(long, value_name = "FOLDER")]
    pub export_ir: Option<PathBuf>,
}

impl FilterOptions {
    /// Loads any filter, and refuses what is wrong whatever the input. No file of `inputs` is ever replaced.
    pub fn open(&self, engine: &EngineOptions, force: bool, inputs: &[PathBuf]) -> Result<Filters> {
        if let Some(path) = &self.save_filter {
            if audio::is_dash(path) || OTHER_EXTENSIONS.contains(&&*audio::extension(path)) {
                let name = quoted(path);
                return Err(wrong_call(format!(
                    "--save-filter takes a name such as room.unbraid, not {name}; --export-ir writes a filter as WAV"
                )));
            }
            audio::check_free(path, force, inputs)?;
        }
        let loaded = self.filter.as_deref().map(|path| load(path, engine)).transpose()?;
        Ok(Filters { options: self.clone(), loaded, force, inputs: inputs.to_vec() })
    }
}

fn load(path: &Path, engine: &EngineOptions) -> Result<SavedFilter> {
    let saved = SavedFilter::load(path).with_context(|| refusal(path))?;
    let frames = |ms: f64| Config { latency_ms: ms, ..Config::new(saved.filter.channels(), saved.rate) }.delay_frames();
    let conflict = match (engine.latency, engine.sources) {
        (Some(ms), _) if engine.method.uses_firs() && frames(ms) != saved.delay_frames => {
            format!("it has a latency of {:.1} ms, not {ms}; leave out --latency", saved.latency_ms())
        }
        (_, Some(sources)) if usize::from(sources) != saved.filter.sources() => {
            format!("it gives {} sources, not {sources}; leave out --sources", saved.filter.sources())
        }
        _ => return Ok(saved),
    };
    Err(wrong_call(format!("{}: {conflict}", refusal(path))))
}

fn refusal(path: &Path) -> String {
    format!("cannot use the filter {}", quoted(path))
}

/// The filter that a run starts from, and where its last one goes.
pub struct Filters {
    options: FilterOptions,
    loaded: Option<SavedFilter>,
    force: bool,
    inputs: Vec<PathBuf>,
}

impl Filters {
    /// The filter of `--filter`.
    pub fn loaded(&self) -> Option<&SavedFilter> {
        self.loaded.as_ref()
    }

    /// The settings with the loaded filter's latency and sources. It also checks, before the work, that the impulse
    /// responses can be written.
    pub fn adopt(&self, config: Config, console: &Console) -> Result<Config> {
        let config = match self.loaded.as_ref().zip(self.options.filter.as_deref()) {
            Some((saved, path)) => saved.adopt(&config).map_err(|error| match error {
                MismatchError::Method(_) | MismatchError::Linear { .. } => {
                    wrong_call(format!("{}: {error}", refusal(path)))
                }
                _ => anyhow::Error::new(error).context(refusal(path)),
            })?,
            None => config,
        };
        self.idle_options(&config).for_each(|option| {
            console.note(format!(
                "{option} takes nothing out, since the frozen filter holds nothing for it; leave out --freeze"
            ));
        });
        // Later files may lie in a folder that the first made, so they go first.
        self.response_files(&config)?.into_iter().rev().for_each(drop);
        Ok(config)
    }

    /// The options that would have to learn what a frozen filter lacks.
    fn idle_options(&self, config: &Config) -> impl Iterator<Item = &'static str> {
        let (has_echo, has_reverberation) = match self.loaded.as_ref().map(|saved| &saved.filter) {
            Some(Filter::Cleaned(cleaned)) => (cleaned.playback() > 0, cleaned.dereverberates()),
            _ => (false, false),
        };
        let options =
            [("--playback", config.playback > 0 && !has_echo), ("--dereverb", config.dereverb && !has_reverberation)];
        options.into_iter().filter(|&(_, lacks)| lacks && self.options.freeze).map(|(option, _)| option)
    }

    /// What the engine starts from.
    pub fn setup(&self) -> Setup {
        let filter = self.loaded.as_ref().map(|saved| saved.filter.clone());
        Setup { filter, frozen: self.options.freeze, ..Setup::default() }
    }

    /// Whether [`Filters::save`] has anything to do.
    pub fn wants_last_filter(&self) -> bool {
        self.options.save_filter.is_some() || self.options.export_ir.is_some()
    }

    /// Saves and exports the run's last filter, as far as that was asked for.
    pub fn save(&self, config: &Config, filter: Filter, console: &Console) -> Result<()> {
        if self.wants_last_filter() && filter.model() == Model::PassThrough {
            console.warn("nothing was learnt, so the saved filter only passes the microphones through");
        }
        let saved = SavedFilter::new(config, filter);
        if let Some(path) = &self.options.save_filter {
            audio::write_file(path, &saved.to_bytes(), self.force)?;
            console.status(format!("Saved the filter as {}", quoted(path)));
        }
        if let Some(folder) = &self.options.export_ir {
            let fir = saved.impulse_responses();
            for (source, mut files) in self.response_files(config)?.into_iter().enumerate() {
                let frame =
                    |tap| (0..fir.channels()).map(|channel| fir.response(source, channel)[tap]).collect::<Vec<_>>();
                files.write(&(0..fir.taps()).flat_map(frame).collect::<Vec<_>>())?;
                files.finish()?;
            }
            if matches!(saved.filter.unmixing(), Filter::TwoStage(_)) {
                console.note(
                    "impulse responses cannot hold the Wiener stage; a filter learnt with --linear gives better ones",
                );
            }
            let delay = saved.delay_frames;
            console.status(format!("Wrote the impulse responses to {}; they delay by {delay} frames", quoted(folder)));
        }
        Ok(())
    }

    /// For each source, a file per microphone. Nothing is left of those that are dropped unfinished.
    fn response_files(&self, config: &Config) -> Result<Vec<Output>> {
        let Some(folder) = &self.options.export_ir else { return Ok(Vec::new()) };
        let spec = Spec { channels: config.channels, rate: config.rate };
        let options = OutputOptions { format: None, force: self.force };
        let create = |source| {
            let stem = format!("source-{source:0digits$}-from-microphone", digits = config.sources.to_string().len());
            let labels = Labels { stem, ..Labels::default() };
            Output::create(&folder.join(""), &labels, spec, options, Keep::WhenFinished, &self.inputs)
        };
        (1..=config.sources).map(create).collect()
    }
}
