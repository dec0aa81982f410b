//! The parts that screens share.

pub mod activity;
pub mod agent;
pub mod balance;
pub mod diagnosis;
pub mod findings;
pub mod grid;
pub mod incidents;
pub mod log_filter;
pub mod log_rows;
pub mod respond;
pub mod server;
pub mod stack;
