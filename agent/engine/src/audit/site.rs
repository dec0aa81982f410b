//! Hadoop's XML configuration files, read by Hadoop's rules: a later value wins unless the earlier
//! is final, `xi:include` pulls a file in, and `${name}` stands for another value. ZooKeeper's
//! `zoo.cfg` is read beside them.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use roxmltree::{Document, Error, Node, ParsingOptions};

use super::Line;
use super::knowledge::say;

const MAX_BYTES: usize = 4 << 20;
/// Ends a loop of includes, too.
const MAX_INCLUDES: usize = 64;
const MAX_NESTING: usize = 64;
/// Hadoop's own limit.
const MAX_SUBSTITUTIONS: usize = 20;

/// Fetches the text of a file. The engine does no I/O of its own.
pub type ReadFile<'a> = &'a dyn Fn(&Path) -> io::Result<String>;

/// The settings of several files together.
#[derive(Debug, Default)]
pub struct Site {
    properties: HashMap<String, Property>,
    /// The files that were read.
    pub(super) files: Vec<PathBuf>,
    /// What reading them showed.
    pub(super) lines: Vec<Line>,
}

#[derive(Clone, Debug)]
pub(super) struct Property {
    pub key: String,
    pub value: String,
    /// `file:line`
    pub place: String,
    is_final: bool,
}

impl Site {
    /// Reads a file on top of those before it. A file with a fault adds no settings; the error
    /// names its line, and is part of the audit too.
    pub fn add(&mut self, path: &Path, read: ReadFile) -> Result<(), String> {
        let mut loader = Loader { read, properties: Vec::new(), lines: Vec::new(), includes: 0 };
        let text = read(path).map_err(|error| format!("cannot read {}: {error}", path.display()));
        if let Err(error) = text.and_then(|text| loader.file(path, &text)) {
            let line = say("site-file", "unreadable", &[("error", &error)]);
            self.lines.push(line.clone());
            return Err(line.message);
        }
        let count = match loader.properties.len() {
            1 => "1 setting".to_owned(),
            count => format!("{count} settings"),
        };
        self.lines.push(say("site-file", "read", &[("file", &path.display()), ("count", &count)]));
        self.lines.extend(loader.lines);
        self.files.push(path.to_owned());
        loader.properties.into_iter().for_each(|property| self.set(property));
        Ok(())
    }

    fn set(&mut self, new: Property) {
        let old = self.properties.get(&new.key);
        let is_final = old.is_some_and(|old| old.is_final);
        if let Some(old) = old.filter(|old| old.value != new.value) {
            // Only a number or a switch is certain to be no secret.
            let shown = |value: &str| match value.to_lowercase().as_str() {
                _ if new.key.to_lowercase().contains("pass") => None,
                "true" | "false" => Some(value.to_owned()),
                _ => value.parse::<f64>().ok().map(|_| value.to_owned()),
            };
            let value = shown(&new.value).unwrap_or("set".into());
            let other = shown(&old.value).unwrap_or("another value".into());
            let values: [(_, &dyn std::fmt::Display); 4] =
                [("key", &new.key), ("value", &value), ("other", &other), ("place", &old.place)];
            let outcome = if is_final { "final" } else { "replaced" };
            self.lines.push(say("site-file", outcome, &values).at(&new.place));
        }
        if !is_final {
            self.properties.insert(new.key.clone(), new);
        }
    }

    /// The first of `keys` that is set, with the variables that these files define filled in.
    pub(super) fn get(&self, keys: &[String]) -> Option<Property> {
        let mut property = keys.iter().find_map(|key| self.properties.get(key))?.clone();
        for _ in 0..MAX_SUBSTITUTIONS {
            let Some(next) = self.substitute_once(&property.value) else { break };
            property.value = next;
        }
        Some(property)
    }

    fn substitute_once(&self, text: &str) -> Option<String> {
        // From the right, so that the inner one of two nested variables comes first.
        text.rmatch_indices("${").take(MAX_SUBSTITUTIONS).find_map(|(start, _)| {
            let (name, rest) = text[start + 2..].split_once('}')?;
            // The daemon's environment is not ours, so `${env.NAME:-fallback}` stays unknown.
            let value = &self.properties.get(name)?.value;
            (text.len() <= MAX_BYTES).then(|| format!("{}{value}{rest}", &text[..start]))
        })
    }

    /// Those whose keys start with `prefix`, in the order of their keys.
    pub(super) fn all_under(&self, prefix: &str) -> Vec<Property> {
        let mut keys: Vec<_> = self.properties.keys().filter(|it| it.starts_with(prefix)).collect();
        keys.sort();
        keys.into_iter().filter_map(|key| self.get(std::slice::from_ref(key))).collect()
    }

    pub(super) fn has_key_under(&self, prefix: &str) -> bool {
        self.properties.keys().any(|key| key.starts_with(prefix))
    }
}

struct Loader<'a> {
    read: ReadFile<'a>,
    properties: Vec<Property>,
    lines: Vec<Line>,
    includes: usize,
}

