//! One test for each way in which tailers are known to fail. A damaged checkpoint and a tailer
//! that stops silently concern the whole agent, and are in `tests/cli/`.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, symlink};

use super::*;

/// A rig that has read records 0 to 9 of `rs.log`.
fn started() -> Rig {
    let mut rig = Rig::new();
    rig.append("rs.log", lines(0..10));
    rig.read();
    rig
}

#[test]
fn a_deleted_file_is_read_to_its_end_and_let_go() {
    let mut rig = started();
    rig.append("rs.log", lines(10..20).trim_end());
    rig.remove("rs.log");
    assert_eq!(rig.open_files().len(), 1);
    rig.expect(0..20);
    assert_eq!(rig.open_files().len(), 0);
}

#[test]
fn a_reused_inode_is_read_from_the_start() {
    let mut rig = started();
    rig.crash();
    // As a kernel without birth times shows it: the same inode under a new name, and longer.
    rig.truncate("rs.log");
    rig.rename("rs.log", "other.log");
    rig.append("other.log", lines(10..40));
    rig.settle();
    assert_eq!(rig.counted(), Vec::from_iter(0..40));
}

#[test]
fn files_that_begin_alike_are_all_read() {
    let mut rig = Rig::new();
    rig.append("empty.log", "");
    rig.append("rs.out", banner());
    rig.append("rs.out.1", banner() + &lines(0..5));
    rig.append("master.out", banner() + &lines(5..10));
    rig.read();
    rig.append("rs.out", lines(10..15));
    rig.append("empty.log", lines(15..16));
    rig.expect(0..16);
    rig.append("a.log", lines(99..100));
    rig.append("b.log", lines(99..100));
    rig.settle();
    assert_eq!(rig.counted()[16..], [99, 99]);
}

#[test]
fn each_run_of_a_crash_loop_counts_though_its_output_is_the_same() {
    let mut rig = Rig::new();
    for run in 1..=3 {
        rig.append("rs.out", banner() + "numbered record 7 ends\n");
        rig.read();
        rig.rename("rs.out", &format!("rs.out.{run}"));
    }
    rig.settle();
    assert_eq!(rig.counted(), [7, 7, 7]);
}

#[test]
fn copytruncate_loses_no_tail_even_if_the_file_regrows() {
    let mut rig = started();
    rig.append("rs.log", lines(10..20));
    rig.copy("rs.log", "rs.log.1");
    rig.truncate("rs.log");
    rig.append("rs.log", lines(20..90));
    rig.expect(0..90);
}

#[test]
fn a_copy_that_ends_before_what_was_read_is_not_read_again() {
    let mut rig = started();
    rig.copy("rs.log", "rs.log.1");
    rig.append("rs.log", lines(10..20));
    rig.look_after(RECORD_PAUSE);
    rig.commit();
    rig.crash();
    rig.truncate("rs.log");
    rig.compress("rs.log.1");
    rig.append("rs.log", lines(20..30));
    rig.expect(0..30);
}

#[test]
fn a_backup_beside_the_log_is_not_counted() {
    let mut rig = started();
    rig.copy("rs.log", "rs.log.bak");
    rig.append("rs.log", lines(10..20));
    rig.expect(0..20);
    rig.remove("rs.log");
    rig.expect(0..20);
}

#[test]
fn a_hole_left_by_a_writer_that_does_not_append_is_jumped() {
    let mut rig = started();
    rig.copy("rs.log", "rs.log.1");
    rig.truncate("rs.log");
    let writer = OpenOptions::new().write(true).open(rig.path("rs.log")).unwrap();
    writer.write_all_at(lines(10..20).as_bytes(), 20 << 30).unwrap();
    rig.expect(0..20);
}

#[test]
fn late_writes_and_several_renames_between_looks_are_read() {
    let mut rig = started();
    rig.rename("rs.log", "rs.log.1");
    rig.read();
    rig.append("rs.log.1", lines(10..20));
    rig.append("rs.log", lines(20..30));
    rig.rename("rs.log.1", "rs.log.2");
    rig.rename("rs.log", "rs.log.1");
    rig.append("rs.log", lines(30..40));
    rig.expect(0..40);
}

