//! What is done to the cluster. Each function takes the trial and its victim, notes what it does
//! and who is to blame, and returns when the run should end.

pub mod accidents;
pub mod chores;
pub mod damage;
pub mod hbase;
pub mod jobs;
pub mod network;
pub mod planned;
pub mod process;
pub mod settings;
pub mod slow;
pub mod storage;
