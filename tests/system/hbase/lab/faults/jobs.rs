//! MapReduce jobs that write to HBase.

use std::fs::File;
use std::thread::sleep;
use std::time::Duration;

use anyhow::ensure;

use super::process::freeze;
use crate::hbase::eventually;
use crate::hbase::lab::daemons::PATIENCE;
use crate::hbase::lab::logs::{files_under, text_of};
use crate::hbase::lab::role::{Daemon, Package};
use crate::hbase::lab::shape::CLIENT_HOST;
use crate::hbase::lab::trial::Trial;
use crate::hbase::lab::truth::Culprit;
use crate::hbase::process::Process;

pub fn healthy_job(trial: &mut Trial, _: Daemon) {
    trial.begin("a job runs and succeeds".into(), vec![]);
    assert!(succeeds(start_job(trial, 5, false)), "the job failed");
    trial.end();
}

pub fn hung_task(trial: &mut Trial, _: Daemon) {
    let job = start_job(trial, 2, true);
    let task = Culprit { role: "task".into(), host: None };
    trial.begin("a job's only task stops reporting".into(), vec![task]);
    assert!(!succeeds(job), "the job succeeded");
    trial.end();
}

pub fn blocked_task(trial: &mut Trial, server: Daemon) {
    let job = start_job(trial, 60, false);
    sleep(Duration::from_secs(2));
    freeze(trial, server);
    assert!(!succeeds(job), "the job succeeded");
}

/// Returns once its task writes to HBase.
fn start_job(trial: &Trial, seconds: u32, then_hangs: bool) -> Process {
    let site = trial.site();
    let mut java = site.tool(CLIENT_HOST, "job", site.software.of(Package::Hadoop));
    let conf = site.conf(CLIENT_HOST, "job");
    java.env("CLASSPATH", format!("{}:{}", site.software.job_class_path(), conf.display()));
    java.args(["ImportJob", &seconds.to_string(), &then_hangs.to_string()]);
    java.env("HADOOP_USER_NAME", "etl").stderr(File::create(site.path("job.err")).unwrap());
    let mut job = Process::spawn(&mut java);
    eventually(PATIENCE, || {
        let mut logs = files_under(&site.path("logs/userlogs")).into_iter();
        let writes = logs.any(|log| log.ends_with("stderr") && text_of(&log).contains("Importing"));
        assert!(writes || job.is_running(), "the job ended before its task wrote");
        ensure!(writes, "no task writes");
        Ok(())
    });
    job
}

fn succeeds(mut job: Process) -> bool {
    eventually(PATIENCE, || job.0.try_wait()?.ok_or(anyhow::anyhow!("the job runs on"))).success()
}
