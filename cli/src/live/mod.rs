//! A live run: the pipeline on devices, and everything that takes its sources or shows its state.

mod args;
mod display;
mod drain;
mod memory;
mod recorder;
mod session;
mod summary;
#[cfg_attr(not(target_os = "linux"), path = "no_virtual_mic.rs")]
mod virtual_mic;

pub use args::Args;
pub use memory::Memory;
pub use session::run;
pub use virtual_mic::VirtualMicrophones;
