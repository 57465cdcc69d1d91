//! What a Broadcast WAV says of its audio: the `bext` chunk (EBU Tech 3285), and iXML.

use std::ops::Range;

use roxmltree::{Document, Node};

use super::{About, Spec, pcm::Pcm};

/// The fields of `bext`. The coding history follows them.
const DESCRIPTION: Range<usize> = 0..256;
const TIME_REFERENCE: Range<usize> = 338..346;
const VERSION: usize = 346;
const FIXED_BYTES: usize = 602;

const SECONDS_PER_DAY: f64 = 86_400.0;

/// The elements of iXML that describe the file or its tracks, and not the take. They are written anew or left out.
const OF_THE_FILE: [&str; 8] =
    ["SPEED", "TRACK_LIST", "FILE_SET", "FILE_UID", "HISTORY", "BEXT", "LOUDNESS", "STEINBERG"];
/// Those that count frames from the file's start.
const FROM_THE_START: [&str; 2] = ["SYNC_POINT_LIST", "PRE_RECORD_SAMPLECOUNT"];

/// The metadata of an input. The default has none.
#[derive(Clone, Debug, Default)]
pub struct Broadcast {
    bext: Option<Vec<u8>>,
    /// Well formed.
    ixml: Option<String>,
}

impl Broadcast {
    pub fn read_bext(&mut self, chunk: &[u8]) {
        if chunk.len() >= TIME_REFERENCE.end {
            self.bext.insert(chunk.into()).resize(chunk.len().max(FIXED_BYTES), 0);
        }
    }

    pub fn read_ixml(&mut self, chunk: &[u8]) {
        // Recorders pad it with anything, and some leave an ampersand in a note as it was typed.
        let text = String::from_utf8_lossy(chunk);
        let Some((start, end)) = text.find("<BWFXML").zip(text.rfind("</BWFXML>")) else { return };
        let text = format!("{}</BWFXML>", text.get(start..end).unwrap_or_default()).replace("& ", "&amp; ");
        self.ixml = Document::parse(&text).is_ok().then_some(text);
    }

    /// The first frame's time of day, in frames since midnight.
    fn time_reference(&self) -> Option<u64> {
        let from_ixml = || {
            let document = self.document()?;
            let speed = child(document.root_element(), "SPEED")?;
            let half = |name| text_of(speed, &format!("TIMESTAMP_SAMPLES_SINCE_MIDNIGHT_{name}"))?.parse::<u32>().ok();
            Some(u64::from(half("HI")?) << 32 | u64::from(half("LO")?))
        };
        self.bext.as_ref().map(|bext| u64::from_le_bytes(bext[TIME_REFERENCE].as_chunks().0[0])).or_else(from_ixml)
    }

    /// The same, unless it is 0, which many programs write for none.
    pub fn time_code(&self) -> Option<u64> {
        self.time_reference().filter(|&frames| frames > 0)
    }

    /// The name that the recorder gave a channel, counted from 0.
    pub fn track_name(&self, channel: usize) -> Option<String> {
        let document = self.document()?;
        let tracks = child(document.root_element(), "TRACK_LIST")?.children().filter(|node| node.has_tag_name("TRACK"));
        let tracks: Vec<_> = tracks.collect();
        // The mono files of one take may each keep the index that the track would have had among the others.
        let is_it = |track: &&Node| {
            tracks.len() == 1 && channel == 0
                || text_of(**track, "INTERLEAVE_INDEX").and_then(|index| index.parse().ok()) == Some(channel + 1)
        };
        text_of(*tracks.iter().find(is_it)?, "NAME").filter(|name| !name.is_empty()).map(Into::into)
    }

    fn document(&self) -> Option<Document<'_>> {
        Document::parse(self.ixml.as_ref()?).ok()
    }
}

/// An input's metadata, to be carried over to an output.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    broadcast: Broadcast,
    /// The input's.
    rate: u32,
    /// How long after the input's first frame the output starts.
    offset_seconds: f64,
}

