//! Which device a part of a name means.

/// The places of the (id, name) pairs that `text` fits. A whole name wins over a part of one, and of the many ways to
/// one card only the best is left.
pub(super) fn matches(devices: &[(&str, &str)], text: &str) -> Vec<usize> {
    let text = text.to_lowercase();
    let those = |fits: &dyn Fn(&str) -> bool| -> Vec<usize> {
        let names = |(id, name): (&str, &str)| [id.split_once(':').map_or(id, |id| id.1), name].map(str::to_lowercase);
        (0..devices.len()).filter(|&index| names(devices[index]).iter().any(|name| fits(name))).collect()
    };
    let whole = those(&|name| name == text);
    let mut found = if whole.is_empty() { those(&|name| name.contains(&text)) } else { whole };
    let best = found.iter().map(|&index| Way::of(devices[index].0)).min();
    found.retain(|&index| Some(Way::of(devices[index].0)) == best);
    found
}

/// The ways to a card, the best first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Way {
    /// A device that the user defined, or one of a system that lists each card once.
    Own,
    /// The server holds the card, and shares it.
    Server,
    Card,
    /// The same again, under a number that changes with the order of plugging in.
    NumberedCard,
    /// `plughw`, `sysdefault`, `front`, `dsnoop` and the like.
    Converted,
    /// What the card plays.
    Monitor,
}

impl Way {
    fn of(id: &str) -> Self {
        match id.split_once(":CARD=") {
            _ if id.starts_with("pulse:") && id.ends_with(".monitor") => Self::Monitor,
            _ if id.starts_with("pulse:") => Self::Server,
            Some(("alsa:hw", card)) if card.split(',').next().is_some_and(|card| card.parse::<u32>().is_ok()) => {
                Self::NumberedCard
            }
            Some(("alsa:hw", _)) => Self::Card,
            Some(_) => Self::Converted,
            None => Self::Own,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_whole_name_wins_over_a_part_and_case_does_not_matter() {
        let devices = [("alsa:mic", "Desk"), ("alsa:mic2", "Scarlett 2i2"), ("alsa:hw:1", "Scarlett 4i4")];
        assert_eq!(matches(&devices, "MIC"), [0]);
        assert_eq!(matches(&devices, "4I4"), [2]);
        assert_eq!(matches(&devices, "scarlett"), [1, 2]);
        assert!(matches(&devices, "zoom").is_empty());
    }

    #[test]
    fn one_card_is_one_match_and_two_cards_are_two() {
        let mut devices = vec![
            ("alsa:plughw:CARD=USB,DEV=0", "Scarlett 2i2"),
            ("alsa:sysdefault:CARD=USB", "Scarlett 2i2"),
            ("alsa:hw:CARD=1,DEV=0", "Scarlett 2i2"),
            ("alsa:hw:CARD=USB,DEV=0", "Scarlett 2i2"),
            ("pulse:usb-out.monitor", "Monitor of Scarlett 2i2"),
        ];
        assert_eq!([matches(&devices, "scarlett"), matches(&devices, "plughw")], [[3], [0]]);
        devices.push(("alsa:hw:CARD=USB_1,DEV=0", "Scarlett 4i4"));
        assert_eq!(matches(&devices, "scarlett"), [3, 5]);
        devices.push(("pulse:usb-in", "Scarlett 2i2 Analogue Stereo"));
        assert_eq!([matches(&devices, "2i2"), matches(&devices, "monitor of scar")], [[6], [4]]);
    }
}