#[test]
fn a_file_moved_out_of_the_folder_is_followed_while_it_is_written() {
    let mut rig = started();
    rig.rename("rs.log", "../kept.log");
    rig.settle();
    rig.append("../kept.log", lines(10..20));
    rig.expect(0..20);
    rig.look_after(Duration::from_secs(3600));
    rig.expect(0..20);
    assert_eq!(rig.open_files().len(), 0);
}

#[test]
fn rotation_while_down_is_followed_from_a_file_name_or_a_pattern() {
    for path in ["logs", "logs/rs.log", "l*/*.log"] {
        let mut rig = Rig::watching(&[path]);
        rig.append("rs.log", lines(0..10));
        rig.read();
        rig.append("rs.log", lines(10..20));
        rig.look_after(RECORD_PAUSE);
        rig.crash();
        rig.rename("rs.log", "rs.log.2");
        rig.compress("rs.log.2");
        rig.append("rs.log.1", lines(20..30));
        rig.append("rs.log", lines(30..40));
        rig.expect(0..40);
    }
}

#[test]
fn what_is_truly_gone_is_reported_once() {
    let mut rig = started();
    rig.crash();
    rig.append("rs.log", lines(10..20));
    rig.truncate("rs.log");
    rig.settle();
    rig.crash();
    rig.settle();
    assert_eq!(rig.gaps, [Gap { path: rig.path("rs.log"), bytes: None }]);

    let mut rig = Rig::new();
    rig.append("rs.log", lines(0..10));
    rig.look_after(RECORD_PAUSE);
    rig.truncate("rs.log");
    rig.settle();
    let bytes = Some(lines(0..10).len() as u64);
    assert_eq!(rig.gaps, [Gap { path: rig.path("rs.log"), bytes }]);
}

#[test]
fn old_and_task_logs_cleaned_up_while_down_are_no_gap() {
    let mut rig = started();
    rig.append("rs.log.20", lines(10..20));
    rig.append("userlogs/container_1_0001_01_000002/syslog", lines(20..30));
    rig.read();
    rig.crash();
    rig.remove("rs.log.20");
    fs::remove_dir_all(rig.path("userlogs")).unwrap();
    rig.expect(0..30);
}

#[test]
fn an_absent_or_unreadable_file_is_named_and_tried_again() {
    let mut rig = Rig::watching(&["logs/rs.log"]);
    let reasons =
        |rig: &Rig| Vec::from_iter(rig.tailer.unreadable().map(|(_, why)| why.to_owned()));
    rig.read();
    assert_eq!(reasons(&rig), ["no such file or directory"]);

    rig.append("rs.log", lines(0..10));
    fs::set_permissions(rig.folder.path(), fs::Permissions::from_mode(0o755)).unwrap();
    fs::set_permissions(rig.path("rs.log"), fs::Permissions::from_mode(0o000)).unwrap();
    // Root reads anything, so this thread alone becomes nobody for a moment.
    let own = nix::unistd::setfsuid(65_534.into());
    rig.read();
    nix::unistd::setfsuid(own);
    assert_eq!(reasons(&rig), ["permission denied"]);

    fs::set_permissions(rig.path("rs.log"), fs::Permissions::from_mode(0o644)).unwrap();
    rig.expect(0..10);
    assert!(reasons(&rig).is_empty());
}

#[test]
fn links_are_followed_once_through_rotation() {
    let mut rig = Rig::new();
    rig.append("../data/rs.log", lines(0..10));
    symlink("../data/rs.log", rig.path("current.log")).unwrap();
    symlink("current.log", rig.path("again.log")).unwrap();
    symlink("nowhere", rig.path("broken.log")).unwrap();
    fs::hard_link(rig.path("../data/rs.log"), rig.path("../data/rs.log.bak")).unwrap();
    rig.expect(0..10);

    rig.crash();
    rig.append("../data/rs.log", lines(10..20));
    rig.rename("../data/rs.log", "../data/rs.log.1");
    rig.append("../data/rs.log", lines(20..30));
    rig.expect(0..30);

    rig.crash();
    rig.append("../data/rs.log", lines(30..40));
    rig.append("../data/next.log", lines(40..50));
    rig.remove("current.log");
    symlink("../data/next.log", rig.path("current.log")).unwrap();
    rig.expect(0..50);
}

