//! Prepares a slot's private home folder, where tools keep their caches and find the user's mirrors.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, OpenOptions};

use super::host::{Host, TOOLCHAINS};
use super::settings_files::{holds_secret, strip_url_credentials, without_secrets};
use crate::records::ignore_missing;

const CARGO_SECTIONS: &[&str] = &["http", "net", "registries", "registry", "source"];

/// The settings files to copy without their secrets, each with the sections to keep (all, if empty).
const SETTINGS: &[(&str, &[&str])] = &[
    (".bundle/config", &[]),
    (".bunfig.toml", &[]),
    (".cargo/config", CARGO_SECTIONS),
    (".cargo/config.toml", CARGO_SECTIONS),
    (".config/git/config", &["init", "url", "user"]),
    (".config/git/ignore", &[]),
    (".config/go/env", &[]),
    (".config/mise/config.toml", &["tools"]),
    (".config/pip/pip.conf", &[]),
    (".config/uv/uv.toml", &[]),
    (".gitconfig", &["init", "url", "user"]),
    (".gradle/gradle.properties", &[]),
    (".gradle/init.gradle", &[]),
    (".gradle/init.gradle.kts", &[]),
    (".m2/settings.xml", &[]),
    (".m2/toolchains.xml", &[]),
    (".npmrc", &[]),
    (".pip/pip.conf", &[]),
    (".yarnrc", &[]),
    (".yarnrc.yml", &[]),
];

/// Lists the links to the folders that the user has let in, so that the next job can remove them.
const LINK_LIST: &str = ".pleach-links";

/// Renews the settings, and the links to toolchains and to the paths in `let_in`. Caches stay.
pub fn prepare_home(home: &Path, host: &Host, let_in: &[PathBuf]) -> io::Result<()> {
    fs::create_dir_all(home)?;
    // Commands write here too, and a `Dir` follows no link that leads out of it.
    let home = Dir::open_ambient_dir(home, cap_std::ambient_authority())?;
    for path in home.read_to_string(LINK_LIST).unwrap_or_default().lines().chain([LINK_LIST]) {
        if let Err(error) = ignore_missing(home.remove_file(path)) {
            tracing::debug!(path, %error, "could not remove a link from a slot's home");
        }
    }
    let gradle_scripts = gradle_scripts(host);
    let gradle_scripts = gradle_scripts.iter().map(|path| (path.as_str(), &[][..]));
    // A step fails where a command has put something in the way. The slot then does without it.
    for (path, sections) in SETTINGS.iter().copied().chain(gradle_scripts) {
        if let Err(error) = copy_settings(&home, host, path, sections) {
            tracing::debug!(path, %error, "could not copy settings into a slot's home");
        }
    }
    for path in TOOLCHAINS.split(' ') {
        if let Err(error) = link_toolchain(&home, host, path) {
            tracing::debug!(path, %error, "could not link a toolchain into a slot's home");
        }
    }
    for target in let_in {
        if let Err(error) = link_allowed_path(&home, host, target) {
            tracing::debug!(path = %target.display(), %error, "could not link a path into a slot's home");
        }
    }
    Ok(())
}

fn gradle_scripts(host: &Host) -> Vec<String> {
    const FOLDER: &str = ".gradle/init.d";
    let Some(Ok(entries)) = host.in_home(FOLDER).map(fs::read_dir) else { return Vec::new() };
    entries.flatten().map(|entry| format!("{FOLDER}/{}", entry.file_name().display())).collect()
}

/// Puts a path of the real home at the same place in the slot's, instead of what is there.
fn link_allowed_path(home: &Dir, host: &Host, target: &Path) -> io::Result<()> {
    let in_home = host.home().and_then(|real| target.strip_prefix(real).ok());
    let Some(path) = in_home.and_then(Path::to_str).filter(|path| !path.is_empty()) else {
        return Ok(());
    };
    if ignore_missing(home.remove_file(path)).is_err() {
        home.remove_dir_all(path)?;
    }
    create_parent(home, path)?;
    writeln!(home.open_with(LINK_LIST, OpenOptions::new().append(true).create(true))?, "{path}")?;
    home.symlink_contents(target, path)
}

fn copy_settings(home: &Dir, host: &Host, path: &str, sections: &[&str]) -> io::Result<()> {
    ignore_missing(home.remove_file(path))?;
    let Some(source) = host.in_home(path).filter(|source| source.exists()) else { return Ok(()) };
    let settings = without_secrets(path, &read_settings(&source)?, sections);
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

#[cfg(test)]
mod tests {
    use super::*;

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

        prepare_home(&private, &Host::new([("HOME".into(), real.into())].into()), &[]).unwrap();
        assert_eq!(victim.read_dir().unwrap().count(), 0);
        assert_eq!(fs::read_to_string(private.join(".npmrc")).unwrap(), "[net]\n");
    }
}
