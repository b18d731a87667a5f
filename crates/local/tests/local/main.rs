//! Tiny generated models and a loopback hub.

mod chat;
mod files;
mod hub;
mod reference;
mod support;
