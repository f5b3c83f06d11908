//! The live view, drawn on a terminal in memory.

use std::io::Write;

use insta::assert_snapshot;
use pleach_worker::protocol::Entry;
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::crossterm::event::{Event, KeyCode};

use super::view::View;
use crate::screens::scenes::Scene;

fn drawn(scene: &Scene, view: &mut View, width: u16, height: u16) -> String {
    draw(scene, view, width, height).backend().to_string()
}

fn draw(scene: &Scene, view: &mut View, width: u16, height: u16) -> Terminal<TestBackend> {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).expect("a terminal");
    view.follow(&scene.sight);
    terminal.draw(|frame| super::draw::draw(frame, &scene.sight, view)).expect("a frame");
    terminal
}

fn press(scene: &Scene, view: &mut View, key: KeyCode) {
    view.follow(&scene.sight);
    view.input(&Event::Key(key.into()), &scene.sight);
}

fn append(scene: &Scene, text: &str) {
    let path = scene.sight.files.transcript("codegen");
    let file = std::fs::File::options().create(true).append(true).open(path);
    file.and_then(|mut file| file.write_all(text.as_bytes())).expect("a transcript");
}

fn output(text: &str) -> String {
    serde_json::to_string(&Entry::Output { text: text.into() }).expect("an entry") + "\n"
}

#[test]
fn a_busy_run() {
    for (workers, tasks, width, height) in [(4, 14, 80, 24), (64, 1000, 120, 50)] {
        let scene = Scene::busy(workers, tasks);
        append(
            &scene,
            &output(
                "I changed the expected output in tests/codegen.rs, because the registers are numbered anew.",
            ),
        );
        let screen = drawn(&scene, &mut View::new(true), width, height);
        assert_snapshot!(format!("live_{workers}"), screen);
    }
}

#[test]
fn any_size_of_terminal_will_do() {
    let scene = Scene::busy(4, 14);
    append(&scene, &output("宽字符\tand a tab"));
    for key in [KeyCode::PageUp, KeyCode::End, KeyCode::Char('t'), KeyCode::Char('s')] {
        let mut view = View::new(false);
        press(&scene, &mut view, key);
        for (width, height) in
            [0, 1, 2, 9, 30].into_iter().flat_map(|w| (0..20).map(move |h| (w, h)))
        {
            draw(&scene, &mut view, width, height);
        }
    }
    assert_snapshot!("live_tiny", drawn(&scene, &mut View::new(false), 40, 8));
}

#[test]
fn a_transcript_is_followed_from_its_end_by_whole_entries() {
    let (scene, mut view) = (Scene::busy(4, 14), View::new(false));
    append(
        &scene,
        &(0..30_000).map(|number| output(&format!("line {number}"))).collect::<String>(),
    );
    let next = output("the \x1b[2Jnext");
    let (half, rest) = next.split_at(12);
    append(&scene, half);
    assert!(drawn(&scene, &mut view, 80, 40).contains("line 29999"));
    append(&scene, rest);
    let screen = drawn(&scene, &mut view, 80, 40);
    assert!(screen.contains("the next") && screen.matches("line 29999").count() == 1, "{screen}");
    press(&scene, &mut view, KeyCode::PageUp);
    assert!(!drawn(&scene, &mut view, 80, 40).contains("the next"));
}
