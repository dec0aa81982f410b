//! Reads the capacity rules again when their file changes.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use regionwatch_engine::Condition;

use super::Update;
use crate::config::Hbase;

const SOURCE: &str = "capacity";
const LOOK_EVERY: Duration = Duration::from_secs(1);

pub async fn watch(config: &Hbase, send: &impl Fn(Update)) {
    let Some(path) = &config.capacity_file else {
        return send(Update::Conditions { source: SOURCE, conditions: Vec::new() });
    };
    let (mut seen, mut read) = (stamp(path), None);
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        // An editor may be halfway through saving, so the file must first stand still.
        let before = std::mem::replace(&mut seen, stamp(path));
        if before != seen || read.replace(seen) == Some(seen) {
            continue;
        }
        let conditions = match config.read_capacity(path) {
            Ok(capacity) => {
                send(Update::Capacity(capacity));
                Vec::new()
            }
            Err(error) => {
                tracing::warn!("{error:#}; the earlier capacity rules stay");
                vec![Condition {
                    signature: "capacity-rules-rejected".into(),
                    server: Some(crate::hostname()),
                    source: path.display().to_string(),
                    text: format!("{error:#}"),
                    ..Condition::default()
                }]
            }
        };
        send(Update::Conditions { source: SOURCE, conditions });
    }
}

fn stamp(path: &Path) -> Option<(u64, u64, i64, i64)> {
    let file = path.metadata().ok()?;
    Some((file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}
