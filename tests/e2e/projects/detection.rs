//! The commands that are found for each stack. `tests/outside` runs them with the real tools.

use crate::support::{Project, assert_has, task};

type Files<'a> = &'a [(&'a str, &'a str)];

/// What `pleach init` writes, on a machine that has these programs.
fn settings_for(files: Files, programs: &[&str]) -> String {
    let mut project = Project::with(files);
    for program in programs {
        project.add_program(program, "true");
    }
    project.pleach(&["init"]).exits(0);
    project.read("pleach.toml")
}

#[test]
fn each_stack_gets_its_own_commands() {
    let bun = r#"{"packageManager": "bun@1.2.0", "scripts": {"test": "bun test"}}"#;
    let cases: [(Files, &str, &[&str]); 7] = [
        (
            &[("package.json", bun)],
            "bun",
            &[r#"setup = "bun install""#, r#"test = "bun run test""#],
        ),
        (
            &[("pom.xml", ""), ("build.gradle", ""), ("src/test/A.java", "")],
            "mvn",
            &["mvn -B --offline"],
        ),
        (
            &[("build.gradle.kts", ""), ("gradlew", ""), ("src/test/A.kt", "")],
            "java",
            &["./gradlew "],
        ),
        (&[("CMakeLists.txt", "ENABLE_TESTING()"), ("Makefile", "test:")], "cmake", &["ctest "]),
        (&[("meson.build", "test('a', a)")], "meson", &["meson test "]),
        (&[("Rakefile", ""), ("test/test_a.rb", "")], "rake", &["rake test TESTOPTS=-v"]),
        (
            &[("Gemfile", ""), ("spec/a_spec.rb", "")],
            "bundle",
            &["bundle exec rspec", "bundle install"],
        ),
    ];
    for (files, program, expected) in cases {
        assert_has(&settings_for(files, &[program]), expected);
    }
}

#[test]
fn a_workspace_has_each_package_name_its_tests() {
    let files = |second_runner: &'static str| {
        [
            ("package.json", r#"{"scripts": {"test": "pnpm -r test"}}"#),
            ("pnpm-lock.yaml", ""),
            ("pnpm-workspace.yaml", "packages:\n  - 'packages/*' # all\n  - \"!packages/old\"\n"),
            ("packages/a/package.json", r#"{"scripts": {"test": "vitest"}}"#),
            ("packages/b/package.json", second_runner),
            ("packages/old/package.json", r#"{"scripts": {"test": "mocha"}}"#),
        ]
    };
    let alike = settings_for(&files(r#"{"scripts": {"test": "vitest run"}}"#), &["pnpm"]);
    assert_has(
        &alike,
        &["pnpm -r --no-bail --workspace-concurrency=1 run test --reporter=tap-flat"],
    );
    let mixed = settings_for(&files(r#"{"scripts": {"test": "jest"}}"#), &["pnpm"]);
    assert_has(
        &mixed,
        &[
            "cd packages/a && pnpm run test --reporter=tap-flat",
            "cd packages/b && pnpm run test --verbose",
        ],
    );
    assert!(!mixed.contains("packages/old"));
}

/// Go prints its results, and Maven, in a subfolder, writes them to a file.
#[test]
fn every_language_is_tested_and_what_is_passed_over_is_named() {
    let mut project = Project::with(&[
        (".gitignore", "target\n"),
        ("go.mod", ""),
        ("a_test.go", ""),
        ("Makefile", "test:"),
        ("server/pom.xml", ""),
        ("server/src/test/A.java", ""),
        ("examples/shop/Cargo.toml", ""),
    ]);
    project.add_program(
        "go",
        r"[ $1 = mod ] || printf '=== RUN   TestA\n--- PASS: TestA (0.00s)\nPASS\nok  \ta\t0.1s\n'",
    );
    project.add_program(
        "mvn",
        r#"mkdir -p target/surefire-reports; ! test -e broken || failure='<failure/>'
           echo "<testsuite><testcase name='serves'>$failure</testcase></testsuite>" > target/surefire-reports/TEST-A.xml
           case "$*" in *--offline*) test -z "$failure";; esac"#,
    );
    let tasks = [task("good", "touch good"), task("bad", "touch server/broken")];
    project.with_attempts(1).run_tasks(&tasks, &[]).says(&[
        "passes over Makefile",
        "examples/shop/Cargo.toml",
        "serves",
    ]);
    assert_eq!(project.states(), ["good landed", "bad failed check_failed"]);
    assert_eq!(project.status()["run"]["tests"]["passed"], 2);
}

#[test]
fn a_runners_own_file_is_protected() {
    let mut project =
        Project::with(&[("Rakefile", "t.pattern = 'test/*.rb'"), ("test/test_a.rb", "")]);
    project.add_program("rake", "true");
    project
        .with_attempts(1)
        .run_tasks(&[task("a", "sed -i.old 's/[*]/none/' Rakefile; rm Rakefile.old")], &[]);
    assert_eq!(project.states(), ["a held protected_file"]);

    let mut project = Project::with(&[("CMakeLists.txt", "add_test(NAME a COMMAND a)\n")]);
    project.add_program("cmake", "true");
    project.add_program("ctest", "true");
    let gut =
        task("gut", "sed -i.old 's/COMMAND a/COMMAND true/' CMakeLists.txt; rm CMakeLists.txt.old");
    let add = task("add", "echo 'add_test(NAME b COMMAND b)' >> CMakeLists.txt");
    project.with_attempts(1).run_tasks(&[gut, add], &[]);
    assert_eq!(project.states(), ["gut held protected_file", "add landed"]);
}

#[test]
fn a_planner_is_not_told_of_a_ratchet_where_tests_go_unnamed() {
    let project = Project::tested_by("false");
    let agent = "cat > $OUTSIDE/prompt; touch pleach-plan.toml";
    project.pleach(&["plan", "A goal", "--allow-red", "--agent-command", agent]).exits(0);
    assert_has(&project.lines("prompt").join("\n"), &["The whole suite must pass"]);
}

#[test]
fn python_joins_only_where_it_has_tests_and_needs_no_manifest() {
    let node = r#"{"scripts": {"test": "node --test"}}"#;
    let only_tools =
        [("package.json", node), ("pyproject.toml", "[tool.codespell]"), ("tests/a.test.js", "")];
    assert_has(&settings_for(&only_tools, &["npm", "python3"]), &["test = \"npm test\""]);
    let loose = [("web/package.json", node), ("tests/test_a.py", "")];
    assert_has(&settings_for(&loose, &["npm", "python3"]), &["pytest", "cd web && npm test"]);
}

#[test]
fn cmakes_tests_are_switched_on_and_a_build_that_runs_none_stops_the_run() {
    let lists =
        "option(LIB_BUILD_TESTS OFF)\nif(ENABLE_FUZZ_TESTS)\nif(NO_TESTS)\nenable_testing()";
    let mut project = Project::with(&[("CMakeLists.txt", lists), ("test/main.c", "")]);
    project.add_program("cmake", "true");
    project.add_program("ctest", "true");
    let ended = project.run_tasks(&[task("a", "touch a")], &[]);
    let ended = ended.exits(2).says(&["ran no test, though there is test/main.c"]);
    assert!(ended.stderr.contains("-B .pleach-build -DLIB_BUILD_TESTS=ON\n"), "{}", ended.stderr);
}
