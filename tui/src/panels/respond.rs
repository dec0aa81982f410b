//! Acknowledging and silencing. Each dialog names its incident, and holds on to it.

use std::time::Duration;

use regionwatch_engine::protocol::Request;
use regionwatch_engine::report::{Incident, Silence};
use regionwatch_patterns::Time;

use crate::action::{Action, Choice, Dialog};
use crate::chrome::Hint;
use crate::dialog::choice;
use crate::key::Key;
use crate::model::Model;
use crate::names;

pub fn hints(model: &Model) -> Vec<Hint> {
    let live = if model.at_rest() { Vec::new() } else { vec![("a", "ack"), ("s", "silence")] };
    [live, vec![("w", "post-mortem")]].concat()
}

pub fn key(key: Key, incident: &Incident, model: &Model) -> Option<Action> {
    match key {
        Key::Char('a' | 's') if model.at_rest() => {
            Some(Action::problem("A scan sends no alerts, so there are none to stop."))
        }
        Key::Char('a' | 's') if model.is_concern(incident) => {
            Some(Action::done("This is only a concern, and sends no alerts."))
        }
        Key::Char('w') => Some(Action::SavePostMortem(incident.id.clone())),
        Key::Char('a') => Some(acknowledge(incident, model)),
        Key::Char('s') => Some(silence(incident, model)),
        _ => None,
    }
}

fn acknowledge(incident: &Incident, model: &Model) -> Action {
    if let Some(acknowledged) = &incident.acknowledged {
        return Action::done(format!("{} has acknowledged it already.", acknowledged.by));
    }
    if !incident.is_open() {
        return Action::done("It is resolved, and sends no more reminders.");
    }
    let request = Request::Acknowledge {
        incident: incident.id.clone(),
        by: model.user.clone(),
        comment: String::new(),
    };
    let yes = format!("Acknowledge as {}, and stop the reminders", model.user);
    let choices = vec![choice(yes, Action::Send(request)), choice("Cancel", Action::Stay)];
    Action::Ask(Dialog::pick("Acknowledge", choices).about(&incident.title))
}

fn silence(incident: &Incident, model: &Model) -> Action {
    let blank = Silence { by: model.user.clone(), ..Silence::default() };
    let family = Some(incident.root_cause.clone());
    let mut scopes = vec![Silence { incident: Some(incident.id.clone()), ..blank.clone() }];
    // By host, so that the silence outlasts the restart that it is often made for.
    if let Some(host) = incident.servers.first().map(|server| names::host(server).to_owned()) {
        let on_host = Silence { server: Some(host), ..blank.clone() };
        scopes.extend([Silence { family: family.clone(), ..on_host.clone() }, on_host]);
    }
    scopes.push(Silence { family, ..blank });

    let in_force = model.report.agent.iter().flat_map(|agent| &agent.silences);
    let in_force = in_force.filter(|silence| Some(&silence.id) == incident.silenced_by.as_ref());
    let mut choices: Vec<Choice> = in_force.map(|silence| lifting(silence, model)).collect();
    for silence in scopes {
        let what = match silence.incident {
            Some(_) => "this incident".to_owned(),
            None => scope(&silence, model),
        };
        let how_long = how_long(silence, &what, model.now());
        choices.push(choice(format!("Silence {what}"), Action::Ask(how_long)));
    }
    Action::Ask(Dialog::pick("Silence", choices).about(&incident.title))
}

fn how_long(silence: Silence, what: &str, now: Time) -> Dialog {
    let opened = std::time::Instant::now();
    let accept = move |typed: &str| {
        let (length, comment) =
            length_and_comment(typed).ok_or("Begin with a length of time: 30m, 2h or 1d.")?;
        let until = now + Duration::from_secs(opened.elapsed().as_secs()) + length;
        Ok(Action::Send(Request::Silence(Silence { until, comment, ..silence.clone() })))
    };
    Dialog::prompt(&format!("Silence {what}"), "2h", accept)
        .about("For how long? A reason may follow, as in: 4h replacing a disk")
}

fn length_and_comment(typed: &str) -> Option<(Duration, String)> {
    let words: Vec<&str> = typed.split_whitespace().collect();
    (1..=words.len()).rev().find_map(|taken| {
        let length = humantime::parse_duration(&words[..taken].join(" ")).ok()?;
        (!length.is_zero()).then(|| (length, words[taken..].join(" ")))
    })
}

fn scope(silence: &Silence, model: &Model) -> String {
    let what = match (&silence.incident, &silence.family) {
        (Some(id), _) => format!("incident {id}"),
        (None, Some(family)) => family.clone(),
        (None, None) => "everything".to_owned(),
    };
    match &silence.server {
        Some(server) => format!("{what} on {}", model.names.label(server)),
        None if silence.incident.is_some() => what,
        None => format!("{what} on every host"),
    }
}

pub fn describe(silence: &Silence, model: &Model) -> String {
    let left = crate::text::age(silence.until.since(model.now()));
    let why = if silence.comment.is_empty() { "".into() } else { format!(": {}", silence.comment) };
    format!("{}, for {left} more, by {}{why}", scope(silence, model), silence.by)
}

fn lifting(silence: &Silence, model: &Model) -> Choice {
    let request = Request::Unsilence { id: silence.id.clone() };
    choice(format!("Lift the silence of {}", describe(silence, model)), Action::Send(request))
}

pub fn lift(silences: &[Silence], model: &Model) -> Action {
    let choices = silences.iter().map(|silence| lifting(silence, model)).collect();
    Action::Ask(Dialog::pick("Silences", choices))
}
