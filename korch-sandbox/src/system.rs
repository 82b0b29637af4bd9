//! A system that cannot confine.

use std::io;
use std::process::Command;

use tokio::process::Child;

use crate::{Reaper, Sandbox};

fn unsupported() -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, "confinement needs Linux, on x86-64 or AArch64")
}

pub fn probe() -> io::Result<()> {
    Err(unsupported())
}

pub fn spawn(_: &Sandbox, _: &Command) -> io::Result<(Child, Reaper)> {
    Err(unsupported())
}
