//! Seeded mutations of good input: no parser panics, and what one accepts can be stored and read back.

use std::fmt::Debug;
use std::str::FromStr;

use pleach_coordinator::amount::{Count, Dollars, Size, Span};
use pleach_coordinator::plan::Plan;
use pleach_coordinator::plan::checklist::Checklist;
use pleach_coordinator::text;
use pleach_locks::PathPattern;
use serde::Serialize;
use serde::de::DeserializeOwned;

const PIECES: &str = "\n|\r|\t| |\0|\u{feff}|\u{a0}|é|İ|•|☐|[|]|[x]|[ ]|(|{|}|*|**|/|..|\\|'|\"|#|-|~~|```|<!--|,|.|_|$|0|000|999999999|k|s";

const PLAN: &str = "goal = 'g'\n[[task]]\nid = 'a'\nprompt = 'x'\npaths = ['src/**']\n\
                    [[task]]\nid = 'b'\nprompt = 'y'\nafter = ['a']\n";

/// Gives `accepts` mutants of `sample`, of which it must accept some.
fn fuzz(sample: &[u8], mut accepts: impl FnMut(&[u8]) -> bool) {
    let (mut random, pieces) = (fastrand::Rng::with_seed(7), Vec::from_iter(PIECES.split('|')));
    let mut accepted = 0;
    for _ in 0..1500 {
        let mut bytes = sample.to_vec();
        for _ in 0..random.usize(1..5) {
            let start = random.usize(..=bytes.len());
            let end = bytes.len().min(start + random.usize(..3));
            let patch = match random.u8(..8) {
                0 => vec![random.u8(..)],
                1 => Vec::new(),
                2 => bytes[start..].to_vec(),
                _ => random.choice(&pieces).unwrap().as_bytes().to_vec(),
            };
            bytes.splice(start..end, patch);
        }
        accepted += usize::from(accepts(&bytes));
    }
    assert!(accepted > 10, "only {accepted} mutants were accepted");
}

fn fuzz_text(sample: &str, mut accepts: impl FnMut(&str) -> bool) {
    fuzz(sample.as_bytes(), |bytes| accepts(&String::from_utf8_lossy(bytes)));
}

fn can_be_stored(plan: &Plan, source: &str) -> bool {
    let toml = plan.to_toml().unwrap();
    let again =
        Plan::parse(&toml, "plan").unwrap_or_else(|problem| panic!("{source:?}: {problem}"));
    assert_eq!(again.to_toml().unwrap(), toml);
    true
}

fn survives_json<T: FromStr + Serialize + DeserializeOwned + PartialEq + Debug>(
    text: &str,
) -> bool {
    let Ok(value) = text.parse::<T>() else { return false };
    let again = serde_json::from_value::<T>(serde_json::to_value(&value).unwrap());
    assert_eq!(again.ok(), Some(value), "{text:?}");
    true
}

#[test]
fn plans() {
    fuzz_text(PLAN, |text| Plan::parse(text, "plan").is_ok_and(|plan| can_be_stored(&plan, text)));
}

#[test]
fn checklists() {
    fuzz_text(super::checklist::SAMPLE, |text| {
        Checklist::parse(text, "list")
            .is_ok_and(|list| !list.plan.tasks.is_empty() && can_be_stored(&list.plan, text))
    });
}

#[test]
fn amounts() {
    fuzz_text("1.5m", survives_json::<Count>);
    fuzz_text("$0.01", survives_json::<Dollars>);
    fuzz_text("1.5gb", survives_json::<Size>);
    fuzz_text("0.5s", survives_json::<Span>);
}

#[test]
fn path_patterns() {
    let file: PathPattern = "src/a/b.rs".parse().unwrap();
    fuzz_text("src/{a,b}/*.rs", |text| {
        let Ok(pattern) = text.parse::<PathPattern>() else { return false };
        assert_eq!(pattern.may_overlap(&file), file.may_overlap(&pattern), "{text:?}");
        assert!(!pattern.covers(file.as_str()) || pattern.may_overlap(&file), "{text:?}");
        survives_json::<PathPattern>(text)
    });
}

#[test]
fn encodings() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let utf16: Vec<_> = "é\r\nb".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for sample in ["\u{feff}é\r\nb".as_bytes(), &utf16] {
        fuzz(sample, |bytes| {
            std::fs::write(&file, bytes).unwrap();
            let Ok(text) = text::read(file.path()) else { return false };
            assert!(!text.contains(['\r', '\0', '\u{feff}']), "{bytes:?}");
            true
        });
    }
}
