//! Agents and graphs that run durably on Temporal.
