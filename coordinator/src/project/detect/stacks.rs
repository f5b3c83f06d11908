//! What pleach knows of each stack. A new stack is one more entry in [`STACKS`].

use regex::Regex;

use super::{Commands, Project, node, python};

pub(crate) struct Stack {
    /// Stacks of one language would run the same tests, so a folder gets only the first of them.
    pub(super) language: &'static str,
    /// One of these files marks a project's folder.
    pub(super) manifests: &'static [&'static str],
    /// Whether a path shows that the project has tests.
    pub(super) is_test: fn(&str) -> bool,
    pub(super) detect: fn(&Project) -> Option<Commands>,
    /// A glob for the results files that the test command writes.
    pub results: Option<&'static str>,
    /// Its set-up only downloads packages, so it suits any test command of the user's.
    pub(super) has_general_setup: bool,
    /// A test command that holds one of these texts runs this stack.
    pub(super) signs: &'static [&'static str],
    /// The names of the files that tell its runner which tests to run.
    pub runner_files: &'static [&'static str],
    /// A build file that ordinary work changes, and a pattern for its statements that define tests.
    pub test_definitions: Option<(&'static str, &'static str)>,
}

const DEFAULTS: Stack = Stack {
    language: "",
    manifests: &[],
    is_test: |_| true,
    detect: |_| None,
    results: None,
    has_general_setup: false,
    signs: &[],
    runner_files: &[],
    test_definitions: None,
};

pub(super) const STACKS: &[Stack] = &[
    Stack {
        language: "Rust",
        manifests: &["Cargo.toml"],
        detect: |_| {
            Some(Commands::new("cargo", "cargo fetch", "cargo test --workspace --no-fail-fast"))
        },
        has_general_setup: true,
        signs: &["cargo "],
        ..DEFAULTS
    },
    Stack {
        language: "JavaScript",
        manifests: &["package.json"],
        detect: node::commands,
        has_general_setup: true,
        signs: &["npm ", "npx ", "yarn ", "bun "],
        runner_files: &["bunfig.toml"],
        ..DEFAULTS
    },
    Stack {
        language: "Go",
        manifests: &["go.mod"],
        is_test: |path| path.ends_with("_test.go"),
        detect: |_| Some(Commands::new("go", "go mod download", "go test -v ./...")),
        has_general_setup: true,
        signs: &["go test "],
        ..DEFAULTS
    },
    Stack {
        language: "Python",
        manifests: &[
            "pyproject.toml",
            "setup.py",
            "setup.cfg",
            "pytest.ini",
            "tox.ini",
            "requirements.txt",
        ],
        is_test: python::is_test_file,
        detect: python::commands_unless_make_runs_them,
        has_general_setup: true,
        signs: &["pytest", "unittest"],
        ..DEFAULTS
    },
    Stack {
        language: "JVM",
        manifests: &["pom.xml"],
        is_test: |path| path.contains("src/test/"),
        detect: maven,
        results: Some("**/surefire-reports/TEST-*.xml"),
        signs: &["mvn ", "mvnw "],
        runner_files: &["maven.config", "maven-wrapper.properties"],
        ..DEFAULTS
    },
    Stack {
        language: "JVM",
        manifests: &["settings.gradle", "settings.gradle.kts", "build.gradle", "build.gradle.kts"],
        is_test: |path| path.contains("src/test/"),
        detect: gradle,
        results: Some("**/test-results/**/TEST-*.xml"),
        signs: &["gradle ", "gradlew "],
        runner_files: &["gradle-wrapper.properties", "gradle-wrapper.jar"],
        ..DEFAULTS
    },
    Stack {
        language: "C",
        manifests: &["CMakeLists.txt"],
        detect: cmake,
        results: Some(".pleach-build/ctest.xml"),
        signs: &["ctest --test-dir .pleach-build"],
        test_definitions: Some(("CMakeLists.txt", r"(?i)\badd_test\s*\([^)]*\)")),
        ..DEFAULTS
    },
    Stack {
        language: "C",
        manifests: &["meson.build"],
        detect: meson,
        results: Some(".pleach-build/meson-logs/testlog.junit.xml"),
        signs: &["meson test -C .pleach-build"],
        test_definitions: Some(("meson.build", r"(?m)^\s*test\s*\([^)]*\)")),
        ..DEFAULTS
    },
    Stack {
        language: "Ruby",
        manifests: &["Gemfile", "Rakefile", "rakefile", ".rspec"],
        detect: ruby,
        signs: &["rake ", "rspec "],
        runner_files: &["Rakefile", "rakefile", ".rspec"],
        ..DEFAULTS
    },
];

