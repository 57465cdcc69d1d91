//! Asks the sound server questions, and never waits long for the answer.

use std::{
    env,
    ffi::{CStr, CString},
    fs,
    io::{self, BufReader},
    os::unix::net::UnixStream,
    path::PathBuf,
    thread,
    time::{Duration, Instant},
};

use pulseaudio::protocol::{self, ChannelMap, Command, CommandReply, Prop, Props, ProtocolError};

use crate::devices::Direction;

/// How long the server may take to answer. It wakes a sleeping card in less.
const ANSWER_LIMIT: Duration = Duration::from_secs(5);
/// How long a session manager may take to choose a new default device, and how often the server is asked for it.
const CHOICE_LIMIT: Duration = Duration::from_secs(1);
const CHOICE_POLL: Duration = Duration::from_millis(10);

/// A connection to the user's PulseAudio or PipeWire.
pub struct SoundServer {
    pub(super) socket: BufReader<UnixStream>,
    /// The version of the protocol that both ends know.
    pub(super) version: u16,
}

/// A module that the server has loaded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Module {
    /// What [`SoundServer::unload_module`] takes.
    pub index: u32,
    /// Such as `module-pipe-source`.
    pub name: String,
    /// What it was loaded with.
    pub arguments: String,
}

/// A source or a sink.
#[derive(Clone, Debug)]
pub(in crate::devices) struct Node {
    pub name: String,
    /// The name that the desktop shows.
    pub description: String,
    pub rate: u32,
    /// Its channels, in the hardware's order.
    pub(super) map: ChannelMap,
    /// The sink whose sound it carries, if it is a monitor.
    pub monitor_of: Option<String>,
    pub(super) default: bool,
}

impl Node {
    pub fn channels(&self) -> u16 {
        self.map.num_channels().into()
    }
}

impl SoundServer {
    /// Connects to the server on this machine that `PULSE_SERVER` names, or else to the session's.
    pub fn connect() -> io::Result<Self> {
        let socket = UnixStream::connect(socket_path().ok_or(io::ErrorKind::NotFound)?)?;
        socket.set_read_timeout(Some(ANSWER_LIMIT))?;
        let mut server = Self { socket: BufReader::new(socket), version: protocol::MAX_VERSION };
        // A server that wants no cookie still wants one of the right length.
        let cookie = pulseaudio::cookie_path_from_env().and_then(|path| fs::read(path).ok()).unwrap_or(vec![0; 256]);
        let auth = protocol::AuthParams { version: server.version, supports_shm: false, supports_memfd: false, cookie };
        server.version = server.ask::<protocol::AuthReply>(&Command::Auth(auth))?.version.min(server.version);
        let mut client = Props::new();
        client.set(Prop::ApplicationName, c"unbraid");
        server.ask::<protocol::SetClientNameReply>(&Command::SetClientName(client))?;
        Ok(server)
    }

    /// The modules that are loaded.
    pub fn modules(&mut self) -> io::Result<Vec<Module>> {
        let module = |info: protocol::ModuleInfo| Module {
            index: info.index,
            name: text(&info.name),
            arguments: info.argument.as_deref().map(text).unwrap_or_default(),
        };
        Ok(self.ask::<protocol::ModuleInfoList>(&Command::GetModuleInfoList)?.into_iter().map(module).collect())
    }

    /// Loads a module, which outlives this connection.
    pub fn load_module(&mut self, name: &str, arguments: &str) -> io::Result<()> {
        let module =
            protocol::LoadModuleParams { name: CString::new(name)?, arguments: Some(CString::new(arguments)?) };
        self.order(&Command::LoadModule(module))
    }

    /// Unloads a module.
    pub fn unload_module(&mut self, index: u32) -> io::Result<()> {
        self.order(&Command::UnloadModule(index))
    }

