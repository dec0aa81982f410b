//! `regionwatch signatures`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anstream::println;
use anstyle::Style;
use anyhow::{Context, bail, ensure};
use regionwatch_patterns::{Advice, Catalogue, Signature, Unit, clean, spoken};
use regionwatch_service::config::{Config, signature_files};
use regionwatch_service::text;

const BOLD: Style = Style::new().bold();

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the signatures, by family
    List {
        /// Only this family
        #[arg(long)]
        family: Option<String>,
        /// Print them as JSON
        #[arg(long)]
        json: bool,
    },
    /// Explain one signature
    Show {
        id: String,
        /// Print a built-in signature's source, to copy and change
        #[arg(long)]
        toml: bool,
    },
    /// Run signatures against their own samples; exit status 1 if one fails
    Test {
        /// A TOML file of signatures, or a folder of them [default: all that are in use]
        #[arg(value_name = "FILE")]
        path: Option<PathBuf>,
    },
}

pub fn run(args: Args, config: Config) -> anyhow::Result<ExitCode> {
    match args.action {
        Action::List { family, json } => list(&*config.catalogue()?, family.as_deref(), json)?,
        Action::Show { id, toml: false } => show(&*config.catalogue()?, &id)?,
        Action::Show { id, toml: true } => {
            find(&*config.catalogue()?, &id)?;
            let source = Catalogue::built_in_source(&id);
            println!("{}", source.with_context(|| format!("`{id}` is not built in"))?);
        }
        Action::Test { path } => return test(path.as_deref(), &config),
    }
    Ok(ExitCode::SUCCESS)
}

fn list(catalogue: &Catalogue, family: Option<&str>, json: bool) -> anyhow::Result<()> {
    let wanted = |signature: &&Signature| family.is_none_or(|family| signature.family == family);
    let mut signatures: Vec<&Signature> = catalogue.signatures().filter(wanted).collect();
    if let (Some(family), []) = (family, &signatures[..]) {
        let families = Vec::from_iter(catalogue.families()).join(", ");
        bail!("there is no family `{family}`. The families are: {families}");
    }
    signatures.sort_by_key(|signature| &signature.family);
    if json {
        let entry = |s: &Signature| {
            let (title, file) = (plain(&s.title), catalogue.user_file_of(&s.id));
            serde_json::json!({
                "id": s.id, "family": s.family, "severity": s.severity, "title": title, "file": file
            })
        };
        println!("{:#}", serde_json::Value::from_iter(signatures.into_iter().map(entry)));
        return Ok(());
    }
    let width = signatures.iter().map(|signature| signature.id.len()).max().unwrap_or(0);
    for Signature { id, family, severity, title, .. } in signatures {
        let file = catalogue.user_file_of(id).map(|file| format!("  ({file})")).unwrap_or_default();
        println!("{family:<18}  {id:<width$}  {severity:<8}  {}{file}", plain(title));
    }
    Ok(())
}

fn find<'a>(catalogue: &'a Catalogue, id: &str) -> anyhow::Result<&'a Signature> {
    catalogue.signature(id).with_context(|| {
        let near = catalogue.signatures().filter(|s| s.family == id || s.id.contains(id));
        match &near.map(|signature| signature.id.as_str()).take(20).collect::<Vec<_>>()[..] {
            [] => {
                format!("there is no signature `{id}`; `regionwatch signatures list` has them all")
            }
            near => format!("there is no signature `{id}`. Did you mean: {}", near.join(", ")),
        }
    })
}

fn show(catalogue: &Catalogue, id: &str) -> anyhow::Result<()> {
    let signature = find(catalogue, id)?;
    println!("{BOLD}{id}{BOLD:#}: <host> {}\n", plain(&signature.title));
    println!("Family     {}", signature.family);
    println!("Severity   {}", severity(signature));
    println!("Incident   {}", trigger(signature));
    println!("Source     {}", catalogue.user_file_of(id).unwrap_or("built in"));
    println!("\n{}", textwrap::fill(&plain(&signature.explanation), 100));
    let advice = signature.advice.iter().map(|advice| {
        let text = conditions(advice) + &plain(advice.text());
        textwrap::fill(
            &text,
            textwrap::Options::new(98).initial_indent("- ").subsequent_indent("  "),
        )
    });
    section("What to do", advice);
    section("Logged by", signature.source.iter().cloned());
    section("Patterns", signature.patterns.iter().cloned());
    section("Unless", signature.unless.iter().cloned());
    section("Matches", signature.matches.iter().map(|sample| sample.text().to_owned()));
    section("Does not match", signature.rejects.iter().cloned());
    Ok(())
}

