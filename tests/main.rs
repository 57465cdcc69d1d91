//! End-to-end tests of the `unbraid` binary.

mod support;

mod bench;
mod cleaning;
mod conventions;
mod demo;
mod directions;
mod docs;
mod files;
mod ica;
mod live;
mod loopback;
mod mix_and_score;
mod reports;
mod saved_filters;
mod stream;
mod turns;
