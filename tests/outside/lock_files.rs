//! Tasks that each add a dependency conflict in the lock file, which the real tool regenerates.

use crate::bubblewrap::sandboxed::prepare;
use crate::support::{Project, write};
use crate::tools::{bare_python, reach_registries, tool};

/// Tasks `a` and `b` each run `add`, with `$NAME` set to one of `packages`. `lock` makes the first
/// lock file. `test` must fail unless the lock file fits the manifest.
#[track_caller]
fn both_land(
    mut project: Project,
    lock_file: &str,
    [lock, add, test]: [&str; 3],
    packages: [&str; 2],
) {
    prepare(&mut project);
    project.set_sandbox("mode = 'bubblewrap'\nnetwork = true");
    reach_registries(&mut project);
    project.sh(lock);
    project.commit(&[("pleach.toml", &format!("gate.test = '{test}'"))]);
    let plan = "[[task]]\nid = 'a'\nprompt = 'Do a.'\n[[task]]\nid = 'b'\nprompt = 'Do b.'\n";
    write(&project.outside("plan.toml"), plan);
    let [a, b] = packages;
    // An agent that is sent back finds markers, and gives up.
    let agent = format!(
        "! grep -q '^<<<<<<<' {lock_file} && if [ $PLEACH_TASK = a ]; then NAME={a}; else NAME={b}; fi && {add}"
    );
    let ended = project.pleach(&["run", "--plan", "../plan.toml", "--agent-command", &agent]);
    ended.exits(0).says(&["conflicts in a lock file, which is regenerated"]);

    let locked = project.read(lock_file);
    assert!(packages.iter().all(|name| locked.contains(name)), "{locked}");
    project.sh(test);
    assert_eq!(project.git("status --porcelain"), "");
}

/// The old dependencies stay at the versions that are locked, though newer ones would do.
#[test]
fn cargo() {
    let manifest = "[package]\nname = 'p'\nedition = '2024'\n\n[dependencies]\ncfg-if = '1'\n";
    let mut project = Project::with(&[
        ("Cargo.toml", manifest),
        ("src/lib.rs", "#[test]\nfn t() {}\n"),
        (".gitignore", "target\n"),
    ]);
    project.allow_cargo();
    let lock = "cargo generate-lockfile; cargo update cfg-if --precise 1.0.0";
    let test = "grep -q \"\\\"1.0.0\" Cargo.lock && cargo test --locked";
    both_land(project, "Cargo.lock", [lock, "cargo add $NAME", test], ["itoa", "hex"]);
}

fn node_project(manager: &str) -> Project {
    let manifest =
        "{\n  \"name\": \"p\",\n  \"dependencies\": {\n    \"wrappy\": \"^1.0.2\"\n  }\n}\n";
    let mut project =
        Project::with(&[("package.json", manifest), (".gitignore", "node_modules\n")]);
    project.add_to_path(&tool("node/bin"));
    project.add_to_path(&tool(manager).join("bin"));
    project
}

#[test]
fn npm() {
    let commands = ["npm install", "npm install $NAME", "npm ls --package-lock-only"];
    both_land(node_project("node"), "package-lock.json", commands, ["ms", "isexe"]);
}

#[test]
fn pnpm() {
    let commands = ["pnpm install", "pnpm add $NAME", "pnpm install --frozen-lockfile"];
    both_land(node_project("pnpm"), "pnpm-lock.yaml", commands, ["ms", "isexe"]);
}

#[test]
fn uv() {
    let manifest = "[project]\nname = \"p\"\nversion = \"1\"\nrequires-python = \">=3.10\"\ndependencies = [\n    \"six\",\n]\n";
    let mut project = Project::with(&[("pyproject.toml", manifest), (".gitignore", ".venv\n")]);
    bare_python(&mut project);
    project.add_to_path(&tool("uv/bin"));
    both_land(
        project,
        "uv.lock",
        ["uv lock", "uv add $NAME", "uv lock --check"],
        ["idna", "mdurl"],
    );
}
