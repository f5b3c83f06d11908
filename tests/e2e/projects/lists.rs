//! Task lists as people and tools write them.

use pleach_coordinator::plan::checklist::Checklist;
use serde_json::json;

use crate::support::{Project, assert_has};

/// The first line of each task, and after `<` the numbers of the tasks that it comes after.
fn outline(list: &Checklist) -> Vec<String> {
    let tasks = &list.plan.tasks;
    let mut lines = Vec::new();
    for task in tasks {
        let mut line = task.prompt.lines().next().unwrap().to_owned();
        for id in &task.after {
            line += &format!(" <{}", tasks.iter().position(|other| other.id == *id).unwrap());
        }
        lines.push(line);
    }
    lines
}

fn markdown(text: &str) -> Checklist {
    Checklist::parse(text, "tasks.md").unwrap()
}

#[test]
fn items_with_the_same_words_are_told_apart_by_any_heading() {
    for text in [
        "## Server\n### Tests\n- [ ] Add tests\n## Client\n### Tests\n- [ ] Add tests\n",
        "**Server**\n- [ ] Add tests\n\n**Client**\n- [ ] Add tests\n",
    ] {
        let tasks = markdown(text).plan.tasks;
        assert_has(&tasks[0].prompt, &["Server"]);
        assert_has(&tasks[1].prompt, &["Client"]);
    }
    assert_has(&markdown("- [ ] a\n- [ ] a").left_out[0], &["1 item"]);
}

#[test]
fn text_around_an_item_reaches_its_prompt_or_is_named() {
    let list = markdown(
        "### Parser\nUse no crates.\n\n- [ ] **Step 1: Test**\n\nPut it in sums.py:\n\n```python\n  assert 1\n```\n\n\
         - [ ] **Step 2: Pass**\n### Notes\nBe brief.",
    );
    assert_eq!(outline(&list), ["**Step 1: Test**", "**Step 2: Pass** <0"]);
    assert_has(
        &list.plan.tasks[0].prompt,
        &["Put it in sums.py:\n\n```python\n  assert 1\n```", "Use no crates."],
    );
    assert_has(&list.left_out[0], &["Notes"]);
}

#[test]
fn spec_kit_keeps_its_phases_and_its_parallel_marks() {
    let list = markdown(
        "## Phase 1\n- [x] T001 a\n- [ ] T002 b\n- [ ] T003 [P] c\n- [ ] T004 [P] d\n\
         ## Phase 2\n- [ ] T005 [P] e\n- [ ] T006 [P] f (depends on T001, T005)\n- [ ] T007 g",
    );
    let f = "T006 [P] f (depends on T001, T005) <1 <2 <3";
    assert_eq!(
        outline(&list),
        ["T002 b", "T003 [P] c <0", "T004 [P] d <0", "T005 [P] e <1 <2", f, "T007 g <3 <4"]
    );
}

#[test]
fn kiro_runs_in_order_and_a_begun_item_is_open() {
    let list = markdown("- [-] 1. Store\n  - [x] 1.1 Define\n  - [ ] 1.2 Save\n- [-] 2. Show\n");
    assert_eq!(outline(&list), ["1. Store", "2. Show <0"]);
    assert_eq!(list.plan.tasks[0].prompt, "1. Store\n- [ ] 1.2 Save");
}

#[test]
fn a_done_column_is_done_and_colours_hide_no_item() {
    assert_eq!(outline(&markdown("### Todo\n- Export\n\n### Done ✓\n- Import\n")), ["Export"]);
    assert_eq!(
        outline(&markdown("- [ ] Export\n\n\x1b[32m- [ ] Menu\x1b[0m\n")),
        ["Export", "Menu"]
    );
}

#[test]
fn ralphs_stories_run_by_priority() {
    let story = |title, priority, passes| json!({"id": title, "title": title, "priority": priority, "passes": passes, "acceptanceCriteria": ["It is fast"]});
    let text = json!({"description": "A shop", "userStories": [story("c", 3, false), story("b", 2, true), story("a", 1, false)]});
    let list = Checklist::parse(&text.to_string(), "prd.json").unwrap();
    assert_eq!(outline(&list), ["a", "c <0"]);
    assert_eq!((list.plan.goal.as_deref(), list.ticked), (Some("A shop"), 1));
    assert_has(&list.plan.tasks[0].prompt, &["- It is fast"]);
}

