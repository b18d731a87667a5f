//! Export and import, through files in a temporary home and workspace.

mod archives;
mod edits;
mod exports;
mod round_trip;
mod sources;
mod support;
mod trust;
