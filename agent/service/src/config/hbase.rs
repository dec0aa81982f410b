//! `[hbase]`: where to ask about the cluster, and what its servers can hold.

use std::path::PathBuf;

use serde::Deserialize;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Hbase {
    pub masters: Vec<String>,
    pub capacity_file: Option<PathBuf>,
}
