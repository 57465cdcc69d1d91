//! Feature extraction: learns an ICA basis from patches of a photograph and another from short pieces of speech, draws
//! both, and measures how sparse their codes are beside those of PCA.
//!
//! ```console
//! cargo run --release --example features -- FOLDER PHOTOGRAPH.png SPEECH.wav...
//! ```

use std::{env, fs, fs::File, io::BufReader, path::Path};

use anyhow::{Context, Result, bail, ensure};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg32;
use unbraid::{
    batch::{Ica, Sphering, kurtosis},
    nalgebra::DMatrix,
};

/// The side of a patch in pixels, and the length of a piece in samples.
const SIDE: usize = 12;
const PIECE: usize = 80;
/// The features learnt, which are drawn on a square grid. The principal components that are left out hold little but noise.
const GRID: usize = 8;
const FEATURES: usize = GRID * GRID;
/// The windows learnt from, and as many again to measure on.
const WINDOWS: usize = 20_000;
/// The picture and the speech are cut into this many strips. Every other one is learnt from.
const STRIPS: usize = 16;

/// The mean excess kurtosis of a code's features, and their mean E|s| / σ: 0 and 0.80 if they are Gaussian.
#[derive(Debug)]
struct Sparsity {
    kurtosis: f64,
    spread: f64,
}

impl Sparsity {
    fn of(codes: &DMatrix<f64>) -> Self {
        let mean =
            |of: fn(&[f64]) -> f64| codes.as_slice().chunks(codes.nrows()).map(of).sum::<f64>() / codes.ncols() as f64;
        let spread = |s: &[f64]| {
            s.iter().map(|s| s.abs()).sum::<f64>() / (s.len() as f64 * s.iter().map(|s| s * s).sum::<f64>()).sqrt()
        };
        Self { kurtosis: mean(kurtosis), spread: mean(spread) }
    }
}

struct Features {
    /// A column per feature.
    basis: DMatrix<f64>,
    /// On windows that were not learnt from.
    pca: Sparsity,
    ica: Sparsity,
}

/// Learns from windows of a signal, which has one column if it is sound.
fn learn(signal: &DMatrix<f64>, (height, width): (usize, usize), features: usize) -> Result<Features> {
    let (strip, mut random) = (signal.nrows() / STRIPS, Pcg32::seed_from_u64(0));
    ensure!(strip >= height && signal.ncols() >= width, "the input is too small to learn from");
    let [learnt, unseen] = [0, 1].map(|parity| {
        let mut windows = DMatrix::zeros(WINDOWS, height * width);
        for mut row in windows.row_iter_mut() {
            let top = (2 * random.random_range(..STRIPS / 2) + parity) * strip + random.random_range(..=strip - height);
            let window = signal.view((top, random.random_range(..=signal.ncols() - width)), (height, width));
            let mean = window.mean();
            row.iter_mut().zip(&window).for_each(|(to, from)| *to = from - mean);
        }
        windows
    });
    let fit = Ica { components: Some(features), tolerance: 1e-5, ..Ica::default() }.fit(&learnt)?;
    let pca = Sparsity::of(&Sphering::fit(&learnt, Some(features))?.transform(&unseen)?);
    Ok(Features { ica: Sparsity::of(&fit.transform(&unseen)?), pca, basis: fit.mixing })
}

fn read_picture(path: &Path) -> Result<DMatrix<f64>> {
    let mut decoder = png::Decoder::new(BufReader::new(File::open(path)?));
    decoder.set_transformations(png::Transformations::normalize_to_color8());
    let mut reader = decoder.read_info()?;
    let mut bytes = vec![0; reader.output_buffer_size().context("it is too large")?];
    let frame = reader.next_frame(&mut bytes)?;
    // Green, or the grey that there is.
    let step = frame.color_type.samples();
    let at = |y: usize, x: usize| f64::from(bytes[y * frame.line_size + x * step + step / 3]);
    Ok(DMatrix::from_fn(frame.height as usize, frame.width as usize, at))
}

/// The first channel.
fn read_speech(path: &Path) -> Result<Vec<f64>> {
    let mut reader = hound::WavReader::open(path)?;
    let spec = reader.spec();
    let samples: Result<Vec<f64>, _> = match spec.sample_format {
        hound::SampleFormat::Float => reader.samples::<f32>().map(|x| x.map(f64::from)).collect(),
        hound::SampleFormat::Int => reader
            .samples::<i32>()
            .map(|x| x.map(|x| f64::from(x) / f64::from(spec.bits_per_sample - 1).exp2()))
            .collect(),
    };
    Ok(samples?.into_iter().step_by(spec.channels.into()).collect())
}

