//! Audio that is held in memory.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use unbraid::{
    internal::{Retimed, Timing, Track},
    offline::{Interleaved, Recording},
};

use super::{BLOCK_FRAMES, Input, Keep, Labels, NewFolders, Output, OutputOptions, Spec};
use crate::console::{Console, quoted};

/// The most samples that a command holds in memory: 512 MB.
pub const MAX_SAMPLES: usize = 1 << 27;

pub struct Clip {
    /// Interleaved.
    pub samples: Vec<f32>,
    pub spec: Spec,
}

impl Clip {
    /// Reads whole files, of at most [`MAX_SAMPLES`] together.
    pub fn read_all(paths: &[PathBuf], console: &Console) -> Result<Vec<Self>> {
        Self::read_with(|path| Input::open(path, None), paths, console)
    }

    /// Reads a whole file of samples that need not be sound.
    pub fn read_at_any_rate(path: &Path, console: &Console) -> Result<Self> {
        Ok(Self::read_with(|path| Input::open_at_any_rate(path, None), &[path.into()], console)?.remove(0))
    }

    fn read_with(
        tracks_of: fn(&Path) -> Result<Vec<Input>>,
        paths: &[PathBuf],
        console: &Console,
    ) -> Result<Vec<Self>> {
        let open = |path: &PathBuf| match <[Input; 1]>::try_from(tracks_of(path)?) {
            Ok([input]) => Ok(input),
            Err(tracks) => bail!("{} has {} audio tracks; give a file with one", quoted(path), tracks.len()),
        };
        let inputs: Vec<_> = paths.iter().map(open).collect::<Result<_>>()?;
        let claimed = inputs.iter().map(|input| input.claimed_frames.unwrap_or(0) as usize * input.spec.channels);
        check_size(claimed.fold(0, usize::saturating_add))?;
        let mut held = 0;
        let read = |mut input: Input| {
            let (mut samples, mut block) = (Vec::new(), vec![0.0; BLOCK_FRAMES * input.spec.channels]);
            while let frames @ 1.. = input.read(&mut block) {
                held += frames * input.spec.channels;
                check_size(held)?;
                samples.extend_from_slice(&block[..frames * input.spec.channels]);
            }
            input.verdict(input.frames_read(), console)?;
            if let Some(at) = samples.iter().position(|sample| !sample.is_finite()) {
                bail!("{} holds a NaN or an infinity at frame {}", input.name, at / input.spec.channels);
            }
            Ok(Self { samples, spec: input.spec })
        };
        inputs.into_iter().map(read).collect()
    }

    pub fn frames(&self) -> usize {
        self.samples.len() / self.spec.channels
    }

    pub fn channel(&self, index: usize) -> Vec<f32> {
        self.samples.iter().skip(index).step_by(self.spec.channels).copied().collect()
    }

    pub fn at_rate(self, rate: u32) -> Result<Self> {
        let Spec { channels, rate: own } = self.spec;
        if rate == own {
            return Ok(self);
        }
        let recording = Interleaved { samples: &self.samples, channels };
        let retimed = Retimed::new(Track { recording: &recording, channels, rate: own }, rate, Timing::default());
        check_size(retimed.frames() * channels)?;
        let mut samples = vec![0.0; retimed.frames() * channels];
        retimed.read(0, &mut samples)?;
        Ok(Self { samples, spec: Spec { channels, rate } })
    }
}

pub fn check_size(samples: usize) -> Result<()> {
    if samples > MAX_SAMPLES {
        bail!(
            "this command works in memory, on {} million samples at most; use shorter audio",
            MAX_SAMPLES / 1_000_000
        );
    }
    Ok(())
}

/// Writes each signal to its file in `folder`, which is made if need be. If any cannot be written, none is.
pub fn write_all(
    folder: &Path,
    files: &[(PathBuf, &[f32], Spec)],
    options: OutputOptions,
    inputs: &[PathBuf],
) -> Result<()> {
    let _folder = NewFolders::create(folder)?;
    let mut outputs = Vec::new();
    for (path, samples, spec) in files {
        let mut output = Output::create(path, &Labels::default(), *spec, options, Keep::WhenFinished, inputs)?;
        samples.chunks(BLOCK_FRAMES * spec.channels).try_for_each(|block| output.write(block))?;
        outputs.push(output);
    }
    outputs.into_iter().try_for_each(|output| output.finish().map(drop))
}
