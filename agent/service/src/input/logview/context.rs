//! The records around a piece of evidence, wherever rotation has put it since.

use std::io::{self, BufRead, BufReader, Read, Take};
use std::path::{Path, PathBuf};

use memchr::memmem::Finder;
use regionwatch_engine::protocol::{ContextQuery, LogPage};
use regionwatch_patterns::{MAX_RECORD, Origin, Reader};

use super::Parser;
use super::files::LogFile;

/// The bytes that one request may pass over.
pub const BUDGET: u64 = 4 << 30;
const LINES_EACH_SIDE: u64 = 500;
/// Lines are cut to this, so that a page stays small whatever they hold.
const LONGEST_LINE: usize = 16 << 10;
/// Evidence keeps at least this much of the start of a line.
const QUOTED: usize = 190;

pub fn read(
    watched: &[PathBuf],
    parser: &Parser,
    query: &ContextQuery,
    budget: u64,
) -> Result<LogPage, String> {
    let name = &query.file;
    if let Some(node) = &query.node {
        return Err(format!("{name} is on {node}, and can be read there."));
    }
    let (path, stream) = (Path::new(name), Origin::from_path(Path::new(name)).stream);
    let mut files = parser.logs(watched);
    let archive = files.iter().find(|file| file.path != path && path.starts_with(&file.path));
    let spool = archive.and_then(|_| tempfile::NamedTempFile::new().ok());
    let member = archive.zip(spool.as_ref()).and_then(|(all, to)| all.member(path, to.path()));
    files.extend(member);
    files.retain(|file| file.origin.stream == stream);
    files.sort_by_key(|file| file.path != path);
    if files.is_empty() {
        return Err(format!("{name} is not a log file that can be opened here."));
    }
    let first_line = query.text.lines().next().unwrap_or_default();
    let quote = first_line[..first_line.floor_char_boundary(QUOTED)].trim();
    let mut search = Search { parser, quote, left: budget };

    // A rotated file keeps its line numbers, so look there in each before searching any.
    let by_number = files.iter().filter(|_| query.line > 0).map(|file| (file, Some(query.line)));
    let mut failure = None;
    for (file, line) in by_number.chain(files.iter().map(|file| (file, None))) {
        match search.page(file, line) {
            Ok(Some(page)) => return Ok(page),
            Ok(None) => {}
            Err(error) => failure = Some(format!("Cannot read {}: {error}.", file.path.display())),
        }
    }
    Err(match failure {
        _ if search.left == 0 => format!("{name} is too large to search for this line."),
        Some(failure) => failure,
        None if files[0].held.is_some() => {
            format!("Only the end of that log is held here. {name} has the rest.")
        }
        None => format!("This line is no longer in {name}, or in a rotation of it."),
    })
}

struct Search<'a> {
    parser: &'a Parser,
    /// How the wanted record begins, once it is normalised and redacted.
    quote: &'a str,
    left: u64,
}

type Lines = BufReader<Take<Box<dyn Read>>>;

impl Search<'_> {
    fn page(&mut self, file: &LogFile, line: Option<u64>) -> io::Result<Option<LogPage>> {
        let reader = self.parser.reader(file);
        let line = match line {
            Some(line) => Some(line),
            None => self.within_budget(file, |search, lines| search.find(lines, &reader))?,
        };
        let Some(line) = line else { return Ok(None) };
        let skipped = line.saturating_sub(LINES_EACH_SIDE + 1);
        let text = self.within_budget(file, |_, lines| window(lines, skipped, line))?;

        let mut records = super::records(&reader, &text);
        records.retain(|record| !record.text.is_empty());
        let focus = records.iter().rposition(|record| skipped + record.line <= line);
        let is_there = |&at: &usize| {
            let record = &records[at];
            let lines = record.text.lines().count() as u64;
            skipped + record.line + lines > line && record.text.contains(self.quote)
        };
        let Some(focus) = focus.filter(is_there) else { return Ok(None) };
        // The window may begin in the middle of a record.
        let partial = usize::from(skipped > 0 && focus > 0);
        let records = records.into_iter().skip(partial).map(|record| {
            let line =
                file.held.as_ref().map_or(0, |held| held.lines_dropped) + skipped + record.line;
            super::shown(record, Some(line))
        });
        let (records, focus) = (records.collect(), Some(focus - partial));
        Ok(Some(LogPage { records, focus, ..LogPage::default() }))
    }

    fn within_budget<T>(
        &mut self,
        file: &LogFile,
        work: impl FnOnce(&Self, &mut Lines) -> io::Result<T>,
    ) -> io::Result<T> {
        let text = file.open()?.bytes;
        let mut lines = BufReader::with_capacity(64 << 10, text.take(self.left));
        let outcome = work(self, &mut lines);
        self.left = lines.get_ref().limit();
        outcome
    }

    /// The number of the first line that the quote is from.
    fn find(&self, lines: &mut Lines, reader: &Reader) -> io::Result<Option<u64>> {
        // Normalising leaves words alone, and the first long one, usually the time, is rare.
        let words = self.quote.split(|c: char| !c.is_ascii_alphanumeric() && !":,.".contains(c));
        let telling = words.clone().find(|word| word.len() >= 8);
        let word = Finder::new(telling.or(words.max_by_key(|word| word.len())).unwrap_or_default());
        let (mut line, mut checks) = (Vec::new(), 0..10_000);
        for number in 1.. {
            line.clear();
            if !read_line(lines, &mut line, MAX_RECORD)? {
                break;
            }
            if word.find(&line).is_some() {
                let records = super::records(reader, &line);
                if records.iter().any(|record| record.text.contains(self.quote)) {
                    return Ok(Some(number));
                } else if checks.next().is_none() {
                    break;
                }
            }
        }
        Ok(None)
    }
}

fn window(lines: &mut Lines, skipped: u64, focus: u64) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    for number in 1..=focus.saturating_add(LINES_EACH_SIDE) {
        let is_there = match number <= skipped {
            true => lines.skip_until(b'\n')? > 0,
            false => read_line(lines, &mut text, LONGEST_LINE)?,
        };
        if !is_there {
            break;
        }
    }
    Ok(text)
}

/// Adds up to `most` bytes of the next line to `text`. False at the end of the file.
fn read_line(lines: &mut Lines, text: &mut Vec<u8>, most: usize) -> io::Result<bool> {
    let read = lines.take(most as u64).read_until(b'\n', text)?;
    if read > 0 && text.last() != Some(&b'\n') {
        lines.skip_until(b'\n')?;
        text.push(b'\n');
    }
    Ok(read > 0)
}
