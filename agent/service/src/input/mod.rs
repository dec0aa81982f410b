//! Reads logs: at rest (`scan`), as they grow (`tail`), and on request (`logview`). All three get
//! at a file's text through `open` and `decompress`, and at an archive's through `unpack`.

mod decompress;
pub mod logview;
mod open;
pub mod scan;
pub mod tail;
mod unpack;

use std::io;

/// An error in a few words, without the number that the system gave it.
fn reason(error: &io::Error) -> String {
    let text = error.to_string();
    match error.raw_os_error() {
        Some(_) => text.split(" (os").next().unwrap_or(&text).to_lowercase(),
        None => text,
    }
}
