//! Runs the library on headerless 32-bit floats, for `costs.py` to time: `stream|separate FILE CHANNELS RATE`.

use std::{env, error::Error, fs, hint::black_box};

use unbraid::{Config, Stream, offline};

fn main() -> Result<(), Box<dyn Error>> {
    let [_, verb, path, channels, rate] = &env::args().collect::<Vec<_>>()[..] else {
        return Err("give stream or separate, a file, its channels and its rate".into());
    };
    let config = Config::new(channels.parse()?, rate.parse()?);
    let samples: Vec<f32> = fs::read(path)?.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect();
    let mut sources = Vec::new();
    if verb == "stream" {
        let (mut stream, block) = (Stream::new(&config)?, config.channels * config.rate as usize / 100);
        samples.chunks(block).for_each(|block| stream.process_aligned(block, &mut sources));
    } else {
        let recording = offline::Interleaved { samples: &samples, channels: config.channels };
        offline::separate(&config, &recording, &mut sources, false)?;
    }
    black_box(sources);
    Ok(())
}