impl Origin {
    /// That of the first input with a time code, or else of the first. Each comes with the output's offset from it.
    pub fn among<'a>(inputs: impl Iterator<Item = (&'a About, f64)>) -> Self {
        let rank = |broadcast: &Broadcast| {
            (broadcast.time_code().is_none(), broadcast.ixml.is_none() && broadcast.bext.is_none())
        };
        let chosen = inputs.min_by_key(|(about, _)| rank(&about.broadcast));
        chosen.map_or_else(Self::default, |(about, offset_seconds)| Self {
            broadcast: about.broadcast.clone(),
            rate: about.spec.rate,
            offset_seconds,
        })
    }

    /// The output's first frame, in frames since midnight at its `rate`.
    pub fn time_reference(&self, rate: u32) -> Option<u64> {
        let seconds = self.broadcast.time_reference()? as f64 / f64::from(self.rate) + self.offset_seconds;
        let frames = (seconds * f64::from(rate)).round();
        Some(if frames < 0.0 { frames.rem_euclid(SECONDS_PER_DAY * f64::from(rate)) } else { frames } as u64)
    }

    /// The output's `bext` chunk, if it has a time.
    pub fn bext(&self, spec: Spec, pcm: Pcm) -> Option<Vec<u8>> {
        let time_reference = self.time_reference(spec.rate)?;
        let old = self.broadcast.bext.clone().unwrap_or(vec![0; FIXED_BYTES]);
        let until_nul = |bytes: &[u8]| bytes.split(|&byte| byte == 0).next().unwrap_or_default().to_vec();
        // Recorders list their tracks in the description, in lines such as sTRK1=Boom, and editors read them there.
        let description = until_nul(&old[DESCRIPTION]);
        let of_the_take = |line: &&[u8]| !line[1..].starts_with(b"TRK") && !line[1..].starts_with(b"FILENAME=");
        let mut bext: Vec<u8> =
            description.split_inclusive(|&byte| byte == b'\n').filter(of_the_take).flatten().copied().collect();
        bext.resize(DESCRIPTION.end, 0);
        bext.extend(&old[DESCRIPTION.end..TIME_REFERENCE.start]);
        bext.extend(time_reference.to_le_bytes());
        // Version 1 with no UMID: the old one, like the old loudness, is that of other audio.
        bext.resize(FIXED_BYTES, 0);
        bext[VERSION] = 1;
        bext.extend(until_nul(&old[FIXED_BYTES..]));
        if bext.len() > FIXED_BYTES && !bext.ends_with(b"\n") {
            bext.extend(b"\r\n");
        }
        bext.extend(format!("A=PCM,F={},W={},T=unbraid\r\n", spec.rate, 8 * pcm.bytes()).bytes());
        Some(bext)
    }

    /// The output's iXML, if the input had any or its tracks have `names`.
    pub fn ixml(&self, spec: Spec, pcm: Pcm, names: &[String]) -> Option<String> {
        let document = self.broadcast.document();
        if document.is_none() && names.is_empty() {
            return None;
        }
        let root = document.as_ref().map(Document::root_element);
        let is_moved = self.offset_seconds != 0.0 || self.rate != spec.rate;
        let take = copied(root, |name| !(OF_THE_FILE.contains(&name) || is_moved && FROM_THE_START.contains(&name)));

        let mut figures = vec![("FILE_SAMPLE_RATE", u64::from(spec.rate)), ("AUDIO_BIT_DEPTH", 8 * pcm.bytes() as u64)];
        if let Some(frames) = self.time_reference(spec.rate) {
            figures.push(("TIMESTAMP_SAMPLE_RATE", spec.rate.into()));
            figures.push(("TIMESTAMP_SAMPLES_SINCE_MIDNIGHT_HI", frames >> 32));
            figures.push(("TIMESTAMP_SAMPLES_SINCE_MIDNIGHT_LO", frames & u64::from(u32::MAX)));
        }
        let mut speed =
            copied(root.and_then(|root| child(root, "SPEED")), |name| figures.iter().all(|new| new.0 != name));
        speed.extend(figures.iter().map(|(name, value)| element(name, value)));

        let track = |(index, name): (usize, &String)| {
            // XML has no way to write a control character.
            let name =
                maud::html! { (name.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), " ")) };
            let indices = ["CHANNEL_INDEX", "INTERLEAVE_INDEX"].map(|kind| element(kind, index + 1)).concat();
            element("TRACK", indices + &element("NAME", name.into_string()))
        };
        let tracks = element("TRACK_COUNT", names.len()) + &names.iter().enumerate().map(track).collect::<String>();
        let tracks = if names.is_empty() { String::new() } else { element("TRACK_LIST", tracks) };
        let all = element("BWFXML", take + &element("SPEED", speed) + &tracks);
        Some(format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n{all}"))
    }
}

