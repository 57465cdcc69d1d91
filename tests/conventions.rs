//! Help, completions, man pages, messages and exit codes.

use crate::support::{Folder, floats, panned};

#[test]
fn a_wrong_call_exits_with_2_and_repeats_no_escape() {
    let run = Folder::new().run("\x1b]0;title\x07\u{9b}2J").fails(2, "unrecognized subcommand");
    assert!(!run.stderr.contains(['\x1b', '\x07', '\u{9b}']));
}

#[test]
fn the_version_is_the_crates() {
    assert_eq!(Folder::new().run("--version").ok().text(), format!("unbraid {}\n", env!("CARGO_PKG_VERSION")));
}

const COMMANDS: [&str; 12] =
    ["demo", "stream", "separate", "live", "devices", "ica", "loopback", "bench", "mix", "score", "completions", "man"];

#[test]
fn every_command_has_help_with_examples_and_a_man_page() {
    let folder = Folder::new();
    folder.run("man -o pages").ok();
    assert!(folder.run("man").ok().text().contains(".TH unbraid 1"));
    for command in COMMANDS {
        let run = folder.run(&format!("{command} --help")).ok();
        let examples = run.text().split_once("Example").unwrap_or_else(|| panic!("{command} has no example")).1;
        assert!(examples.contains(&format!("unbraid {command}")), "{examples}");
        assert!(folder.bytes(&format!("pages/unbraid-{command}.1")).len() > 300);
    }
}

#[test]
fn bash_completes_commands_and_methods() {
    let complete = |words: &str| {
        let script = format!(
            "set +eu; source <(unbraid completions bash); COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _unbraid unbraid ${{COMP_WORDS[-1]}} ${{COMP_WORDS[-2]}}; echo ${{COMPREPLY[@]}}"
        );
        Folder::new().shell(&script).ok().text().to_owned()
    };
    assert_eq!(complete("unbraid sep"), "separate\n");
    assert_eq!(complete("unbraid stream --method fas"), "fastica fastica-ml\n");
    for shell in ["zsh", "fish", "powershell"] {
        assert!(Folder::new().run(&format!("completions {shell}")).ok().text().contains("save-filter"));
    }
}

#[test]
fn quiet_prints_nothing_and_json_prints_the_figures() {
    let folder = Folder::new();
    folder.write_mixture("in.wav", &panned(8000, 4.0));
    for command in ["stream", "separate"] {
        let run = folder.run(&format!("{command} in.wav -o out.wav --force --quiet")).ok();
        assert_eq!((run.text(), &run.stderr[..]), ("", ""));
        let figures = folder.run(&format!("{command} in.wav -o out.wav --force --json")).ok().json();
        assert!(figures["frames"] == 32_000 && figures["model"] == "gains", "{figures}");
        let piped = folder.run(&format!("{command} in.wav -o - --format f32le --json")).ok().says("\"frames\":32000");
        assert_eq!(floats(&piped.stdout), folder.read("out.wav").samples);
    }
}

#[test]
fn a_terminal_shows_the_time_left_and_is_never_sent_audio() {
    let folder = Folder::new();
    folder.write_mixture("in.wav", &panned(8000, 4.0));
    let on_a_terminal = |command: &str| {
        folder.shell(&format!("TERM=xterm script -qc 'stty cols 80; unbraid {command}' /dev/null")).text().to_owned()
    };
    for command in ["stream", "separate"] {
        let screen = on_a_terminal(&format!("{command} in.wav -o {command}.wav"));
        assert!(screen.contains("%, ") && screen.contains(" left"), "{screen}");
    }
    assert!(on_a_terminal("stream in.wav -o -").contains("would write audio to the terminal"));
}

#[test]
fn impossible_options_exit_with_2_and_write_nothing() {
    let folder = Folder::new();
    folder.write_mixture("in.wav", &panned(8000, 1.0));
    for (options, words) in [
        ("--method magic", "possible values"),
        ("--sources 3 --linear", "1 to 2 sources, not 3"),
        ("--sources 3 --method jade", "use auto"),
        ("--sources 0", "--sources"),
        ("--channels 1,3", "the input has 2"),
        ("--channels 2,2", "twice"),
        ("--channels 1", "2 to 16 channels"),
        ("--latency 129", "from 0 to 128 ms"),
        ("--latency -1", "from 0 to 128 ms"),
        ("--latency nan", "from 0 to 128 ms"),
        ("--method jade --step 0.1", "has no step"),
        ("--method kurtosis --step 2", "the step must be"),
        ("--contrast cubic", "has no contrast"),
        ("--raw s16le:16000", "FORMAT:RATE:CHANNELS"),
        ("--freeze", "--filter"),
        ("--report out.wav", "ends with .html"),
        ("--save-filter out.wav", "--export-ir"),
    ] {
        for command in ["stream", "separate"] {
            folder.run(&format!("{command} in.wav -o out.wav {options}")).fails(2, words);
        }
    }
    folder.run("stream in.wav -o out.mp3").fails(2, "end the name with .wav");
    assert_eq!(folder.names(), ["in.wav"]);
}
