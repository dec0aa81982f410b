//! What keys do.

use std::fs;
use std::time::Duration;

use ratatui::crossterm::event::{Event, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use regionwatch_engine::protocol::{LogQuery, Request, Response};
use regionwatch_engine::report::{Incident, Silence};
use regionwatch_tui::Options;

use crate::{Desk, ENTER, ESC, cluster};

const CLEAR: &str = "\x15";

fn desk() -> Desk {
    Desk::new(cluster::report(6))
}

fn log_query(desk: &Desk) -> LogQuery {
    match desk.asked.last() {
        Some(Request::Logs(query)) => query.clone(),
        other => panic!("asked {other:?}"),
    }
}

#[test]
fn enter_leads_from_the_overview_to_the_log_and_esc_leads_back() {
    let mut desk = desk();
    desk.press("\njj\n");
    let Some(Request::Context(query)) = desk.asked.last() else { panic!("{:?}", desk.asked) };
    assert!(query.file.ends_with("rs3.example.com.log") && query.text.contains("ABORTING"));
    assert_eq!(query.line, 814);
    assert!(desk.selection().1.contains("814"));
    desk.press(ESC).shows("Cause to effect").press(ESC).shows("Failures");
}

#[test]
fn moving_down_an_incident_shows_every_row_and_selects_every_piece_of_evidence() {
    for size in [(80, 24), (50, 14)] {
        let mut desk = Desk::with(cluster::report(6), size, Options::default());
        desk.press(ENTER);
        let seen: String = (0..60).map(|_| desk.press("j").screen()).collect();
        for wanted in ["What to do", "2. Start", "median peer", "YouAreDead"] {
            assert!(seen.contains(wanted), "{wanted}");
        }
        for line in [":812", ":813", ":814"] {
            assert!(seen.lines().any(|row| row.contains('▶') && row.contains(line)), "{line}");
        }
        desk.press(&"k".repeat(60)).shows("■ rs3 aborted");
        assert!(desk.press(ENTER).selection().1.contains("812"));
    }
}

#[test]
fn evidence_that_has_gone_from_disk_is_still_quoted() {
    let mut desk = desk();
    desk.press(ENTER).app.input(&Event::Key(ratatui::crossterm::event::KeyCode::Enter.into()));
    let request = desk.app.wants_detail().unwrap();
    desk.app.answer(&request, Ok(Response::Refused("It has been deleted.".into())));
    desk.shows("It has been deleted.").shows("We slept 51012ms");
}

#[test]
fn the_selection_stays_put_when_data_arrives() {
    for keys in ["jjjjjjjjjjjjjjjjjjjjj", "2jjjjjjjjjjjjjjjjjjjj"] {
        let mut report = cluster::report(6);
        report.incidents = (10..60).map(|n| cluster::warning(&n.to_string(), n)).collect();
        let mut desk = Desk::new(report);
        let before = desk.press(keys).press("k").selection();
        desk.report.incidents.insert(0, cluster::abort("new", 5));
        desk.report.incidents.swap(3, 40);
        assert_eq!(desk.exchange().selection(), before);

        let merged = vec![desk.report.incidents.remove(20).id];
        desk.report.incidents.push(Incident { merged, ..cluster::abort("joined", 99) });
        assert!(desk.exchange().selection().1.contains("rs99 aborted"));
    }

    let mut desk = desk();
    desk.press("3sj");
    assert!(desk.selection().1.contains("rs4"));
    desk.report.servers[3].regions = 1;
    desk.report.servers[3].name = "rs4.example.com,16020,1800000000000".into();
    assert!(desk.exchange().selection().1.contains("rs4"));
}

#[test]
fn the_incident_named_in_the_dialog_is_the_one_acknowledged() {
    let mut desk = desk();
    desk.press("a").shows("Acknowledge as sam");
    desk.report.incidents.insert(0, cluster::abort("newer", 5));
    desk.exchange().press(ENTER);
    assert_eq!(desk.asked, [Request::Acknowledge { incident: "a1".into(), by: "sam".into() }]);

    let request = desk.asked[0].clone();
    desk.app.answer(&request, Err("the read token cannot acknowledge".into()));
    desk.shows("✗ the read token cannot acknowledge");
}

#[test]
fn a_silence_has_a_scope_a_length_and_a_reason_and_can_be_lifted() {
    let mut desk = desk();
    desk.press("sj\n").press(CLEAR).press("soon\n").shows("Begin with a length of time");
    desk.press(CLEAR).press("4 hours new heap size\n");
    let [Request::Silence(silence)] = &desk.asked[..] else { panic!("{:?}", desk.asked) };
    assert_eq!(silence.family.as_deref(), Some("jvm-pause"));
    assert_eq!(silence.server.as_deref(), Some("rs3.example.com"));
    assert_eq!((&silence.incident, silence.comment.as_str()), (&None, "new heap size"));
    assert_eq!(silence.until.since(cluster::NOW).as_secs() / 600, 24);

    let until = cluster::NOW + Duration::from_secs(3600);
    let in_force = Silence { id: "s1".into(), until, ..silence.clone() };
    desk.report.agent.as_mut().unwrap().silences.push(in_force);
    desk.report.incidents[0].silenced_by = Some("s1".into());
    desk.exchange().shows("silenced").press("s").shows("Lift the silence").press(ENTER);
    assert_eq!(desk.asked.last(), Some(&Request::Unsilence { id: "s1".into() }));
}

#[test]
fn servers_sort_and_lists_are_searched() {
    let mut desk = desk();
    assert!(desk.press("3").selection().1.contains("rs3"), "the dead come first");
    assert!(desk.press("s").selection().1.contains("rs1"));
    assert!(desk.press("ssr").selection().1.contains("rs2"), "unknown rates come last");
    desk.press("/RS5").lacks("rs6").press(ESC).shows("rs6");
    desk.press("1/write rs1\n").shows("rs1 is blocking").lacks("rs2 is blocking");
    desk.press(ESC).shows("rs2 is blocking").press("o").lacks("rs2 is blocking");
}

#[test]
fn excluding_a_server_changes_the_plan_and_the_saved_script() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("plan.rb");
    let mut desk = desk();
    desk.press("4").shows("rs1 → rs2").press("jx").shows("excluded").shows("rs1 → rs4");
    desk.press("w").press(CLEAR).press(path.to_str().unwrap()).press(ENTER).shows("Saved /");
    let script = fs::read_to_string(&path).unwrap();
    assert!(script.contains("rs4.example.com") && !script.contains("rs2"));

    desk.press("X").shows("rs1 → rs2");
    desk.press("w").press(CLEAR).press(path.to_str().unwrap()).press(ENTER).shows("already");
    assert_eq!(fs::read_to_string(&path).unwrap(), script);
}

