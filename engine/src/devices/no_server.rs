//! Stands in for PulseAudio and PipeWire on the systems that have neither.

use super::{Direction, format::Tuning};

/// No value of this is ever made.
#[derive(Clone, Debug)]
pub(super) struct Node {
    pub name: String,
    pub description: String,
    pub rate: u32,
    pub tuning: Tuning,
    pub monitor_of: Option<String>,
}

impl Node {
    pub fn channels(&self) -> u16 {
        0
    }
}

pub(super) struct Nodes {
    pub all: Vec<Node>,
}

impl Nodes {
    pub fn of(_: Direction) -> Self {
        Self { all: Vec::new() }
    }

    pub fn usual(&self) -> Option<&Node> {
        None
    }

    pub fn behind(&self, _: &str) -> Option<Option<&Node>> {
        None
    }
}
