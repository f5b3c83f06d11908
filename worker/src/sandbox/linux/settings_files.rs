//! Takes the secrets out of the user's settings files, so that a slot can have their mirrors.

use regex::Regex;

use crate::runner::is_secret;

/// Settings that would lead a tool to write in the real home folder.
const FOLDER_SETTINGS: &[&str] =
    &["cache", "cache-dir", "store-dir", "prefix", "GOBIN", "GOCACHE", "GOMODCACHE", "GOPATH"];

/// The elements of Maven's settings that hold credentials, or a folder in the real home.
const PRIVATE_ELEMENTS: &str =
    r"(?s)<!--.*?-->|<servers>.*?</servers>|<localRepository>.*?</localRepository>";

/// The text of a settings file without its secrets. Of one with sections, only `sections` are kept.
pub fn without_secrets(path: &str, text: &str, sections: &[&str]) -> String {
    if path.ends_with(".xml") {
        filter_xml(text)
    } else if path.ends_with(".gradle") || path.ends_with(".kts") {
        filter_script(text)
    } else if path.ends_with(".properties") {
        filter_properties(text)
    } else if path.starts_with(".bundle/") {
        // Bundler names each credential after its host, so only what is known to be a mirror is kept.
        let mirrors = text.lines().filter(|line| line.starts_with("BUNDLE_MIRROR__"));
        mirrors.fold("---\n".to_owned(), |kept, line| kept + &strip_url_credentials(line) + "\n")
    } else {
        filter_settings(text, sections)
    }
}

fn filter_xml(text: &str) -> String {
    let private = Regex::new(PRIVATE_ELEMENTS).expect("a valid pattern");
    let value = Regex::new(r"(?s)<([\w.-]+)>(?:[^<]*|<!\[CDATA\[.*?\]\]>)</[\w.-]+>")
        .expect("a valid pattern");
    let text = private.replace_all(text, "");
    let text = value.replace_all(&text, |element: &regex::Captures| {
        if may_name_secret(&element[1]) { String::new() } else { element[0].to_owned() }
    });
    strip_url_credentials(&text)
}

/// Anything can be a property, so only Gradle's own, proxies' addresses and URLs are kept.
fn filter_properties(text: &str) -> String {
    let mut kept = String::new();
    for line in text.replace("\\\n", "").lines() {
        let Some((name, value)) = line.split_once(['=', ':']) else { continue };
        let (name, value) = (name.trim(), value.trim());
        let is_wanted = name.starts_with("org.gradle.")
            || [".proxyHost", ".proxyPort", ".nonProxyHosts"].iter().any(|end| name.ends_with(end))
            || ["http://", "https://", "file:"].iter().any(|start| value.starts_with(start));
        let is_harmless =
            name.starts_with(char::is_alphabetic) && !may_name_secret(line) && !value.contains('?');
        if is_wanted && is_harmless {
            kept += &format!("{}\n", strip_url_credentials(line));
        }
    }
    kept
}

/// A script must still compile, so the lines that may hold a secret lose only the text of their strings.
fn filter_script(text: &str) -> String {
    let string = Regex::new(r#""[^"]*"|'[^']*'"#).expect("a valid pattern");
    let url = Regex::new(r#"\w+://[^"'\s]*"#).expect("a valid pattern");
    let mut kept = String::new();
    // The number of open braces since a line that named a secret, as `credentials {` does.
    let mut depth = 0;
    for line in text.lines().filter(|line| !line.trim_start().starts_with("//")) {
        if depth == 0 && !may_name_secret(&url.replace_all(line, "")) {
            kept += &format!("{}\n", strip_url_credentials(line));
            continue;
        }
        // Java refuses a property with no name, so the strings are not left empty.
        let line = string.replace_all(line, "\"removed\"");
        depth = (depth + line.matches('{').count()).saturating_sub(line.matches('}').count());
        kept += &format!("{line}\n");
    }
    kept
}

/// Looks for parts of words, since these files write names such as `nexusPass`.
fn may_name_secret(text: &str) -> bool {
    let text = text.to_lowercase();
    let parts = ["auth", "bearer", "credential", "key", "pass", "pwd", "secret", "token"];
    parts.iter().any(|part| text.contains(part))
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
            // Git's `url` sections name mirrors, but one that leads to SSH would need the user's key.
            if section == "url"
                && !["\"http", "\"file:", "\"/"].iter().any(|start| header.contains(start))
            {
                section = "";
            }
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
pub fn holds_secret(line: &str) -> bool {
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
        assert_eq!(filter_settings(cargo, &["registries"]), kept);
    }

    #[test]
    fn mavens_and_gradles_mirrors_are_kept_and_their_passwords_are_not() {
        let maven = "<settings><servers><server><id>SECRET</id></server></servers><!-- SECRET -->\
            <proxy><password>SECRET</password></proxy><sonar.token>SECRET</sonar.token>\
            <url>https://me:SECRET@m.test/</url></settings>";
        let kept = "<settings><proxy></proxy><url>https://m.test/</url></settings>";
        assert_eq!(without_secrets("settings.xml", maven, &[]), kept);
        let gradle = "url 'https://m.test/'\ncredentials(Header) {\nvalue = 'SECRET'\n}\n// SECRET\n\
            setProperty('https.proxyPassword', 'SECRET')\nname = 'm'\n";
        let kept = without_secrets("init.gradle", gradle, &[]);
        assert!(
            !kept.contains("SECRET") && kept.contains("m.test") && kept.ends_with("'m'\n"),
            "{kept}"
        );

        let properties =
            "nexusPass=SECRET\nx:SECRET\nsigning=a\\\nurl=https://SECRET\nmirror=https://m.test\n";
        assert_eq!(
            without_secrets("gradle.properties", properties, &[]),
            "mirror=https://m.test\n"
        );
        let bundler =
            "---\nBUNDLE_GEMS__A__TEST: \"me:SECRET\"\nBUNDLE_MIRROR__ALL: \"https://m.test\"\n";
        assert_eq!(
            without_secrets(".bundle/config", bundler, &[]),
            "---\nBUNDLE_MIRROR__ALL: \"https://m.test\"\n"
        );
    }

    #[test]
    fn gits_mirrors_are_kept_unless_they_need_ssh() {
        let mirror = "[url \"https://m.test/\"]\ninsteadOf = https://a.test/\n";
        let config = format!("{mirror}[url \"git@b.test:\"]\ninsteadOf = https://b.test/\n");
        assert_eq!(filter_settings(&config, &["url"]), mirror);
    }
}
