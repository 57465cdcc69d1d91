//! PulseAudio, and PipeWire through the same protocol.
//!
//! ALSA's plugins for them hide a device's channels, remix them, and follow the default device about. cpal's host for
//! PulseAudio drops input when it is given a buffer size, and lets the server move a stream.

mod alias;
mod connection;
mod queue;
mod stream;

use alias::{Target, target_of};
pub(super) use connection::Node;
pub use connection::{Module, SoundServer};
pub(super) use stream::Stream;

use super::Direction;

/// The server's sources or sinks at one moment.
pub(super) struct Nodes {
    /// Empty if no server answers.
    pub all: Vec<Node>,
    direction: Direction,
    is_running: bool,
}

impl Nodes {
    pub fn of(direction: Direction) -> Self {
        let all = SoundServer::connect().and_then(|mut server| server.nodes(direction));
        Self { is_running: all.is_ok(), all: all.unwrap_or_default(), direction }
    }

    /// The one that programs get when they name none.
    pub fn usual(&self) -> Option<&Node> {
        self.at(&Target::usual(self.direction))
    }

    /// `None` unless ALSA's device of this name stands for one of the server's. That one may be away.
    pub fn behind(&self, pcm: &str) -> Option<Option<&Node>> {
        self.is_running.then(|| target_of(pcm, self.direction))?.map(|target| self.at(&target))
    }

    fn at(&self, target: &Target) -> Option<&Node> {
        let Target::Named(name) = target else { return self.all.iter().find(|node| node.default) };
        // PipeWire records from a sink under the sink's own name.
        let monitor = || self.all.iter().find(|node| node.monitor_of.as_ref() == Some(name));
        self.all.iter().find(|node| node.name == *name).or_else(monitor)
    }
}
