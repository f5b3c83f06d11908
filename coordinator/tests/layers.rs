//! Imports in the coordinator run one way, in the order in which `lib.rs` declares its modules.

#![allow(clippy::unwrap_used)]

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

fn source_files(path: &Path) -> Vec<PathBuf> {
    if !path.is_dir() {
        return vec![path.with_extension("rs")];
    }
    let entries = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|entry| source_files(&entry)).filter(|file| file.is_file()).collect()
}

#[test]
fn each_module_imports_only_from_those_declared_after_it() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let lib = fs::read_to_string(src.join("lib.rs")).unwrap();
    let declaration = Regex::new(r"(?m)^(?:pub )?mod (\w+);").unwrap();
    let modules: Vec<&str> =
        declaration.captures_iter(&lib).map(|found| found.get(1).unwrap().as_str()).collect();
    let place = |name| modules.iter().position(|module| *module == name).unwrap();
    let folders = ["lead", "gate", "slots", "journal", "core", "settings", "project", "plan"];
    assert!(folders.map(place).is_sorted(), "{modules:?}");

    // The first module only holds the old names of public items, which any other may re-export.
    assert_eq!(modules[0], "compat");
    for index in 2..modules.len() {
        let above = modules[1..index].join("|");
        let upward = Regex::new(&format!(r"crate::(\{{[^}}]*)?\b({above})\b")).unwrap();
        for file in source_files(&src.join(modules[index])) {
            let source = fs::read_to_string(&file).unwrap();
            let found = upward.find(&source).map(|import| import.as_str());
            assert_eq!(found, None, "{}", file.display());
        }
    }
}
