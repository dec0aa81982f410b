//! What keys do.

use std::fs;
use std::time::Duration;

use ratatui::crossterm::event::{Event, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use regionwatch_engine::protocol::{LogQuery, Request, Response};
use regionwatch_engine::report::{Incident, Silence};
use regionwatch_tui::Options;

use crate::{ENTER, ESC, Harness, cluster};

const CLEAR: &str = "\x15";

fn ui() -> Harness {
    Harness::new(cluster::report(6))
}

fn log_query(ui: &Harness) -> LogQuery {
    match ui.asked.last() {
        Some(Request::Logs(query)) => query.clone(),
        other => panic!("asked {other:?}"),
    }
}

#[test]
fn enter_leads_from_the_overview_to_the_log_and_esc_leads_back() {
    let mut ui = ui();
    ui.press("\njj\n");
    let Some(Request::Context(query)) = ui.asked.last() else { panic!("{:?}", ui.asked) };
    assert!(query.file.ends_with("rs3.example.com.log") && query.text.contains("ABORTING"));
    assert_eq!(query.line, 814);
    assert!(ui.selection().1.contains("814"));
    ui.press(ESC).shows("Cause to effect").press(ESC).shows("Failures");
}

#[test]
fn moving_down_an_incident_shows_every_row_and_selects_every_piece_of_evidence() {
    for size in [(80, 24), (50, 14)] {
        let mut ui = Harness::with(cluster::report(6), size, Options::default());
        ui.press(ENTER);
        let seen: String = (0..60).map(|_| ui.press("j").screen()).collect();
        for wanted in ["What to do", "2. Start", "median peer", "YouAreDead"] {
            assert!(seen.contains(wanted), "{wanted}");
        }
        for line in [":812", ":813", ":814"] {
            assert!(seen.lines().any(|row| row.contains('▶') && row.contains(line)), "{line}");
        }
        ui.press(&"k".repeat(60)).shows("■ rs3 aborted");
        assert!(ui.press(ENTER).selection().1.contains("812"));
    }
}

#[test]
fn evidence_that_has_gone_from_disk_is_still_quoted() {
    let mut ui = ui();
    ui.press(ENTER).app.input(&Event::Key(ratatui::crossterm::event::KeyCode::Enter.into()));
    let request = ui.app.wants_detail().unwrap();
    ui.app.answer(&request, Ok(Response::Refused("It has been deleted.".into())));
    ui.shows("It has been deleted.").shows("We slept 51012ms");
}

#[test]
fn the_selection_stays_put_when_data_arrives() {
    for keys in ["jjjjjjjjjjjjjjjjjjjjj", "2jjjjjjjjjjjjjjjjjjjj"] {
        let mut report = cluster::report(6);
        report.incidents = (10..60).map(|n| cluster::warning(&n.to_string(), n)).collect();
        let mut ui = Harness::new(report);
        let before = ui.press(keys).press("k").selection();
        ui.report.incidents.insert(0, cluster::abort("new", 5));
        ui.report.incidents.swap(3, 40);
        assert_eq!(ui.exchange().selection(), before);

        let merged = vec![ui.report.incidents.remove(20).id];
        ui.report.incidents.push(Incident { merged, ..cluster::abort("joined", 99) });
        assert!(ui.exchange().selection().1.contains("rs99 aborted"));
    }

    let mut ui = ui();
    ui.press("3sj");
    assert!(ui.selection().1.contains("rs4"));
    ui.report.servers[3].regions = 1;
    ui.report.servers[3].name = "rs4.example.com,16020,1800000000000".into();
    assert!(ui.exchange().selection().1.contains("rs4"));
}

#[test]
fn the_incident_named_in_the_dialog_is_the_one_acknowledged() {
    let mut ui = ui();
    ui.press("a").shows("Acknowledge as sam");
    ui.report.incidents.insert(0, cluster::abort("newer", 5));
    ui.exchange().press(ENTER);
    assert_eq!(
        ui.asked,
        [Request::Acknowledge { incident: "a1".into(), by: "sam".into(), comment: String::new() }]
    );

    let request = ui.asked[0].clone();
    ui.app.answer(&request, Err("the read token cannot acknowledge".into()));
    ui.shows("✗ the read token cannot acknowledge");
}

#[test]
fn a_silence_has_a_scope_a_length_and_a_reason_and_can_be_lifted() {
    let mut ui = ui();
    ui.press("sj\n").press(CLEAR).press("soon\n").shows("Begin with a length of time");
    ui.press(CLEAR).press("4 hours new heap size\n");
    let [Request::Silence(silence)] = &ui.asked[..] else { panic!("{:?}", ui.asked) };
    assert_eq!(silence.family.as_deref(), Some("jvm-pause"));
    assert_eq!(silence.server.as_deref(), Some("rs3.example.com"));
    assert_eq!((&silence.incident, silence.comment.as_str()), (&None, "new heap size"));
    assert_eq!(silence.until.since(cluster::NOW).as_secs() / 600, 24);

    let until = cluster::NOW + Duration::from_secs(3600);
    let in_force = Silence { id: "s1".into(), until, ..silence.clone() };
    ui.report.agent.as_mut().unwrap().silences.push(in_force);
    ui.report.incidents[0].silenced_by = Some("s1".into());
    ui.exchange().shows("silenced").press("s").shows("Lift the silence").press(ENTER);
    assert_eq!(ui.asked.last(), Some(&Request::Unsilence { id: "s1".into() }));
}

#[test]
fn servers_sort_and_lists_are_searched() {
    let mut ui = ui();
    assert!(ui.press("3").selection().1.contains("rs3"), "the dead come first");
    assert!(ui.press("s").selection().1.contains("rs1"));
    assert!(ui.press("ssr").selection().1.contains("rs2"), "unknown rates come last");
    ui.press("/RS5").lacks("rs6").press(ESC).shows("rs6");
    ui.press("1/write rs1\n").shows("rs1 is blocking").lacks("rs2 is blocking");
    ui.press(ESC).shows("rs2 is blocking").press("o").lacks("rs2 is blocking");
}

#[test]
fn excluding_a_server_changes_the_plan_and_the_saved_script() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("plan.rb");
    let mut ui = ui();
    ui.press("4").shows("rs1 → rs2").press("jx").shows("excluded").shows("rs1 → rs4");
    ui.press("w").press(CLEAR).press(path.to_str().unwrap()).press(ENTER).shows("Saved /");
    let script = fs::read_to_string(&path).unwrap();
    assert!(script.contains("rs4.example.com") && !script.contains("rs2"));

    ui.press("X").shows("rs1 → rs2");
    ui.press("w").press(CLEAR).press(path.to_str().unwrap()).press(ENTER).shows("already");
    assert_eq!(fs::read_to_string(&path).unwrap(), script);
}

