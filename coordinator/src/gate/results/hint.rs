//! Advises a user on how to get a result for each test.

use pleach_worker::protocol::CommandResult;

use super::output::is_truncated;

const GENERAL_ADVICE: &str = "have the command write JUnit XML and name the file as gate.results";

/// The advice for one runner, and the text by which that runner is recognised.
struct Hint {
    in_command: &'static str,
    in_output: &'static str,
    advice: &'static str,
}

const HINTS: &[Hint] = &[
    Hint {
        in_command: "pytest",
        in_output: " test session starts ",
        advice: "add -v to the pytest command, and drop any -q",
    },
    Hint {
        in_command: "unittest",
        in_output: "---\nRan ",
        advice: "add -v to the unittest command",
    },
    Hint {
        in_command: "nextest",
        in_output: "Nextest run ID",
        advice: "add --status-level pass to the nextest command",
    },
    Hint {
        in_command: "cargo test",
        in_output: "\ntest result: ",
        advice: "run cargo test with --no-fail-fast and without -q",
    },
    Hint { in_command: "go test", in_output: "ok  \t", advice: "add -v to the go test command" },
    Hint {
        in_command: "vitest",
        in_output: " Test Files ",
        advice: "add --reporter=tap-flat to the vitest command",
    },
    Hint {
        in_command: "jest",
        in_output: "Test Suites: ",
        advice: "add --verbose to the jest command",
    },
    Hint {
        in_command: "mocha",
        in_output: " passing (",
        advice: "add --reporter=tap to the mocha command",
    },
    Hint {
        in_command: "mvn",
        in_output: "T E S T S",
        advice: "set gate.results to \"**/surefire-reports/*.xml\"",
    },
    Hint {
        in_command: "gradle",
        in_output: "> Task :",
        advice: "set gate.results to \"**/test-results/**/*.xml\"",
    },
    Hint {
        in_command: "ctest",
        in_output: "Total Test time",
        advice: "add --output-junit ctest.xml to the ctest command, and name that file as gate.results",
    },
    Hint {
        in_command: "meson test",
        in_output: "testlog.txt",
        advice: "set gate.results to \"**/meson-logs/testlog.junit.xml\"",
    },
    Hint {
        in_command: "rspec",
        in_output: " examples, ",
        advice: "add --format json to the rspec command",
    },
    Hint {
        in_command: "rake ",
        in_output: " assertions, ",
        advice: "add TESTOPTS=-v to the rake command",
    },
    Hint { in_command: "prove ", in_output: "Files=", advice: "add -v to the prove command" },
];

/// Says in a short sentence what would give a result for each test.
pub(crate) fn hint(ran: &CommandResult) -> &'static str {
    // An output that is already too long can't be helped by making the runner print more.
    if is_truncated(&ran.output) {
        return GENERAL_ADVICE;
    }
    // In a workspace, pnpm starts each line with its package, which no runner's option can undo.
    if ran.output.contains(" test: Done") || ran.output.contains(" test: Failed") {
        return "give pnpm --workspace-concurrency=1, so that it prints each package's output as it is";
    }
    let by_command = HINTS.iter().find(|hint| ran.command.contains(hint.in_command));
    let found =
        by_command.or_else(|| HINTS.iter().find(|hint| ran.output.contains(hint.in_output)));
    found.map_or(GENERAL_ADVICE, |hint| hint.advice)
}
