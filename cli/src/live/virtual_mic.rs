//! Offers each source to other programs as a microphone, and the chosen ones together as the microphone "unbraid".
//!
//! Each is a `module-pipe-source`, which PulseAudio and PipeWire both have: the server reads a named pipe, and this
//! process writes to it. The modules belong to the server and outlive a crash, so a lock file tells the next run that
//! they are there and that nobody feeds them.

use std::{
    env,
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, Read, Write},
    os::{
        fd::AsRawFd,
        unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt},
    },
    path::{Path, PathBuf},
    sync::Arc,
    thread,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use parking_lot::Mutex;
use unbraid::{Config, devices::SoundServer};

use super::{drain::Destination, selection::Selection};
use crate::{console::quoted, names::Names};

/// The common microphone's name in the server. Those of the sources add `_` and their number.
const NAME: &str = "unbraid";
const MODULE: &str = "module-pipe-source";
/// How long the end of a run waits for the server to remove the microphones. If it hangs, the next run does that.
const REMOVAL_LIMIT: Duration = Duration::from_secs(2);
/// How often the server is asked whether it still has the sources, which it forgets when it restarts.
const CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// The most audio that may wait in a pipe, in seconds. A server that has no listener stops reading, and the next one
/// should neither hear old talk nor lag for ever.
const MAX_BACKLOG_S: f64 = 0.15;
/// What is left of a backlog that grew too long, in seconds: two of PipeWire's usual cycles.
const KEPT_BACKLOG_S: f64 = 0.045;
/// The most bytes that may wait in a pipe at any rate, which leaves room for a block in Linux's 64 KiB.
const MAX_BACKLOG_BYTES: usize = 48 << 10;

/// The right to offer the microphones. Dropping it removes them.
pub struct VirtualMicrophones {
    folder: PathBuf,
    _lock: File,
    /// Dropping the sender tells the thread to end, and the receiver is disconnected once it has.
    keeper: Option<(Sender<()>, Receiver<()>)>,
}

impl VirtualMicrophones {
    /// Whether the sound server has yet to start.
    pub fn lack_server() -> bool {
        SoundServer::connect().is_err()
    }

    /// Removes any microphones that a crashed run left and, if they are `wanted`, claims the right to offer new ones.
    pub fn prepare(wanted: bool) -> Result<Option<Self>> {
        // SAFETY: getuid takes nothing and cannot fail.
        let user = unsafe { libc::getuid() };
        let base = env::var_os("XDG_RUNTIME_DIR").map_or_else(env::temp_dir, PathBuf::from);
        let folder = base.join(format!("unbraid-microphones-{user}"));
        if !wanted {
            if folder.join("lock").exists() {
                drop(Self::claim(folder, user));
            }
            return Ok(None);
        }
        let mut server = SoundServer::connect().context("--virtual-mic needs PulseAudio or PipeWire to be running")?;
        let claim = Self::claim(folder, user)?;
        unload(&mut server)?;
        Ok(Some(claim))
    }

    fn claim(folder: PathBuf, user: u32) -> Result<Self> {
        let failure = || format!("cannot keep the virtual microphones' pipes in {}", quoted(&folder));
        DirBuilder::new().recursive(true).mode(0o700).create(&folder).with_context(failure)?;
        ensure!(fs::symlink_metadata(&folder)?.uid() == user, "{}: it is another user's", failure());
        let lock = File::create(folder.join("lock")).with_context(failure)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => bail!("another `unbraid live` offers virtual microphones; end it first"),
            locked => locked.with_context(failure)?,
        }
        Ok(Self { folder, _lock: lock, keeper: None })
    }

    /// Makes the microphones, which follow `selection`.
    pub fn offer(&mut self, config: &Config, names: &Names, selection: Arc<Mutex<Selection>>) -> Result<Feeder> {
        let (folder, sources, rate) = (self.folder.clone(), config.sources, config.rate);
        let own =
            (0..sources).map(|source| (format!("{NAME}_{}", source + 1), format!("{NAME} {}", names.label(source))));
        let microphones: Vec<_> = own.chain([(NAME.into(), NAME.into())]).collect();
        let load_all = move || -> Result<Vec<File>> {
            let server = &mut SoundServer::connect()?;
            unload(server)?;
            microphones.iter().map(|(name, label)| load(server, &folder.join(name), name, label, rate)).collect()
        };
        let pipes = Arc::new(Mutex::new(load_all().context("cannot make the virtual microphones")?));
        let [(stop, stopped), (running, ended)] = [(); 2].map(|()| crossbeam_channel::bounded(0));
        let shared = pipes.clone();
        thread::spawn(move || {
            while stopped.recv_timeout(CHECK_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                let loaded = SoundServer::connect().and_then(|mut server| modules(&mut server));
                if loaded.is_ok_and(|modules| modules.len() <= sources)
                    && let Ok(pipes) = load_all()
                {
                    *shared.lock() = pipes;
                }
            }
            drop(running);
        });
        self.keeper = Some((stop, ended));
        let gains = (0..sources).map(|source| selection.lock().gains(source)).collect();
        Ok(Feeder { pipes, selection, gains, rate })
    }
}

