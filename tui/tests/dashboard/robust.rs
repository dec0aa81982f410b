//! Whatever the logs hold, the agent does or the user presses.

use std::time::Duration;

use regionwatch_engine::protocol::{Request, Response};
use regionwatch_engine::report::{Agent, Report, ServerState};
use regionwatch_tui::Options;

use crate::screens::VIEWS;
use crate::{Harness, cluster};

const HOSTILE: &str = "\x1b[2J\x1b]0;title\x07\r\u{9b}1m\t区域服务器 \u{202e}é 👩‍👩‍👧 ❤️ 🇫🇷 ";

fn hostile_desk(size: (u16, u16)) -> Harness {
    let mut report = cluster::report(6);
    let spoil = |text: &mut String| *text = format!("{HOSTILE}{text}{}", HOSTILE.repeat(9));
    report.cluster.iter_mut().chain(&mut report.balance.reasons).for_each(spoil);
    report.servers.iter_mut().for_each(|server| server.name.insert_str(0, HOSTILE));
    for incident in &mut report.incidents {
        [&mut incident.title, &mut incident.explanation].into_iter().for_each(spoil);
        incident.advice.iter_mut().for_each(spoil);
        for step in &mut incident.timeline {
            spoil(&mut step.title);
            step.evidence.iter_mut().flat_map(|e| [&mut e.text, &mut e.file]).for_each(spoil);
        }
    }
    let mut ui = Harness::with(report, size, Options::default());
    ui.log.iter_mut().for_each(|record| spoil(&mut record.text));
    ui
}

#[test]
fn escape_sequences_and_wide_characters_stay_inside_their_panels() {
    for (name, keys) in VIEWS {
        let buffer = hostile_desk((80, 24)).press(keys).buffer();
        let is_unsafe = |c: char| c.is_control() || "\u{202e}\u{200d}\u{fe0f}".contains(c);
        assert!(!buffer.content.iter().any(|cell| cell.symbol().contains(is_unsafe)), "{name}");
        for y in 2..22 {
            assert!("│╮╯".contains(buffer[(79, y)].symbol()), "{name}, row {y}");
        }
    }
}

#[test]
fn an_agent_that_goes_away_leaves_a_stale_screen_until_it_is_back() {
    let mut ui = Harness::new(cluster::report(6));
    ui.app.set_clock(cluster::NOW + Duration::from_secs(2));
    ui.app.answer(&Request::Report, Err("connection refused".into()));
    ui.shows("STALE").shows("2 s old").shows("connection refused").lacks("live");
    ui.shows("rs3 aborted").exchange().lacks("STALE");

    ui.app.set_clock(cluster::NOW + Duration::from_secs(32));
    ui.shows("30 s old").shows("not answering");
}

#[test]
fn a_report_that_has_not_changed_stays_fresh_without_being_sent_again() {
    let mut ui = Harness::new(cluster::report(6));
    let (request, later) = (ui.app.wants_report().unwrap(), cluster::NOW + Duration::from_secs(9));
    assert_eq!(request, Request::News { held: cluster::NOW });
    ui.app.set_clock(later);
    let vitals = Agent { last_poll: Some(later), ..Agent::default() };
    ui.app.answer(&request, Ok(Response::Vitals(Box::new(vitals))));
    ui.shows("live 12:10:09").shows("rs3 aborted");
}

#[test]
fn an_agent_that_has_stopped_reading_is_not_shown_as_calm() {
    let mut report = Report { incidents: Vec::new(), ..cluster::report(2) };
    report.balance = Default::default();
    let mut ui = Harness::new(report);
    ui.shows("✓ OK").report.agent.as_mut().unwrap().last_poll = Some(cluster::ago(300));
    ui.exchange().shows("last read its logs 5 min ago").lacks("✓ OK");
}

#[test]
fn no_keys_at_no_size_can_break_it() {
    let keys = "12345\t\n\n\n\x1b\x1bjjjkkgGhl /?asSroLxXmHDFnNzvi\x06\x02";
    for seed in 0..16 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut ui = hostile_desk((80, 24));
        for _ in 0..120 {
            match random.u8(..20) {
                0 => ui.size = (random.u16(..220), random.u16(..70)),
                1 => ui.size = (random.u16(50..54), random.u16(14..17)),
                2 => ui.report = cluster::report(random.choice([0, 1, 3, 40, 300]).unwrap()),
                3 => ui.report.incidents.truncate(random.usize(..3)),
                4 => ui.log.truncate(random.usize(..100)),
                _ => {}
            }
            ui.press(&random.choice(keys.chars().collect::<Vec<_>>()).unwrap().to_string());
        }
        (ui.size, ui.report) = ((80, 24), cluster::report(3));
        ui.press("\x1b\x1b1").shows("rs3 aborted").shows("Failures");
    }
}

#[test]
fn a_server_that_has_restarted_is_listed_once() {
    let mut report = cluster::report(3);
    report.incidents.clear();
    report.servers.retain(|server| server.state == ServerState::Live);
    let mut earlier = report.servers[0].clone();
    let (address, _) = earlier.name.rsplit_once(',').unwrap();
    (earlier.name, earlier.state) = (format!("{address},1"), ServerState::Dead);
    report.servers.push(earlier);
    Harness::new(report).lacks("dead").press("3").lacks("dead");
}
