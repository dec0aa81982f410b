//! Files' names. `regionwatch_patterns::rotation` knows what rotation makes of them.

use std::path::Path;

pub use regionwatch_patterns::rotation::{earlier_names, live_folder, live_path};

pub fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Whether two files are in one folder, or in the dated folders that rotation makes below it.
pub fn are_beside(a: &Path, b: &Path) -> bool {
    a.parent().map(live_folder) == b.parent().map(live_folder)
}

/// Whether `path` starts like `original` without its extension, as any scheme of rotation does.
pub fn is_named_after(path: &Path, original: &Path) -> bool {
    let stem = original.file_stem().unwrap_or_default().to_string_lossy();
    name_of(path).strip_prefix(&*stem).is_some_and(|rest| rest.starts_with(['.', '-', '_']))
}
