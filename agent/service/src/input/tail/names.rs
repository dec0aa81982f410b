//! The names that rotation gives a log.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::bytes::Regex;

/// `.3`, `.2024-05-01`, `-20240501`, `.gz` and what people add by hand.
static ENDING: LazyLock<Regex> = LazyLock::new(|| {
    let ending = r"\.\d[\d_T:-]*|[-_]\d{4}-?\d\d[\d_T:-]*|\.(?:gz|bak|old|orig|save|current)";
    Regex::new(&format!("(?s-u)^(.+?)(?:{ending})()$")).expect("a valid pattern")
});
/// A date before the extension, as in `app-2024-05-01-1.log`.
static INFIX: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s-u)^(.+?)[-_.]20\d\d-?\d\d-?\d\d[\d_T.-]*(\.[a-z]+)$").expect("a valid pattern")
});

pub fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The names that this one may have been rotated from, the latest first.
pub fn earlier_names(name: &str) -> Vec<String> {
    let earlier = |name: &str| {
        let bytes = name.as_bytes();
        let (_, parts) = ENDING.captures(bytes).or_else(|| INFIX.captures(bytes))?.extract::<2>();
        String::from_utf8(parts.concat()).ok()
    };
    std::iter::successors(earlier(name), |name| earlier(name)).collect()
}

/// The path that the log had while it was being written.
pub fn live_path(path: &Path) -> PathBuf {
    earlier_names(&name_of(path)).last().map_or(path.to_owned(), |name| path.with_file_name(name))
}

/// Whether `path` starts like `original` without its extension, as any scheme of rotation does.
pub fn is_named_after(path: &Path, original: &Path) -> bool {
    let stem = original.file_stem().unwrap_or_default().to_string_lossy();
    name_of(path).strip_prefix(&*stem).is_some_and(|rest| rest.starts_with(['.', '-', '_']))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rotated_names_lead_back_to_the_live_one() {
        for (name, live) in [
            ("rs.log.12.gz", "rs.log"),
            ("rs.log.2024-05-01", "rs.log"),
            ("rs.log-20240501.gz", "rs.log"),
            ("0.log.20240501-120000.gz", "0.log"),
            ("rs-2024-05-01-3.log.gz", "rs.log"),
            ("rs.gc.0.current", "rs.gc"),
            ("rs.log.bak", "rs.log"),
            ("regionserver-db-7.log", "regionserver-db-7.log"),
            ("master-192.0.2.7.log.1", "master-192.0.2.7.log"),
            ("worker-12", "worker-12"),
        ] {
            assert_eq!(live_path(Path::new(name)), Path::new(live));
        }
    }
}
