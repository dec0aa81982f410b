//! The post-mortem in a real browser.

use std::process::Command;

use crate::support::{Outcome, Sandbox, assert_contains};

const OUTAGE: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/tests/recordings/lab/small-kill-namenode/logs.tar.gz");

/// Shows the page at a phone's width with all its evidence open, and notes what it finds in the title.
const PHONE: &str = "<iframe src='page.html' width=360 height=700 onload=\"
    const page = this.contentDocument, root = page.documentElement;
    page.querySelectorAll('details').forEach(it => it.open = true);
    const marks = [...page.querySelectorAll('.lane a')].filter(it => it.offsetWidth > 0 && page.querySelector(it.hash));
    document.title = `overflow ${root.scrollWidth - root.clientWidth}, marks ${marks.length > 10}`\"></iframe>";

#[test]
#[ignore = "needs chromium"]
fn it_fits_a_phone_and_its_marks_lead_to_their_steps() {
    let sandbox = Sandbox::new();
    sandbox.write("page.html", sandbox.run(&["report", OUTAGE, "--timezone", "UTC"]).success());
    let mut browser = Command::new("chromium");
    browser
        .args(["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"])
        .args([
            "--disable-component-update",
            "--disable-sync",
            "--host-resolver-rules=MAP * ~NOTFOUND",
        ])
        .args(nix::unistd::geteuid().is_root().then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}", sandbox.path("profile").display()))
        .args(["--allow-file-access-from-files", "--dump-dom"])
        .arg(sandbox.write("phone.html", PHONE));
    assert_contains(&Outcome::of(&mut browser).success(), "<title>overflow 0, marks true</title>");
}
