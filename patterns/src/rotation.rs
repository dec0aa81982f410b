//! The names and folders that rotation gives a log.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::bytes::Regex;

/// `2024-05-01`, `20240501`, `2024-05` or `05-01-2024`.
const DATE: &str = r"20\d\d[-_.]?[01]\d[-_.]?[0-3]\d|20\d\d-[01]\d|[0-3]\d-[0-3]\d-20\d\d";

/// `.3`, `.2024-05-01`, `-20240501`, `.gz` and what people add by hand.
static ENDING: LazyLock<Regex> = LazyLock::new(|| {
    let named = r"\.(?:gz|xz|bz2|zst|bak|old|orig|save|current)";
    regex(&format!(r"^(.+?)(?:\.\d[\d_T:-]*|[-_]\d{{4}}-?\d\d[\d_T:-]*|{named})()$"))
});
/// A date before the extension, as in `app-2024-05-01-1.log`, or a count, as in `app.1.log`.
static INFIX: LazyLock<Regex> = LazyLock::new(|| {
    regex(&format!(
        r"^(?:(.+?)[-_.](?:{DATE})(?:[-_T.][\d_T.-]*|\d{{2,6}})?|(.*\D)\.\d+)(\.[a-z]+)$"
    ))
});
/// One level or more: `2024-05`, `202405`, `2024/05/01`.
static DATED_FOLDER: LazyLock<Regex> =
    LazyLock::new(|| regex(&format!(r"(?:^|/)(?:{DATE}|20\d\d[_/]?[01]\d(?:/[0-3]\d)?)$")));

fn regex(pattern: &str) -> Regex {
    Regex::new(&format!("(?s-u){pattern}")).expect("a valid pattern")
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
    let name = path.file_name().unwrap_or_default();
    let folder = live_folder(path.parent().unwrap_or(path));
    earlier_names(&name.to_string_lossy()).last().map_or(folder.join(name), |it| folder.join(it))
}

/// The folder above, if this is one that rotation makes for a month or a day.
pub fn live_folder(folder: &Path) -> &Path {
    let Some(date) = DATED_FOLDER.find(folder.as_os_str().as_encoded_bytes()) else {
        return folder;
    };
    let levels = date.as_bytes()[1..].split(|byte| *byte == b'/').count();
    folder.ancestors().nth(levels).unwrap_or(folder)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rotated_names_lead_back_to_the_live_one() {
        for (name, live) in [
            ("rs.log.12.gz", "rs.log"),
            ("rs.log.2024-05-01.zst", "rs.log"),
            ("rs.log-20240501.xz", "rs.log"),
            ("0.log.20240501-120000.gz", "0.log"),
            ("rs-2024-05-01-3.log.bz2", "rs.log"),
            ("rs.2024-05.log", "rs.log"),
            ("rs.3.log", "rs.log"),
            ("rs_2024050112.log", "rs.log"),
            ("logs/2024-05/rs-05-01-2024-1.log.gz", "logs/rs.log"),
            ("/logs/2024/05/01/rs.log", "/logs/rs.log"),
            ("202405/rs.log.1", "rs.log"),
            ("rs.gc.0.current", "rs.gc"),
            ("rs.log.bak", "rs.log"),
            ("db-202405/regionserver-db-7.log", "db-202405/regionserver-db-7.log"),
            ("master-192.0.2.7.log.1", "master-192.0.2.7.log"),
            ("master-db-7-2024-05-01.log", "master-db-7.log"),
            ("worker-12", "worker-12"),
        ] {
            assert_eq!(live_path(Path::new(name)), Path::new(live));
        }
    }
}
