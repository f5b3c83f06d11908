//! The live view, in a real terminal.

use std::time::{Duration, Instant};

use crate::support::{PLEACH, Project, Task, assert_has, task, write};
use crate::tools::tool;

/// Turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(60);

/// A tmux server of the test's own, with one pane.
struct Terminal<'a>(&'a Project);

impl<'a> Terminal<'a> {
    /// Runs pleach, then says how it ended and whether the terminal's modes are as they were.
    fn start(project: &'a Project, args: &[impl AsRef<str>]) -> Terminal<'a> {
        let script = r#"
            trap : INT; modes=$(stty -g)
            sh -c 'echo $$ > "$OUTSIDE/pid"; exec "$@"' - "$@"; code=$?
            [ "$modes" = "$(stty -g)" ] && echo "exit $code, modes kept"
            read -r line"#;
        write(&project.outside("pane.sh"), script);
        let mut command = vec!["new-session", "-d", "-x100", "-y40", "sh", "../pane.sh", PLEACH];
        command.extend(args.iter().map(AsRef::as_ref));
        let terminal = Terminal(project);
        terminal.tmux(&command);
        terminal
    }

    fn run(project: &'a Project, tasks: &[Task]) -> Terminal<'a> {
        Terminal::start(project, &project.plan(tasks))
    }

    fn tmux(&self, args: &[&str]) -> String {
        let mut command = self.0.command(tool("tmux/bin/tmux").to_str().unwrap());
        command.args(["-u", "-f", "/dev/null", "-S"]).arg(self.0.outside("tmux"));
        String::from_utf8(command.args(args).output().unwrap().stdout).unwrap()
    }

    fn press(&self, keys: &[&str]) {
        self.tmux(&[&["send-keys"], keys].concat());
    }

    /// tmux has no event for what a pane shows, so this looks until it shows all of `parts`.
    #[track_caller]
    fn shows(&self, parts: &[&str]) -> String {
        let start = Instant::now();
        loop {
            let screen = self.tmux(&["capture-pane", "-p"]);
            if parts.iter().all(|part| screen.contains(part)) {
                return screen;
            }
            assert!(start.elapsed() < PATIENCE, "no {parts:?} in:\n{screen}");
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    /// Returns the scrollback.
    #[track_caller]
    fn is_restored_after_exit(&self, code: u8) -> String {
        self.shows(&[&format!("exit {code}, modes kept")]);
        assert_eq!(self.tmux(&["display", "-p", "#{alternate_on} #{cursor_flag}"]), "0 1\n");
        self.tmux(&["capture-pane", "-p", "-J", "-S", "-"])
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]);
    }
}

#[test]
fn keys_steer_a_run_and_the_view_follows_a_resize() {
    let project = Project::simple();
    let _latch = project.latch("busy");
    let script = "echo fresh > made; echo hello from $PLEACH_TASK; cat $OUTSIDE/busy";
    let terminal = Terminal::run(&project, &[task("a", script), task("b", script)]);
    terminal.shows(&["a: transcript", "hello from a", "hello from b"]);
    terminal.press(&["Down"]);
    terminal.shows(&["b: transcript"]);
    terminal.press(&["d"]);
    terminal.shows(&["b: diff", "+fresh"]);
    terminal.press(&["d", "s"]);
    terminal.shows(&["Stop b, and keep its work?"]);
    terminal.press(&["y", "d"]);
    terminal.shows(&["b held: you stopped it", "b: diff", "+fresh"]);
    terminal.press(&["t", "quick, say yes", "Enter"]);
    terminal.shows(&["b will be told"]);
    terminal.press(&["r", "d"]);
    terminal.shows(&["b: transcript", "quick, say yes"]);

    for (width, height) in [("2", "2"), ("60", "20"), ("130", "45")] {
        terminal.tmux(&["resize-window", "-x", width, "-y", height]);
        if let Some(rule) = width.parse::<usize>().unwrap().checked_sub("-- b: transcript ".len()) {
            terminal.shows(&[&format!("── b: transcript {}\n", "─".repeat(rule)), "q leave"]);
        }
    }

    terminal.press(&["C-c"]);
    let scrollback = terminal.is_restored_after_exit(130);
    assert_has(&scrollback, &["test sh check.sh", "a: started", "Next: pleach resume"]);
    assert_eq!(project.saved("a", "made"), "fresh");
}

#[test]
fn leaving_the_view_lets_the_run_go_on_in_plain_lines() {
    let project = Project::simple();
    let latch = project.latch("busy");
    let terminal = Terminal::run(&project, &[task("a", "cat $OUTSIDE/busy; touch a")]);
    let held = latch.reached();
    terminal.shows(&["q leave"]);
    terminal.press(&["q"]);
    terminal.shows(&["a: started"]);
    drop(held);
    assert_has(&terminal.is_restored_after_exit(0), &["a: landed", "1 of 1 task landed"]);
}

#[test]
fn approval_shows_the_diff_first() {
    let project = Project::simple();
    project.commit(&[("tests/old.sh", "true\n")]);
    project.run_tasks(&[task("a", "echo 'exit 0' > tests/old.sh")], &[]).exits(1);
    let terminal = Terminal::start(&project, &["status", "--watch"]);
    terminal.shows(&["pleach why a"]);
    terminal.press(&["a"]);
    terminal.shows(&["-true", "+exit 0", "Allow a exactly this?"]);
    terminal.press(&["n"]);
    terminal.shows(&["a: transcript"]);
    assert_eq!(project.states(), ["a held tests_edited"]);
    terminal.press(&["a", "y"]);
    terminal.shows(&["a is approved"]);
    project.pleach(&["resume"]).exits(0);
    terminal.shows(&["1 of 1 task landed"]);
    terminal.press(&["q"]);
    terminal.is_restored_after_exit(0);
}

#[test]
fn a_signal_gives_the_terminal_back_and_no_color_is_heeded() {
    for (signal, code, no_color) in [("TERM", 143, ""), ("HUP", 129, "1")] {
        let mut project = Project::simple();
        project.set_variable("NO_COLOR", no_color);
        project.run_tasks(&[task("a", "touch a")], &[]).exits(0);
        let terminal = Terminal::start(&project, &["status", "--watch"]);
        terminal.shows(&["landed", "q leave"]);
        let is_coloured = terminal.tmux(&["capture-pane", "-p", "-e"]).contains("38;5;2m");
        assert_eq!(is_coloured, no_color.is_empty());
        project.sh(&format!("kill -{signal} $(cat $OUTSIDE/pid)"));
        terminal.is_restored_after_exit(code);
    }
}

#[test]
fn an_earlier_run_can_be_watched_but_not_steered() {
    let project = Project::simple();
    project.run_tasks(&[task("old", "touch broken")], &[]).exits(1);
    project.run_tasks(&[task("new", "touch new")], &[]).exits(0);
    let terminal = Terminal::start(&project, &["status", "--watch", "--run", "1"]);
    terminal.shows(&["Run 1,", "old: transcript"]);
    terminal.press(&["r"]);
    terminal.shows(&["Only the newest run can be steered."]);
}
