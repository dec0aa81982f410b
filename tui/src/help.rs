//! The page behind `?`.

use crate::model::Status;
use crate::text::{Row, hanging, left, row, span};
use crate::theme::{BOLD, HEADING, PLAIN};

const SECTIONS: [(&str, &[(&str, &str)]); 5] = [
    (
        "Everywhere",
        &[
            ("1-6 Tab", "go to a view"),
            ("↑ ↓ j k", "move; also the wheel, PgUp, PgDn, g and G"),
            ("Enter Esc", "open; go back, or clear the search"),
            ("/", "search"),
            ("M", "release the mouse, to copy text"),
            ("q", "quit"),
        ],
    ),
    (
        "Incidents",
        &[
            ("Enter", "open the incident, then the log at its evidence"),
            ("a", "acknowledge: no more reminders"),
            ("s", "silence for a while, or lift a silence"),
            ("w", "save its post-mortem as a web page"),
            ("o H", "list only the open ones; the history of past ones"),
        ],
    ),
    (
        "Servers",
        &[
            ("s S r", "sort by the next or the previous column; reverse"),
            ("Enter", "its tables and hottest regions"),
            ("L", "the logs of its host"),
        ],
    ),
    (
        "Balance",
        &[
            ("x X", "plan again with no regions to this server; include all"),
            ("m", "go between the servers, the moves and the reasons"),
            ("w", "save the plan as a script for the HBase shell"),
        ],
    ),
    (
        "Logs",
        &[
            ("Space", "follow or freeze; moving up freezes, G follows"),
            ("H D L F /", "filter by host, daemon, level, family, regex"),
            ("w f", "save the filter under a name; use a saved one"),
            ("n N", "next and previous finding"),
            ("Enter z", "unfold this record; unfold all"),
            ("o", "show this record in its own file, unfiltered"),
            ("← → h l", "scroll sideways"),
        ],
    ),
];

pub fn rows(width: usize) -> Vec<Row> {
    let mut rows = Vec::new();
    for (title, keys) in SECTIONS {
        rows.push(row([span(title, BOLD)]));
        for (key, does) in keys {
            rows.extend(hanging(span(format!("  {}", left(key, 11)), HEADING), does, PLAIN, width));
        }
        rows.push(Row::default());
    }
    use Status::*;
    let marks = [Healthy, Warning, Critical, Dead, Stopped, Unknown].map(Status::look);
    let marks = marks.map(|(mark, word, style)| [span(mark, style), format!(" {word}  ").into()]);
    rows.push(marks.into_iter().flatten().collect());
    rows.push(row([span("┊ in a bar is the server's fair share of the regions.", PLAIN)]));
    rows
}