impl Stack {
    /// The stacks that a test command runs.
    pub fn used_by(test: &str) -> impl Iterator<Item = &'static Stack> {
        STACKS.iter().filter(move |stack| stack.is_used_by(test))
    }

    pub(super) fn is_used_by(&self, test: &str) -> bool {
        let test = format!("{test} ");
        self.signs.iter().any(|sign| test.contains(sign))
    }
}

/// The program that must be installed, and the command: the project's wrapper, if it has one.
fn jvm_tool(project: &Project, tool: &'static str) -> (&'static str, String) {
    let wrapper = format!("{tool}w");
    if project.has(&wrapper) { ("java", format!("./{wrapper}")) } else { (tool, tool.to_owned()) }
}

/// Surefire downloads a part of itself only when tests start. So set-up starts them, in a JVM that
/// just prints its version. `clean` is needed because Maven keeps the classes of deleted files.
fn maven(project: &Project) -> Option<Commands> {
    let (program, mvn) = jvm_tool(project, "mvn");
    let setup = format!("{mvn} -B -q clean && {mvn} -B -q --fail-never test -DargLine=-version");
    Some(Commands::new(program, &setup, &format!("{mvn} -B --offline --fail-at-end test")))
}

/// Gradle downloads what a task needs only when that task starts. So set-up starts `test` with a
/// filter that matches nothing, which Gradle counts as a failure.
fn gradle(project: &Project) -> Option<Commands> {
    let (program, gradle) = jvm_tool(project, "gradle");
    let gradle = format!("{gradle} --no-daemon --continue");
    let setup = format!("{gradle} -q clean && {{ {gradle} -q test --tests NoTest || true; }}");
    Some(Commands::new(program, &setup, &format!("{gradle} --offline test")))
}

fn cmake(project: &Project) -> Option<Commands> {
    let test = "cmake --build .pleach-build --parallel 4 && \
                ctest --test-dir .pleach-build --output-on-failure --output-junit ctest.xml";
    let has_tests =
        project.mentions("CMakeLists.txt", &["enable_testing", "include(ctest", "add_test"]);
    // Many projects build their tests only if an option asks for them.
    let switch = Regex::new(r"(?i:option|if)\s*\(\s*((?:[A-Za-z0-9]+_)*(?:TESTS?|TESTING))\b")
        .expect("a valid pattern");
    let lists = project.read("CMakeLists.txt");
    let mut setup = "cmake -S . -B .pleach-build".to_owned();
    for found in switch.captures_iter(&lists) {
        let words: Vec<&str> = found[1].split('_').rev().collect();
        let is_for_all_tests =
            matches!(words[..], [_, "BUILD" | "ENABLE" | "WITH", ..] | ["TESTS" | "TEST", _]);
        let is_negative = words.iter().any(|word| ["DISABLE", "NO", "SKIP"].contains(word));
        let flag = format!(" -D{}=ON", &found[1]);
        if is_for_all_tests && !is_negative && !setup.contains(&flag) {
            setup += &flag;
        }
    }
    has_tests.then(|| Commands::new("cmake", &setup, test))
}

fn meson(project: &Project) -> Option<Commands> {
    let test = "meson test -C .pleach-build --print-errorlogs";
    let has_tests = project.mentions("meson.build", &["test(", "test ("]);
    has_tests.then(|| Commands::new("meson", "meson setup .pleach-build", test))
}

fn ruby(project: &Project) -> Option<Commands> {
    let has_files = |folder: &str, ending: &str| {
        project.files.iter().any(|path| path.starts_with(folder) && path.ends_with(ending))
    };
    let (program, test) = if has_files("spec/", "_spec.rb") {
        ("rspec", "rspec --format progress --format json")
    } else if has_files("test/", ".rb") && (project.has("Rakefile") || project.has("rakefile")) {
        ("rake", "rake test TESTOPTS=-v")
    } else {
        return None;
    };
    if !project.has("Gemfile") {
        return Some(Commands { setup: None, ..Commands::new(program, "", test) });
    }
    // The machine's own gems can't be written to, so missing ones go into the worktree.
    let setup =
        "bundle check || { bundle config set --local path vendor/bundle && bundle install; }";
    Some(Commands::new("bundle", setup, &format!("bundle exec {test}")))
}