fn section(heading: &str, items: impl ExactSizeIterator<Item = String>) {
    if items.len() > 0 {
        println!("\n{BOLD}{heading}{BOLD:#}");
    }
    items.for_each(|item| println!("{}", textwrap::indent(&clean(item.as_bytes()), "  ")));
}

fn severity(signature: &Signature) -> String {
    let mut text = signature.severity.to_string();
    let Some(measure) = &signature.measure else { return text };
    for (name, limit) in [("warning", measure.warning), ("critical", measure.critical)] {
        text.extend(limit.map(|limit| match measure.unit {
            Some(Unit::Ms | Unit::S) => {
                format!(", {name} from {}", spoken(std::time::Duration::from_millis(limit as u64)))
            }
            None => format!(", {name} from {} = {limit}", measure.capture),
        }));
    }
    text
}

fn trigger(signature: &Signature) -> String {
    let trigger = &signature.incident;
    match (trigger.count, trigger.lasting.map(spoken)) {
        _ if trigger.never => "never opens one, but can be part of one".into(),
        (Some(count), Some(time)) => format!("after a run of {count} records that lasts {time}"),
        (Some(count), None) => format!("after a run of {count} records"),
        (None, Some(time)) => format!("after a run that lasts {time}"),
        (None, None) => "at once, from warning up".into(),
    }
}

fn conditions(advice: &Advice) -> String {
    let Advice::Only { since, before, roles, mentions, .. } = advice else { return String::new() };
    if !mentions.is_empty() {
        return format!("If the record has \"{}\": ", mentions.join("\" or \""));
    }
    let roles = Vec::from_iter(roles.iter().map(|role| role.as_str())).join(", ");
    let roles = if roles.is_empty() { roles } else { format!("For {roles}: ") };
    if since.is_none() && before.is_none() {
        return roles;
    }
    let since = since.iter().map(|version| format!(" from {version}"));
    let before = before.iter().map(|version| format!(" before {version}"));
    format!("{roles}HBase{}: ", since.chain(before).collect::<String>())
}

/// Wording with `<name>` in place of each `{name|fallback}`.
fn plain(template: &str) -> String {
    let mut parts = template.split('{');
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |text, part| match part.split_once('}') {
        Some((inner, rest)) => {
            format!("{text}<{}>{rest}", inner.split('|').next().unwrap_or(inner))
        }
        None => format!("{text}{{{part}"),
    })
}

fn test(path: Option<&Path>, config: &Config) -> anyhow::Result<ExitCode> {
    let catalogue = match path {
        None => config.catalogue()?,
        Some(folder) if folder.is_dir() => Catalogue::with_user_files(&signature_files(folder)?)?,
        Some(file) => {
            let text =
                text::read(file).with_context(|| format!("cannot read {}", file.display()))?;
            let loaded = Catalogue::with_user_files(&[(file.display().to_string(), text)]);
            if file.extension().is_some_and(|ending| ending == "toml") {
                loaded?
            } else {
                loaded.context("this takes a file of signatures; to match a log, use `scan`")?
            }
        }
    };
    let results = catalogue.test_samples(path.is_none());
    ensure!(
        results.rules > 0,
        "there is no signature in {}",
        path.unwrap_or(Path::new("")).display()
    );
    results.failures.iter().for_each(|failure| println!("{}", clean(failure.as_bytes())));
    let (rules, samples, failed) = (results.rules, results.samples, results.failures.len());
    println!("Rules: {rules}. Samples: {samples}. Failures: {failed}.");
    Ok(ExitCode::from(u8::from(failed > 0)))
}
