#![allow(clippy::unwrap_used)]

mod backends;
mod fixture;
mod ignoring;
mod rewinding;
#[cfg(feature = "s3")]
mod s3;
mod store;
