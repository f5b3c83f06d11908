//! A slot's private home folder, where tools keep their caches and find the user's mirrors.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, OpenOptions};

use super::machine::{Machine, TOOLCHAINS};
use crate::runner::is_secret;

const CARGO_SECTIONS: &[&str] = &["http", "net", "registries", "registry", "source"];

/// The files that are copied, less their secrets, and which of their sections. None means all.
const SETTINGS: &[(&str, &[&str])] = &[
    (".cargo/config", CARGO_SECTIONS),
    (".cargo/config.toml", CARGO_SECTIONS),
    (".config/git/config", &["init", "user"]),
    (".config/git/ignore", &[]),
    (".config/go/env", &[]),
    (".config/mise/config.toml", &["tools"]),
    (".config/pip/pip.conf", &[]),
    (".config/uv/uv.toml", &[]),
    (".gitconfig", &["init", "user"]),
    (".npmrc", &[]),
    (".pip/pip.conf", &[]),
    (".yarnrc", &[]),
    (".yarnrc.yml", &[]),
];

/// Settings that would lead a tool to write in the real home folder.
const PLACES: &[&str] =
    &["cache", "cache-dir", "store-dir", "prefix", "GOBIN", "GOCACHE", "GOMODCACHE", "GOPATH"];

/// Renews the settings and the links to toolchains. Caches stay.
pub fn furnish(home: &Path, machine: &Machine) -> io::Result<()> {
    fs::create_dir_all(home)?;
    // Commands write here too, and a `Dir` follows no link that leads out of it.
    let home = Dir::open_ambient_dir(home, cap_std::ambient_authority())?;
    // Where a command has put something in the way, its slot does without.
    for (path, sections) in SETTINGS {
        _ = home.remove_file(path);
        if let Some(text) = machine.in_home(path).and_then(|file| fs::read_to_string(file).ok()) {
            _ = make_room(&home, path)
                .and_then(|()| {
                    home.open_with(path, OpenOptions::new().write(true).create_new(true))
                })
                .and_then(|mut file| file.write_all(shareable(&text, sections).as_bytes()));
        }
    }
    for path in TOOLCHAINS.split(' ') {
        if let Some(toolchain) = machine.in_home(path).filter(|toolchain| toolchain.exists()) {
            _ = home.remove_file(path);
            _ = make_room(&home, path).and_then(|()| home.symlink_contents(toolchain, path));
        }
    }
    Ok(())
}

/// Cargo finds these in any folder above a slot, and gives up if it sees one that it can't read.
pub fn cargo_settings_without_secrets(machine: &Machine) -> impl Iterator<Item = PathBuf> {
    let names = [".cargo/config", ".cargo/config.toml"].into_iter();
    let is_harmless = |line: &str| !holds_secret(line) && without_logins(line) == line;
    names.filter_map(|name| Some(machine.home()?.join(name))).filter(move |file| {
        fs::read_to_string(file).is_ok_and(|text| text.lines().all(is_harmless))
    })
}

/// The text with `user:password@` taken out of every URL.
pub fn without_logins(text: &str) -> String {
    let mut pieces = text.split("://");
    let first = pieces.next();
    let rest = pieces.map(|url| {
        let host_end = url.find(|c: char| c == '/' || c.is_whitespace()).unwrap_or(url.len());
        url[..host_end].rfind('@').map_or(url, |at| &url[at + 1..])
    });
    first.into_iter().chain(rest).collect::<Vec<_>>().join("://")
}

fn make_room(home: &Dir, path: &str) -> io::Result<()> {
    path.rsplit_once('/').map_or(Ok(()), |(folder, _)| home.create_dir_all(folder))
}

fn shareable(text: &str, sections: &[&str]) -> String {
    let (mut kept, mut section) = (String::new(), "");
    for line in text.lines() {
        let first_word = |text| str::split(text, ['.', ' ', ']', '=']).next().unwrap_or_default();
        let start = line.trim_start();
        section = start.strip_prefix('[').map_or(section, first_word);
        // Old tokens are often left in comments.
        let is_dropped = start.starts_with(['#', ';'])
            || holds_secret(line)
            || PLACES.contains(&first_word(start));
        if !is_dropped && (sections.is_empty() || sections.contains(&section)) {
            kept += &(without_logins(line) + "\n");
        }
    }
    kept
}

/// Whether the line gives a value to a name like `token`, `_auth` or `npmAuthIdent`.
fn holds_secret(line: &str) -> bool {
    let words: Vec<_> = line.split(['=', ' ', '\t']).filter(|word| !word.is_empty()).collect();
    let names = words.split_last().map_or(&[][..], |(_value, names)| names);
    let is_name = |word: &&&str| !word.contains("://");
    names.iter().filter(is_name).any(|name| is_secret(name) || name.contains("Auth"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mirrors_are_kept_and_their_tokens_are_not() {
        let npm = "registry=https://me:SECRET@npm.test/a@b\n//npm.test/:_authToken=SECRET\n\
            ; SECRET\ncache=/home/me/npm\n  npmAuthIdent: SECRET\n";
        assert_eq!(shareable(npm, &[]), "registry=https://npm.test/a@b\n");
        let cargo = "[env]\nA = 'SECRET'\n[registries.ours]\nindex = 'sparse+https://c.test/'\n\
            token = 'Bearer SECRET'\n[registries]\nother = { index = 'x', token = 'SECRET' }\n";
        let kept = "[registries.ours]\nindex = 'sparse+https://c.test/'\n[registries]\n";
        assert_eq!(shareable(cargo, CARGO_SECTIONS), kept);
    }

    #[test]
    fn planted_links_do_not_lead_out_of_the_home() {
        let top = tempfile::tempdir().unwrap();
        let [real, private, victim] =
            ["real", "private", "victim"].map(|name| top.path().join(name));
        for folder in [&real.join(".cargo"), &private, &victim] {
            fs::create_dir_all(folder).unwrap();
        }
        for file in [".npmrc", ".cargo/config.toml"] {
            fs::write(real.join(file), "[net]\n").unwrap();
        }
        std::os::unix::fs::symlink(&victim, private.join(".cargo")).unwrap();
        std::os::unix::fs::symlink(victim.join("file"), private.join(".npmrc")).unwrap();

        furnish(&private, &Machine::new([("HOME".into(), real.into())].into())).unwrap();
        assert_eq!(victim.read_dir().unwrap().count(), 0);
        assert_eq!(fs::read_to_string(private.join(".npmrc")).unwrap(), "[net]\n");
    }
}
