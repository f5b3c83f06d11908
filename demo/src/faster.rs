//! The second demo: the finished compiler, and a model that makes the code it generates faster.
//!
//! One of its three ideas is sound but useless, since the benchmark never multiplies by 1.

use crate::{Reply, Request, compiler};

/// The text of a file under `twig/`.
macro_rules! twig {
    ($name:literal) => {
        include_str!(concat!("../twig/", $name, ".in"))
    };
}

pub const GOAL: &str = "Make the generated code faster";

/// Prints how many instructions the compiled benchmark takes.
pub const SCORE: &str = "cargo run --quiet --example steps";

const SETTINGS: &str =
    "[gate]\ntest = \"cargo test --no-fail-fast\"\nprotect = [\"examples/\", \"src/vm.rs\"]\n";
const CODEGEN: &str = "src/codegen.rs";
const FOLDER: &str = "src/folder.rs";

const IF_WITHOUT_ELSE: &str = "\
            Action::If(condition, then, otherwise) if otherwise.is_empty() => {
                self.expression(condition)?;
                let skip_then = self.leave_gap();
                self.block(then)?;
                self.code[skip_then] = Op::JumpIfZero(self.code.len());
            }
            Action::If(condition, then, otherwise) => {";

const NOT_ZERO: &str = "\
action(&mut statement.action);
        // A condition holds unless it is 0, so it need not be compared with that.
        if let Action::If(condition, ..) | Action::While(condition, _) = &mut statement.action
            && let Expr::Binary(left, crate::ast::Operator::NotEqual, right) = condition
            && **right == Expr::Number(0)
        {
            *condition = std::mem::replace(left, Expr::Number(0));
        }";

const TIMES_ONE: &str = "\
expression(right);
            if *operator == crate::ast::Operator::Multiply && **right == Expr::Number(1) {
                *expr = std::mem::replace(left, Expr::Number(0));
                return;
            }";

/// The path and content of each file in the repository's first commit. Later ones replace earlier ones.
pub fn project() -> Vec<(&'static str, String)> {
    let passes = "    crate::checker::check,\n    crate::folder::fold,\n];\n";
    let machine = format!("{}struct Machine", twig!("faster/count_steps.rs"));
    let finished = [
        ("pleach.toml", SETTINGS),
        ("examples/bench.twig", twig!("faster/bench.twig")),
        ("examples/steps.rs", twig!("faster/steps.rs")),
        ("src/ast.rs", twig!("work/ast.rs")),
        ("src/bytecode.rs", twig!("work/bytecode.rs")),
        ("src/checker.rs", twig!("work/checker.rs")),
        (CODEGEN, twig!("work/codegen.rs")),
        ("src/file.rs", twig!("work/file.rs")),
        (FOLDER, twig!("work/folder.rs")),
        ("src/lexer.rs", twig!("work/lexer.rs")),
        ("src/lib.rs", twig!("work/lib.rs")),
        ("src/main.rs", twig!("work/main.rs")),
        ("src/parser.rs", twig!("work/parser.rs")),
        ("src/token.rs", twig!("work/token.rs")),
        ("tests/cli.rs", twig!("work/cli.rs")),
    ];
    let mut files: Vec<_> =
        compiler::skeleton().chain(finished).map(|(path, text)| (path, text.to_owned())).collect();
    files.push(("src/passes.rs", twig!("work/passes.rs").replace("];\n", passes)));
    files.push(("src/vm.rs", twig!("work/vm.rs").replacen("struct Machine", &machine, 1)));
    files
}

/// The model of this demo, for [`Server::start`](crate::Server::start).
pub fn script(request: &Request) -> Reply {
    let reply = replies_of_attempt(request).into_iter().nth(request.step());
    reply.unwrap_or_else(|| Reply::text("The demo's script has nothing for this."))
}

fn replies_of_attempt(request: &Request) -> Vec<Reply> {
    if request.is_planner() && request.last_prompt().contains("`times-one`") {
        return vec![
            Reply::write("pleach-plan.toml", "goal = \"Done\"\n"),
            Reply::text("I have no other idea."),
        ];
    }
    if request.is_planner() {
        return vec![
            Reply::read(CODEGEN).and(Reply::read(FOLDER)),
            Reply::write("pleach-plan.toml", include_str!("../twig/faster/plan.toml")),
            Reply::text("Three small optimisations, each of which can be measured by itself."),
        ];
    }
    let (file, old, new, summary) = match request.task() {
        _ if request.prompts() > 1 => {
            return vec![Reply::text("The benchmark never multiplies by 1, so this can't help.")];
        }
        Some("empty-else") => (
            CODEGEN,
            "Action::If(condition, then, otherwise) => {",
            IF_WITHOUT_ELSE,
            "An `if` with no `else` saves a jump.",
        ),
        Some("not-zero") => (
            FOLDER,
            "action(&mut statement.action);",
            NOT_ZERO,
            "Such a condition saves two instructions.",
        ),
        Some("times-one") => (FOLDER, "expression(right);", TIMES_ONE, "`x * 1` is now `x`."),
        _ => return Vec::new(),
    };
    vec![Reply::read(file), Reply::edit(file, old, new), Reply::text(summary)]
}