impl Drop for VirtualMicrophones {
    fn drop(&mut self) {
        let (keeper, (done, outcome)) = (self.keeper.take(), crossbeam_channel::bounded(1));
        thread::spawn(move || {
            if let Some((stop, ended)) = keeper {
                drop(stop);
                let _ = ended.recv();
            }
            // A server that cannot be reached has ended, and its modules with it.
            done.send(SoundServer::connect().map_or(Ok(()), |mut server| unload(&mut server)))
        });
        if let Ok(Ok(())) = outcome.recv_timeout(REMOVAL_LIMIT) {
            let _ = fs::remove_dir_all(&self.folder);
        }
    }
}

/// The numbers of the server's modules that are ours.
fn modules(server: &mut SoundServer) -> io::Result<Vec<u32>> {
    let is_ours = |arguments: &str| {
        arguments.strip_prefix(&format!("source_name={NAME}")).is_some_and(|rest| rest.starts_with([' ', '_']))
    };
    let ours = server.modules()?.into_iter().filter(|module| module.name == MODULE && is_ours(&module.arguments));
    Ok(ours.map(|module| module.index).collect())
}

fn unload(server: &mut SoundServer) -> io::Result<()> {
    let modules = modules(server)?;
    modules.iter().try_for_each(|&module| server.unload_module(module))?;
    // One of them may have been the default.
    if modules.is_empty() { Ok(()) } else { server.await_default_source() }
}

fn load(server: &mut SoundServer, pipe: &Path, name: &str, label: &str, rate: u32) -> Result<File> {
    // The servers unquote this twice and differ in their escapes, so those characters become their look-alikes.
    let label = label.replace('"', "\u{201d}").replace('\'', "\u{2019}").replace('\\', "\u{2216}");
    let _ = fs::remove_file(pipe);
    let arguments = format!(
        "source_name={name} file=\"{}\" format=float32le rate={rate} channels=1 channel_map=mono \
         source_properties='device.description=\"{label}\"'",
        pipe.display()
    );
    server.load_module(MODULE, &arguments)?;
    // Open for reading too, so that old audio can be taken out again.
    let file = File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(pipe);
    file.with_context(|| format!("the sound server made no pipe at {}; is it on another machine?", quoted(pipe)))
}

/// Writes the sources to the microphones' pipes, and never waits for them.
pub struct Feeder {
    /// One for each source, and then the common one.
    pipes: Arc<Mutex<Vec<File>>>,
    selection: Arc<Mutex<Selection>>,
    /// From [`Selection::gains`], as at the end of the last block.
    gains: Vec<[f32; 2]>,
    rate: u32,
}