#[test]
fn a_plan_for_other_exclusions_cannot_be_saved() {
    let mut ui = ui();
    ui.press("4j");
    let earlier = ui.app.wants_detail().unwrap();
    ui.app.input(&Event::Key(ratatui::crossterm::event::KeyCode::Char('x').into()));
    ui.app.answer(&earlier, Ok(cluster::answer(&ui.report, &[], &earlier)));
    ui.press("w").shows("has not arrived yet");
}

#[test]
fn logs_follow_until_they_are_frozen() {
    let mut ui = ui();
    ui.press("5").shows("following").log = cluster::records(90);
    ui.exchange().shows("number 89").press("k").shows("FROZEN").log = cluster::records(99);
    ui.exchange().lacks("number 98").press(" ").shows("number 98");
}

#[test]
fn scrolling_to_the_oldest_record_fetches_older_ones_and_keeps_the_place() {
    let mut ui = ui();
    ui.log = cluster::records(2000);
    assert!(ui.press("5g").selection().1.contains("number 1700"));
    assert!(ui.press("k").selection().1.contains("number 1699"));
}

#[test]
fn findings_are_jumped_to_and_stack_traces_unfold() {
    let mut ui = ui();
    ui.press("5").shows("+2").lacks("YouAreDead");
    assert!(ui.press("N").selection().1.contains("ABORTING"));
    ui.press(ENTER).shows("YouAreDead").press(ENTER).lacks("YouAreDead");
    assert!(ui.press("NN").selection().1.contains("We slept"));
    assert!(ui.press("n").selection().1.contains("has expired"));

    let frames: String = (0..100).map(|frame| format!("\n    at frame{frame}.")).collect();
    ui.log[40].text += &frames;
    ui.log.push(ui.log[0].clone());
    ui.press("Gg").press(&"j".repeat(40)).press(ENTER).shows("frame0.");
    let seen: String = (0..110).map(|_| ui.press("j").screen()).collect();
    assert!((0..100).all(|frame| seen.contains(&format!("frame{frame}."))));
    assert!(ui.selection().1.contains("Finished flush"), "it moves on at the end of the trace");
}

