//! The command table. Each command is a module with `Args` and `run`, and its help is the doc comment of `Args`.

mod bench;
mod demo;
mod devices;
mod ica;
pub mod live;
mod loopback;
mod manual;
mod mix;
mod score;
mod separate;
mod stream;

use anyhow::Result;

use crate::console::Console;

#[derive(clap::Subcommand)]
pub enum Command {
    Demo(demo::Args),
    Stream(stream::Args),
    Separate(separate::Args),
    Live(Box<crate::live::Args>),
    Devices(devices::Args),
    Ica(Box<ica::Args>),
    Mix(mix::Args),
    Score(score::Args),
    Loopback(loopback::Args),
    Bench(bench::Args),
    Completions(manual::CompletionsArgs),
    Man(manual::ManArgs),
}

impl Command {
    pub fn run(self, console: &Console) -> Result<()> {
        match self {
            Self::Demo(args) => demo::run(args, console),
            Self::Stream(args) => stream::run(args, console),
            Self::Separate(args) => separate::run(args, console),
            Self::Live(args) => live::run(*args, console),
            Self::Devices(args) => devices::run(args, console),
            Self::Ica(args) => ica::run(*args, console),
            Self::Mix(args) => mix::run(args, console),
            Self::Score(args) => score::run(args, console),
            Self::Loopback(args) => loopback::run(args, console),
            Self::Bench(args) => bench::run(args, console),
            Self::Completions(args) => manual::completions(args),
            Self::Man(args) => manual::man(args, console),
        }
    }
}
