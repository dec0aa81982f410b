use crate::support::{Sandbox, assert_contains};

#[test]
fn a_kernel_log_in_a_file_counts_once_across_restarts() {
    let sandbox = Sandbox::new();
    let line = || {
        let now = jiff::Timestamp::now().strftime("%b %e %H:%M:%S");
        format!("{now} rs1 kernel: Out of memory: Killed process 7 (java)\n")
    };
    let file = sandbox.write("kernel/kern.log", line());
    sandbox.configure(&format!("[host]\nkernel_log = '{}'", file.display()));
    let agent = sandbox.start();
    agent.expect_count("out-of-memory", 1);
    agent.stop();
    sandbox.append("kernel/kern.log", line());
    sandbox.start().expect_count("out-of-memory", 2);
}

#[test]
fn a_wrong_host_setting_is_named() {
    let sandbox = Sandbox::new();
    for (setting, wanted) in
        [("interval = '1h'", "100ms to 1m"), ("kernel_log = 'dmesg'", "journal")]
    {
        sandbox.configure(&format!("[host]\n{setting}"));
        assert_contains(&sandbox.ask(&["check-config"]).error(), wanted);
    }
    sandbox.configure("[host]\ninterfaces = ['nosuch0']\nkernel_log = 'off'");
    let incident = sandbox.start().expect_incident("interface-missing");
    assert_contains(&incident.to_string(), "there is no interface nosuch0");
}