#[test]
fn task_master_keeps_its_dependencies_and_subtasks() {
    let task = |id, status, needs: &[u32]| json!({"id": id, "title": format!("t{id}"), "status": status, "dependencies": needs, "subtasks": [{"title": "Quote commas"}]});
    let tasks = [
        task(1, "done", &[]),
        task(2, "pending", &[1]),
        task(3, "in-progress", &[2]),
        task(4, "deferred", &[]),
        task(5, "pending", &[4]),
    ];
    let text = json!({"spike": {"tasks": []}, "master": {"tasks": tasks}});
    let list = Checklist::parse(&text.to_string(), "tasks.json").unwrap();
    assert_eq!(outline(&list), ["t2", "t3 <0"]);
    assert_has(&list.plan.tasks[0].prompt, &["Quote commas"]);
    assert_has(&list.left_out.join("\n"), &["spike", "4 (deferred)", "5 (waits"]);
}

#[test]
fn beads_wait_for_what_blocks_them_or_their_epic() {
    let issue = |id: &str, kind: &str, links: &[(&str, &str)]| {
        let links: Vec<_> =
            links.iter().map(|(kind, id)| json!({"type": kind, "depends_on_id": id})).collect();
        format!(
            "{}\n",
            json!({"id": id, "title": id, "status": "open", "issue_type": kind, "dependencies": links})
        )
    };
    let text = [
        issue("first", "task", &[("related", "last")]),
        issue("epic", "epic", &[("blocks", "first")]),
        issue("child", "task", &[("parent-child", "epic")]),
        issue("epic.2", "task", &[]),
        issue("last", "bug", &[("blocks", "epic")]),
    ];
    let list = Checklist::parse(&text.concat(), "issues.jsonl").unwrap();
    assert_eq!(outline(&list), ["first", "child <0", "epic.2 <0", "last <2 <1 <0"]);
}

#[test]
fn only_an_item_whose_task_lands_is_ticked() {
    let project = Project::simple();
    project
        .commit(&[("TODO.md", "- [ ] Export\r\n  - [ ] Quote\r\n- [ ] Import\r\n- [ ] Menu\r\n")]);
    project
        .pleach(&["plan", "--from", "TODO.md", "-o", "../plan.toml"])
        .exits(0)
        .says(&["no order"]);
    let agent = r"case $PLEACH_TASK in import*) exit 1;; export*) sed -i.old 's/\[ \]/[x]/' TODO.md; rm TODO.md.old;; esac; touch $PLEACH_TASK";
    project
        .with_attempts(1)
        .pleach(&["run", "--plan", "../plan.toml", "--agent-command", agent])
        .exits(1);
    assert_eq!(
        project.read("TODO.md"),
        "- [x] Export\r\n  - [x] Quote\r\n- [ ] Import\r\n- [x] Menu\r\n"
    );
}

#[test]
fn every_item_is_ticked_on_a_target_that_is_not_checked_out() {
    let project = Project::simple();
    project.commit(&[("TODO.md", "- [ ] 1. Export\n- [ ] 2. Import\n")]);
    project.pleach(&["plan", "--from", "TODO.md", "-o", "../plan.toml"]).exits(0);
    project
        .pleach(&[
            "run",
            "--plan",
            "../plan.toml",
            "--into",
            "night",
            "--agent-command",
            "touch $PLEACH_TASK",
        ])
        .exits(0);
    assert_eq!(project.git("show night:TODO.md"), "- [x] 1. Export\n- [x] 2. Import");
}

#[test]
fn a_list_whose_plan_would_be_huge_is_refused() {
    let items = |start: usize| {
        (start..start + 5000).map(|n| format!("- [ ] T{n} [P] a\n")).collect::<String>()
    };
    let long_intro = format!("# {}\n{}\n{}", "a".repeat(100_000), "b".repeat(100_000), items(1000));
    for text in [format!("# A\n{}# B\n{}", items(1000), items(6000)), long_intro] {
        assert_has(&Checklist::parse(&text, "tasks.md").unwrap_err().cause, &["larger than"]);
    }
}
