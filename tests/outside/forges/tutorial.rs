//! Follows docs/tutorial.md: runs each command, and compares the output that the page shows.

use std::path::Path;

use pleach_demo::{Reply, Request, Server};
use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use regex::Regex;

use super::ask_until;
use super::gitea::Gitea;
use crate::support::{PLEACH, Project};
use crate::tools::bare_python;

const TUTORIAL: &str = include_str!("../../../docs/tutorial.md");

#[test]
fn every_command_prints_what_the_page_shows() {
    let mut project = Project::empty();
    bare_python(&mut project);
    let server = Server::start(model).unwrap();
    let mut gitea = None;
    let mut commands_checked = 0;
    for (language, block) in code_blocks() {
        if block.starts_with("cargo install") {
            project.add_to_path(Path::new(PLEACH).parent().unwrap());
        } else if block.starts_with("export ANTHROPIC_API_KEY") {
            project.set_variable("ANTHROPIC_API_KEY", "dummy");
            project.set_variable("ANTHROPIC_BASE_URL", &server.url());
        } else if block.starts_with("git remote add") {
            gitea = Some(Gitea::start(&mut project));
        } else if language == "sh" {
            project.sh(block.trim_start_matches("mkdir greeter && cd greeter && "));
        } else {
            for step in format!("\n{block}").split("\n$ ").skip(1) {
                let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
                if command == "pleach sync" {
                    let gitea = gitea.as_ref().unwrap();
                    let pull = gitea.get("/pulls/1");
                    ask_until(|| gitea.try_merge(1, pull["head"]["sha"].as_str().unwrap(), true));
                }
                let printed = project.sh(&format!("{command} 2>&1 || true"));
                assert_shows(&printed, shown);
                commands_checked += 1;
            }
        }
    }
    assert!(commands_checked >= 10);
}

/// Each block with its language.
fn code_blocks() -> Vec<(String, String)> {
    let events: Vec<Event> = Parser::new(TUTORIAL).collect();
    let mut blocks = Vec::new();
    for pair in events.windows(2) {
        if let [Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))), Event::Text(text)] =
            pair
        {
            blocks.push((language.to_string(), text.to_string()));
        }
    }
    blocks
}

/// The lines shown must be all that was printed, except where `...` stands for some.
#[track_caller]
fn assert_shows(printed: &str, shown: &str) {
    let varying =
        Regex::new(r"http\S+|\b[0-9a-f]{7,}\b| *\b(\d+m)?[\d.]+[sk]\b|\$[\d.]+|\d+%").unwrap();
    let mut pattern = String::from("^");
    for line in varying.replace_all(shown.trim_end(), "_").lines() {
        pattern += &if line == "..." { "(.*\n)*".into() } else { regex::escape(line) + "\n" };
    }
    let masked = format!("{}\n", varying.replace_all(printed, "_"));
    let is_match = Regex::new(&(pattern + "$")).unwrap().is_match(&masked);
    assert!(is_match, "the page shows:\n{shown}\nbut the command printed:\n{printed}");
}

fn model(request: &Request) -> Reply {
    let plan = "[[task]]\nid = 'readme'\nprompt = 'Add a README that shows both functions.'\n";
    let test = "import unittest\nfrom farewell import farewell\n\n\
        class FarewellTest(unittest.TestCase):\n    def test_farewell(self):\n        \
        self.assertEqual(farewell('Ada'), 'Goodbye, Ada')\n";
    match (request.task(), request.step()) {
        (_, 0) if request.is_planner() => Reply::write("pleach-plan.toml", plan),
        (Some("farewell"), 0) => {
            Reply::write("farewell.py", "def farewell(name):\n    return f'Goodbye, {name}'\n")
                .and(Reply::write("test_farewell.py", test))
        }
        (Some("farewell"), _) => Reply::text("Added farewell().\nCommit subject: Say goodbye"),
        (Some("exclaim"), 0) if request.prompts() == 1 => Reply::edit(
            "greeter.py",
            "{name}\"",
            "{name}!\"",
        )
        .and(Reply::edit("test_greeter.py", "Hello, Ada", "Hello, Ada!")),
        (Some("exclaim"), _) => Reply::text(
            "The greeting now ends with a mark.\nTEST EDIT: The test expected the old text.\n\
             Commit subject: End the greeting with an exclamation mark",
        ),
        (Some("readme"), 0) => Reply::write("README.md", "Call greet() or farewell().\n"),
        _ => Reply::text("Done."),
    }
}
