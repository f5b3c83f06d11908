//! Snapshots of status, the summary and the progress lines.

use insta::assert_snapshot;
use pleach_coordinator::core::{Event, Reason, ReasonCode, Report};
use pleach_meter::{Cap, Fact};

use super::fixture::{RunFixture, id};
use crate::terminal::sanitize;

/// Renders `pleach status`, and checks that it fits a standard terminal.
#[track_caller]
fn status_screen(fixture: &RunFixture) -> String {
    let screen = sanitize(&super::status(&fixture.status));
    let fits = screen.lines().all(|line| line.chars().count() <= 80);
    assert!(fits && screen.lines().count() < 24, "{screen}");
    screen
}

#[test]
fn a_busy_run() {
    assert_snapshot!("status_64", status_screen(&RunFixture::busy(64, 1000)));
    let mut fixture = RunFixture::busy(4, 14);
    assert_snapshot!("status_4", status_screen(&fixture));
    let report = Report::Reviewed { missed: Some("the reviewer was cut short".into()) };
    fixture.apply_after(1, Event::Reported { task: id(6), report });
    fixture.apply_after(1, Event::Interrupted);
    fixture.apply_after(1, Event::Finished { exit_code: 130 });
    fixture.kill_lead();
    assert_snapshot!("summary", sanitize(&super::summary(&fixture.status)));
    assert_snapshot!("progress", fixture.progress.join("\n"));
    let task = fixture.status.state.board.get(&id(6)).unwrap();
    assert!(
        super::why(&fixture.status, task).unwrap().contains("not reviewed: the reviewer was cut")
    );
}

#[test]
fn a_dead_lead() {
    let mut fixture = RunFixture::busy(4, 14);
    fixture.kill_lead();
    fixture.status.now += 8 * 3_600_000;
    assert_snapshot!("status_dead", status_screen(&fixture));
}

#[test]
fn a_finished_run() {
    let mut fixture = RunFixture::planned(4, 30);
    for number in 0..30 {
        fixture.land(number);
    }
    fixture.apply_after(0, Event::Finished { exit_code: 0 });
    fixture.kill_lead();
    assert_snapshot!("status_finished", status_screen(&fixture));
}

#[test]
fn no_worker_is_stalled_while_the_provider_has_asked_for_a_wait() {
    let mut fixture = RunFixture::busy(4, 14);
    assert!(status_screen(&fixture).contains("stalled"));
    let until_ms = fixture.status.now + 60_000;
    fixture.apply_after(0, Event::Meter(Fact::Throttled { until_ms, why: "rate limit".into() }));
    assert!(!status_screen(&fixture).contains("stalled"));
}

#[test]
fn hundreds_of_long_questions_still_fit() {
    let mut fixture = RunFixture::busy(64, 1000);
    for number in 100..400 {
        let reason = Reason::new(ReasonCode::Question, "x".repeat(number) + " which one?");
        fixture.apply_after(0, Event::Stopped { task: id(number), reason });
    }
    assert!(status_screen(&fixture).contains("more; `pleach status --json`"));
}

#[test]
fn tasks_wait_for_a_usage_limit_and_not_for_a_worker() {
    let mut fixture = RunFixture::planned(4, 2);
    fixture.land(0);
    assert!(status_screen(&fixture).contains("waits for a worker"));
    let until_ms = fixture.status.now + 5 * 3_600_000;
    fixture.apply_after(0, Event::Meter(Fact::Throttled { until_ms, why: "usage limit".into() }));
    assert_snapshot!("status_resting", status_screen(&fixture));
}

#[test]
fn the_cap_that_was_hit_is_the_one_to_raise() {
    let mut fixture = RunFixture::planned(4, 2);
    let task = id(0);
    let code = ReasonCode::WorkerTokens;
    let advice = |fixture: &RunFixture| super::advice(&fixture.status, &task, code).unwrap();
    assert_eq!(advice(&fixture), "pleach set worker_tokens 10M");
    fixture.kill_lead();
    assert_eq!(advice(&fixture), "pleach resume --worker-tokens 10M");
    let role = fixture.status.state.board.get(&task).unwrap().spec.role().to_owned();
    let cap = Cap { tokens: Some(70_000), usd: None };
    fixture.status.state.terms.limits.role_caps.insert(role.clone(), cap);
    assert_eq!(
        advice(&fixture),
        format!("pleach set roles.{role}.worker_tokens 500k && pleach resume")
    );
}

#[test]
fn the_manual_has_every_reason_code_and_field() {
    let manual = include_str!("../../docs/status.md");
    // Serde's error for an unknown code lists every known code in backticks.
    let error = serde_json::from_str::<ReasonCode>(r#""?""#).unwrap_err().to_string();
    let codes: Vec<_> = error.split('`').skip(3).step_by(2).collect();
    assert!(codes.contains(&"no_change"), "{error}");
    let missing: Vec<_> =
        codes.iter().filter(|code| !manual.contains(&format!("`{code}`"))).collect();
    assert!(missing.is_empty(), "docs/status.md lacks {missing:?}");

    for row in super::status_json(&RunFixture::busy(4, 14).status).lines() {
        let Some((field, _)) = row.trim().split_once("\": ") else { continue };
        assert!(manual.contains(&format!("{field}\": ")), "docs/status.md lacks {field}\"");
    }
}
