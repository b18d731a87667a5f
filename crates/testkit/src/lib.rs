//! A scripted model and loopback servers for tests.