#[test]
fn polling_alone_finds_new_folders_and_follows_a_renamed_one() {
    let mut rig = Rig::new();
    let poll = |rig: &mut Rig| (0..50).for_each(|_| rig.look_after(Duration::from_secs(1)));
    rig.append("a/rs.log", lines(0..10));
    poll(&mut rig);
    rig.rename("a", "b");
    rig.append("b/rs.log", lines(10..20));
    rig.append("a/application_1/container_1_1/syslog", lines(20..30));
    poll(&mut rig);
    assert_eq!(rig.counted(), Vec::from_iter(0..30));
}

#[test]
fn a_remount_under_another_device_number_causes_no_second_reading() {
    let mut rig = started();
    rig.append("rs.out", "numbered record 10 ends\n");
    rig.append("rs.log.1.gz", gzipped(lines(11..20).as_bytes()));
    rig.read();
    fs::rename(rig.path(""), rig.path("../unmounted")).unwrap();
    rig.look_after(RECORD_PAUSE);
    let device = format!("\"device\":{}", rig.folder.path().metadata().unwrap().dev());
    rig.stored.values_mut().for_each(|json| *json = json.replace(&device, "\"device\":1"));
    rig.crash();
    rig.read();
    fs::rename(rig.path("../unmounted"), rig.path("")).unwrap();
    rig.append("rs.log", lines(20..25));
    rig.append("rs.out", "numbered record 25 ends\n");
    rig.expect(0..26);
}

#[test]
fn a_stale_handle_is_replaced() {
    let mut rig = started();
    let track = rig.tailer.tracks.values_mut().next().unwrap();
    // Reads through a handle that is open for writing fail, as those through a stale one do.
    track.handle = Some(Arc::new(OpenOptions::new().append(true).open(track.path()).unwrap()));
    rig.append("rs.log", lines(10..20));
    rig.expect(0..20);
}

#[test]
fn a_file_replaced_by_a_longer_copy_goes_on_where_it_was() {
    let mut rig = started();
    rig.append(".rs.log.Xk3", lines(0..20));
    rig.read();
    rig.rename(".rs.log.Xk3", "rs.log");
    rig.expect(0..20);
}

#[test]
fn an_oversized_line_is_cut_short_and_line_numbers_stay_right() {
    let mut rig = started();
    rig.append("rs.log", lines(10..11).trim_end().to_owned() + &" and on".repeat(500_000));
    rig.read();
    rig.crash();
    rig.append("rs.log", "\n".to_owned() + &lines(11..12));
    rig.expect(0..12);
    assert_eq!(rig.numbered().last().unwrap().line, 12);
}

#[test]
fn a_half_written_line_waits_for_its_other_half_however_long() {
    let mut rig = started();
    let line = lines(10..11);
    let (first, second) = line.split_at(line.len() - 12);
    rig.append("rs.log", first);
    rig.expect(0..10);
    assert_eq!(rig.tailer.lag(), 0);
    rig.append("rs.log", second);
    rig.append("rs.log", lines(11..12).trim_end());
    rig.expect(0..12);
    rig.append("rs.log", "\n");
    rig.expect(0..12);
}

#[test]
fn a_stack_trace_that_comes_late_is_part_of_its_record() {
    let mut rig = Rig::new();
    rig.append("rs.log", lines(0..1));
    rig.expect(0..1);
    rig.crash();
    rig.append("rs.log", "java.io.IOException: numbered record 0 ends\n\tat a.B.c(B.java:1)\n");
    rig.expect(0..1);
}

