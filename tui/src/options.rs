//! How the dashboard looks, and for whom.

use std::path::PathBuf;
use std::sync::Arc;

/// Takes an incident's id, and says what became of it.
pub type Saver = Arc<dyn Fn(&str) -> Result<String, String> + Send + Sync>;

#[derive(Clone, Default)]
pub struct Options {
    pub ascii: bool,
    pub no_color: bool,
    /// Who acknowledges and silences.
    pub user: String,
    /// Where named log filters are kept.
    pub filters_file: Option<PathBuf>,
    pub save_post_mortem: Option<Saver>,
}

impl Options {
    /// What the locale, `NO_COLOR` and the user's folders ask for.
    pub fn from_environment() -> Options {
        let first = |names: &[&str]| {
            names.iter().find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
        };
        let not_utf8 = |locale: String| !locale.to_lowercase().replace('-', "").contains("utf8");
        let config = first(&["XDG_CONFIG_HOME"])
            .map(PathBuf::from)
            .or_else(|| Some(std::env::home_dir()?.join(".config")));
        Options {
            ascii: first(&["LC_ALL", "LC_CTYPE", "LANG"]).is_some_and(not_utf8),
            no_color: first(&["NO_COLOR"]).is_some(),
            user: first(&["SUDO_USER", "USER", "LOGNAME"]).unwrap_or_else(|| "dashboard".into()),
            filters_file: config.map(|folder| folder.join("regionwatch/filters.toml")),
            save_post_mortem: None,
        }
    }
}
