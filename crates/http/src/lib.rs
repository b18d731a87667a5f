//! The HTTP client, TLS, stream framing, AWS signing and the address guard.
