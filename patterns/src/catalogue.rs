//! The rules: those built in, and a user's on top of them.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use include_dir::{Dir, include_dir};
use serde::Deserialize;

use crate::common_fields::{CommonField, CommonFields};
use crate::search::{KnownLiterals, Pattern, Prefilter};
use crate::{Component, Daemon, Fact, Link, Note, Role, Signature};

static BUILT_IN_FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/signatures");

#[derive(Debug, thiserror::Error)]
#[error("{file}: {problem}")]
pub struct CatalogueError {
    pub file: String,
    pub problem: String,
}

impl CatalogueError {
    fn new(file: &str, problem: impl ToString) -> CatalogueError {
        CatalogueError { file: file.to_owned(), problem: problem.to_string() }
    }
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct File {
    signature: Vec<Signature>,
    fact: Vec<Fact>,
    field: Vec<CommonField>,
    link: Vec<Link>,
    note: Vec<Note>,
    role: Vec<Role>,
    component: Vec<Component>,
    uninformative: Vec<String>,
    side_channels: Vec<String>,
}

#[derive(Debug)]
pub(crate) enum Entry {
    Signature(Box<Signature>),
    Fact(Box<Fact>),
}

/// A signature or a fact, ready to match.
#[derive(Debug)]
pub(crate) struct Rule {
    pub id: String,
    pub entry: Entry,
    pub patterns: Vec<Pattern>,
    pub unless: Vec<Pattern>,
    pub file: Arc<str>,
    pub built_in: bool,
    /// A record counts once among the rules with this number: a family, or a kind of fact.
    pub exclusion_group: usize,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Numbered {
    pub rule: usize,
    /// Its place in the rule.
    pub index: usize,
    /// A match starts where its literal does.
    pub leads: bool,
}

#[derive(Debug)]
pub struct Catalogue {
    pub(crate) rules: Vec<Rule>,
    /// By the number that the prefilter reports. Those of more specific rules come first.
    pub(crate) patterns: Vec<Numbered>,
    pub(crate) prefilter: Prefilter,
    pub(crate) common_fields: CommonFields,
    by_id: HashMap<String, usize>,
    links: Vec<Link>,
    notes: Vec<Note>,
    roles: Vec<Role>,
    components: Vec<Component>,
    uninformative: Vec<String>,
    side_channels: Vec<String>,
}

impl Catalogue {
    pub fn builtin() -> Arc<Catalogue> {
        static BUILT_IN: LazyLock<Arc<Catalogue>> = LazyLock::new(|| {
            Catalogue::with_user_files(&[]).unwrap_or_else(|error| panic!("built-in {error}"))
        });
        Arc::clone(&BUILT_IN)
    }

    /// The built-in rules with those in `files`, given as name and TOML text. A rule with the id
    /// of a built-in one replaces it.
    pub fn with_user_files(files: &[(String, String)]) -> Result<Arc<Catalogue>, CatalogueError> {
        let built_in = include_str!(concat!(env!("OUT_DIR"), "/rules.json"));
        let built_in: Vec<(&str, File)> =
            serde_json::from_str(built_in).map_err(|it| CatalogueError::new("rules", it))?;
        let mut draft = Draft::default();
        for (name, file) in built_in {
            draft.add(name, file, true)?;
        }
        for (name, text) in files {
            let file = toml::from_str(text).map_err(|it| CatalogueError::new(name, it))?;
            draft.add(name, file, false)?;
        }
        draft.finish().map(Arc::new)
    }

    pub fn signature(&self, id: &str) -> Option<&Signature> {
        self.rule(id)?.signature()
    }

    pub(crate) fn rule(&self, id: &str) -> Option<&Rule> {
        self.rules.get(self.index_of(id)?)
    }

    pub(crate) fn index_of(&self, id: &str) -> Option<usize> {
        self.by_id.get(id).copied()
    }

    pub fn signatures(&self) -> impl Iterator<Item = &Signature> {
        self.rules.iter().filter_map(Rule::signature)
    }

