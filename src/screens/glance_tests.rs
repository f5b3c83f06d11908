//! Snapshots of status, the summary and the progress lines.

use insta::assert_snapshot;
use pleach_coordinator::core::{Event, Reason, ReasonCode};
use pleach_meter::Fact;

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
    for (workers, tasks) in [(4, 14), (64, 1000)] {
        let mut scene = Scene::busy(workers, tasks);
        assert_snapshot!(format!("status_{workers}"), status(&scene));
        scene.after(1, Event::Interrupted);
        scene.after(1, Event::Finished { exit_code: 130 });
        scene.lose_lead();
        assert_snapshot!(format!("summary_{workers}"), lines(&super::summary(&scene.sight)));
        assert_snapshot!(format!("progress_{workers}"), scene.progress.join("\n"));
    }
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
