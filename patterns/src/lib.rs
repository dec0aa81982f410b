//! Turns log bytes into records, and records into events.
