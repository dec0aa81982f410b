//! The agent's own trouble, as a condition. `patterns/signatures/agent.toml` has the wording.

use regionwatch_engine::Condition;
use regionwatch_patterns::{Fields, clean};

/// A condition of the agent on `node`. The signature's wording can use `{reason}`.
pub fn condition(signature: &str, node: &str, reason: &str) -> Condition {
    let text = clean(reason.as_bytes());
    Condition {
        signature: signature.into(),
        server: Some(node.into()),
        fields: Fields::default().with("reason", &text),
        source: "regionwatch".into(),
        text,
        ..Condition::default()
    }
}
