//! Talks to `java/Driver.java`: the cluster's administrator and its load.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::sync::mpsc::{Receiver, channel};

use super::process::Process;
use super::{PATIENCE, wait_until};

#[derive(Clone, Debug, PartialEq)]
pub struct Region {
    pub table: String,
    pub name: String,
}

/// The regions of each live server, by its full name, as the servers themselves list them.
pub type Placement = BTreeMap<String, Vec<Region>>;

pub struct Client {
    process: Process,
    answers: Receiver<String>,
}

impl Client {
    pub fn start(java: &mut Command) -> Client {
        let mut process = Process::spawn(java.stdin(Stdio::piped()).stdout(Stdio::piped()));
        let lines = BufReader::new(process.0.stdout.take().unwrap()).lines();
        let (sender, answers) = channel();
        std::thread::spawn(move || lines.map_while(Result::ok).try_for_each(|l| sender.send(l)));
        Client { process, answers }
    }

    pub fn ask(&mut self, command: &str) -> String {
        self.try_ask(command).unwrap_or_else(|answer| panic!("{command}: {answer}"))
    }

    pub fn try_ask(&mut self, command: &str) -> Result<String, String> {
        writeln!(self.process.0.stdin.as_ref().unwrap(), "{command}").unwrap();
        let answer = self.answers.recv_timeout(PATIENCE).map_err(|error| error.to_string())?;
        answer.strip_prefix("ok ").map(String::from).ok_or(answer)
    }

    pub fn placement(&mut self) -> Placement {
        parse_placement(&self.ask("placement"))
    }

    /// Waits until exactly `servers` servers answer, and hold `regions` regions between them.
    pub fn wait_for_regions(&mut self, servers: usize, regions: usize) {
        wait_until(&format!("{regions} regions on {servers} servers"), || {
            self.try_ask("placement").is_ok_and(|answer| {
                let placement = parse_placement(&answer);
                placement.len() == servers && placement.values().flatten().count() == regions
            })
        });
    }

    /// The server of each region, by its encoded name.
    pub fn homes(&mut self) -> BTreeMap<String, String> {
        let on = |(server, regions): (String, Vec<Region>)| {
            regions.into_iter().map(move |region| (region.name, server.clone()))
        };
        self.placement().into_iter().flat_map(on).collect()
    }

    pub fn regions_on(&mut self, host: &str) -> Vec<Region> {
        let placement = self.placement();
        placement[server_on(&placement, host)].clone()
    }

    /// Deals the regions of `table` out to `hosts` in turn.
    pub fn place(&mut self, table: &str, hosts: &[&str]) {
        let regions = self.placement().into_values().flatten();
        self.deal(&regions.filter(|region| region.table == table).collect::<Vec<_>>(), hosts);
    }

    /// Deals `regions` out to `hosts` in turn, leaving in place as many as it can.
    pub fn deal(&mut self, regions: &[Region], hosts: &[&str]) {
        let placement = self.placement();
        let turns = hosts.iter().cycle().take(regions.len());
        let mut seats: Vec<_> = turns.map(|host| server_on(&placement, host)).collect();
        let mut moving = Vec::new();
        for region in regions {
            match seats.iter().position(|server| placement[*server].contains(region)) {
                Some(seat) => drop(seats.remove(seat)),
                None => moving.push(&region.name),
            }
        }
        let moves = moving.iter().zip(seats).map(|(region, server)| format!(" {region} {server}"));
        self.ask(&format!("move{}", moves.collect::<String>()));
    }
}

fn server_on<'a>(placement: &'a Placement, host: &str) -> &'a String {
    let server = placement.keys().find(|server| server.starts_with(&format!("{host}.")));
    server.unwrap_or_else(|| panic!("no live server on {host}"))
}

fn parse_placement(answer: &str) -> Placement {
    let servers = answer.split(' ').filter_map(|server| server.split_once('='));
    let parse = |regions: &str| {
        let regions = regions.split(';').filter_map(|region| region.split_once('/'));
        regions.map(|(table, name)| Region { table: table.into(), name: name.into() }).collect()
    };
    servers.map(|(server, regions)| (server.to_owned(), parse(regions))).collect()
}
