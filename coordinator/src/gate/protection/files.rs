//! Decides from a file's path whether it is a test, and which language it is in.

/// A family of languages that are parsed alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Language {
    Rust,
    Go,
    /// JavaScript and TypeScript.
    JavaScript,
    /// Java, C, C++, C# and PHP, where a statement ends at a semicolon.
    Java,
    /// Kotlin, Swift, Scala and Groovy, where a statement ends with its line.
    Kotlin,
    Python,
    /// Ruby, Crystal and Elixir.
    Ruby,
}

const TEST_FOLDERS: &[&str] =
    &["tests", "test", "Tests", "__tests__", "androidTest", "integrationTest"];
/// These folders hold a test's input or expected output, even where it looks like code.
const DATA_FOLDERS: &[&str] =
    &["testdata", "test_data", "test-data", "__snapshots__", "__fixtures__"];
/// These folders hold such data only if they are in a test folder.
const DATA_FOLDERS_IN_TESTS: &[&str] = &["fixtures", "golden", "goldens", "snapshots", "expected"];
const DEPENDENCY_FOLDERS: &[&str] = &["node_modules", "site-packages"];
/// Documents and build files are not tests, even in a test folder: a new test often has to edit them.
const NON_TEST_STEMS: &[&str] = &[
    "README",
    "readme",
    "CONTRIBUTING",
    "LICENSE",
    "AGENTS",
    "CLAUDE",
    "NOTES",
    "TODO",
    "CMakeLists",
    "Makefile",
    "BUILD",
    "meson",
    "Cargo",
    "package",
    "package-lock",
    "tsconfig",
    "requirements",
    "go",
];
/// A file such as `test_utils.rs` supports tests, and is not one.
const SUPPORT_SUFFIXES: &[&str] =
    &["_util", "_utils", "_helper", "_helpers", "_support", "_common"];

impl Language {
    /// Returns `None` for test data, and for languages that can't be parsed.
    pub fn of(path: &str) -> Option<Language> {
        if is_test_data(path) {
            return None;
        }
        let language = match extension(path) {
            "rs" => Language::Rust,
            "go" => Language::Go,
            "js" | "jsx" | "mjs" | "cjs" | "ts" | "tsx" | "mts" | "cts" => Language::JavaScript,
            "java" | "c" | "h" | "cc" | "cpp" | "cxx" | "hpp" | "cs" | "php" => Language::Java,
            "kt" | "swift" | "scala" | "groovy" => Language::Kotlin,
            "py" => Language::Python,
            "rb" | "cr" | "ex" | "exs" => Language::Ruby,
            _ => return None,
        };
        Some(language)
    }

    /// Whether the end of an item is found by indentation, and not by braces.
    pub fn is_indented(self) -> bool {
        matches!(self, Language::Python | Language::Ruby)
    }
}

/// Whether a file is a test, or data for one, by the ecosystems' usual names and folders.
pub(crate) fn is_test_file(path: &str) -> bool {
    if is_under(path, DEPENDENCY_FOLDERS) || file_name(path).starts_with(".git") {
        return false;
    }
    if is_test_data(path) {
        return !name_before_first_dot(path).eq_ignore_ascii_case("readme");
    }
    let language = Language::of(path);
    if language.is_none() && NON_TEST_STEMS.contains(&name_before_first_dot(path)) {
        return false;
    }
    // In other languages than Ruby, `spec/` often holds a specification.
    let is_ruby_spec = language == Some(Language::Ruby) && is_under(path, &["spec"]);
    let is_in_dotnet_test_project = folder(path).split('/').any(|name| name.ends_with(".Tests"));
    is_under(path, TEST_FOLDERS)
        || is_ruby_spec
        || is_in_dotnet_test_project
        || has_test_name(path, language)
}

/// Whether a file can contain tests: a test file, or any Rust file.
pub(super) fn may_contain_tests(path: &str) -> bool {
    is_test_file(path) || Language::of(path) == Some(Language::Rust)
}

fn has_test_name(path: &str, language: Option<Language>) -> bool {
    let name = file_name(path);
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    let has_suffix = |suffixes: &[&str]| suffixes.iter().any(|suffix| stem.ends_with(suffix));
    let has_test_prefix = stem.starts_with("test_") && !has_suffix(SUPPORT_SUFFIXES);
    match language {
        Some(Language::Rust) => stem == "tests" || has_suffix(&["_test", "_tests"]),
        Some(Language::Go) => stem.ends_with("_test"),
        Some(Language::JavaScript) => {
            stem == "test"
                || has_suffix(&[".test", ".spec", "_test"])
                || (is_under(path, &["spec"]) && stem.ends_with("Spec"))
        }
        Some(Language::Java | Language::Kotlin) => {
            !path.contains("src/main/")
                && (has_test_prefix || has_suffix(&["Test", "Tests", "_test", "_unittest"]))
        }
        Some(Language::Python) => {
            // pytest collects even `test_utils.py`, so such a file is a test unless it is in `src/`.
            matches!(stem, "conftest" | "test" | "tests")
                || stem.ends_with("_test")
                || has_test_prefix
                || (stem.starts_with("test_") && !is_under(path, &["src"]))
        }
        Some(Language::Ruby) => has_test_prefix || has_suffix(&["_test", "_spec"]),
        None => match extension(path) {
            "bats" | "snap" | "golden" => true,
            "sh" | "bash" | "lua" | "dart" | "zig" => {
                has_test_prefix || has_suffix(&["_test", ".test", "_spec"])
            }
            _ => false,
        },
    }
}

fn is_test_data(path: &str) -> bool {
    if is_under(path, DATA_FOLDERS) {
        return true;
    }
    // Python and TypeScript files in `fixtures/` are more often helpers than input.
    let is_helper = is_under(path, &["fixtures"]) && matches!(extension(path), "py" | "ts");
    is_under(path, TEST_FOLDERS) && is_under(path, DATA_FOLDERS_IN_TESTS) && !is_helper
}

/// The name by which other files import this one.
pub(super) fn module_name(path: &str) -> &str {
    match name_before_first_dot(path) {
        "mod" | "index" | "__init__" => file_name(folder(path)),
        name => name,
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

fn name_before_first_dot(path: &str) -> &str {
    file_name(path).split('.').next().unwrap_or_default()
}

/// Whether any folder in the path has one of these names.
fn is_under(path: &str, folder_names: &[&str]) -> bool {
    folder(path).split('/').any(|name| folder_names.contains(&name))
}
