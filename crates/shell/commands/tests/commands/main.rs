//! The utilities, run by the shell.

mod archive;
mod binary;
mod files;
mod guards;
mod support;
mod system;
mod text;