#[test]
fn a_plan_for_other_exclusions_cannot_be_saved() {
    let mut desk = desk();
    desk.press("4j");
    let earlier = desk.app.wants_detail().unwrap();
    desk.app.input(&Event::Key(ratatui::crossterm::event::KeyCode::Char('x').into()));
    desk.app.answer(&earlier, Ok(cluster::answer(&desk.report, &[], &earlier)));
    desk.press("w").shows("has not arrived yet");
}

#[test]
fn logs_follow_until_they_are_frozen() {
    let mut desk = desk();
    desk.press("5").shows("following").log = cluster::records(90);
    desk.exchange().shows("number 89").press("k").shows("FROZEN").log = cluster::records(99);
    desk.exchange().lacks("number 98").press(" ").shows("number 98");
}

#[test]
fn scrolling_to_the_oldest_record_fetches_older_ones_and_keeps_the_place() {
    let mut desk = desk();
    desk.log = cluster::records(2000);
    assert!(desk.press("5g").selection().1.contains("number 1700"));
    assert!(desk.press("k").selection().1.contains("number 1699"));
}

#[test]
fn findings_are_jumped_to_and_stack_traces_unfold() {
    let mut desk = desk();
    desk.press("5").shows("+2").lacks("YouAreDead");
    assert!(desk.press("N").selection().1.contains("ABORTING"));
    desk.press(ENTER).shows("YouAreDead").press(ENTER).lacks("YouAreDead");
    assert!(desk.press("NN").selection().1.contains("We slept"));
    assert!(desk.press("n").selection().1.contains("has expired"));

    let frames: String = (0..100).map(|frame| format!("\n    at frame{frame}.")).collect();
    desk.log[40].text += &frames;
    desk.log.push(desk.log[0].clone());
    desk.press("Gg").press(&"j".repeat(40)).press(ENTER).shows("frame0.");
    let seen: String = (0..110).map(|_| desk.press("j").screen()).collect();
    assert!((0..100).all(|frame| seen.contains(&format!("frame{frame}."))));
    assert!(desk.selection().1.contains("Finished flush"), "it moves on at the end of the trace");
}

