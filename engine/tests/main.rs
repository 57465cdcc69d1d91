//! Tests of the engine through its public interface.

mod batch;
mod gains;
mod hand_over;
mod loopback;
mod pipeline;
mod rooms;
mod signals;
mod support;
