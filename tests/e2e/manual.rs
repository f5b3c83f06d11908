//! The samples and links in the README, AGENTS.md and `docs/`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use pleach_coordinator::plan::Plan;
use pleach_coordinator::settings::Layer;
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use crate::support::Project;

#[derive(Default)]
struct Page {
    path: PathBuf,
    /// Each with its language.
    blocks: Vec<(String, String)>,
    spans: Vec<String>,
    links: Vec<String>,
    anchors: Vec<String>,
}

impl Page {
    fn read(path: PathBuf) -> Page {
        let source = fs::read_to_string(&path).unwrap();
        let (mut page, mut text, mut language) =
            (Page { path, ..Page::default() }, String::new(), String::new());
        for event in Parser::new_ext(&source, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(name))) => {
                    (language, text) = (name.to_string(), String::new());
                }
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.to_string());
                }
                Event::Text(words) => text += &words,
                Event::Code(code) => {
                    text += &code;
                    page.spans.push(code.to_string());
                }
                Event::End(TagEnd::Heading(_)) => page.anchors.push(anchor(&text)),
                Event::End(TagEnd::CodeBlock) => {
                    page.blocks.push((std::mem::take(&mut language), text.clone()));
                }
                _ => {}
            }
        }
        page
    }

    fn blocks_in(&self, language: &str) -> impl Iterator<Item = &str> {
        self.blocks.iter().filter(move |block| block.0 == language).map(|block| &*block.1)
    }
}

fn anchor(heading: &str) -> String {
    let is_kept = |c: &char| c.is_alphanumeric() || "-_".contains(*c);
    heading.to_lowercase().replace(' ', "-").chars().filter(is_kept).collect()
}

fn pages() -> Vec<Page> {
    let top = Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs = fs::read_dir(top.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let docs = docs.filter(|path| path.extension().is_some_and(|ending| ending == "md"));
    docs.chain(["README.md", "AGENTS.md", "skills/pleach/SKILL.md"].map(|path| top.join(path)))
        .map(Page::read)
        .collect()
}

/// Takes the result of each check, so that a manual in which nothing was found fails too.
#[track_caller]
fn assert_no_fault(checks: Vec<Option<String>>) {
    assert!(checks.len() > 5, "only {} samples were found", checks.len());
    let faults: Vec<_> = checks.into_iter().flatten().collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn every_toml_sample_is_a_plan_or_settings() {
    let mut checks = Vec::new();
    for page in pages() {
        for sample in page.blocks_in("toml") {
            let fault = match sample.contains("[[task]]") {
                true => Plan::parse(sample, "the plan").err().map(|problem| problem.cause),
                false => toml::from_str::<Layer>(sample).err().map(|error| error.to_string()),
            };
            checks.push(fault.map(|fault| format!("{}: {fault}", page.path.display())));
        }
    }
    assert_no_fault(checks);
}

#[test]
fn every_command_line_is_accepted() {
    // With no repository and no git, a command that gets past the parser can do nothing.
    let mut nowhere = Project::empty();
    nowhere.sh("rm -rf .git");
    nowhere.set_variable("PATH", "/nonexistent");
    let complaint = |line: &str| {
        let words = shlex::split(line).unwrap_or_else(|| panic!("{line} is badly quoted"));
        let args = words[1..].iter().map(|word| word.trim_matches(['[', ']']));
        let args: Vec<_> = args.take_while(|word| !["|", "&&", ">"].contains(word)).collect();
        Some(nowhere.pleach(&args).stderr).filter(|said| said.contains("try '--help'"))
    };
    assert!(complaint("pleach run --no-such-flag").is_some());

    let (pages, mut lines) = (pages(), BTreeSet::new());
    for page in &pages {
        lines.extend(page.blocks_in("sh").flat_map(str::lines).map(|line| (line.trim(), false)));
        // In a sentence, two words only name a command.
        lines.extend(page.spans.iter().map(|span| (&**span, span.split(' ').count() == 2)));
    }
    let commands = lines.into_iter().filter(|(line, _)| line.starts_with("pleach "));
    let checks = commands.map(|(line, is_name)| {
        let said = complaint(&if is_name { format!("{line} --help") } else { line.to_owned() });
        said.map(|said| format!("{line}: {said}"))
    });
    assert_no_fault(checks.collect());
}

#[test]
fn every_link_leads_somewhere() {
    let mut checks = Vec::new();
    for page in pages() {
        for link in page.links.iter().filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let path =
                if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
            let is_there = path.exists()
                && (anchor.is_empty() || Page::read(path).anchors.iter().any(|a| a == anchor));
            checks.push((!is_there).then(|| format!("{}: {link}", page.path.display())));
        }
    }
    assert_no_fault(checks);
}