#[test]
fn a_compressed_file_counts_once_however_slowly_it_is_made() {
    let mut rig = started();
    rig.append("rs.log", lines(10..3000));
    rig.rename("rs.log", "rs.log.1");
    let packed = gzipped(&fs::read(rig.path("rs.log.1")).unwrap());
    for part in packed.chunks(packed.len() / 3) {
        rig.append("rs.log.1.gz", part);
        rig.read();
    }
    rig.remove("rs.log.1");
    rig.expect(0..3000);
    rig.crash();
    rig.append("rs.log.1", lines(0..3000));
    rig.look_after(RECORD_PAUSE);
    rig.remove("rs.log.1.gz");
    rig.expect(0..3000);
}

#[test]
fn a_gzip_file_is_resumed_and_may_have_several_members_or_a_torn_end() {
    let mut rig = Rig::new();
    let last = gzipped(lines(6000..6010).as_bytes());
    rig.append("rs.log.1.gz", gzipped(lines(0..6000).as_bytes()));
    rig.append("rs.log.1.gz", &last[..last.len() - 4]);
    rig.read();
    rig.look_after(Duration::from_secs(61));
    rig.look_after(RECORD_PAUSE);
    assert!((1..6000).contains(&rig.counted().len()));
    rig.commit();
    rig.crash();
    rig.expect(0..6010);
}

#[test]
fn odd_bytes_line_ends_and_names_change_nothing() {
    let mut rig = Rig::new();
    rig.append("crlf.log", "\u{feff}".to_owned() + &lines(0..5).replace('\n', "\r\n"));
    rig.append("latin.log", [b"caf\xe9 \xff\x01\n", lines(5..10).as_bytes()].concat());
    fs::write(rig.path("").join(std::ffi::OsStr::from_bytes(b"\xff.log")), lines(10..15)).unwrap();
    rig.expect(0..15);
    rig.crash();
    rig.expect(0..15);
}

#[test]
fn utf16_is_followed_through_any_cut() {
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let mut rig = Rig::new();
        let text = "\u{feff}".to_owned() + &lines(0..20).replace('\n', " é😀\r\n");
        let bytes: Vec<u8> = text.encode_utf16().flat_map(to_bytes).collect();
        for part in bytes.chunks(45) {
            rig.append("rs.log", part);
            rig.read();
            rig.crash();
        }
        rig.expect(0..20);
        assert_eq!(rig.numbered().last().unwrap().line, 20);
    }
}

