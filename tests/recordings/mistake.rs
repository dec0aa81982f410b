//! The mistakes in `mistakes.txt`, each of which the fault lab starts a real daemon with.

pub struct Mistake {
    pub role: &'static str,
    /// Settings, joined by ` & `, or `-` and the start of a jar's name.
    pub flaw: &'static str,
    /// Words of the record that says why it failed. None if it logged no such record.
    #[allow(dead_code, reason = "only the replay reads it")]
    pub says: Option<&'static str>,
}

pub fn all() -> Vec<Mistake> {
    let lines = include_str!("mistakes.txt").lines().filter(|line| !line.starts_with('#'));
    let parse = |line: &'static str| {
        let [role, flaw, says] = Vec::from_iter(line.splitn(3, '|').map(str::trim))[..] else {
            panic!("{line} lacks a column");
        };
        Mistake { role, flaw, says: Some(says).filter(|it| !it.is_empty()) }
    };
    lines.map(parse).collect()
}

impl Mistake {
    /// The folder that holds the logs of its start.
    pub fn folder(&self) -> String {
        let name = self.flaw.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "_");
        format!("mistakes/{}-{name:.150}", self.role)
    }
}
