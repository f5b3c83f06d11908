//! Snapshots of status, the summary and the progress lines.

use insta::assert_snapshot;
use pleach_coordinator::core::{Event, Reason, ReasonCode, Report};
use pleach_meter::{Cap, Fact};

use super::scenes::{Scene, id};
use crate::terminal::lines;

/// The screen, which must fit a plain terminal.
#[track_caller]
fn status(scene: &Scene) -> String {
    let screen = lines(&super::status(&scene.sight));
    let fits = screen.lines().all(|line| line.chars().count() <= 80);
    assert!(fits && screen.lines().count() < 24, "{screen}");
    screen
}

#[test]
fn a_busy_run() {
    assert_snapshot!("status_64", status(&Scene::busy(64, 1000)));
    let mut scene = Scene::busy(4, 14);
    assert_snapshot!("status_4", status(&scene));
    let report = Report::Reviewed { missed: Some("the reviewer was cut short".into()) };
    scene.after(1, Event::Reported { task: id(6), report });
    scene.after(1, Event::Interrupted);
    scene.after(1, Event::Finished { exit_code: 130 });
    scene.lose_lead();
    assert_snapshot!("summary", lines(&super::summary(&scene.sight)));
    assert_snapshot!("progress", scene.progress.join("\n"));
    let task = scene.sight.state.board.get(&id(6)).unwrap();
    assert!(super::why(&scene.sight, task).unwrap().contains("not reviewed: the reviewer was cut"));
}

#[test]
fn a_dead_lead() {
    let mut scene = Scene::busy(4, 14);
    scene.lose_lead();
    scene.sight.now += 8 * 3_600_000;
    assert_snapshot!("status_dead", status(&scene));
}

#[test]
fn a_finished_run() {
    let mut scene = Scene::planned(4, 30);
    (0..30).for_each(|number| scene.land(number));
    scene.after(0, Event::Finished { exit_code: 0 });
    scene.lose_lead();
    assert_snapshot!("status_finished", status(&scene));
}

#[test]
fn no_worker_is_stalled_while_the_provider_has_asked_for_a_wait() {
    let mut scene = Scene::busy(4, 14);
    assert!(status(&scene).contains("stalled"));
    let until_ms = scene.sight.now + 60_000;
    scene.after(0, Event::Meter(Fact::Throttled { until_ms, why: "rate limit".into() }));
    assert!(!status(&scene).contains("stalled"));
}

#[test]
fn hundreds_of_long_questions_still_fit() {
    let mut scene = Scene::busy(64, 1000);
    for number in 100..400 {
        let reason = Reason::new(ReasonCode::Question, "x".repeat(number) + " which one?");
        scene.after(0, Event::Stopped { task: id(number), reason });
    }
    assert!(status(&scene).contains("more; `pleach status --json`"));
}

#[test]
fn tasks_wait_for_a_usage_limit_and_not_for_a_worker() {
    let mut scene = Scene::planned(4, 2);
    scene.land(0);
    assert!(status(&scene).contains("waits for a worker"));
    let until_ms = scene.sight.now + 5 * 3_600_000;
    scene.after(0, Event::Meter(Fact::Throttled { until_ms, why: "usage limit".into() }));
    assert_snapshot!("status_resting", status(&scene));
}

#[test]
fn the_cap_that_was_hit_is_the_one_to_raise() {
    let mut scene = Scene::planned(4, 2);
    let (task, code) = (id(0), ReasonCode::WorkerTokens);
    let advice = |scene: &Scene| super::advice(&scene.sight, &task, code).unwrap();
    assert_eq!(advice(&scene), "pleach set worker_tokens 10M");
    scene.lose_lead();
    assert_eq!(advice(&scene), "pleach resume --worker-tokens 10M");
    let role = scene.sight.state.board.get(&task).unwrap().spec.role().to_owned();
    let cap = Cap { tokens: Some(70_000), usd: None };
    scene.sight.state.terms.limits.role_caps.insert(role.clone(), cap);
    assert_eq!(
        advice(&scene),
        format!("pleach set roles.{role}.worker_tokens 140k && pleach resume")
    );
}

#[test]
fn the_manual_has_every_reason_code_and_field() {
    let manual = include_str!("../../docs/status.md");
    // Serde's complaint names them all.
    let complaint = serde_json::from_str::<ReasonCode>(r#""?""#).unwrap_err().to_string();
    let codes: Vec<_> = complaint.split('`').skip(3).step_by(2).collect();
    assert!(codes.contains(&"no_change"), "{complaint}");
    let missing: Vec<_> =
        codes.iter().filter(|code| !manual.contains(&format!("`{code}`"))).collect();
    assert!(missing.is_empty(), "docs/status.md lacks {missing:?}");

    for row in super::json(&Scene::busy(4, 14).sight).lines() {
        let Some((field, _)) = row.trim().split_once("\": ") else { continue };
        assert!(manual.contains(&format!("{field}\": ")), "docs/status.md lacks {field}\"");
    }
}