impl Feeder {
    /// What each microphone carries. A change of the selection fades over the block.
    fn tracks(&mut self, separated: &[f32]) -> Vec<Vec<f32>> {
        let (sources, selection) = (self.gains.len(), self.selection.lock().clone());
        let frames = separated.len() / sources;
        let mut tracks = vec![vec![0.0; frames]; sources + 1];
        for (source, gains) in self.gains.iter_mut().enumerate() {
            let from = std::mem::replace(gains, selection.gains(source));
            for (track, from, to) in [(source, from[0], gains[0]), (sources, from[1], gains[1])] {
                for (at, (sum, frame)) in tracks[track].iter_mut().zip(separated.chunks_exact(sources)).enumerate() {
                    *sum += frame[source] * (from + (to - from) * at as f32 / frames as f32);
                }
            }
        }
        tracks
    }
}

impl Destination for Feeder {
    fn write(&mut self, _: &[f32], separated: &[f32]) -> Result<()> {
        let tracks = self.tracks(separated);
        let bytes_in = |seconds: f64| size_of::<f32>() * (seconds * f64::from(self.rate)) as usize;
        let (most, kept) = (bytes_in(MAX_BACKLOG_S).min(MAX_BACKLOG_BYTES), bytes_in(KEPT_BACKLOG_S));
        for (pipe, track) in self.pipes.lock().iter_mut().zip(tracks) {
            let waiting = backlog(pipe);
            if waiting > most {
                let _ = pipe.read(&mut vec![0; waiting - kept]);
            }
            // Full scale bounds any loop that leads from these microphones back to the input.
            let bytes: Vec<u8> = track.iter().flat_map(|sample| sample.clamp(-1.0, 1.0).to_le_bytes()).collect();
            // A write of this size goes in whole or not at all, so a full pipe never splits a sample.
            let _ = bytes.chunks(libc::PIPE_BUF).try_for_each(|chunk| pipe.write_all(chunk));
        }
        Ok(())
    }

    fn finish(self) -> Result<()> {
        Ok(())
    }
}

/// The bytes that wait in a pipe.
fn backlog(pipe: &File) -> usize {
    let mut bytes: libc::c_int = 0;
    // SAFETY: the descriptor is open, and FIONREAD writes one int.
    unsafe { libc::ioctl(pipe.as_raw_fd(), libc::FIONREAD, &mut bytes) };
    bytes as usize
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    fn feeder(pipes: Vec<File>, selection: Selection) -> Feeder {
        let (pipes, selection) = (Arc::new(Mutex::new(pipes)), Arc::new(Mutex::new(selection)));
        Feeder { pipes, selection, gains: vec![[1.0; 2]; 2], rate: 16_000 }
    }

    #[test]
    fn the_common_microphone_carries_all_sources_and_fades_to_a_solo() {
        let mut feeder = feeder(Vec::new(), Selection::default());
        assert_eq!(feeder.tracks(&[0.5, 0.25]), [[0.5], [0.25], [0.75]]);
        feeder.selection.lock().solo = Some(1);
        assert_eq!(feeder.tracks(&[0.5, 0.25, 0.5, 0.25])[2], [0.75, 0.5]);
        assert_eq!(feeder.tracks(&[0.5, 0.25]), [[0.5], [0.25], [0.25]]);
    }

    #[test]
    fn an_unread_pipe_holds_only_recent_audio_and_a_muted_one_silence() {
        let folder = tempfile::tempdir().unwrap();
        let paths = ["1", "2"].map(|name| folder.path().join(name));
        assert!(Command::new("mkfifo").args(&paths).status().unwrap().success());
        let open = |path| File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(path).unwrap();
        let mut feeder = feeder(paths.iter().map(open).collect(), Selection { solo: None, muted: vec![1] });
        (1..=500).for_each(|block| feeder.write(&[], &[block as f32 / 500.0; 2 * 160]).unwrap());
        let [heard, muted] = paths.each_ref().map(|path| {
            let mut bytes = vec![0; backlog(&open(path))];
            open(path).read_exact(&mut bytes).unwrap();
            bytes.as_chunks().0.iter().map(|&sample| f32::from_le_bytes(sample)).collect::<Vec<_>>()
        });
        assert!(heard[0] >= 484.0 / 500.0 && heard.last() == Some(&1.0) && heard.is_sorted(), "from {}", heard[0]);
        assert!(muted.len() == heard.len() && muted.iter().all(|&sample| sample == 0.0));
    }
}
