//! Tests that take more than one run of one program. They share a binary, which is linked once.

mod advice;
mod check;
mod commands;
mod compiler;
mod counters;
mod cuda;
mod device;
mod drop_in;
mod harness;
mod install;
mod logs;
mod ompt;
mod record;
mod releases;
mod repairs;
mod timeline;
mod vgpu;
