//! Checklists as people write and save them.

use pleach_coordinator::plan::checklist::Checklist;
use pleach_coordinator::text;

pub const SAMPLE: &str = "\
# Export

Some remarks.

- [ ] Add CSV
  with a header row
  - [x] Quote commas
    - [ ] Even in names
  - [ ] Escape quotes
- [x] Add JSON
- See the wiki

```
- [ ] An example
```
<!--
- [ ] Not now
-->

## Import
- [ ] Read CSV
";

fn prompts(text: &str) -> Vec<String> {
    let list = Checklist::parse(text, "TODO.md").unwrap();
    list.plan.tasks.iter().map(|task| task.prompt.clone()).collect()
}

fn ids(text: &str) -> Vec<String> {
    let list = Checklist::parse(text, "TODO.md").unwrap();
    list.plan.tasks.iter().map(|task| task.id.to_string()).collect()
}

#[test]
fn open_items_become_tasks_with_all_that_lies_under_them() {
    let intro = "\n\nThe list says this before the item:\n\nSome remarks.";
    let csv =
        format!("Add CSV\nwith a header row\n- [ ] Escape quotes\n\nListed under: Export{intro}");
    assert_eq!(prompts(SAMPLE), [csv, format!("Read CSV\n\nListed under: Export > Import{intro}")]);
    let list = Checklist::parse(SAMPLE, "TODO.md").unwrap();
    assert_eq!((list.ticked, list.open_under_ticked, list.without_box), (1, 1, 1));

    assert_eq!(prompts("- a\n  - b\n- ~~c~~\n- [x](url)"), ["a\n- b", "[x](url)"]);
    assert_eq!(prompts("- [ ] a\n  ```\n  - [x] b\n  ```\n- [ ]"), ["a\n```\n- [x] b\n```"]);
    assert_eq!(prompts("- [x] a\n- [ ]\n  b"), ["b"]);
    assert_eq!(prompts("Soon\n----\n- [ ] a\n\n* * *\n"), ["a\n\nListed under: Soon"]);
}

#[test]
fn bullets_boxes_and_indentation_make_no_difference() {
    let clean = "- [ ] a\n  - [ ] b\n- [x] c\n- [ ] d";
    let bullets = ["* ", "+ ", "1. ", "12) ", "• ", "•\t", "– ", "-", "", "-\u{a0}"];
    let boxes = [("[ ]", "[]"), ("[ ]", "☐"), ("[x]", "[X]"), ("[x]", "✅"), ("  ", "\t")];
    let edits = bullets.map(|bullet| ("- ", bullet)).into_iter().chain(boxes);
    let indented = format!("    {}", clean.replace('\n', "\n    "));
    for text in edits.map(|(from, to)| clean.replace(from, to)).chain([indented]) {
        assert_eq!(prompts(&text), ["a\n- [ ] b", "d"], "{text}");
        assert_eq!(ids(&text), ids(clean), "{text}");
    }
}

#[test]
fn encodings_and_line_ends_make_no_difference() {
    let utf16 =
        |text: String, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect();
    let saved: [Vec<u8>; 6] = [
        format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n")).into(),
        format!("\u{feff}\u{feff}{SAMPLE}").into(),
        SAMPLE.replace('\n', "\r").into(),
        SAMPLE.replace('\n', "\r\r\n").into(),
        utf16(format!("\u{feff}{SAMPLE}"), u16::to_be_bytes),
        utf16(SAMPLE.into(), u16::to_le_bytes),
    ];
    let file = tempfile::NamedTempFile::new().unwrap();
    for bytes in saved {
        std::fs::write(&file, bytes).unwrap();
        assert_eq!(text::read(file.path()).unwrap(), SAMPLE);
    }
}

#[test]
fn an_id_follows_its_items_words_alone() {
    assert_eq!(ids("- [ ] Add CSV"), ["add-csv-e9276304"]);
    assert_eq!(ids("- [ ] a\n  - [x] b\n  - [ ] c"), ids("# Now\n- [ ] a\n  - [ ] b\n  - [ ] c"));
    assert_eq!(ids("- [ ] Open\u{a0}cafe\u{301}"), ids("- [ ] Open café"));
    let alike = "- [ ] Fix the bug in a\n- [ ] Fix the bug in b\n- [ ] 修正\n- [ ] 追加";
    assert_eq!(ids(alike).len(), 4);
    let namesakes = "# Lexer\n- [ ] Test\n# Parser\n- [ ] Test\n- [ ] Test";
    assert_eq!(ids(namesakes).len(), 2);
    assert_eq!(ids(&namesakes.replacen("[ ]", "[x]", 1)), ids(namesakes)[1..]);
}

#[test]
fn what_may_be_misread_is_refused() {
    let cause = |text| Checklist::parse(text, "TODO.md").unwrap_err().cause;
    assert_eq!(cause("- [ ] a\n- [-] b"), "TODO.md, line 2: `[-]` may mean done or not done");
    assert!(cause("- [ ] a\n```\n- [ ] b").contains("line 2: this block hides the rest"));
    assert_eq!(cause("Only words."), "TODO.md has no list items");
}
