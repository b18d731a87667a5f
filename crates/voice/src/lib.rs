//! Agents that listen and speak.