/// Each feature as a tile of grey, at its own contrast.
fn draw_patches(basis: &DMatrix<f64>, path: &Path) -> Result<()> {
    const ZOOM: usize = 5;
    let side = (GRID * (SIDE + 1) - 1) * ZOOM;
    let shade = |at: usize| {
        let [(row, y), (column, x)] = [at / side, at % side].map(|at| (at / ZOOM / (SIDE + 1), at / ZOOM % (SIDE + 1)));
        let feature = basis.column(row * GRID + column);
        if x == SIDE || y == SIDE { 255 } else { (127.5 + 127.5 * feature[x * SIDE + y] / feature.amax()) as u8 }
    };
    let encoder = png::Encoder::new(File::create(path)?, side as u32, side as u32);
    Ok(encoder.write_header()?.write_image_data(&Vec::from_iter((0..side * side).map(shade)))?)
}

/// Each feature as a waveform, from the lowest pitch to the highest.
fn draw_pieces(basis: &DMatrix<f64>, path: &Path) -> Result<()> {
    const CELL: (usize, usize) = (PIECE + 10, 50);
    let mut features: Vec<_> = basis.as_slice().chunks(PIECE).collect();
    let smoothness =
        |x: &[f64]| x.iter().zip(&x[1..]).map(|(a, b)| a * b).sum::<f64>() / x.iter().map(|x| x * x).sum::<f64>();
    features.sort_by(|a, b| smoothness(b).total_cmp(&smoothness(a)));
    let line = |(k, feature): (usize, &[f64])| {
        let (left, middle) = (k % GRID * CELL.0 + 5, (k / GRID * CELL.1 + CELL.1 / 2) as f64);
        let scale = 0.42 * CELL.1 as f64 / feature.iter().fold(0.0, |peak, x| x.abs().max(peak));
        let points = feature.iter().enumerate().map(|(t, x)| format!("{},{:.1} ", left + t, middle - scale * x));
        format!("<polyline points='{}'/>", String::from_iter(points))
    };
    let (lines, width, height) =
        (String::from_iter(features.into_iter().enumerate().map(line)), GRID * CELL.0, GRID * CELL.1);
    let svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}'><rect width='100%' height='100%' \
         fill='white'/><g fill='none' stroke='#1f77b4' stroke-width='0.8'>{lines}</g></svg>\n"
    );
    Ok(fs::write(path, svg)?)
}

fn main() -> Result<()> {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let paths: Vec<_> = arguments.iter().map(Path::new).collect();
    let [folder, picture, recordings @ ..] = &paths[..] else {
        bail!("give a folder, a PNG and one or more WAV files")
    };
    let failure = |path: &Path| format!("cannot read {path:?}");
    let picture = read_picture(picture).with_context(|| failure(picture))?;
    let speech = recordings.iter().map(|path| read_speech(path).with_context(|| failure(path)));
    let speech = speech.collect::<Result<Vec<_>>>()?.concat();
    let pieces = learn(&DMatrix::from_vec(speech.len(), 1, speech), (PIECE, 1), FEATURES).context("the speech")?;
    let patches = learn(&picture, (SIDE, SIDE), FEATURES).context("the photograph")?;
    fs::create_dir_all(folder)?;
    draw_patches(&patches.basis, &folder.join("patches.png"))?;
    draw_pieces(&pieces.basis, &folder.join("speech.svg"))?;
    for (name, Features { pca, ica, .. }) in [("photograph", patches), ("speech", pieces)] {
        println!(
            "{name}: kurtosis {:.1} by PCA and {:.1} by ICA; E|s| / σ {:.3} and {:.3}",
            pca.kurtosis, ica.kurtosis, pca.spread, ica.spread
        );
    }
    Ok(())
}

#[test]
fn the_codes_of_a_photograph_and_of_a_voice_are_sparser_than_those_of_pca() {
    let picture = read_picture(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/features/camera.png")).unwrap();
    let voice = DMatrix::from_vec(320_000, 1, unbraid::measure::speech_like(1, 16_000, 320_000)).map(f64::from);
    for Features { pca, ica, .. } in [learn(&picture, (6, 6), 16).unwrap(), learn(&voice, (32, 1), 16).unwrap()] {
        assert!(ica.kurtosis > pca.kurtosis && ica.spread < pca.spread, "{ica:?} against {pca:?}");
    }
}
