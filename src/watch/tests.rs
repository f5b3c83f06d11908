//! Tests of the live view, which is screen_text on a terminal in memory.

use std::io::Write;

use insta::assert_snapshot;
use pleach_worker::protocol::TranscriptEntry;
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::crossterm::event::{Event, KeyCode};

use super::view::View;
use crate::screens::fixture::RunFixture;

fn screen_text(fixture: &RunFixture, view: &mut View, width: u16, height: u16) -> String {
    draw(fixture, view, width, height).backend().to_string()
}

fn draw(fixture: &RunFixture, view: &mut View, width: u16, height: u16) -> Terminal<TestBackend> {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).expect("a terminal");
    view.refresh(&fixture.status);
    terminal.draw(|frame| super::draw::draw(frame, &fixture.status, view)).expect("a frame");
    terminal
}

fn press(fixture: &RunFixture, view: &mut View, key: KeyCode) {
    view.refresh(&fixture.status);
    view.handle_input(&Event::Key(key.into()), &fixture.status);
}

fn append_to_transcript(fixture: &RunFixture, text: &str) {
    let path = fixture.status.files.transcript("codegen");
    let mut file = std::fs::File::options().create(true).append(true).open(path).unwrap();
    file.write_all(text.as_bytes()).unwrap();
}

fn output_entry(text: &str) -> String {
    serde_json::to_string(&TranscriptEntry::Output { text: text.into() }).expect("an entry") + "\n"
}

#[test]
fn a_busy_run() {
    for (workers, tasks, width, height) in [(4, 14, 80, 24), (64, 1000, 120, 50)] {
        let fixture = RunFixture::busy(workers, tasks);
        append_to_transcript(
            &fixture,
            &output_entry(
                "I changed the expected output in tests/codegen.rs, because the registers are numbered anew.",
            ),
        );
        let screen = screen_text(&fixture, &mut View::new(true), width, height);
        assert_snapshot!(format!("live_{workers}"), screen);
    }
}

#[test]
fn any_size_of_terminal_will_do() {
    let fixture = RunFixture::busy(4, 14);
    append_to_transcript(&fixture, &output_entry("宽字符\tand a tab"));
    for key in [KeyCode::PageUp, KeyCode::End, KeyCode::Char('t'), KeyCode::Char('s')] {
        let mut view = View::new(false);
        press(&fixture, &mut view, key);
        for width in [0, 1, 2, 9, 30] {
            for height in 0..20 {
                draw(&fixture, &mut view, width, height);
            }
        }
    }
    assert_snapshot!("live_tiny", screen_text(&fixture, &mut View::new(false), 40, 8));
}

#[test]
fn a_transcript_is_followed_from_its_end_by_whole_entries() {
    let fixture = RunFixture::busy(4, 14);
    let mut view = View::new(false);
    append_to_transcript(
        &fixture,
        &(0..30_000).map(|number| output_entry(&format!("line {number}"))).collect::<String>(),
    );
    let next = output_entry("the \x1b[2Jnext");
    let (half, rest) = next.split_at(12);
    append_to_transcript(&fixture, half);
    assert!(screen_text(&fixture, &mut view, 80, 40).contains("line 29999"));
    append_to_transcript(&fixture, rest);
    let screen = screen_text(&fixture, &mut view, 80, 40);
    assert!(screen.contains("the next") && screen.matches("line 29999").count() == 1, "{screen}");
    press(&fixture, &mut view, KeyCode::PageUp);
    assert!(!screen_text(&fixture, &mut view, 80, 40).contains("the next"));
}
