//! Prepares a slot's private home folder, where tools keep their caches and find the user's mirrors.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, OpenOptions};

use super::host::{Host, TOOLCHAINS};
use crate::records::ignore_missing;
use crate::runner::is_secret;

const CARGO_SECTIONS: &[&str] = &["http", "net", "registries", "registry", "source"];

/// The settings files to copy without their secrets, each with the sections to keep (all, if empty).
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
const FOLDER_SETTINGS: &[&str] =
    &["cache", "cache-dir", "store-dir", "prefix", "GOBIN", "GOCACHE", "GOMODCACHE", "GOPATH"];

/// Renews the settings and the links to toolchains. Caches stay.
pub fn prepare_home(home: &Path, host: &Host) -> io::Result<()> {
    fs::create_dir_all(home)?;
    // Commands write here too, and a `Dir` follows no link that leads out of it.
    let home = Dir::open_ambient_dir(home, cap_std::ambient_authority())?;
    // A step fails where a command has put something in the way. The slot then does without it.
    for (path, sections) in SETTINGS {
        if let Err(error) = copy_settings(&home, host, path, sections) {
            tracing::debug!(path, %error, "could not copy settings into a slot's home");
        }
    }
    for path in TOOLCHAINS.split(' ') {
        if let Err(error) = link_toolchain(&home, host, path) {
            tracing::debug!(path, %error, "could not link a toolchain into a slot's home");
        }
    }
    Ok(())
}

fn copy_settings(home: &Dir, host: &Host, path: &str, sections: &[&str]) -> io::Result<()> {
    ignore_missing(home.remove_file(path))?;
    let Some(source) = host.in_home(path).filter(|source| source.exists()) else { return Ok(()) };
    let settings = filter_settings(&read_settings(&source)?, sections);
    create_parent(home, path)?;
    let mut file = home.open_with(path, OpenOptions::new().write(true).create_new(true))?;
    file.write_all(settings.as_bytes())
}

fn link_toolchain(home: &Dir, host: &Host, path: &str) -> io::Result<()> {
    let Some(target) = host.in_home(path).filter(|target| target.exists()) else { return Ok(()) };
    ignore_missing(home.remove_file(path))?;
    create_parent(home, path)?;
    home.symlink_contents(target, path)
}

fn create_parent(home: &Dir, path: &str) -> io::Result<()> {
    match path.rsplit_once('/') {
        Some((folder, _)) => home.create_dir_all(folder),
        None => Ok(()),
    }
}

fn read_settings(file: &Path) -> io::Result<String> {
    pleach_text::from_file(&fs::read(file)?)
        .map_err(|_| io::Error::new(io::ErrorKind::InvalidData, "the file is not text"))
}

/// The user's Cargo settings files that hold no secret, and so may be shown as they are.
/// Cargo looks for them in every folder above a slot, and fails on one that it can't read.
pub fn cargo_settings_without_secrets(host: &Host) -> Vec<PathBuf> {
    let Some(home) = host.home() else { return Vec::new() };
    let is_harmless = |line: &str| !holds_secret(line) && strip_url_credentials(line) == line;
    let mut files = vec![home.join(".cargo/config"), home.join(".cargo/config.toml")];
    files.retain(|file| read_settings(file).is_ok_and(|text| text.lines().all(is_harmless)));
    files
}

/// The text with `user:password@` taken out of every URL.
pub fn strip_url_credentials(text: &str) -> String {
    let mut pieces = text.split("://");
    let mut stripped = pieces.next().unwrap_or_default().to_owned();
    for after_scheme in pieces {
        let host_end = after_scheme
            .find(|c: char| c == '/' || c.is_whitespace())
            .unwrap_or(after_scheme.len());
        let host_start = after_scheme[..host_end].rfind('@').map_or(0, |at| at + 1);
        stripped.push_str("://");
        stripped.push_str(&after_scheme[host_start..]);
    }
    stripped
}

/// Keeps the wanted sections of a settings file, without comments, secrets and folder settings.
fn filter_settings(text: &str, sections: &[&str]) -> String {
    let mut kept = String::new();
    let mut section = "";
    for line in text.lines() {
        let trimmed = line.trim_start();
        if let Some(header) = trimmed.strip_prefix('[') {
            section = first_word(header);
        }
        if !sections.is_empty() && !sections.contains(&section) {
            continue;
        }
        // Comments are dropped because old tokens are often left in them.
        let is_comment = trimmed.starts_with(['#', ';']);
        if is_comment || holds_secret(line) || FOLDER_SETTINGS.contains(&first_word(trimmed)) {
            continue;
        }
        kept.push_str(&strip_url_credentials(line));
        kept.push('\n');
    }
    kept
}

fn first_word(text: &str) -> &str {
    text.split(['.', ' ', ']', '=']).next().unwrap_or_default()
}

/// Whether the line gives a value to a name like `token`, `_auth` or `npmAuthIdent`.
fn holds_secret(line: &str) -> bool {
    let words: Vec<_> = line.split(['=', ' ', '\t']).filter(|word| !word.is_empty()).collect();
    let Some((_value, names)) = words.split_last() else { return false };
    names.iter().any(|name| {
        let is_url = name.contains("://");
        !is_url && (is_secret(name) || name.contains("Auth"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mirrors_are_kept_and_their_tokens_are_not() {
        let npm = "registry=https://me:SECRET@npm.test/a@b\n//npm.test/:_authToken=SECRET\n\
            ; SECRET\ncache=/home/me/npm\n  npmAuthIdent: SECRET\n";
        assert_eq!(filter_settings(npm, &[]), "registry=https://npm.test/a@b\n");
        let cargo = "[env]\nA = 'SECRET'\n[registries.ours]\nindex = 'sparse+https://c.test/'\n\
            token = 'Bearer SECRET'\n[registries]\nother = { index = 'x', token = 'SECRET' }\n";
        let kept = "[registries.ours]\nindex = 'sparse+https://c.test/'\n[registries]\n";
        assert_eq!(filter_settings(cargo, CARGO_SECTIONS), kept);
    }

    #[test]
    fn planted_links_do_not_lead_out_of_the_home() {
        let top = tempfile::tempdir().unwrap();
        let real = top.path().join("real");
        let private = top.path().join("private");
        let victim = top.path().join("victim");
        for folder in [&real.join(".cargo"), &private, &victim] {
            fs::create_dir_all(folder).unwrap();
        }
        for file in [".npmrc", ".cargo/config.toml"] {
            fs::write(real.join(file), "[net]\n").unwrap();
        }
        std::os::unix::fs::symlink(&victim, private.join(".cargo")).unwrap();
        std::os::unix::fs::symlink(victim.join("file"), private.join(".npmrc")).unwrap();

        prepare_home(&private, &Host::new([("HOME".into(), real.into())].into())).unwrap();
        assert_eq!(victim.read_dir().unwrap().count(), 0);
        assert_eq!(fs::read_to_string(private.join(".npmrc")).unwrap(), "[net]\n");
    }
}
