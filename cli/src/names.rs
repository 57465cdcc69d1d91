//! What the tracks are called.

use anyhow::Result;

use crate::{console::plain, exit::wrong_call};

/// The most bytes of a name that go into a file's name, which leaves room for the rest within any file system's 255.
const LONGEST_STEM: usize = 200;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(about = None, long_about = None)]
pub struct NamesOption {
    /// What to call the tracks, in their order, as in ann,bob [default: source-1, source-2 and so on]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub names: Vec<String>,
}

impl NamesOption {
    /// The names of so many tracks.
    pub fn of(&self, tracks: usize) -> Result<Names> {
        let names: Vec<String> = self.names.iter().map(|name| name.trim().into()).collect();
        if !names.is_empty() && names.len() != tracks {
            let (count, list) = (names.len(), plain(&names.join(",")));
            return Err(wrong_call(format!(
                "there are {tracks} tracks, and --names {list} names {count}; give a name for each, or --sources {count}"
            )));
        } else if names.iter().any(String::is_empty) {
            return Err(wrong_call("--names has an empty name; write them as in ann,bob"));
        } else if let Some(twice) = (1..names.len()).find(|&index| names[..index].contains(&names[index])) {
            return Err(wrong_call(format!("--names has {} twice; give each track its own", plain(&names[twice]))));
        }
        Ok(Names(names))
    }
}

/// A different name for each track, as the user's text, or none at all.
#[derive(Clone, Debug, Default)]
pub struct Names(Vec<String>);

impl Names {
    /// These names, made [`distinct`].
    pub fn found(names: impl IntoIterator<Item = String>) -> Self {
        Self(distinct(names))
    }

    /// Empty if the tracks have only their numbers.
    pub fn given(&self) -> &[String] {
        &self.0
    }

    /// What to show for a track, counted from 0: one line, with nothing that a terminal would act on.
    pub fn label(&self, track: usize) -> String {
        self.0.get(track).map_or_else(|| format!("source {}", track + 1), |name| plain(name))
    }

    /// The same, to start a line.
    pub fn title(&self, track: usize) -> String {
        self.0.get(track).map_or_else(|| format!("Source {}", track + 1), |name| plain(name))
    }

    /// With `prefix` ahead of each.
    pub fn prefixed(&self, prefix: &str) -> Self {
        Self(self.0.iter().map(|name| format!("{prefix}{name}")).collect())
    }

    /// The tracks' files in a folder, without their extension: their names, or else `STEM-1`, `STEM-2` and so on.
    pub fn file_stems(&self, stem: &str, tracks: usize) -> Vec<String> {
        if self.0.is_empty() {
            let digits = tracks.to_string().len();
            return (1..=tracks).map(|number| format!("{stem}-{number:0digits$}")).collect();
        }
        distinct(self.0.iter().map(|name| file_stem(name)))
    }
}

/// Adds `-2`, `-3` and so on to each name that an earlier one has, in any case, since many file systems ignore that.
pub fn distinct(names: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut chosen: Vec<String> = Vec::new();
    for name in names {
        let numbered = (2..).map(|number| format!("{name}-{number}"));
        let is_free = |name: &String| chosen.iter().all(|other| other.to_lowercase() != name.to_lowercase());
        chosen.extend(std::iter::once(name.clone()).chain(numbered).find(is_free));
    }
    chosen
}

/// A name that any system takes for one visible file in the folder itself.
pub fn file_stem(name: &str) -> String {
    const DEVICES: [&str; 6] = ["CON", "PRN", "AUX", "NUL", "COM", "LPT"];
    let is_unsafe = |c: char| r#"/\:*?"<>|"#.contains(c) || plain(&c.to_string()).chars().ne([c]);
    let stem = name[..name.floor_char_boundary(LONGEST_STEM)].replace(is_unsafe, "_");
    let word = stem.split('.').next().unwrap_or_default().to_uppercase();
    let is_device = DEVICES[..4].contains(&&*word)
        || word.strip_suffix(|c: char| c.is_ascii_digit()).is_some_and(|word| DEVICES[4..].contains(&word));
    if is_device || word.is_empty() || word.starts_with('-') { format!("_{stem}") } else { stem }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_names_give_different_files_in_the_folder() {
        let names = ["../up", "Ann", "ann", "a/b", "a\\b", "nul", "-rf", "Zoë 録音\n", "Aux 1"];
        let stems = Names(names.map(Into::into).into()).file_stems("source", names.len());
        assert_eq!(stems, ["_.._up", "Ann", "ann-2", "a_b", "a_b-2", "_nul", "_-rf", "Zoë 録音_", "Aux 1"]);
        assert!(file_stem(&"é".repeat(999)).len() <= LONGEST_STEM);
    }

    #[test]
    fn tracks_without_names_are_numbered() {
        assert_eq!(Names::default().file_stems("source", 10)[..2], ["source-01", "source-02"]);
    }
}