#[test]
fn what_is_no_log_is_listed_and_hangs_nothing() {
    let mut rig = started();
    let mut random = fastrand::Rng::with_seed(1);
    rig.append("heap.hprof", Vec::from_iter((0..50_000).map(|_| random.u8(..))));
    rig.append("rs.tar.xz", "x");
    nix::unistd::mkfifo(&rig.path("pipe.log"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    symlink("loop", rig.path("loop")).unwrap();
    symlink("..", rig.path("up")).unwrap();
    rig.append("../unrelated.log", lines(50..60));
    rig.expect(0..10);
    let input = rig.tailer.input();
    let skipped = input.skipped.iter().map(|it| it.path.rsplit('/').next().unwrap());
    assert_eq!(Vec::from_iter(skipped), ["heap.hprof", "loop", "pipe.log", "rs.tar.xz", "up"]);
    assert_eq!((input.files, rig.tailer.lag()), (1, 0));
}

#[test]
fn an_excluded_log_stays_out_when_it_is_rotated() {
    let mut rig = started();
    rig.tailer.places.exclude = vec![glob::Pattern::new("*audit.log").unwrap()];
    rig.append("hdfs-audit.log", lines(10..20));
    rig.append("hdfs-audit.log.1", lines(20..30));
    rig.expect(0..10);
}

#[test]
fn a_gzip_file_deleted_while_it_is_read_is_finished_and_let_go() {
    let mut rig = Rig::new();
    rig.append("rs.log.1.gz", gzipped(lines(0..9000).as_bytes()));
    (0..2).for_each(|_| rig.look_after(RECORD_PAUSE));
    rig.remove("rs.log.1.gz");
    rig.expect(0..9000);
    assert_eq!(rig.open_files().len(), 0);
}

#[test]
fn a_file_server_whose_clock_is_ahead_holds_no_record_back() {
    let mut rig = started();
    rig.append("rs.log", lines(10..11));
    rig.open("rs.log").set_modified(std::time::SystemTime::now() + 100 * HISTORY).unwrap();
    rig.expect(0..11);
    rig.remove("rs.log");
    rig.settle();
    assert_eq!(rig.open_files().len(), 0);
}

#[test]
fn a_flood_starves_no_other_log() {
    let mut rig = started();
    rig.append("flood.log", lines(1000..1001).repeat(200_000));
    rig.look_after(Duration::from_secs(2));
    rig.append("rs.log", lines(10..11));
    (0..4).for_each(|_| rig.look_after(RECORD_PAUSE));
    assert!(rig.counted().contains(&10));
    assert!(rig.tailer.lag() > 10_000_000);
}

#[test]
fn more_files_than_descriptors_are_all_followed() {
    let mut rig = Rig::new();
    for round in 0..2 {
        for file in 0..400 {
            let number = round * 400 + file;
            rig.append(&format!("container_{file}/syslog"), lines(number..number + 1));
        }
        rig.expect(0..(round + 1) * 400);
    }
    assert_eq!(rig.open_files().len(), 256);
}

#[test]
fn a_path_taken_out_of_the_configuration_pauses_until_it_is_put_back() {
    let mut rig = started();
    let places = rig.tailer.places.clone();
    rig.tailer.set_places(Places::default());
    rig.read();
    rig.append("rs.log", lines(10..20));
    rig.crash();
    rig.expect(0..10);
    rig.tailer.set_places(places);
    rig.expect(0..20);
}

#[test]
fn history_without_timestamps_is_dated_by_its_file() {
    let mut rig = Rig::new();
    rig.append("rs.out", "numbered record 0 ends\n");
    let written = std::time::UNIX_EPOCH + Duration::from_secs(1_700_000_000);
    rig.open("rs.out").set_modified(written).unwrap();
    rig.read();
    rig.append("rs.out", "numbered record 1 ends\n");
    rig.read();
    let times: Vec<_> = rig.numbered().map(|event| event.time).collect();
    assert_eq!(times, [Some(written.into()), None]);
}

const RECORD_PAUSE: Duration = Duration::from_millis(100);

#[test]
fn a_log_counts_once_in_any_compression_and_in_a_monthly_folder() {
    for (tool, ending) in [("gzip", "gz"), ("bzip2", "bz2"), ("xz", "xz"), ("zstd", "zst")] {
        for (pattern, is_down) in [("logs", false), ("logs", true), ("logs/*.log", true)] {
            let mut rig = Rig::watching(&[pattern]);
            rig.append("rs.log", lines(0..10));
            rig.read();
            rig.append("rs.log", lines(10..20));
            let packed =
                std::process::Command::new(tool).arg("-c").arg(rig.path("rs.log")).output();
            rig.append(&format!("2024-05/rs-05-01-2024-1.log.{ending}"), packed.unwrap().stdout);
            rig.remove("rs.log");
            rig.append("rs.log", lines(20..30));
            if is_down {
                rig.crash();
            }
            rig.expect(0..30);
        }
    }
}

#[test]
fn a_bomb_is_refused_by_the_same_limit_as_in_a_scan() {
    let mut rig = started();
    let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::best());
    encoder.write_all(&vec![b'a'; 1 << 20]).unwrap();
    rig.append("other.log.1.bz2", encoder.finish().unwrap().repeat(4000));
    rig.expect(0..10);
    assert!(rig.tailer.input().skipped[0].reason.contains("expands more than"));
}

#[test]
fn a_deleted_log_is_read_and_reported_for_as_long_as_it_has_a_writer() {
    let mut rig = started();
    let mut writer = rig.open("rs.log");
    rig.remove("rs.log");
    rig.settle();
    rig.look_after(100 * HISTORY);
    writer.write_all(lines(10..20).as_bytes()).unwrap();
    rig.expect(0..20);
    let deleted = |rig: &Rig| rig.tailer.deleted(crate::now() + rig.ahead).count();
    assert_eq!(deleted(&rig), 1);
    drop(writer);
    rig.settle();
    assert_eq!((deleted(&rig), rig.open_files().len()), (0, 0));
}
