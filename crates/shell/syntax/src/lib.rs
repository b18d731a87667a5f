//! A bash parser over bytes.