    /// Waits a moment for the default source to be one that exists. After it was removed, PipeWire goes on naming it
    /// until its session manager has chosen another.
    pub fn await_default_source(&mut self) -> io::Result<()> {
        let asked = Instant::now();
        loop {
            let sources = self.nodes(Direction::Input)?;
            if sources.is_empty() || sources.iter().any(|source| source.default) || asked.elapsed() > CHOICE_LIMIT {
                return Ok(());
            }
            thread::sleep(CHOICE_POLL);
        }
    }

    /// The sources or the sinks.
    pub(super) fn nodes(&mut self, direction: Direction) -> io::Result<Vec<Node>> {
        let info: protocol::ServerInfo = self.ask(&Command::GetServerInfo)?;
        let default = if direction == Direction::Input { info.default_source_name } else { info.default_sink_name };
        let node = |name: CString, description: Option<CString>, rate, map, monitor_of: Option<CString>| Node {
            description: text(description.as_ref().unwrap_or(&name)),
            monitor_of: monitor_of.as_deref().map(text),
            default: default.as_ref() == Some(&name),
            name: text(&name),
            rate,
            map,
        };
        Ok(match direction {
            Direction::Input => (self.ask::<protocol::SourceInfoList>(&Command::GetSourceInfoList)?.into_iter())
                .map(|it| {
                    node(it.name, it.description, it.sample_spec.sample_rate, it.channel_map, it.monitor_of_sink_name)
                })
                .collect(),
            Direction::Output => (self.ask::<protocol::SinkInfoList>(&Command::GetSinkInfoList)?.into_iter())
                .map(|it| node(it.name, it.description, it.sample_spec.sample_rate, it.channel_map, None))
                .collect(),
        })
    }

    pub(super) fn ask<Reply: CommandReply>(&mut self, command: &Command) -> io::Result<Reply> {
        self.send(command)?;
        Ok(protocol::read_reply_message(&mut self.socket, self.version).map_err(failure)?.1)
    }

    /// Has the server carry out a command, and passes over what else its answer holds.
    fn order(&mut self, command: &Command) -> io::Result<()> {
        self.send(command)?;
        let mut answer = Vec::new();
        self.receive(&mut answer)?;
        match Command::read_tag_prefixed(&mut &answer[..], self.version).map_err(failure)?.1 {
            Command::Error(error) => Err(failure(ProtocolError::ServerError(error))),
            _ => Ok(()),
        }
    }

    /// One question is open at a time, so they need no numbers.
    pub(super) fn send(&mut self, command: &Command) -> io::Result<()> {
        protocol::write_command_message(self.socket.get_mut(), 0, command, self.version).map_err(failure)
    }

    /// Reads the next message into `payload`, and says whether it is audio.
    pub(super) fn receive(&mut self, payload: &mut Vec<u8>) -> io::Result<bool> {
        let descriptor = protocol::read_descriptor(&mut self.socket).map_err(failure)?;
        payload.resize(descriptor.length as usize, 0);
        io::Read::read_exact(&mut self.socket, payload)?;
        Ok(descriptor.channel != u32::MAX)
    }
}

fn socket_path() -> Option<PathBuf> {
    if let Ok(server) = env::var("PULSE_SERVER") {
        return Some(PathBuf::from(server.trim_start_matches("unix:"))).filter(|path| path.is_absolute());
    }
    let within = |variable, rest| env::var_os(variable).map(|folder| PathBuf::from(folder).join(rest));
    let system_wide = Some("/run/pulse/native".into());
    let places = [within("PULSE_RUNTIME_PATH", "native"), within("XDG_RUNTIME_DIR", "pulse/native"), system_wide];
    places.into_iter().flatten().find(|path| path.exists())
}

fn text(name: &CStr) -> String {
    name.to_string_lossy().into_owned()
}

pub(super) fn failure(error: ProtocolError) -> io::Error {
    match error {
        ProtocolError::Io(error) if error.kind() == io::ErrorKind::WouldBlock => {
            io::Error::new(io::ErrorKind::TimedOut, "the sound server does not answer")
        }
        ProtocolError::Io(error) => error,
        error => io::Error::other(error),
    }
}
