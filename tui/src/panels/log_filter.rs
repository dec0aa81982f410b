//! The dialogs that change, save and recall the log filter.

use std::collections::BTreeSet;
use std::path::Path;

use regex::Regex;
use regionwatch_engine::protocol::{ANY_FAMILY, LogPage};

use crate::action::{Action, Choice, Dialog, Setting};
use crate::dialog::choice;
use crate::filters::{self, Filter};
use crate::model::Model;
use crate::text::{self, Row, span};
use crate::theme::{HEADING, MUTED, WARNING, strong};

/// The filter's parts, each behind the key that changes it.
pub fn bar(filter: &Filter) -> Row {
    let parts = filter.parts().map(|(key, name, value)| {
        let value = value.map_or(String::new(), |value| format!(" {value}"));
        [span(key, HEADING), span(format!(" {name}"), MUTED), span(value + "  ", strong(WARNING))]
    });
    parts.into_iter().flatten().collect()
}

fn using(filter: Filter) -> Action {
    Action::Set(Setting::Filter(filter))
}

/// A list whose first choice lifts this part of the filter.
fn pick<T>(
    title: &str,
    filter: &Filter,
    values: impl IntoIterator<Item = (String, T)>,
    part: fn(&mut Filter) -> &mut Option<T>,
) -> Action {
    let values = values.into_iter().map(|(label, value)| (label, Some(value)));
    let choices = [("all".to_owned(), None)].into_iter().chain(values).map(|(label, value)| {
        let mut filter = filter.clone();
        *part(&mut filter) = value;
        choice(label, using(filter))
    });
    Action::Ask(Dialog::pick(title, choices.collect()))
}

pub fn key(
    key: char,
    filter: &Filter,
    page: &LogPage,
    file: Option<&Path>,
    model: &Model,
) -> Option<Action> {
    Some(match key {
        'H' => {
            let hosts = page.hosts.iter().map(|host| (host.clone(), host.clone()));
            pick("Host", filter, hosts, |filter| &mut filter.host)
        }
        'D' => {
            let daemons = page.daemons.iter().map(|&daemon| (daemon.as_str().to_owned(), daemon));
            pick("Daemon", filter, daemons, |filter| &mut filter.daemon)
        }
        'L' => {
            let levels = ["INFO", "WARN", "ERROR"];
            let levels = levels.map(|level| (format!("{level} and worse"), level.to_owned()));
            pick("Level", filter, levels, |filter| &mut filter.level)
        }
        'F' => {
            let reported = model.report.findings.iter().map(|finding| &finding.family);
            let in_sight = page.records.iter().flat_map(|record| &record.families);
            let families: BTreeSet<&String> = reported.chain(in_sight).collect();
            let families = families.into_iter().map(|family| (family.clone(), family.clone()));
            let any = ("any finding".to_owned(), ANY_FAMILY.to_owned());
            pick("Family", filter, [any].into_iter().chain(families), |filter| &mut filter.family)
        }
        '/' => {
            let others = filter.clone();
            let accept =
                move |typed: &str| Ok(using(Filter { regex: checked(typed)?, ..others.clone() }));
            let search = Dialog::search(filter.regex.as_deref().unwrap_or_default(), accept);
            Action::Ask(search.about("a regex; capitals make it case-sensitive"))
        }
        'w' | 'f' => match file {
            None => Action::problem("Set HOME or XDG_CONFIG_HOME to keep named filters."),
            Some(file) if key == 'w' => save(filter, file),
            Some(file) => recall(file),
        },
        _ => return None,
    })
}

/// The pattern, if there is one and it is a regex.
pub fn checked(typed: &str) -> Result<Option<String>, String> {
    match Regex::new(typed) {
        Ok(_) => Ok(Some(typed.to_owned()).filter(|typed| !typed.is_empty())),
        Err(error) => Err(error.to_string().lines().last().unwrap_or_default().to_owned()),
    }
}

fn save(filter: &Filter, file: &Path) -> Action {
    if filter.is_empty() {
        return Action::problem("Set a filter first, with H, D, L, F or /.");
    }
    let (about, filter, file) = (filter.describe(), filter.clone(), file.to_owned());
    let accept = move |typed: &str| match typed.trim() {
        "" => Err("Give it a name.".to_owned()),
        name => filters::store(&file, name, Some(&filter))
            .map(|()| Action::done(format!("Saved as {name}. f brings it back, on any day."))),
    };
    Action::Ask(Dialog::prompt("Name this filter", "", accept).about(about))
}

fn recall(file: &Path) -> Action {
    let saved = match filters::load(file) {
        Ok(saved) if saved.is_empty() => {
            return Action::problem("No filter is saved yet. Set one, then press w to name it.");
        }
        Ok(saved) => saved,
        Err(why) => return Action::problem(why),
    };
    let forgetting = saved.keys().map(|name| {
        let (file, forgotten) = (file.to_owned(), name.clone());
        let forget = move || match filters::store(&file, &forgotten, None) {
            Ok(()) => Action::done(format!("Deleted {forgotten}.")),
            Err(why) => Action::problem(why),
        };
        choice(name, Action::Later(Box::new(forget)))
    });
    let forgetting = Dialog::pick("Delete a filter", forgetting.collect());
    let width = text::widest(saved.keys()).min(24) + 2;
    let mut choices: Vec<Choice> = saved
        .into_iter()
        .map(|(name, filter)| choice(text::left(&name, width) + &filter.describe(), using(filter)))
        .collect();
    choices.push(choice("Delete one…", Action::Ask(forgetting)));
    Action::Ask(Dialog::pick("Saved filters", choices))
}