fn child<'a, 'text>(parent: Node<'a, 'text>, name: &str) -> Option<Node<'a, 'text>> {
    parent.children().find(|node| node.has_tag_name(name))
}

fn text_of<'a>(parent: Node<'a, '_>, name: &str) -> Option<&'a str> {
    child(parent, name)?.text().map(str::trim)
}

/// The markup of the children whose names are wanted.
fn copied(parent: Option<Node>, is_wanted: impl Fn(&str) -> bool) -> String {
    let children =
        parent.iter().flat_map(Node::children).filter(|node| node.is_element() && is_wanted(node.tag_name().name()));
    children.map(|node| format!("{}\n", &node.document().input_text()[node.range()])).collect()
}

fn element(name: &str, markup: impl std::fmt::Display) -> String {
    format!("<{name}>{markup}</{name}>\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    const SPEC: Spec = Spec { channels: 2, rate: 48_000 };

    fn stamped(frames: u64, rate: u32, offset_seconds: f64) -> Origin {
        let (mut broadcast, mut bext) = (Broadcast::default(), b"sTAKE=3\r\nsTRK1=Boom\r\n".to_vec());
        bext.resize(TIME_REFERENCE.start, 0);
        bext.extend(frames.to_le_bytes());
        broadcast.read_bext(&bext);
        Origin { broadcast, rate, offset_seconds }
    }

    #[test]
    fn the_time_follows_the_rate_and_the_offset_and_wraps_at_midnight() {
        assert_eq!(stamped(44_100 * 3600, 44_100, -2.5).time_reference(48_000), Some(48_000 * 3600 - 120_000));
        assert_eq!(stamped(0, 48_000, -1.0).time_reference(48_000), Some(48_000 * 86_399));
        let bext = stamped(1 << 33, 48_000, 0.0).bext(SPEC, Pcm::F32le).unwrap();
        assert!(bext.starts_with(b"sTAKE=3\r\n\0") && bext[TIME_REFERENCE] == (1u64 << 33).to_le_bytes());
    }

    #[test]
    fn the_take_is_kept_and_names_stay_text() {
        let mut origin = stamped(96_000, 48_000, 1.0);
        origin.broadcast.read_ixml(
            b"<BWFXML><NOTE>Q & A</NOTE><SYNC_POINT_LIST/><SPEED><TIMECODE_RATE>25/1</TIMECODE_RATE></SPEED></BWFXML>\0\xff",
        );
        let names = ["</NAME>&\u{1}".into(), "録音".into()];
        let mut read = Broadcast::default();
        read.read_ixml(origin.ixml(SPEC, Pcm::F32le, &names).unwrap().as_bytes());
        assert_eq!([0, 1].map(|channel| read.track_name(channel).unwrap()), ["</NAME>&", "録音"]);
        assert_eq!(read.time_reference(), Some(144_000));
        let text = read.ixml.unwrap();
        assert!(text.contains("Q &amp; A") && text.contains("25/1") && !text.contains("SYNC_POINT"), "{text}");
    }
}
