//! What the demo's planner and workers say, worked out from each request alone.
//!
//! Two things go wrong on purpose. The parser's first draft has a bug that its own tests catch.
//! The checker and the folder start from the same commit and add a line at the same place, so
//! whichever lands second meets a conflict.

use crate::{Reply, Request};

/// The text of a file that a worker writes.
macro_rules! work {
    ($name:literal) => {
        include_str!(concat!("../../twig/work/", $name, ".in"))
    };
}

/// The modules that the first task leaves empty, so that no later one has to edit `lib.rs`.
const STAGES: [&str; 7] = ["lexer", "parser", "checker", "folder", "codegen", "file", "vm"];

const PARSER: &str = "src/parser.rs";
const GROUPS_LEFT: &str = "self.binary(tightness + 1)?";
const GROUPS_RIGHT: &str = "self.binary(tightness)?";

const PASSES: &str = "src/passes.rs";

/// The model of the demo, for [`Server::start`](crate::Server::start).
pub fn script(request: &Request) -> Reply {
    let replies = match (request.task(), request.prompts()) {
        _ if request.is_planner() => plan(),
        (Some(task), 1) => first_attempt(task),
        (Some("parser"), _) => mend_parser(),
        (Some("checker" | "folder"), _) => resolve_conflict(request.last_result()),
        _ => Vec::new(),
    };
    let reply = replies.into_iter().nth(request.step());
    reply.unwrap_or_else(|| Reply::text("The demo's script has nothing for this."))
}

fn plan() -> Vec<Reply> {
    vec![
        Reply::bash("git ls-files").saying("First, what is here already."),
        read(&["README.md", "examples/tour.twig", "src/error.rs"]),
        Reply::write("pleach-plan.toml", include_str!("../../twig/plan.toml")),
        Reply::text("The shared types come first, then the stages side by side, then the command."),
    ]
}

fn first_attempt(task: &str) -> Vec<Reply> {
    match task {
        "interfaces" => vec![
            read(&["README.md", "src/lib.rs", "src/error.rs"]),
            Reply::write("src/token.rs", work!("token.rs")),
            Reply::write("src/ast.rs", work!("ast.rs")),
            Reply::write("src/bytecode.rs", work!("bytecode.rs")),
            Reply::write(PASSES, work!("passes.rs")),
            STAGES
                .map(|stage| Reply::write(format!("src/{stage}.rs"), "//! Not written yet.\n"))
                .into_iter()
                .fold(Reply::write("src/lib.rs", work!("lib.rs")), Reply::and),
            Reply::text("The shared types are in place, and each stage has an empty module."),
        ],
        "lexer" => vec![
            read(&["README.md", "src/token.rs", "src/lexer.rs"]),
            Reply::write("src/lexer.rs", work!("lexer.rs")),
            Reply::text("The lexer takes the longest token, and its errors name their line."),
        ],
        "parser" => vec![
            read(&["README.md", "src/token.rs", "src/ast.rs", PARSER]),
            Reply::write(PARSER, work!("parser.rs").replace(GROUPS_LEFT, GROUPS_RIGHT)),
            Reply::text("The parser covers the whole grammar, by recursive descent."),
        ],
        "vm" => vec![
            read(&["src/bytecode.rs", "src/ast.rs", "src/vm.rs"]),
            Reply::write("src/vm.rs", work!("vm.rs")),
            Reply::text("The machine runs every instruction, and rejects malformed bytecode."),
        ],
        "file" => vec![
            read(&["src/bytecode.rs", "src/ast.rs", "src/file.rs"]),
            Reply::write("src/file.rs", work!("file.rs")),
            Reply::text("Modules survive the round trip, and damaged files are rejected."),
        ],
        "checker" => vec![
            read(&["README.md", "src/ast.rs", "src/checker.rs", PASSES]),
            Reply::write("src/checker.rs", work!("checker.rs")),
            add_pass("crate::checker::check"),
            Reply::text("The checker runs as a pass, and rejects every misuse of a name."),
        ],
        "folder" => vec![
            read(&["src/ast.rs", "src/folder.rs", PASSES]),
            Reply::write("src/folder.rs", work!("folder.rs")),
            add_pass("crate::folder::fold"),
            Reply::text("The folder runs as a pass. Arithmetic that fails is left for run time."),
        ],
        "codegen" => vec![
            read(&["README.md", "src/ast.rs", "src/bytecode.rs", "src/codegen.rs"]),
            Reply::write("src/codegen.rs", work!("codegen.rs")),
            Reply::text("Programs compile to bytecode. The tests run them on the machine."),
        ],
        "cli" => vec![
            read(&["src/lib.rs", PASSES, "examples/tour.twig"]),
            Reply::write("src/main.rs", work!("main.rs")),
            Reply::write("tests/cli.rs", work!("cli.rs")),
            Reply::text("`twig build` and `twig run` take the example from source to output."),
        ],
        _ => Vec::new(),
    }
}

fn mend_parser() -> Vec<Reply> {
    vec![
        Reply::read(PARSER).saying("`9 - 3 - 2` came out as `9 - (3 - 2)`."),
        Reply::edit(PARSER, GROUPS_RIGHT, GROUPS_LEFT),
        Reply::text("A right operand must bind more tightly than its operator. Now it does."),
    ]
}

/// `file` is the result of the first reply, once there is one.
fn resolve_conflict(file: Option<&str>) -> Vec<Reply> {
    vec![
        Reply::read(PASSES).saying("Another pass was added at the same place."),
        file.and_then(keep_both).unwrap_or_else(|| Reply::text("I find no conflict markers.")),
        Reply::text("Both passes are kept. The checker goes first, since the folder drops code."),
    ]
}

/// The edit that replaces a conflict with the lines of both its sides.
fn keep_both(file: &str) -> Option<Reply> {
    let from_start = &file[file.find("<<<<<<< ")?..];
    let last_marker = from_start.lines().position(|line| line.starts_with(">>>>>>> "))?;
    let conflict: Vec<&str> = from_start.lines().take(last_marker + 1).collect();
    let mut passes: Vec<&str> = conflict.iter().copied().filter(|l| l.ends_with(',')).collect();
    passes.sort_by_key(|pass| !pass.contains("checker"));
    Some(Reply::edit(PASSES, conflict.join("\n"), passes.join("\n")))
}

fn add_pass(pass: &str) -> Reply {
    Reply::edit(PASSES, "];\n", format!("    {pass},\n];\n"))
}

fn read(paths: &[&str]) -> Reply {
    paths.iter().copied().map(Reply::read).fold(Reply::default(), Reply::and)
}
