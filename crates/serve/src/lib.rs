//! An agent behind a URL: the AgentCore contract and A2A.
