//! Tests that take more than one run of one program. They share a binary, which is linked once.

mod drop_in;
mod harness;
mod logs;
