//! Outside Linux there is no sandbox, and asking for one is an error.

use std::io;
use std::net::TcpListener;
use std::os::fd::OwnedFd;

use super::StartedCommand;
use crate::protocol::{Confinement, SlotSpec};
use crate::runner::{Launch, Variables};

pub enum Sandbox {}

impl Sandbox {
    pub fn new(_: Confinement, _: &SlotSpec) -> io::Result<Sandbox> {
        Err(unsupported())
    }

    pub fn adjust_environment(&self, _: &mut Variables, _: bool) {}

    pub fn start(&self, _: Launch, _: [OwnedFd; 3], _: bool) -> io::Result<StartedCommand> {
        match *self {}
    }

    pub fn listen(&self) -> io::Result<TcpListener> {
        match *self {}
    }

    pub fn explain_failure(&self, _: &str, _: bool) -> Option<String> {
        match *self {}
    }

    pub async fn close(&self) {}
}

pub fn probe(_: Confinement) -> io::Result<()> {
    Err(unsupported())
}

pub fn gaps(_: Confinement) -> Option<String> {
    None
}

pub fn serve_inside() -> io::Result<()> {
    Err(unsupported())
}

fn unsupported() -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, "it needs Linux")
}
