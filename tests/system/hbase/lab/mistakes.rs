//! Starts one daemon of each role with each of the mistakes that people make in its settings.

use std::fs;
use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use super::daemons::Daemons;
use super::mistake::{self, Mistake};
use super::role::{Daemon, MASTER};
use super::shape::Shape;
use super::site::Flaw;
use super::{logs, run};

/// A start that has neither failed nor finished by now is recorded as it stands.
const PATIENCE: Duration = Duration::from_secs(20);
const STEP: Duration = Duration::from_secs(2);

/// The list goes down the stack, so that no role is missed once its turn is over.
pub fn record(archive: &Path) {
    let mut daemons = Daemons::install(Shape::Full);
    for of_role in mistake::all().chunk_by(|a, b| a.role == b.role) {
        let mut all = Shape::Full.daemons();
        all.retain(|daemon| daemon.role.name == of_role[0].role);
        let victim = *all.last().expect("a role of the lab");
        // A backup master does not get far enough to fail.
        all.retain(|daemon| *daemon == victim || daemon.role == MASTER);
        all.into_iter().for_each(|daemon| daemons.stop(daemon));
        of_role.iter().for_each(|mistake| try_once(&mut daemons, victim, mistake));
    }
    run::pack(&daemons.site, "mistakes", archive);
}

fn try_once(daemons: &mut Daemons, victim: Daemon, mistake: &Mistake) {
    let flaw = match mistake.flaw.strip_prefix('-') {
        Some(jar) => Flaw { missing_jar: Some(jar), ..Flaw::default() },
        None => Flaw { setting: Some(mistake.flaw), ..Flaw::default() },
    };
    fs::write(daemons.site.file(victim, "log"), "").unwrap();
    daemons.start(victim, flaw);
    let mut steps = 0..PATIENCE.as_secs() / STEP.as_secs();
    steps.any(|_| daemons.exits_within(victim, STEP) || daemons.check_ready(victim).is_ok());
    let is_ready = daemons.check_ready(victim).is_ok();
    let has_exited = daemons.exits_within(victim, STEP);
    eprintln!("{}: ready {is_ready}, exited {has_exited}", mistake.folder());
    let folder = daemons.site.path(&mistake.folder());
    fs::create_dir_all(&folder).unwrap();
    for file in ["log", "out"].map(|extension| daemons.site.file(victim, extension)) {
        fs::write(folder.join(file.file_name().unwrap()), logs::text_of(&file)).unwrap();
    }
    daemons.kill(victim);
    if victim.role == MASTER && !has_exited {
        // Its successor would wait as a backup until this session expires.
        sleep(Duration::from_secs(16));
    }
}
