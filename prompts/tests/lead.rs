//! What the lead says to agents, as they read it.

use pleach_prompts::lead::*;

fn strings(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|text| (*text).to_owned()).collect()
}

fn pair(one: &str, other: &str) -> [(String, String); 1] {
    [(one.to_owned(), other.to_owned())]
}

#[test]
fn planner() {
    let roles = pair("docs", "Write plainly.");
    let first = Planner {
        may_edit_tests: false,
        setup: None,
        passes: false,
        passing_tests: None,
        goal: "A C compiler",
        file: "pleach-plan.toml",
        workers: 4,
        test: Some("cargo test"),
        may_be_red: false,
        instructions: None,
        roles: &[],
        until_green: false,
    };
    insta::assert_snapshot!("planner", first);
    let from_nothing =
        Planner { test: None, may_be_red: true, roles: &roles, until_green: true, ..first };
    insta::assert_snapshot!("planner_until_green", from_nothing);
}

#[test]
fn later_round() {
    let groups = vec![(2, "loops, calls".to_owned(), "unknown token `{`".to_owned())];
    let tests = RedSuite { passed: 40, groups, more_groups: 0, output: None, has_log: true };
    insta::assert_snapshot!(Retrospect {
        seeks_gains: false,
        tests: Some(tests.to_string()),
        landed_count: 1,
        landed: strings(&["`lexer`: Read tokens | Kept comments as tokens."]),
        under_way: strings(&["`types`: Check types | src/types/**"]),
        stopped: strings(&[
            "`codegen`: Emit x86 | capped: its cap of 5M tokens | pleach/1/codegen"
        ]),
        contested: vec![("src/lib.rs".into(), 3)],
        notes: strings(&["The tests need `cc`."]),
    });
}

#[test]
fn task() {
    let commands = strings(&["cargo test", "cargo test parse"]);
    let plain = Task {
        test_rule: TestRule::Hold,
        list: None,
        is_earlier_work_cut: false,
        max_hand_off_characters: 2000,
        max_note_characters: 500,
        to_come: &[],
        recent_subjects: None,
        id: "parser",
        title: "Parse declarations",
        prompt: "Write src/parse/decl.rs.",
        instructions: None,
        goal: None,
        commands: &commands,
        paths: &[],
        edits_tests: &[],
        starts_red: false,
        adds_failing_tests: false,
        neighbours: &[],
        hand_offs: &[],
        notes: &[],
        earlier_work: None,
    };
    insta::assert_snapshot!("task", plain);
    insta::assert_snapshot!(
        "task_with_everything",
        Task {
            instructions: Some("Write plainly."),
            goal: Some("A C compiler"),
            paths: &strings(&["src/parse/**"]),
            edits_tests: &strings(&["tests/old.rs"]),
            starts_red: true,
            neighbours: &pair("types", "src/types/**"),
            hand_offs: &pair("lexer", "Kept comments as tokens."),
            notes: &strings(&["The tests need `cc`."]),
            earlier_work: Some("+fn declaration() {}"),
            ..plain
        }
    );
}

#[test]
fn comebacks() {
    let failure = Setback::CommandFailed {
        at_gate: true,
        command: "cargo test",
        exit: "exited with code 101",
        totals: Some((40, 1, 0)),
        failing: &strings(&["parse::pointers: expected `*`"]),
        more: 0,
        output: Some("test result: FAILED".into()),
    };
    let comeback = Comeback {
        setback: &failure.to_string(),
        updated: true,
        conflicts: &[],
        conflicting_lines: &[],
        their_intent: &[],
        is_last_attempt: true,
    };
    insta::assert_snapshot!("gate_failure", comeback);
    insta::assert_snapshot!(
        "conflict",
        Comeback {
            setback: &Setback::Conflict { files: "src/lib.rs" }.to_string(),
            conflicts: &strings(&["CONFLICT (content): Merge conflict in src/lib.rs"]),
            conflicting_lines: &[(
                "src/lib.rs".into(),
                "<<<<<<< yours\na\n=======\nb\n>>>>>>> main\n".into()
            )],
            their_intent: &strings(&["Check types"]),
            is_last_attempt: false,
            ..comeback
        }
    );
}
