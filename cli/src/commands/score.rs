//! `unbraid score`: grades a result against the ground truth.

use std::{
    fmt,
    ops::Range,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use serde::Serialize;
use unbraid::measure::{Scene, SourceGrade};

use crate::{
    audio::{self, Clip},
    console::{Console, quoted},
    span::Span,
};

/// The most sources, outputs or microphones.
const MAX_TRACKS: usize = 64;

/// Grade a result against the ground truth: SI-SDR, SIR, and which output carries which source
///
/// Each source is matched to one output for the whole span, and compared with its image at the microphone that fits
/// best. The gain is that SI-SDR less the best raw microphone's. The files must start together.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  unbraid score voices.wav --truth mix-truth/ --mixture mix.wav
  unbraid score voices/ --truth ann.wav bob.wav --from 10 --json")]
pub struct Args {
    /// The result: a file with a channel per output, a file for each, or their folder
    #[arg(value_name = "RESULT", required = true)]
    result: Vec<PathBuf>,
    /// The folder that `mix` wrote, a file for each source, or one file with a channel for each
    #[arg(long, value_name = "PATH", required = true, num_args = 1.., alias = "reference")]
    truth: Vec<PathBuf>,
    /// The mixture, for the gain [default: the sum of the truth, if that has a channel per microphone]
    #[arg(long, value_name = "FILE")]
    mixture: Option<PathBuf>,
    #[command(flatten)]
    span: Span,
}

#[derive(Serialize)]
struct Figures {
    sources: Vec<Row>,
    #[serde(flatten)]
    mean: Ratios,
}

/// Numbers count from 1.
#[derive(Serialize)]
struct Row {
    source: usize,
    output: usize,
    #[serde(flatten)]
    ratios: Ratios,
}

#[derive(Serialize)]
struct Ratios {
    si_sdr_db: f64,
    sir_db: f64,
    gain_db: Option<f64>,
}

pub fn run(args: Args, console: &Console) -> Result<()> {
    args.span.check()?;
    let seconds = args.span.from.unwrap_or(0.0)..args.span.to.unwrap_or(f64::INFINITY);
    let (result, truth) = (expanded(&args.result)?, expanded(&args.truth)?);
    let is_one_file = truth.len() == 1 && !args.truth[0].is_dir();
    let paths = [&result, &truth, args.mixture.as_slice()].concat();
    let mut clips = Clip::read_all(&paths, console)?;
    let (rate, span) = (clips[0].spec.rate, common_span(&clips, &paths, seconds, console)?);
    for clip in &mut clips {
        clip.samples = clip.samples[span.start * clip.spec.channels..span.end * clip.spec.channels].to_vec();
    }
    let mixture = args.mixture.as_ref().and_then(|_| clips.pop());
    let scene = scene(clips.split_off(result.len()), is_one_file, mixture, rate)?;

    let outputs: Vec<_> = clips.iter().flat_map(|clip| (0..clip.spec.channels).map(|k| clip.channel(k))).collect();
    if !(scene.images.len()..=MAX_TRACKS).contains(&outputs.len()) {
        let (sources, outputs) = (scene.images.len(), outputs.len());
        bail!("the truth has {sources} sources, so the result needs {sources} to {MAX_TRACKS} outputs, not {outputs}");
    }
    let interleaved: Vec<_> =
        (0..span.len()).flat_map(|frame| outputs.iter().map(move |output| output[frame])).collect();
    let grade = scene.grade(&interleaved, outputs.len(), ..);
    let has_gain = args.mixture.is_some() || scene.channels > 1;
    let ratios = |of: &dyn Fn(fn(&SourceGrade) -> f64) -> f64| Ratios {
        si_sdr_db: of(|source| source.si_sdr_db),
        sir_db: of(|source| source.sir_db),
        gain_db: has_gain.then(|| of(SourceGrade::gain_db)),
    };
    let row = |(index, source): (usize, &SourceGrade)| Row {
        source: index + 1,
        output: source.output + 1,
        ratios: ratios(&|figure| figure(source)),
    };
    let figures = Figures {
        sources: grade.sources.iter().enumerate().map(row).collect(),
        mean: ratios(&|figure| grade.mean(figure)),
    };
    console.result(&figures, &figures)
}

/// The paths, with each folder replaced by its WAV and FLAC files in the order of their names.
fn expanded(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let is_audio = |path: &Path| {
        let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        ["wav", "flac"].contains(&&*audio::extension(path)) && !is_hidden
    };
    let files = |path: &PathBuf| {
        if !path.is_dir() {
            return Ok(vec![path.clone()]);
        }
        let entries = path.read_dir().with_context(|| format!("cannot read {}", quoted(path)))?;
        let mut files: Vec<_> = entries.flatten().map(|entry| entry.path()).filter(|path| is_audio(path)).collect();
        files.sort();
        if files.is_empty() { bail!("{} holds no WAV or FLAC file", quoted(path)) } else { Ok(files) }
    };
    Ok(paths.iter().map(files).collect::<Result<Vec<_>>>()?.concat())
}

/// The frames within `seconds` that every clip has.
fn common_span(clips: &[Clip], paths: &[PathBuf], seconds: Range<f64>, console: &Console) -> Result<Range<usize>> {
    let (rate, named) = (clips[0].spec.rate, || clips.iter().zip(paths));
    if let Some((clip, path)) = named().find(|(clip, _)| clip.spec.rate != rate) {
        bail!("{} is at {rate} Hz and {} at {} Hz; resample one", quoted(&paths[0]), quoted(path), clip.spec.rate);
    }
    let (shortest, path) = named().min_by_key(|(clip, _)| clip.frames()).expect("a result is required");
    let frame = |seconds: f64| (seconds * f64::from(rate)).round() as usize;
    let (span, length) = (frame(seconds.start)..frame(seconds.end), shortest.frames() as f64 / f64::from(rate));
    let common = span.start..span.end.min(shortest.frames());
    if common.is_empty() {
        bail!("there is nothing to grade from {} s on: {} lasts {length:.2} s", seconds.start, quoted(path));
    } else if clips.iter().any(|clip| clip.frames().min(span.end) > common.end) {
        console.note(format!("{} ends first, so the grade stops at {length:.2} s", quoted(path)));
    }
    Ok(common)
}

fn scene(truth: Vec<Clip>, is_one_file: bool, mixture: Option<Clip>, rate: u32) -> Result<Scene> {
    let (frames, channels) = (truth[0].frames(), if is_one_file { 1 } else { truth[0].spec.channels });
    let microphones = mixture.as_ref().map_or(channels, |mixture| mixture.spec.channels);
    if !is_one_file && truth.iter().any(|clip| clip.spec.channels != channels)
        || channels > 1 && microphones != channels
    {
        bail!("the files of the truth must all be mono, or all have a channel for each microphone of the mixture");
    }
    let sources: Vec<Vec<f32>> = match is_one_file {
        true => (0..truth[0].spec.channels).map(|k| truth[0].channel(k)).collect(),
        false => truth.into_iter().map(|clip| clip.samples).collect(),
    };
    if sources.len().max(microphones) > MAX_TRACKS {
        bail!("there can be {MAX_TRACKS} sources and {MAX_TRACKS} microphones at most");
    } else if let Some(silent) = sources.iter().position(|source| source.iter().all(|&sample| sample == 0.0)) {
        bail!(
            "source {} of the truth is silent here, and cannot be graded; leave it out, or choose another span",
            silent + 1
        );
    }
    audio::check_size(frames * microphones * (sources.len() + 1))?;
    // A mono source stands for its image at every microphone, since its level does not count.
    let image =
        |source: Vec<f32>| source.iter().flat_map(|&x| std::iter::repeat_n(x, microphones / channels)).collect();
    let scene = Scene::from_images(sources.into_iter().map(image).collect(), microphones, rate);
    Ok(Scene { mixture: mixture.map_or(scene.mixture, |mixture| mixture.samples), ..scene })
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "source  output  SI-SDR dB   SIR dB  gain dB")?;
        for Row { source, output, ratios } in &self.sources {
            writeln!(f, "{source:<6}  {output:<6}{ratios}")?;
        }
        writeln!(f, "{:<14}{}", "mean", self.mean)
    }
}

impl fmt::Display for Ratios {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let gain = self.gain_db.map_or("-".into(), |gain| format!("{gain:.2}"));
        write!(f, "{:11.2}{:9.2}{gain:>9}", self.si_sdr_db, self.sir_db)
    }
}
