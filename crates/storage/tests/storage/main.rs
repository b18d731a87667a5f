#![allow(clippy::unwrap_used)]

mod backends;
mod fixture;
mod ignoring;
mod rewinding;
mod store;
