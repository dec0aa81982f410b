//! Reads logs: at rest (`scan`), as they grow (`tail`), and on request (`logview`).

pub mod logview;
pub mod scan;
pub mod tail;
