//! Messages, the agent loop, hooks, and the traits that models, tools and sandboxes implement.
