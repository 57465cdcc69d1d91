//! Offers each source to other programs as a microphone, and the chosen ones together as the microphone "unbraid".
//!
//! The run plays into a null sink with a channel for each, as into any output, and a remapped source reads each
//! channel. These modules belong to the server and outlive a crash, so a lock file tells the next run that they are
//! there and that nobody feeds them.

use std::{
    env,
    fs::{self, DirBuilder, File, TryLockError},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::PathBuf,
    thread,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use unbraid::{
    Config,
    devices::{Device, Direction, SoundServer},
};

use crate::{console::quoted, names::Names};

/// The common microphone's name in the server. Those of the sources add `_` and their number.
const NAME: &str = "unbraid";
/// The sink's name, and the one that the desktop shows.
const FEED: &str = "unbraid_feed";
const FEED_LABEL: &str = "unbraid (internal, do not pick)";
/// How long the end of a run waits for the server to remove the microphones. If it hangs, the next run does that.
const REMOVAL_LIMIT: Duration = Duration::from_secs(2);
/// How often the server is asked whether it still has the sources, which it forgets when it restarts.
const CHECK_INTERVAL: Duration = Duration::from_secs(2);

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
        let failure = || format!("cannot keep the virtual microphones' lock in {}", quoted(&folder));
        DirBuilder::new().recursive(true).mode(0o700).create(&folder).with_context(failure)?;
        ensure!(fs::symlink_metadata(&folder)?.uid() == user, "{}: it is another user's", failure());
        let lock = File::create(folder.join("lock")).with_context(failure)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => bail!("another `unbraid live` offers virtual microphones; end it first"),
            locked => locked.with_context(failure)?,
        }
        Ok(Self { folder, _lock: lock, keeper: None })
    }

    /// Makes the microphones, and gives the device behind them. It has a channel for each source and a common one.
    pub fn offer(&mut self, config: &Config, names: &Names) -> Result<Device> {
        let own = |source: usize| (format!("{NAME}_{}", source + 1), format!("{NAME} {}", names.label(source)));
        let microphones: Vec<_> = (0..config.sources).map(own).chain([(NAME.into(), NAME.into())]).collect();
        let rate = config.rate;
        load(&microphones, rate).context("cannot make the virtual microphones")?;
        let [(stop, stopped), (running, ended)] = [(); 2].map(|()| crossbeam_channel::bounded(0));
        thread::spawn(move || {
            while stopped.recv_timeout(CHECK_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                let loaded = SoundServer::connect().and_then(|mut server| modules(&mut server));
                if loaded.is_ok_and(|modules| modules.len() <= microphones.len()) {
                    let _ = load(&microphones, rate);
                }
            }
            drop(running);
        });
        self.keeper = Some((stop, ended));
        Ok(Device::find(Direction::Output, Some(&format!("pulse:{FEED}")))?)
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

/// The numbers of the server's modules that are ours. The sink is last, or the sources would move to a real microphone.
fn modules(server: &mut SoundServer) -> io::Result<Vec<u32>> {
    let modules = server.modules()?;
    let named = |key: &str| {
        let start = format!("{key}={NAME}");
        modules.iter().filter(move |module| {
            module.arguments.strip_prefix(&start).is_some_and(|rest| rest.starts_with([' ', '_']))
        })
    };
    Ok(named("source_name").chain(named("sink_name")).map(|module| module.index).collect())
}

fn unload(server: &mut SoundServer) -> io::Result<()> {
    let modules = modules(server)?;
    modules.iter().try_for_each(|&module| server.unload_module(module))?;
    // One of them may have been the default.
    if modules.is_empty() { Ok(()) } else { server.await_default_source() }
}

/// Replaces our modules with those for these microphones, each a name and a label.
fn load(microphones: &[(String, String)], rate: u32) -> io::Result<()> {
    let server = &mut SoundServer::connect()?;
    unload(server)?;
    let map: Vec<_> = (0..microphones.len()).map(|channel| format!("aux{channel}")).collect();
    // Its class and priority keep it from becoming the default output while there is any other.
    let sink = format!(
        "sink_name={FEED} format=float32le rate={rate} channels={} channel_map={} norewinds=1 \
         sink_properties='device.description=\"{FEED_LABEL}\" device.class=filter priority.session=-1000'",
        map.len(),
        map.join(",")
    );
    server.load_module("module-null-sink", &sink)?;
    microphones.iter().zip(&map).try_for_each(|((name, label), channel)| {
        // The servers unquote this twice and differ in their escapes, so those characters become their look-alikes.
        let label = label.replace('"', "\u{201d}").replace('\'', "\u{2019}").replace('\\', "\u{2216}");
        let source = format!(
            "source_name={name} master={FEED}.monitor channels=1 master_channel_map={channel} channel_map=mono remix=no \
             source_properties='device.description=\"{label}\"'"
        );
        server.load_module("module-remap-source", &source)
    })
}
