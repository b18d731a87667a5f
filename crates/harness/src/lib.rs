//! From a profile to a working agent: configuration, sessions, permissions, context, memory and skills.