#[test]
fn a_servers_logs_are_one_key_away_and_one_key_back() {
    let mut ui = ui();
    assert_eq!(log_query(ui.press("3L")).host.as_deref(), Some("rs3.example.com"));
    ui.press(ESC).shows("Pauses");
}

#[test]
fn matches_are_marked_without_colour() {
    let mut ui = ui();
    let buffer = ui.press("5/sle[p]t\n").buffer();
    let underlined = ratatui::style::Modifier::UNDERLINED;
    let marked = buffer.content.iter().filter(|cell| cell.modifier.contains(underlined));
    assert_eq!(marked.map(|cell| cell.symbol()).collect::<String>(), "slept");
    ui.press("/(\n").shows("unclosed group");
}

#[test]
fn a_named_filter_is_there_in_the_next_session() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("regionwatch/filters.toml");
    let options = Options { filters_file: Some(file.clone()), ..Options::default() };
    let mut ui = Harness::with(cluster::report(6), (80, 24), options.clone());
    ui.press("5Hrs3\nDjj\nLjj\nFjjj\n/slept\nwpauses\n").shows("Saved as pauses");
    let query = LogQuery { seen: None, ..log_query(&ui) };
    assert_eq!(query.host.as_deref(), Some("rs3.example.com"));
    assert_eq!(query.level.as_deref(), Some("WARN"));
    assert_eq!(query.regex.as_deref(), Some("(?i)slept"));
    assert!(query.daemon.is_some() && query.family.is_some());

    let mut next_day = Harness::with(cluster::report(6), (80, 24), options);
    assert_eq!(log_query(next_day.press("5f").shows("pauses").press(ENTER)), query);
    next_day.press("fj\n\n").shows("Deleted pauses").press("f").shows("No filter is saved");

    fs::write(&file, "[a]\nhots = 'x'\n").unwrap();
    next_day.press("wb\n").shows("Fix line 2");
    assert_eq!(fs::read_to_string(&file).unwrap(), "[a]\nhots = 'x'\n");
}

#[test]
fn the_mouse_scrolls_and_selects() {
    let mouse = |kind, column, row| {
        Event::Mouse(MouseEvent { kind, column, row, modifiers: KeyModifiers::NONE })
    };
    let click = MouseEventKind::Down(MouseButton::Left);
    let mut ui = ui();
    let first = ui.send(mouse(click, 28, 0)).shows("Regions").selection().0;
    assert_eq!(ui.send(mouse(MouseEventKind::ScrollDown, 9, 9)).selection().0, first + 1);
    assert_eq!(ui.send(mouse(click, 9, 8)).selection().0, 8);
}

#[test]
fn q_quits_except_while_typing() {
    let mut ui = ui();
    assert!(!ui.press("2/q").app.has_quit());
    assert!(ui.press("\nq").app.has_quit());
}
