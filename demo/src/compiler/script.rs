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
/// The parser's correct line, and the bug that takes its place in the first draft.
const LEFT_ASSOCIATIVE: &str = "self.binary(tightness + 1)?";
const RIGHT_ASSOCIATIVE: &str = "self.binary(tightness)?";

const PASSES: &str = "src/passes.rs";

/// The model of the demo, for [`Server::start`](crate::Server::start).
pub fn script(request: &Request) -> Reply {
    let reply = replies_of_attempt(request).into_iter().nth(request.step());
    reply.unwrap_or_else(|| Reply::text("The demo's script has nothing for this."))
}

/// All replies of the attempt to which a request belongs, in order.
fn replies_of_attempt(request: &Request) -> Vec<Reply> {
    if request.is_planner() {
        return plan();
    }
    let is_first_attempt = request.prompts() == 1;
    match request.task() {
        Some(task) if is_first_attempt => first_attempt(task),
        Some("parser") => fix_parser(),
        Some("checker" | "folder") => resolve_conflict(request.last_result()),
        _ => Vec::new(),
    }
}

fn plan() -> Vec<Reply> {
    vec![
        Reply::bash("git ls-files").saying("First, what is here already."),
        read_all(&["README.md", "examples/tour.twig", "src/error.rs"]),
        Reply::write("pleach-plan.toml", include_str!("../../twig/plan.toml")),
        Reply::text("The shared types come first, then the stages side by side, then the command."),
    ]
}

fn first_attempt(task: &str) -> Vec<Reply> {
    match task {
        "interfaces" => vec![
            read_all(&["README.md", "src/lib.rs", "src/error.rs"]),
            Reply::write("src/token.rs", work!("token.rs")),
            Reply::write("src/ast.rs", work!("ast.rs")),
            Reply::write("src/bytecode.rs", work!("bytecode.rs")),
            Reply::write(PASSES, work!("passes.rs")),
            write_lib_and_empty_stages(),
            Reply::text("The shared types are in place, and each stage has an empty module."),
        ],
        "lexer" => vec![
            read_all(&["README.md", "src/token.rs", "src/lexer.rs"]),
            Reply::write("src/lexer.rs", work!("lexer.rs")),
            Reply::text("The lexer takes the longest token, and its errors name their line."),
        ],
        "parser" => vec![
            read_all(&["README.md", "src/token.rs", "src/ast.rs", PARSER]),
            Reply::write(PARSER, work!("parser.rs").replace(LEFT_ASSOCIATIVE, RIGHT_ASSOCIATIVE)),
            Reply::text("The parser covers the whole grammar, by recursive descent."),
        ],
        "vm" => vec![
            read_all(&["src/bytecode.rs", "src/ast.rs", "src/vm.rs"]),
            Reply::write("src/vm.rs", work!("vm.rs")),
            Reply::text("The machine runs every instruction, and rejects malformed bytecode."),
        ],
        "file" => vec![
            read_all(&["src/bytecode.rs", "src/ast.rs", "src/file.rs"]),
            Reply::write("src/file.rs", work!("file.rs")),
            Reply::text("Modules survive the round trip, and damaged files are rejected."),
        ],
        "checker" => vec![
            read_all(&["README.md", "src/ast.rs", "src/checker.rs", PASSES]),
            Reply::write("src/checker.rs", work!("checker.rs")),
            add_pass("crate::checker::check"),
            Reply::text("The checker runs as a pass, and rejects every misuse of a name."),
        ],
        "folder" => vec![
            read_all(&["src/ast.rs", "src/folder.rs", PASSES]),
            Reply::write("src/folder.rs", work!("folder.rs")),
            add_pass("crate::folder::fold"),
            Reply::text("The folder runs as a pass. Arithmetic that fails is left for run time."),
        ],
        "codegen" => vec![
            read_all(&["README.md", "src/ast.rs", "src/bytecode.rs", "src/codegen.rs"]),
            Reply::write("src/codegen.rs", work!("codegen.rs")),
            Reply::text("Programs compile to bytecode. The tests run them on the machine."),
        ],
        "cli" => vec![
            read_all(&["src/lib.rs", PASSES, "examples/tour.twig"]),
            Reply::write("src/main.rs", work!("main.rs")),
            Reply::write("tests/cli.rs", work!("cli.rs")),
            Reply::text("`twig build` and `twig run` take the example from source to output."),
        ],
        _ => Vec::new(),
    }
}

fn write_lib_and_empty_stages() -> Reply {
    let mut reply = Reply::write("src/lib.rs", work!("lib.rs"));
    for stage in STAGES {
        reply = reply.and(Reply::write(format!("src/{stage}.rs"), "//! Not written yet.\n"));
    }
    reply
}

fn fix_parser() -> Vec<Reply> {
    vec![
        Reply::read(PARSER).saying("`9 - 3 - 2` came out as `9 - (3 - 2)`."),
        Reply::edit(PARSER, RIGHT_ASSOCIATIVE, LEFT_ASSOCIATIVE),
        Reply::text("A right operand must bind more tightly than its operator. Now it does."),
    ]
}

/// `file` is the conflicted file, once the first of these replies has read it.
fn resolve_conflict(file: Option<&str>) -> Vec<Reply> {
    vec![
        Reply::read(PASSES).saying("Another pass was added at the same place."),
        file.and_then(keep_both_sides)
            .unwrap_or_else(|| Reply::text("I find no conflict markers.")),
        Reply::text("Both passes are kept. The checker goes first, since the folder drops code."),
    ]
}

/// The edit that replaces a conflict with the lines of both its sides.
fn keep_both_sides(file: &str) -> Option<Reply> {
    let from_start = &file[file.find("<<<<<<< ")?..];
    let last_marker = from_start.lines().position(|line| line.starts_with(">>>>>>> "))?;
    let conflict: Vec<&str> = from_start.lines().take(last_marker + 1).collect();
    let mut passes: Vec<&str> =
        conflict.iter().copied().filter(|line| line.ends_with(',')).collect();
    // The checker goes first, because `false` sorts before `true`.
    passes.sort_by_key(|pass| !pass.contains("checker"));
    Some(Reply::edit(PASSES, conflict.join("\n"), passes.join("\n")))
}

fn add_pass(pass: &str) -> Reply {
    Reply::edit(PASSES, "];\n", format!("    {pass},\n];\n"))
}

/// Reads several files in one turn.
fn read_all(paths: &[&str]) -> Reply {
    paths.iter().copied().map(Reply::read).fold(Reply::default(), Reply::and)
}