/// A file being read.
struct Source<'a> {
    path: &'a Path,
    line_starts: Vec<usize>,
}

impl Source<'_> {
    fn place(&self, offset: usize) -> String {
        let line = self.line_starts.partition_point(|start| *start <= offset) + 1;
        format!("{}:{line}", self.path.display())
    }
}

impl Loader<'_> {
    fn file(&mut self, path: &Path, text: &str) -> Result<(), String> {
        if text.len() > MAX_BYTES {
            return Err(format!("{} is larger than the limit of 4 MiB", path.display()));
        }
        let text = &text.replace("\r\n", "\n").replace('\r', "\n");
        if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("cfg")) {
            self.zoo_cfg(path, text);
            return Ok(());
        }
        let line_starts = text.match_indices('\n').map(|(at, _)| at + 1).collect();
        let source = Source { path, line_starts };
        let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
        let document = Document::parse_with_options(text, options).map_err(|error| {
            let (line, hint) = match error {
                Error::UnexpectedDeclaration(at) => {
                    (at.row as usize, "; nothing may come before <?xml, not even a blank line")
                }
                Error::NoRootNode | Error::UnclosedRootNode | Error::UnexpectedEndOfStream => {
                    (text.lines().count().max(1), "")
                }
                _ => (error.pos().row as usize, ""),
            };
            format!("{}:{line}: line {line} is not well-formed XML: {error}{hint}", path.display())
        })?;
        let root = document.root_element();
        // An included file may be a single property.
        if !root.has_tag_name("configuration") && self.includes == 0 {
            let (place, name) = (source.place(root.range().start), root.tag_name().name());
            return Err(format!("{place}: the outermost element is <{name}>, not <configuration>"));
        }
        self.element(&source, root, 0)
    }

    fn zoo_cfg(&mut self, path: &Path, text: &str) {
        for (line, number) in text.lines().map(str::trim).zip(1..) {
            if let Some((key, value)) = line.split_once('=').filter(|_| !line.starts_with('#')) {
                let (key, value) = (key.trim().to_owned(), value.trim().to_owned());
                let place = format!("{}:{number}", path.display());
                self.properties.push(Property { key, value, place, is_final: false });
            }
        }
    }

    fn element(&mut self, source: &Source, node: Node, depth: usize) -> Result<(), String> {
        let place = source.place(node.range().start);
        match node.tag_name().name() {
            _ if depth > MAX_NESTING => Err(format!("{place}: elements are nested too deeply")),
            "configuration" | "fallback" => (node.children().filter(Node::is_element))
                .try_for_each(|child| self.element(source, child, depth + 1)),
            "include" => self.include(source, node, depth),
            "property" => {
                self.property(node, place);
                Ok(())
            }
            name => {
                self.lines.push(say("site-file", "stray", &[("name", &name)]).at(&place));
                Ok(())
            }
        }
    }

    fn include(&mut self, source: &Source, node: Node, depth: usize) -> Result<(), String> {
        let place = source.place(node.range().start);
        self.includes += 1;
        if self.includes > MAX_INCLUDES {
            return Err(format!(
                "{place}: over {MAX_INCLUDES} includes; does a file include itself?"
            ));
        }
        let href = node.attribute("href").ok_or(format!("{place}: the include has no href"))?;
        let local = href.strip_prefix("file://").or(href.strip_prefix("file:")).unwrap_or(href);
        if local.contains("://") {
            return Err(format!("{place}: only local files can be included, not {href}"));
        }
        let path = source.path.parent().unwrap_or(Path::new("")).join(local);
        match ((self.read)(&path), node.children().find(|child| child.has_tag_name("fallback"))) {
            (Ok(text), _) => self.file(&path, &text),
            (Err(error), Some(fallback)) if error.kind() == io::ErrorKind::NotFound => {
                self.element(source, fallback, depth + 1)
            }
            (Err(error), _) => Err(format!("{place}: cannot include {}: {error}", path.display())),
        }
    }

    fn property(&mut self, node: Node, place: String) {
        let all = |name| node.children().filter(move |child| child.has_tag_name(name));
        let part = |name| {
            let texts = |part: Node| {
                part.children().filter(Node::is_text).filter_map(|text| text.text()).collect()
            };
            let text: Option<String> = all(name).next_back().map(texts);
            text.or(node.attribute(name).map(str::to_owned)).map(|text| text.trim().to_owned())
        };
        if all("name").nth(1).is_some() {
            self.lines.push(say("site-file", "crowded", &[]).at(&place));
        }
        let missing = match (part("name").filter(|name| !name.is_empty()), part("value")) {
            (None, _) => "name",
            (_, None) => "value",
            // Hadoop takes an empty value as none.
            (_, Some(value)) if value.is_empty() => return,
            (Some(key), Some(value)) => {
                let is_final = part("final").is_some_and(|text| text == "true");
                return self.properties.push(Property { key, value, place, is_final });
            }
        };
        self.lines.push(say("site-file", "incomplete", &[("part", &missing)]).at(&place));
    }
}
