//! Every view, at both sizes.

use regionwatch_engine::report::{Agent, Report};
use regionwatch_tui::Options;

use crate::{Harness, cluster};

/// Each view, and the keys that lead to it.
pub const VIEWS: [(&str, &str); 12] = [
    ("overview", ""),
    ("inputs", "i"),
    ("incidents", "2"),
    ("incident", "\n"),
    ("evidence", "\n\n"),
    ("silence", "s"),
    ("servers", "3"),
    ("server", "3j\n"),
    ("balance", "4"),
    ("logs", "5"),
    ("logs_frozen", "5N\n"),
    ("help", "?"),
];

fn at_both_sizes(name: &str, report: &Report, keys: &str) {
    for size in [(80, 24), (200, 60)] {
        let screen = Harness::with(report.clone(), size, Options::default()).press(keys).screen();
        let name = format!("{name}_{}x{}", size.0, size.1);
        insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!(name, screen);
        });
    }
}

#[test]
fn every_view() {
    for (name, keys) in VIEWS {
        at_both_sizes(name, &cluster::report(6), keys);
    }
}

#[test]
fn the_grid_of_small_and_large_clusters() {
    for servers in [3, 218, 1000] {
        at_both_sizes(&format!("overview_of_{servers}"), &cluster::report(servers), "");
    }
}

#[test]
fn a_dead_server_shows_in_a_grid_of_any_size() {
    for servers in [3, 12, 30, 60, 218, 1000, 5000] {
        let mut report = cluster::report(servers);
        report.incidents.clear();
        Harness::new(report).shows("✗ rs3").shows("✗ 1 dead").lacks("✓ OK");
    }
}

#[test]
fn empty_screens_say_what_to_do() {
    let agent = Some(Agent::default());
    let mut ui = Harness::new(Report { agent, time: Some(cluster::NOW), ..Report::default() });
    ui.log.clear();
    ui.shows("NO INPUT").lacks("OK").shows("regionwatch watch /var/log/hbase");
    ui.press("2").shows("regionwatch watch /var/log/hbase");
    ui.press("3").shows("Add the master's log");
    ui.press("4").shows("Add the master's log").press("w").shows("no moves to save");
    ui.press("5").shows("Nothing is logged yet");
    ui.press("/x\n").shows("Esc clears the filter");
}

#[test]
fn a_scan_is_not_shown_as_live_and_a_replay_is_labelled() {
    let mut ui = Harness::new(Report { agent: None, ..cluster::report(3) });
    ui.shows("scan to 2024-05-01").lacks("live").lacks(" ack").press("a").shows("sends no alerts");
    assert_eq!(ui.app.wants_report(), None);

    let agent = Some(Agent { replay: true, ..Agent::default() });
    for (_, keys) in VIEWS {
        Harness::new(Report { agent: agent.clone(), ..cluster::report(3) })
            .press(keys)
            .shows("REPLAY");
    }
}

#[test]
fn ascii_without_colour_loses_nothing() {
    let plain = Options { ascii: true, no_color: true, ..Options::default() };
    for ((name, keys), size) in VIEWS.into_iter().flat_map(|v| [(v, (80, 24)), (v, (200, 60))]) {
        let mut ui = Harness::with(cluster::report(218), size, plain.clone());
        let screen = ui.press(keys).screen();
        let usual =
            Harness::with(cluster::report(218), size, Options::default()).press(keys).screen();
        assert!(screen.is_ascii(), "{name}");
        assert_eq!(screen.matches('?').count(), usual.matches('?').count(), "{name}:\n{screen}");
        let no_colour = ratatui::style::Color::Reset;
        assert!(ui.buffer().content.iter().all(|cell| [cell.fg, cell.bg] == [no_colour; 2]));
    }
    let screen = Harness::with(cluster::report(6), (80, 24), plain).press("j").screen();
    insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!("overview_in_ascii", screen);
    });
}
