use super::*;

const IDLE: &str = "ipc.FastPathRpcHandler.getCallRunner(FastPathRpcHandler.java:55)";
const PUT: &str = "regionserver.HRegion.put(HRegion.java:31)";

fn jstack(name: &str, state: &str, frame: &str, notes: &[&str]) -> String {
    let notes: String = notes.iter().map(|note| format!("\t- {note} (a x.Store)\n")).collect();
    format!(
        "\"{name}\" #7 daemon prio=5 tid=0x7f nid=0x2a\n   java.lang.Thread.State: {state}\n\
         \tat org.apache.hadoop.hbase.{frame}\n{notes}\n"
    )
}

fn stacks(id: usize, name: &str, blocked_by: Option<usize>, frame: &str) -> String {
    let state = match blocked_by {
        Some(by) => format!("BLOCKED\n  Blocked on x.Store@{by}\n  Blocked by {by} (other)"),
        None => format!("WAITING\n  Waiting on java.util.concurrent.Semaphore@{id}"),
    };
    format!(
        "Thread {id} ({name}):\n  State: {state}\n  Stack:\n    \
         java.base@17.0.9/jdk.internal.misc.Unsafe.park(Native Method)\n    \
         app//org.apache.hadoop.hbase.{frame}\n"
    )
}

fn handlers(ids: std::ops::Range<usize>, blocked_by: Option<usize>, frame: &str) -> String {
    let name = |id| format!("RpcServer.default.FPBQ.Fifo.handler={id},queue=0,port=16020");
    ids.map(|id| stacks(id, &name(id), blocked_by, frame)).collect()
}

#[test]
fn a_cycle_leaves_out_its_victims() {
    let dump = jstack("victim", "BLOCKED", PUT, &["waiting to lock <0xa>"])
        + &jstack("flusher", "BLOCKED", PUT, &["waiting to lock <0xb>", "locked <0xa>"])
        + &jstack("roller", "WAITING", PUT, &["parking to wait for  <0xa>", "<0xb>"]);
    for dump in [dump.replace('\n', "\r\n"), dump] {
        let cycle = lock_cycle(&dump).unwrap();
        assert_eq!(cycle.threads, ["flusher", "roller"]);
        assert!(cycle.evidence.starts_with("\"flusher\" waits for the Store held by \"roller\"\n"));
    }
}

#[test]
fn a_monitor_given_up_in_wait_is_not_held() {
    let waiter = ["waiting on <0xa>", "locked <0xa>", "locked <0xb>"];
    let dump = jstack("one", "WAITING", PUT, &waiter)
        + &jstack("two", "BLOCKED", PUT, &["waiting to lock <0xb>"])
        + &jstack("three", "WAITING", PUT, &waiter[..2]);
    assert_eq!(lock_cycle(&dump), None);
}

#[test]
fn locks_of_different_dumps_are_not_joined() {
    let dump =
        |name, notes| format!("Full thread dump VM:\n{}", jstack(name, "BLOCKED", PUT, notes));
    let text = dump("one", &["waiting to lock <0xb>", "locked <0xa>"])
        + &dump("two", &["waiting to lock <0xa>", "locked <0xb>"]);
    assert_eq!(lock_cycle(&text), None);
}

#[test]
fn the_jvms_verdict_and_thread_info_are_read() {
    let verdict = "Found one Java-level deadlock:\n\
        \"a\":\n waiting to lock Monitor@0x1 (Object@0x2, a x/Log),\n which is held by \"b\"\n\
        \"b\":\n waiting for ownable synchronizer 0x3, (a x.Sync),\n which is held by \"a\"\n\
        Thread 41: (state = BLOCKED)\n - x.Log.roll(long) @bci=0 (Interpreted frame)\n";
    let thread_info = "\"a\" Id=1 BLOCKED on x.Log@2 owned by \"b\" Id=2\n\
        \"b\" prio=5 Id=2 WAITING on x.Sync@3 owned by \"a\" Id=1\n";
    for dump in [verdict, thread_info] {
        assert_eq!(
            lock_cycle(dump).unwrap().evidence,
            "\"a\" waits for the Log held by \"b\"\n\"b\" waits for the Sync held by \"a\""
        );
    }
}

