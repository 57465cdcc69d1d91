//! The `unbraid` command.

mod audio;
mod bench;
mod bleed;
mod commands;
mod console;
mod device_options;
mod directions;
mod exit;
mod file_options;
mod folders;
mod heap;
mod live;
mod loopback;
mod names;
mod options;
mod parts;
mod report;
mod saved;
mod span;
mod spectrum;
mod table;
mod turns;
mod written;

use std::process::ExitCode;

use clap::Parser;

use crate::{commands::Command, console::Console};

const EXAMPLES: &str = "\
Examples:
  unbraid demo                                   hear what it does; needs no device
  unbraid separate take.wav -o voices/           a finished recording, to a file per voice
  unbraid separate ann.wav bob.wav -o clean/     remove the bleed between two microphones
  unbraid live --virtual-mic                     offer each voice to a call as a microphone

Each command has its own --help. The exit code is 2 for a wrong call and 1 for a failure.";

/// Separates several microphones into one clean track per source, live or from a recording
#[derive(Parser)]
#[command(name = "unbraid", version, propagate_version = true, max_term_width = 110, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    console: Console,
}

fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return exit::after_parsing(&error),
    };
    exit::ignore_file_size_signal();
    exit::after_running(cli.command.run(&cli.console))
}