    pub fn facts(&self) -> impl Iterator<Item = &Fact> {
        self.rules.iter().filter_map(|rule| match &rule.entry {
            Entry::Fact(fact) => Some(&**fact),
            Entry::Signature(_) => None,
        })
    }

    pub fn families(&self) -> BTreeSet<&str> {
        self.signatures().map(|signature| signature.family.as_str()).collect()
    }

    pub fn links(&self) -> &[Link] {
        &self.links
    }

    pub fn notes(&self) -> &[Note] {
        &self.notes
    }

    pub fn roles(&self) -> &[Role] {
        &self.roles
    }

    pub fn role(&self, name: Daemon) -> Option<&Role> {
        self.roles.iter().find(|role| role.name == name)
    }

    /// The role that usually listens on `port`.
    pub fn role_at(&self, port: u16) -> Option<Daemon> {
        self.roles.iter().find(|role| role.ports.contains(&port)).map(|role| role.name)
    }

    /// The more specific first.
    pub fn components(&self) -> &[Component] {
        &self.components
    }

    /// Whether an exception only says that something else failed first.
    pub fn is_uninformative(&self, exception: &str) -> bool {
        self.uninformative.iter().any(|text| exception.contains(text))
    }

    /// Whether `logger` belongs to something that a daemon serves just as well without.
    pub fn is_side_channel(&self, logger: &str) -> bool {
        self.side_channels.iter().any(|name| logger.contains(name))
    }

    /// The TOML of a built-in rule, for a user to copy and change.
    pub fn built_in_source(id: &str) -> Option<String> {
        let id_line = format!("\nid = \"{id}\"\n");
        let texts = BUILT_IN_FILES.files().filter_map(|file| file.contents_utf8());
        let entry = texts.flat_map(|text| text.split("\n[[")).find(|e| e.contains(&id_line))?;
        Some(format!("[[{}", entry.trim_start_matches('[').trim_end()))
    }

    /// The user's file that a rule came from; None for a built-in rule.
    pub fn user_file_of(&self, id: &str) -> Option<&str> {
        self.rule(id).filter(|rule| !rule.built_in).map(|rule| &*rule.file)
    }
}

impl Rule {
    pub fn signature(&self) -> Option<&Signature> {
        match &self.entry {
            Entry::Signature(signature) => Some(signature),
            Entry::Fact(_) => None,
        }
    }

    pub fn daemons(&self) -> &[Daemon] {
        match &self.entry {
            Entry::Signature(signature) => &signature.daemons,
            Entry::Fact(fact) => &fact.daemons,
        }
    }

    pub fn is_anchored(&self) -> bool {
        match &self.entry {
            Entry::Signature(signature) => signature.anchored,
            Entry::Fact(fact) => fact.anchored,
        }
    }

    pub fn verify(&self) -> Result<(), CatalogueError> {
        self.patterns
            .iter()
            .chain(&self.unless)
            .try_for_each(Pattern::verify)
            .map_err(|e| self.error(e))
    }

