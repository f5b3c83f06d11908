//! What a file's path says about it.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Language {
    Rust,
    Go,
    /// With TypeScript.
    JavaScript,
    /// With C, C++, C# and PHP: a statement ends at a semicolon.
    Java,
    /// With Swift, Scala and Groovy: a statement ends with its line.
    Kotlin,
    Python,
    /// With Crystal and Elixir.
    Ruby,
}

const TEST_FOLDERS: &str = "tests test Tests __tests__ androidTest integrationTest";
/// What is in these is input or expected output, even where it looks like code.
const DATA_FOLDERS: &str = "testdata test_data test-data __snapshots__ __fixtures__";
const DATA_FOLDERS_AMONG_TESTS: &str = "fixtures golden goldens snapshots expected";
const FOREIGN_FOLDERS: &str = "node_modules site-packages";
/// The stems of what lies among tests without being one: docs, and the lists that new tests join.
const BYSTANDERS: &str = "README readme CONTRIBUTING LICENSE AGENTS CLAUDE NOTES TODO CMakeLists \
    Makefile BUILD meson Cargo package package-lock tsconfig requirements go";

impl Language {
    /// `None` for data, and for languages that can't be taken apart.
    pub fn of(path: &str) -> Option<Language> {
        if is_data(path) {
            return None;
        }
        Some(match extension(path) {
            "rs" => Language::Rust,
            "go" => Language::Go,
            "js" | "jsx" | "mjs" | "cjs" | "ts" | "tsx" | "mts" | "cts" => Language::JavaScript,
            "java" | "c" | "h" | "cc" | "cpp" | "cxx" | "hpp" | "cs" | "php" => Language::Java,
            "kt" | "swift" | "scala" | "groovy" => Language::Kotlin,
            "py" => Language::Python,
            "rb" | "cr" | "ex" | "exs" => Language::Ruby,
            _ => return None,
        })
    }

    pub fn is_indented(self) -> bool {
        matches!(self, Language::Python | Language::Ruby)
    }
}

/// Whether a file is a test, or data for one, by the ecosystems' usual names and folders.
pub(crate) fn is_test_file(path: &str) -> bool {
    let name = file_name(path);
    let stem = name.split('.').next().unwrap_or(name);
    if is_under(path, FOREIGN_FOLDERS) || name.starts_with(".git") {
        return false;
    }
    if is_data(path) {
        return !stem.eq_ignore_ascii_case("readme");
    }
    let language = Language::of(path);
    if language.is_none() && is_among(stem, BYSTANDERS) {
        return false;
    }
    // Outside Ruby and JavaScript, `spec/` tends to hold a specification.
    let is_spec = is_under(path, "spec") && language == Some(Language::Ruby);
    is_under(path, TEST_FOLDERS)
        || is_spec
        || folder(path).split('/').any(|name| name.ends_with(".Tests"))
        || has_test_name(path, language)
}

fn has_test_name(path: &str, language: Option<Language>) -> bool {
    let name = file_name(path);
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    let ends = |endings: &str| endings.split(' ').any(|ending| stem.ends_with(ending));
    let is_support = ends("_util _utils _helper _helpers _support _common");
    let starts_as_test = stem.starts_with("test_") && !is_support;
    match language {
        Some(Language::Rust) => stem == "tests" || ends("_test _tests"),
        Some(Language::Go) => ends("_test"),
        Some(Language::JavaScript) => {
            stem == "test" || ends(".test .spec _test") || is_under(path, "spec") && ends("Spec")
        }
        Some(Language::Java | Language::Kotlin) => {
            !path.contains("src/main/") && (starts_as_test || ends("Test Tests _test _unittest"))
        }
        // pytest collects `test_utils.py`, so only its place can tell that it is not a test.
        Some(Language::Python) => {
            is_among(stem, "conftest test tests")
                || ends("_test")
                || starts_as_test
                || stem.starts_with("test_") && !is_under(path, "src")
        }
        Some(Language::Ruby) => starts_as_test || ends("_test _spec"),
        None => match extension(path) {
            "bats" | "snap" | "golden" => true,
            "sh" | "bash" | "lua" | "dart" | "zig" => starts_as_test || ends("_test .test _spec"),
            _ => false,
        },
    }
}

fn is_data(path: &str) -> bool {
    // Fixtures in these languages are more often helpers than input.
    let is_helper = is_under(path, "fixtures") && is_among(extension(path), "py ts");
    is_under(path, DATA_FOLDERS)
        || is_under(path, TEST_FOLDERS) && is_under(path, DATA_FOLDERS_AMONG_TESTS) && !is_helper
}

/// The name by which other files import this one.
pub(super) fn module_name(path: &str) -> &str {
    match file_name(path).split('.').next().unwrap_or_default() {
        "mod" | "index" | "__init__" => file_name(folder(path)),
        stem => stem,
    }
}

pub(super) fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

pub(super) fn folder(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

pub(super) fn extension(path: &str) -> &str {
    file_name(path).rsplit_once('.').map_or("", |(_, extension)| extension)
}

fn is_under(path: &str, folders: &str) -> bool {
    folder(path).split('/').any(|name| is_among(name, folders))
}

/// Whether `word` is in a list that is written with spaces between its words.
pub(super) fn is_among(word: &str, list: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed == word)
}
