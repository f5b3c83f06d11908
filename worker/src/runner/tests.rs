//! Tests the runner with real processes.

use tempfile::TempDir;

use super::*;

const TIME_LIMIT: Duration = Duration::from_secs(60);

fn slot() -> (TempDir, Runner) {
    let home = tempfile::tempdir().unwrap();
    let tree = home.path().join("tree");
    std::fs::create_dir(&tree).unwrap();
    std::fs::create_dir(home.path().join("tmp")).unwrap();
    let runner = Runner::new(&tree, home.path(), vec![("PLEACH_TASK".into(), "parser".into())]);
    (home, runner)
}

#[tokio::test]
async fn both_streams_arrive_in_order_with_the_exit() {
    let (_home, runner) = slot();
    let script = r#"echo $PLEACH_TASK; echo $MY_KEY >&2; cat; touch here "$TMPDIR/there"; exit 3"#;
    let finished =
        runner.run(Command::sh(script).env("MY_KEY", "given").stdin("in"), TIME_LIMIT).await;
    assert_eq!((finished.exit, &*finished.output), (Exit::Code(3), "parser\ngiven\nin"));
    assert!(runner.tree().join("here").exists() && runner.temp_dir().join("there").exists());

    assert_eq!(runner.run(Command::sh("cat; kill -9 $$"), TIME_LIMIT).await.exit, Exit::Signal(9));
    let missing = runner.run(Command::new("./missing"), TIME_LIMIT).await;
    assert!(matches!(missing.exit, Exit::NotStarted(_)));
}

#[tokio::test]
async fn huge_output_is_cut_and_unread_input_blocks_nothing() {
    let (_home, runner) = slot();
    let command = Command::sh("echo first; head -c 3000000 /dev/zero; echo last");
    let finished =
        runner.run(command.stdin(vec![b'x'; 1 << 20]).output_limit(12), TIME_LIMIT).await;
    assert_eq!(finished.output, "first\n\n[... 2999999 bytes left out ...]\n\0last\n");
}

#[tokio::test]
async fn a_background_job_neither_holds_up_its_command_nor_dies_of_printing() {
    let (_home, runner) = slot();
    let job = "mkfifo go done; (trap 'echo $? >done' EXIT; cat go; seq 100000) & echo started";
    assert_eq!(runner.run(Command::sh(job), TIME_LIMIT).await.output, "started\n");
    assert_eq!(runner.run(Command::sh("echo >go; cat done"), TIME_LIMIT).await.output, "0\n");
}

#[cfg(target_os = "linux")]
mod ending {
    use super::*;

    /// Three sleepers that ignore TERM: a plain one, one without tags, one outside the group.
    /// Each prints its number once it is ready.
    const SLEEPERS: &str = r#"
        for how in env 'env -i' setsid; do
            $how /bin/sh -c 'trap "" TERM; echo $$; exec /bin/sleep 120' &
        done
    "#;

    async fn start_sleepers(runner: &Runner, then: &str) -> (Process, String) {
        let mut process = runner.spawn(Command::sh(format!("{SLEEPERS}{then}"))).await.unwrap();
        let mut pids = String::new();
        while pids.lines().count() < 3 {
            pids += str::from_utf8(process.read().await.unwrap()).unwrap();
        }
        (process, pids)
    }

    fn running(pids: &str) -> usize {
        let stat = |pid| std::fs::read_to_string(format!("/proc/{pid}/stat")).ok();
        pids.lines().filter_map(stat).filter(|stat| !stat.contains(") Z ")).count()
    }

    #[tokio::test]
    async fn a_time_out_ends_all_that_the_command_started_and_nothing_else() {
        let (_home, runner) = slot();
        let earlier =
            runner.run(Command::sh("sleep 120 >&- 2>&- & echo $!"), TIME_LIMIT).await.output;
        let (process, pids) = start_sleepers(&runner, "wait").await;
        assert_eq!(process.wait_with_output(Duration::ZERO, |_| {}).await, Exit::TimedOut);
        assert_eq!((running(&pids), running(&earlier)), (0, 1));
        runner.kill_all().await;
    }

    #[tokio::test]
    async fn output_during_a_kill_is_kept() {
        let (_home, runner) = slot();
        let script = "trap 'echo bye; exit' TERM; echo ready; while :; do :; done";
        let mut process = runner.spawn(Command::sh(script)).await.unwrap();
        process.read().await;
        let mut output = Vec::new();
        process.wait_with_output(Duration::ZERO, |bytes| output.extend_from_slice(bytes)).await;
        assert_eq!(output, b"bye\n");
    }

    #[tokio::test]
    async fn kill_all_ends_what_finished_and_dropped_commands_left() {
        let (_home, runner) = slot();
        runner.run(Command::sh("mkfifo go"), TIME_LIMIT).await;
        let (finished, left) = start_sleepers(&runner, "cat go").await;
        runner.run(Command::sh("echo >go"), TIME_LIMIT).await;
        assert_eq!(finished.wait_with_output(TIME_LIMIT, |_| {}).await, Exit::Code(0));
        let (dropped, cancelled) = start_sleepers(&runner, "wait").await;
        assert_eq!((running(&left), running(&cancelled)), (3, 3));

        drop(dropped);
        runner.kill_all().await;
        assert_eq!((running(&left), running(&cancelled)), (0, 0));
    }

    #[tokio::test]
    async fn orphans_of_one_slot_are_ended_and_another_slots_are_not() {
        let (home, runner) = slot();
        let (_other_home, other) = slot();
        let (_process, orphans) = start_sleepers(&runner, "wait").await;
        let (_others, unrelated) = start_sleepers(&other, "wait").await;
        kill_orphans(home.path());
        assert_eq!((running(&orphans), running(&unrelated)), (0, 3));
    }
}