    fn error(&self, problem: impl std::fmt::Display) -> CatalogueError {
        CatalogueError::new(&self.file, format!("`{}`: {problem}", self.id))
    }
}

#[derive(Default)]
struct Draft {
    rules: Vec<Rule>,
    by_id: HashMap<String, usize>,
    common_fields: Vec<CommonField>,
    links: Vec<Link>,
    notes: Vec<Note>,
    roles: Vec<Role>,
    components: Vec<Component>,
    uninformative: Vec<String>,
    side_channels: Vec<String>,
}

impl Draft {
    fn add(&mut self, name: &str, file: File, built_in: bool) -> Result<(), CatalogueError> {
        let error = |problem: String| CatalogueError::new(name, problem);
        let compile = |sources: &[String]| sources.iter().map(|s| Pattern::new(s)).collect();
        let name: Arc<str> = name.into();
        let signatures = file.signature.into_iter().map(|s| Entry::Signature(Box::new(s)));
        for entry in signatures.chain(file.fact.into_iter().map(|f| Entry::Fact(Box::new(f)))) {
            let (id, patterns, unless) = match &entry {
                Entry::Signature(s) => {
                    (s.id.as_str().into(), compile(&s.patterns), compile(&s.unless))
                }
                Entry::Fact(f) => (f.id.as_str().into(), compile(&f.patterns), compile(&f.unless)),
            };
            let (file, exclusion_group) = (name.clone(), self.exclusion_group_of(&entry));
            self.add_rule(Rule { id, entry, patterns, unless, file, built_in, exclusion_group })?;
        }
        for field in file.field {
            let patterns: Vec<Pattern> = compile(&field.patterns);
            if !built_in {
                patterns.iter().try_for_each(Pattern::verify).map_err(error)?;
            }
            self.common_fields.push(field);
        }
        self.links.extend(file.link);
        self.notes.extend(file.note);
        self.roles.retain(|old| file.role.iter().all(|new| new.name != old.name));
        self.roles.extend(file.role);
        self.components.extend(file.component);
        self.uninformative.extend(file.uninformative);
        self.side_channels.extend(file.side_channels);
        Ok(())
    }

    fn exclusion_group_of(&self, entry: &Entry) -> usize {
        let is_in_group = |rule: &&Rule| match (&rule.entry, entry) {
            (Entry::Signature(a), Entry::Signature(b)) => a.family == b.family,
            (Entry::Fact(a), Entry::Fact(b)) => a.kind == b.kind,
            _ => false,
        };
        let unused = || self.rules.iter().map(|rule| rule.exclusion_group + 1).max().unwrap_or(0);
        self.rules.iter().rfind(is_in_group).map_or_else(unused, |rule| rule.exclusion_group)
    }

    fn add_rule(&mut self, rule: Rule) -> Result<(), CatalogueError> {
        // Built-in regexes are compiled on first use, which keeps the start fast. A test has
        // compiled them all.
        if !rule.built_in {
            rule.verify()?;
        }
        match self.by_id.get(&rule.id).map(|index| &mut self.rules[*index]) {
            Some(old) if old.built_in && !rule.built_in => *old = rule,
            Some(old) => return Err(rule.error(format!("this id is also used in {}", old.file))),
            None => {
                self.by_id.insert(rule.id.clone(), self.rules.len());
                self.rules.push(rule);
            }
        }
        Ok(())
    }

    fn finish(self) -> Result<Catalogue, CatalogueError> {
        let Draft {
            rules,
            mut by_id,
            common_fields,
            links,
            notes,
            roles,
            components,
            uninformative,
            side_channels,
        } = self;
        for (index, signature) in
            rules.iter().enumerate().filter_map(|(at, it)| Some((at, it.signature()?)))
        {
            signature.was.iter().for_each(|old| _ = by_id.entry(old.clone()).or_insert(index));
        }
        let (mut patterns, mut literals) = (Vec::new(), Vec::new());
        let mut known = KnownLiterals::load();
        let mut ranked: Vec<(usize, &Rule)> = rules.iter().enumerate().collect();
        ranked.sort_by_key(|(_, rule)| Reverse(rule.signature().map_or(0, |s| s.priority)));
        for (rule_index, rule) in ranked {
            for (index, pattern) in rule.patterns.iter().enumerate() {
                let needed = known.take(pattern).map_err(|problem| rule.error(problem))?;
                literals.extend(
                    needed.literals.into_iter().map(|literal| (literal, patterns.len() as u32)),
                );
                patterns.push(Numbered { rule: rule_index, index, leads: needed.leads });
            }
        }
        let prefilter = Prefilter::new(literals, rules.iter().flat_map(Rule::sample_texts));
        let common_fields = CommonFields::new(&common_fields, &mut known);
        Ok(Catalogue {
            rules,
            patterns,
            prefilter,
            common_fields,
            by_id,
            links,
            notes,
            roles,
            components,
            uninformative,
            side_channels,
        })
    }
}
