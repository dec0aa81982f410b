//! `regionwatch doctor`

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::process::ExitCode;

use anstream::println;
use anstyle::{AnsiColor, Style};
use regionwatch_engine::audit::{self, Cluster, Line, Site, Status};
use regionwatch_service::{doctor, text};

#[derive(clap::Args)]
pub struct Args {
    /// hbase-site.xml, mapred-site.xml and the other site files, or folders of them [default: this host's]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Print the checks as JSON
    #[arg(long)]
    json: bool,
    /// Check the files only, not this host
    #[arg(long)]
    no_host: bool,
    /// The version that the files are for [default: from HBase's jars]
    #[arg(long, value_name = "VERSION", value_parser = version)]
    hbase_version: Option<String>,
    /// Cores on each worker [default: this host's]
    #[arg(long, value_name = "N")]
    cores: Option<NonZeroU32>,
    /// Workers in the cluster [default: from the workers, slaves or regionservers file]
    #[arg(long, value_name = "N")]
    hosts: Option<NonZeroU32>,
    /// Exit with status 1 if a check is this bad or worse
    #[arg(long, value_name = "STATUS", value_parser = ["warn", "fail"])]
    fail_on: Option<String>,
}

fn version(text: &str) -> Result<String, &'static str> {
    let mut numbers = text.trim().split(['.', '-']).map(str::parse::<u32>);
    match (numbers.next(), numbers.next()) {
        (Some(Ok(_)), Some(Ok(_))) => Ok(text.trim().to_owned()),
        _ => Err("give a version such as 2.5.10"),
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let files = doctor::site_files(&args.paths)?;
    let mut site = Site::default();
    let faults: Vec<String> =
        files.iter().filter_map(|file| site.add(file, &|path| text::read(path)).err()).collect();
    let own_cores = || std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
    let cluster = Cluster {
        cores: args.cores.map_or_else(own_cores, NonZeroU32::get),
        hosts: args.hosts.map(NonZeroU32::get).or_else(|| doctor::worker_count(&files)),
        hbase_version: args.hbase_version.or_else(|| doctor::hbase_version(&files)),
    };
    let mut lines = Vec::new();
    if !args.no_host {
        lines.extend(audit::check_host(&doctor::inspect_host()));
        lines.extend(audit::check_folders(&site, &doctor::inspect_folder));
    }
    lines.extend(audit::check_settings(&site, &cluster));

    let count = |status| lines.iter().filter(|line| line.status == status).count();
    let (pass, warn, fail) = (count(Status::Pass), count(Status::Warn), count(Status::Fail));
    if args.json {
        let summary = serde_json::json!({ "pass": pass, "warn": warn, "fail": fail });
        println!("{:#}", serde_json::json!({ "schema": 1, "checks": lines, "summary": summary }));
    } else {
        lines.iter().for_each(print);
        println!("\n{pass} pass, {warn} warn, {fail} fail");
    }
    anyhow::ensure!(faults.is_empty(), "{}", faults.join("\n"));
    let is_met = args.fail_on.is_some_and(|least| fail > 0 || least == "warn" && warn > 0);
    Ok(ExitCode::from(u8::from(is_met)))
}

fn print(line: &Line) {
    let (word, colour) = match line.status {
        Status::Pass => ("pass", AnsiColor::Green),
        Status::Warn => ("warn", AnsiColor::Yellow),
        Status::Fail => ("fail", AnsiColor::Red),
    };
    let (style, dim) = (colour.on_default().bold(), Style::new().dimmed());
    let source = line.source.as_ref().map(|source| format!(" {dim}({source}){dim:#}"));
    let (check, message) = (&line.check, &line.message);
    println!("{style}{word}{style:#}  {check:<15}  {message}{}", source.unwrap_or_default());
    if let Some(fix) = &line.fix {
        println!("{:23}Fix: {fix}", "");
    }
}
