//! Finds the ALSA devices that are only other names for a device of the server's, as `default` is on most desktops.

use std::{
    env,
    ffi::{CStr, CString},
    ptr::{self, NonNull},
};

use alsa_sys::snd_config_t;

use crate::devices::Direction;

/// The most definitions that are followed, since they can form a ring.
const MAX_DEPTH: usize = 8;

/// A device of the server's.
pub(super) enum Target {
    Default,
    Named(String),
}

impl Target {
    /// The device that programs of this user get when they name none.
    pub fn usual(direction: Direction) -> Self {
        let variable = if direction == Direction::Input { "PULSE_SOURCE" } else { "PULSE_SINK" };
        Self::named(env::var(variable).ok()).unwrap_or(Self::Default)
    }

    fn named(name: Option<String>) -> Option<Self> {
        name.filter(|name| !matches!(&**name, "" | "-1" | "@DEFAULT_SOURCE@" | "@DEFAULT_SINK@")).map(Self::Named)
    }
}

/// Where ALSA's device of this name leads, if it goes to the session's server and does nothing on the way.
pub(super) fn target_of(pcm: &str, direction: Direction) -> Option<Target> {
    let target = by_name(pcm, direction, MAX_DEPTH)?;
    // A device's number means something else to each of PipeWire's protocols.
    (!matches!(&target, Target::Named(name) if name.parse::<u32>().is_ok())).then_some(target)
}

fn by_name(pcm: &str, direction: Direction, depth: usize) -> Option<Target> {
    follow(&Definition::of(pcm)?, "", direction, depth)
}

/// Follows the device that is defined under the keys that start with `at`.
fn follow(definition: &Definition, at: &str, direction: Direction, depth: usize) -> Option<Target> {
    let (depth, text) = (depth.checked_sub(1)?, |key: &str| definition.text(&format!("{at}{key}")));
    let inner = |key: &str| match text(key) {
        Some(name) => by_name(&name, direction, depth),
        None => follow(definition, &format!("{at}{key}."), direction, depth),
    };
    let side = if direction == Direction::Input { "capture" } else { "playback" };
    let is_local = text("server").is_none_or(|server| matches!(&*server, "" | "pipewire-0"));
    match &*text("type")? {
        "pulse" if is_local => Target::named(text("device")).or(Some(Target::usual(direction))),
        "pipewire" if is_local => {
            let node = env::var("PIPEWIRE_NODE").ok().or_else(|| text(&format!("{side}_node")));
            Target::named(node).or(Some(Target::Default))
        }
        "asym" => inner(&format!("{side}.pcm")),
        "plug" | "empty" if definition.find(&format!("{at}ttable")).is_none() => inner("slave.pcm"),
        _ => None,
    }
}

/// A copy of one device's part of ALSA's configuration, with its arguments filled in.
struct Definition(NonNull<snd_config_t>);

impl Definition {
    fn of(pcm: &str) -> Option<Self> {
        let (name, mut top, mut found) = (CString::new(pcm).ok()?, ptr::null_mut(), ptr::null_mut());
        // SAFETY: the configuration is held from `update_ref` to `unref`, and what is found is a copy for us to delete.
        unsafe {
            if alsa_sys::snd_config_update_ref(&mut top) < 0 {
                return None;
            }
            let status = alsa_sys::snd_config_search_definition(top, c"pcm".as_ptr(), name.as_ptr(), &mut found);
            alsa_sys::snd_config_unref(top);
            NonNull::new(found).filter(|_| status >= 0).map(Self)
        }
    }

    fn find(&self, key: &str) -> Option<NonNull<snd_config_t>> {
        let (key, mut found) = (CString::new(key).ok()?, ptr::null_mut());
        // SAFETY: the tree lives as long as `self`, and the search only reads it.
        let status = unsafe { alsa_sys::snd_config_search(self.0.as_ptr(), key.as_ptr(), &mut found) };
        NonNull::new(found).filter(|_| status >= 0)
    }

    fn text(&self, key: &str) -> Option<String> {
        let (node, mut text) = (self.find(key)?, ptr::null());
        // SAFETY: the node is in the tree, and its string is copied while that lives.
        unsafe {
            let is_text = alsa_sys::snd_config_get_string(node.as_ptr(), &mut text) >= 0 && !text.is_null();
            is_text.then(|| CStr::from_ptr(text).to_string_lossy().into_owned())
        }
    }
}

impl Drop for Definition {
    fn drop(&mut self) {
        // SAFETY: the copy is ours, and nothing that points into it is left.
        unsafe { alsa_sys::snd_config_delete(self.0.as_ptr()) };
    }
}
