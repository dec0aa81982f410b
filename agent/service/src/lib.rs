//! All of the agent's input and output.