#[test]
fn the_stacks_page_is_followed_by_thread_id() {
    let dump = stacks(1, "pool (a)", Some(2), PUT) + &stacks(2, "pool (a)", Some(1), PUT);
    assert_eq!(lock_cycle(&dump).unwrap().threads, ["pool (a)", "pool (a)"]);
}

#[test]
fn the_blocker_is_the_end_of_the_chain() {
    let dump = handlers(10..16, Some(2), PUT)
        + &handlers(16..20, None, IDLE)
        + &handlers(20..60, None, IDLE).replace("default", "priority")
        + &stacks(2, "flusher", Some(1), PUT)
        + &stacks(1, "roller", None, "wal.FSHLog.roll(FSHLog.java:9)");
    let found = common_blocker(&dump).unwrap();
    assert_eq!(found.summary, "6 of 10 RPC handlers wait for \"roller\"");
    assert!(found.evidence.ends_with("FSHLog.roll(FSHLog.java:9)"));
    assert_eq!(lock_cycle(&dump), None);
}

#[test]
fn handlers_that_wait_in_one_place_are_blocked() {
    let dump = handlers(0..5, None, "wal.SyncFuture.get(SyncFuture.java:171)");
    assert_eq!(
        common_blocker(&dump).unwrap().summary,
        "5 of 5 RPC handlers wait in SyncFuture.get"
    );
}

#[test]
fn idle_or_running_handlers_are_not_blocked() {
    let running: String =
        (0..9).map(|n| jstack(&format!("IPC Server handler {n}"), "RUNNABLE", PUT, &[])).collect();
    let few = handlers(0..4, None, PUT) + &handlers(4..8, None, IDLE);
    for dump in [handlers(0..30, None, IDLE), running, few, String::new()] {
        assert_eq!(common_blocker(&dump), None);
    }
}

#[test]
fn a_long_chain_and_a_cut_dump_are_read() {
    let chain: String =
        (0..20_000).map(|id| stacks(id, "t", Some((id + 1) % 20_000), PUT)).collect();
    let cycle = lock_cycle(&chain).unwrap();
    assert_eq!((cycle.threads.len(), cycle.evidence.lines().count()), (20_000, 2 * THREADS_SHOWN));
    let pair = stacks(1, "a", Some(2), PUT) + &stacks(2, "b", Some(1), PUT);
    let whole_edge = pair.rfind("Blocked by 1").unwrap() + "Blocked by 1".len();
    for end in 0..pair.len() {
        assert_eq!(lock_cycle(&pair[..end]).is_some(), end >= whole_edge);
    }
}

#[test]
fn a_stack_that_the_verdict_repeats_is_shown_once() {
    let dump = jstack("a", "BLOCKED", PUT, &["waiting to lock <0xb>", "locked <0xa>"])
        + &jstack("b", "BLOCKED", PUT, &["waiting to lock <0xa>", "locked <0xb>"])
        + &format!("\"a\":\n\tat org.apache.hadoop.hbase.{PUT}\n");
    assert_eq!(lock_cycle(&dump).unwrap().evidence.matches(PUT).count(), 2);
}

#[test]
fn threads_that_load_classes_are_no_cycle_in_a_dump_that_is_not_a_snapshot() {
    let dump = |top: &str| {
        format!(
            "Thread 38 (a):\n  State: BLOCKED\n  Blocked count: 6\n  Blocked on java.lang.Object@1\n  \
             Blocked by 39 (b)\n  Stack:\n    {top}\n\
             Thread 39 (b):\n  State: BLOCKED\n  Blocked count: 8\n  Blocked on java.lang.Object@2\n  \
             Blocked by 38 (a)\n  Stack:\n    app//x.Client.call(Client.java:1)\n"
        )
    };
    assert!(lock_cycle(&dump("app//x.Log.roll(Log.java:1)")).is_some());
    assert_eq!(lock_cycle(&dump("java.lang.ClassLoader.loadClass(ClassLoader.java:525)")), None);
}
