//! Reads the threads out of a dump, in any of the forms that JVMs and HBase print.

use std::collections::HashMap;

/// Frames deeper than this say nothing about why a thread waits.
const MAX_FRAMES: usize = 24;

#[derive(Debug, Default)]
pub(super) struct Thread<'a> {
    pub name: &'a str,
    pub is_waiting: bool,
    pub frames: Vec<&'a str>,
    /// The lock or condition that it waits for.
    pub wants: Option<Lock<'a>>,
    /// The thread that holds what it wants.
    pub holder: Option<usize>,
    /// The JVM's verdict prints its stack a second time.
    has_stack: bool,
    id: Option<&'a str>,
    holds: Vec<&'a str>,
    /// `Object.wait` gives the monitor up, though the dump still lists it as locked.
    gave_up: Option<&'a str>,
    holder_id: Option<&'a str>,
    holder_name: Option<&'a str>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Lock<'a> {
    pub id: &'a str,
    pub class: &'a str,
}

/// The threads of the last dump in `text`. Addresses mean nothing from one dump to the next.
pub(super) fn threads(text: &str) -> Vec<Thread<'_>> {
    let mut threads: Vec<Thread> = Vec::new();
    let mut by_name = HashMap::new();
    let (mut current, mut dump_ended) = (None, false);
    for line in text.lines().map(str::trim) {
        if line.starts_with("Full thread dump") || line.contains("Process Thread Dump") {
            (current, dump_ended) = (None, true);
        } else if let Some((thread, is_repeat)) = header(line) {
            if std::mem::take(&mut dump_ended) {
                threads.clear();
                by_name.clear();
            }
            current = by_name.get(thread.name).copied().filter(|_| is_repeat).or_else(|| {
                by_name.insert(thread.name, threads.len());
                threads.push(thread);
                Some(threads.len() - 1)
            });
            if let Some(thread) = current.map(|index| &mut threads[index]) {
                thread.has_stack = !thread.frames.is_empty();
            }
        } else if let Some(index) = current {
            threads[index].read(line);
        }
    }
    find_holders(&mut threads, &by_name);
    threads
}

/// A thread's first line, and whether it is the JVM's verdict naming a thread again.
fn header(line: &str) -> Option<(Thread<'_>, bool)> {
    if let Some(quoted) = line.strip_prefix('"') {
        let (quoted, holder) = quoted.split_once(" owned by \"").unwrap_or((quoted, ""));
        let (name, rest) = quoted.rsplit_once('"')?;
        let mut thread = Thread { name, ..Thread::default() };
        // ThreadInfo.toString(): `"a" Id=12 BLOCKED on Class@1f owned by "b" Id=13`
        thread.id = word_after(rest, " Id=");
        thread.holder_id = word_after(holder, " Id=");
        thread.wants =
            word_after(rest, " on ").filter(|lock| lock.contains('@')).map(Lock::from_hash);
        thread.is_waiting = is_waiting(rest);
        return Some((thread, rest == ":"));
    }
    let rest = line.strip_prefix("Thread ")?;
    if let Some((id, state)) = rest.split_once(": (state = ") {
        // `jstack -F` gives no names.
        let thread = Thread { name: id, is_waiting: is_waiting(state), ..Thread::default() };
        return Some((thread, false));
    }
    let (id, name) = rest.strip_suffix("):")?.split_once(" (")?;
    Some((Thread { name, id: Some(id), ..Thread::default() }, false))
}

impl<'a> Thread<'a> {
    fn read(&mut self, line: &'a str) {
        let after = |prefixes: &[&str]| prefixes.iter().find_map(|p| line.strip_prefix(p));
        if let Some(state) = after(&["java.lang.Thread.State:", "State:"]) {
            self.is_waiting = is_waiting(state);
        } else if let Some(lock) = after(&["Blocked on ", "Waiting on "]) {
            self.wants = Some(Lock::from_hash(lock));
        } else if let Some(holder) = after(&["Blocked by "]) {
            self.holder_id = holder.split(' ').next();
        } else if let Some(holder) = after(&["which is held by \""]) {
            self.holder_name = holder.rsplit_once('"').map(|(name, _)| name);
        } else if let Some(lock) = after(&["waiting to lock ", "waiting for ownable "]) {
            let class = word_after(lock, "a ").unwrap_or("lock").trim_end_matches([')', ',']);
            self.wants.get_or_insert(Lock { id: lock, class });
        } else if let Some(note) = after(&["- "]) {
            self.read_note(note.trim_start());
        } else {
            self.add_frame(after(&["at "]).unwrap_or(line));
        }
    }

    /// `locked <0x1f> (a Class)` and the like.
    fn read_note(&mut self, note: &'a str) {
        let Some((verb, rest)) = note.split_once("<0x") else {
            return self.add_frame(note.split(" @bci").next().unwrap_or(note));
        };
        let id = rest.split('>').next().unwrap_or(rest);
        let class = word_after(rest, "(a ").unwrap_or("lock").trim_end_matches(')');
        match verb.trim() {
            // The ownable synchronizers that it holds are listed with no verb.
            "locked" | "" => self.holds.push(id),
            "eliminated" => {}
            verb => {
                if verb == "waiting on" || verb.contains("re-lock") {
                    self.gave_up = Some(id);
                }
                self.wants = Some(Lock { id, class });
                self.is_waiting = true;
            }
        }
    }

    fn add_frame(&mut self, frame: &'a str) {
        let is_call =
            frame.split_once('(').is_some_and(|(m, _)| m.contains('.') && !m.contains(' '));
        if is_call && !self.has_stack && self.frames.len() < MAX_FRAMES {
            self.frames.push(frame);
        }
    }

    /// In `Object.wait`, it waits for a signal and not for whoever holds the monitor now.
    fn awaits_signal(&self) -> bool {
        self.gave_up.is_some()
    }
}

impl<'a> Lock<'a> {
    /// From `Class@1f2e`.
    fn from_hash(id: &'a str) -> Lock<'a> {
        Lock { id, class: id.split('@').next().unwrap_or(id) }
    }
}

fn find_holders(threads: &mut [Thread], by_name: &HashMap<&str, usize>) {
    let (mut by_id, mut by_lock) = (HashMap::new(), HashMap::new());
    for (index, thread) in threads.iter().enumerate() {
        by_id.extend(thread.id.map(|id| (id, index)));
        let held = thread.holds.iter().filter(|lock| thread.gave_up != Some(lock));
        by_lock.extend(held.map(|lock| (*lock, index)));
    }
    for (index, thread) in threads.iter_mut().enumerate() {
        let named = thread.holder_name.and_then(|name| by_name.get(name));
        let numbered = thread.holder_id.and_then(|id| by_id.get(id));
        let wanted = thread.wants.filter(|_| !thread.awaits_signal());
        let holding = wanted.and_then(|lock| by_lock.get(lock.id));
        thread.holder = named.or(numbered).or(holding).copied().filter(|holder| *holder != index);
    }
}

fn is_waiting(state: &str) -> bool {
    state.contains("BLOCKED") || state.contains("WAITING")
}

fn word_after<'a>(text: &'a str, marker: &str) -> Option<&'a str> {
    text.split_once(marker)?.1.split(' ').next()
}
