//! Lines of styled text, in which nothing from a log can act on the terminal.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;
use std::io::{self, Write as _};

use anstyle::{AnsiColor, Style};
use jiff::tz::TimeZone;
use regionwatch_engine::report::Report;
use regionwatch_patterns::{Severity, Time, host_of, port_of, short_host};

pub const WIDTH: usize = 100;
pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();

pub fn style_of(severity: Severity) -> Style {
    match severity {
        Severity::Critical => AnsiColor::Red.on_default().bold(),
        Severity::Warning => AnsiColor::Yellow.on_default().bold(),
        Severity::Info => DIM,
    }
}

pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub struct Page {
    text: String,
    zone: TimeZone,
    all: bool,
    /// The hosts and ports that share each short name.
    namesakes: BTreeMap<String, (BTreeSet<String>, BTreeSet<u16>)>,
}

impl Page {
    pub fn new(report: &Report, zone: &TimeZone, all: bool) -> Page {
        let mut page =
            Page { text: String::new(), zone: zone.clone(), all, namesakes: BTreeMap::new() };
        for name in report.servers.iter().map(|server| &server.name) {
            let (hosts, ports) = page.namesakes.entry(short_host(name).to_owned()).or_default();
            hosts.insert(host_of(name).to_owned());
            ports.extend(port_of(name));
        }
        page
    }

    pub fn print(self) -> io::Result<()> {
        anstream::stdout().lock().write_all(self.text.as_bytes())
    }

    pub fn blank(&mut self) {
        self.text.push('\n');
    }

    pub fn line(&mut self, parts: &[(Style, &str)]) {
        for (style, text) in parts {
            // File names come here as they are, unlike log text.
            let _ =
                write!(self.text, "{style}{}{style:#}", text.replace(char::is_control, "\u{fffd}"));
        }
        self.blank();
    }

    /// `lead` starts the first line, and as many spaces the others.
    pub fn paragraph(&mut self, style: Style, lead: &str, text: &str) {
        let indent = " ".repeat(lead.chars().count());
        let options = textwrap::Options::new(WIDTH).initial_indent(lead).subsequent_indent(&indent);
        let options =
            options.break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
        for line in textwrap::wrap(text, options) {
            self.line(&[(style, &line)]);
        }
    }

    pub fn shows_all(&self) -> bool {
        self.all
    }

    /// The first `most` items, or all if all were asked for.
    pub fn first<'a, T>(&self, items: &'a [T], most: usize) -> &'a [T] {
        if self.all { items } else { &items[..items.len().min(most)] }
    }

    /// Says how many items `first` left out.
    pub fn rest(&mut self, total: usize, most: usize, indent: usize) {
        if !self.all && total > most {
            self.line(&[(
                DIM,
                &format!("{:indent$}and {} more (--all shows them)", "", total - most),
            )]);
        }
    }

    /// The shortest name that tells a server from the others.
    pub fn server(&self, name: &str) -> String {
        let Some((hosts, ports)) = self.namesakes.get(short_host(name)) else {
            return short_host(name).to_owned();
        };
        match port_of(name).filter(|port| ports.len() > 1 && ports.contains(port)) {
            _ if hosts.len() > 1 => host_of(name).to_owned(),
            Some(port) => format!("{}:{port}", short_host(name)),
            None => short_host(name).to_owned(),
        }
    }

    pub fn date_time(&self, time: Time) -> String {
        time.format(&self.zone, "%Y-%m-%d %H:%M:%S")
    }

    /// Without the date, if that is the same as `reference` has.
    pub fn time_after(&self, time: Time, reference: Option<Time>) -> String {
        let date = |time: Time| time.format(&self.zone, "%F");
        if reference.map(date) == Some(date(time)) {
            time.format(&self.zone, "%T")
        } else {
            self.date_time(time)
        }
    }

    pub fn zone_name(&self) -> &str {
        self.zone.iana_name().map_or("local time", |name| name.strip_prefix("Etc/").unwrap_or(name))
    }
}
