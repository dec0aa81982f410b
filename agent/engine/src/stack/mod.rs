//! What the daemons' own ports say: who is there (`read`), who answers (`liveness`), and who is
//! slow or about to fail (`gauges`). `patterns/signatures/stack.toml` has the wording.

mod format;
mod gauges;
mod liveness;
pub mod read;

pub use gauges::{ANSWER_TIME, GAUGES, Gauge, Reading, Trends};
pub use liveness::{Answer, Liveness, Probe, Standing};
