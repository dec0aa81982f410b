//! The dashboard's commands without a terminal. With one, see `tests/system/dashboard/`.

use crate::support::{Sandbox, assert_contains};

#[test]
fn without_a_terminal_the_dashboard_points_to_what_needs_none() {
    let sandbox = Sandbox::new();
    sandbox.write("a.log", "");
    assert_contains(&sandbox.run(&["top"]).error(), "regionwatch status");
    assert_contains(&sandbox.run(&["watch", "a.log"]).error(), "regionwatch status");
    assert_contains(&sandbox.run(&["scan", "--tui", "a.log"]).error(), "Without --tui");
}

#[test]
fn without_a_terminal_the_demo_tells_how_it_ends() {
    let told = Sandbox::new().run(&["watch", "--demo"]).success();
    for part in ["replay", "DataNode on w1 ran out of disk space; all 3", "run-balancer"] {
        assert_contains(&told, part);
    }
}

#[test]
fn watch_names_a_path_that_does_not_exist() {
    assert_contains(&Sandbox::new().run(&["watch", "no/such"]).error(), "cannot watch no/such");
}
