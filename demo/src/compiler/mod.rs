//! The demo: a repository that specifies a small language, and a model that builds its compiler.
//!
//! The project's files lie in `twig/`, named `*.in` so that cargo takes them for data.

mod script;

pub use script::script;

/// What the demo asks for.
pub const GOAL: &str =
    "Build a compiler and a virtual machine for Twig, the language that README.md specifies";

/// Commands for the finished repository: compile the example to a file, then run that file.
pub const TRY_IT: &[&[&str]] = &[
    &["cargo", "run", "--quiet", "--", "build", "examples/tour.twig", "tour.twigc"],
    &["cargo", "run", "--quiet", "--", "run", "tour.twigc"],
];

/// What [`TRY_IT`] should print. For tests: the demo shows the real output.
pub const EXPECTED_OUTPUT: &str = "\
Hello from Twig!
fibonacci(3) = 2 is prime
fibonacci(4) = 3 is prime
fibonacci(5) = 5 is prime
fibonacci(7) = 13 is prime
fibonacci(11) = 89 is prime
fibonacci(13) = 233 is prime
fibonacci(17) = 1597 is prime
A week has 604800 seconds.
";

/// The path and content of each file in the repository's first commit.
pub fn skeleton() -> impl Iterator<Item = (&'static str, &'static str)> {
    [
        (".gitignore", include_str!("../../twig/skeleton/gitignore.in")),
        ("Cargo.lock", include_str!("../../twig/skeleton/Cargo.lock.in")),
        ("Cargo.toml", include_str!("../../twig/skeleton/Cargo.toml.in")),
        ("README.md", include_str!("../../twig/skeleton/README.md.in")),
        ("examples/tour.twig", include_str!("../../twig/skeleton/tour.twig.in")),
        ("pleach.toml", include_str!("../../twig/skeleton/pleach.toml.in")),
        ("src/error.rs", include_str!("../../twig/skeleton/error.rs.in")),
        ("src/lib.rs", include_str!("../../twig/skeleton/lib.rs.in")),
    ]
    .into_iter()
}
