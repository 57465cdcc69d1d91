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

use crate::devices::{Direction, format::Tuning};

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
    pub tuning: Tuning,
    pub(super) is_on_pipewire: bool,
}

impl Node {
    pub fn channels(&self) -> u16 {
        self.map.num_channels().into()
    }
}

impl SoundServer {
    /// Connects to the server on this machine that `PULSE_SERVER` names, or else to the session's.
    pub fn connect() -> io::Result<Self> {
        Self::connect_with(Tuning::PIPEWIRE)
    }

    /// For streams that run no shorter cycles than this tuning's.
    pub(super) fn connect_with(tuning: Tuning) -> io::Result<Self> {
        let socket = UnixStream::connect(socket_path().ok_or(io::ErrorKind::NotFound)?)?;
        socket.set_read_timeout(Some(ANSWER_LIMIT))?;
        let mut server = Self { socket: BufReader::new(socket), version: protocol::MAX_VERSION };
        // A server that wants no cookie still wants one of the right length.
        let cookie = pulseaudio::cookie_path_from_env().and_then(|path| fs::read(path).ok()).unwrap_or(vec![0; 256]);
        let auth = protocol::AuthParams { version: server.version, supports_shm: false, supports_memfd: false, cookie };
        server.version = server.ask::<protocol::AuthReply>(&Command::Auth(auth))?.version.min(server.version);
        let mut client = Props::new();
        client.set(Prop::ApplicationName, c"unbraid");
        // Older versions of PipeWire would round every buffer up to 256 frames.
        let shortest_cycle = CString::new(format!("1/{}", tuning.cycles_per_second))?;
        client.set_bytes(c"pulse.min.quantum", shortest_cycle.to_bytes_with_nul());
        for key in [c"pulse.min.req", c"pulse.min.frag"] {
            client.set_bytes(key, c"16/48000".to_bytes_with_nul());
        }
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
        let server_name = info.server_name.as_deref().map(text).unwrap_or_default();
        let is_on_pipewire = server_name.contains("PipeWire");
        let tuning = match is_on_pipewire {
            true if server_name.contains("PipeWire 0.") && self.has_filters()? => Tuning::OLD_PIPEWIRE_WITH_FILTERS,
            true => Tuning::PIPEWIRE,
            false => Tuning::PULSEAUDIO,
        };
        let node = |name: CString, description: Option<CString>, rate, map, monitor_of: Option<CString>| Node {
            description: text(description.as_ref().unwrap_or(&name)),
            monitor_of: monitor_of.as_deref().map(text),
            default: default.as_ref() == Some(&name),
            tuning,
            is_on_pipewire,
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

    /// Whether a source, or a sink by its monitor, is one end of a filter. The virtual microphones end with the run.
    fn has_filters(&mut self) -> io::Result<bool> {
        let sources = self.ask::<protocol::SourceInfoList>(&Command::GetSourceInfoList)?;
        Ok(sources
            .iter()
            .any(|it| it.props.get_bytes(c"node.link-group").is_some() && !text(&it.name).starts_with("unbraid")))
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

    /// Sends audio in one piece, so that the server wakes once. `message` is room to put it together in.
    pub(super) fn send_audio(&mut self, channel: u32, bytes: &[u8], message: &mut Vec<u8>) -> io::Result<()> {
        message.clear();
        protocol::write_memblock(message, channel, bytes, 0).map_err(failure)?;
        io::Write::write_all(self.socket.get_mut(), message)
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
