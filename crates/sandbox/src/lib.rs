//! Runs commands and file operations on the host, confined by the operating system.