#[test]
fn a_servers_logs_are_one_key_away_and_one_key_back() {
    let mut desk = desk();
    assert_eq!(log_query(desk.press("3L")).host.as_deref(), Some("rs3.example.com"));
    desk.press(ESC).shows("Pauses");
}

#[test]
fn matches_are_marked_without_colour() {
    let mut desk = desk();
    let buffer = desk.press("5/sle[p]t\n").buffer();
    let underlined = ratatui::style::Modifier::UNDERLINED;
    let marked = buffer.content.iter().filter(|cell| cell.modifier.contains(underlined));
    assert_eq!(marked.map(|cell| cell.symbol()).collect::<String>(), "slept");
    desk.press("/(\n").shows("unclosed group");
}

#[test]
fn a_named_filter_is_there_in_the_next_session() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("regionwatch/filters.toml");
    let options = Options { filters_file: Some(file.clone()), ..Options::default() };
    let mut desk = Desk::with(cluster::report(6), (80, 24), options.clone());
    desk.press("5Hrs3\nDjj\nLjj\nFjjj\n/slept\nwpauses\n").shows("Saved as pauses");
    let query = LogQuery { seen: None, ..log_query(&desk) };
    assert_eq!(query.host.as_deref(), Some("rs3.example.com"));
    assert_eq!(query.level.as_deref(), Some("WARN"));
    assert_eq!(query.regex.as_deref(), Some("(?i)slept"));
    assert!(query.daemon.is_some() && query.family.is_some());

    let mut next_day = Desk::with(cluster::report(6), (80, 24), options);
    assert_eq!(log_query(next_day.press("5f").shows("pauses").press(ENTER)), query);
    next_day.press("fj\n\n").shows("Deleted pauses").press("f").shows("No filter is saved");

    fs::write(&file, "[a]\nhots = 'x'\n").unwrap();
    next_day.press("wb\n").shows("Mend line 2");
    assert_eq!(fs::read_to_string(&file).unwrap(), "[a]\nhots = 'x'\n");
}

#[test]
fn the_mouse_scrolls_and_selects() {
    let mouse = |kind, column, row| {
        Event::Mouse(MouseEvent { kind, column, row, modifiers: KeyModifiers::NONE })
    };
    let click = MouseEventKind::Down(MouseButton::Left);
    let mut desk = desk();
    let first = desk.send(mouse(click, 28, 0)).shows("Regions").selection().0;
    assert_eq!(desk.send(mouse(MouseEventKind::ScrollDown, 9, 9)).selection().0, first + 1);
    assert_eq!(desk.send(mouse(click, 9, 8)).selection().0, 8);
}

#[test]
fn q_quits_except_while_typing() {
    let mut desk = desk();
    assert!(!desk.press("2/q").app.has_quit());
    assert!(desk.press("\nq").app.has_quit());
}
