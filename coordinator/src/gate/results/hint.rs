//! What a user could change to get results for each test.

use pleach_worker::protocol::Ran;

use super::output::is_cut;

const JUNIT: &str = "have the command write JUnit XML and name the file as gate.results";

/// A runner's name in a command, its trace in an output, and the advice for it.
const HINTS: [(&str, &str, &str); 11] = [
    ("pytest", " test session starts ", "add -v to the pytest command, and drop any -q"),
    ("unittest", "---\nRan ", "add -v to the unittest command"),
    ("nextest", "Nextest run ID", "add --status-level pass to the nextest command"),
    ("cargo test", "\ntest result: ", "run cargo test with --no-fail-fast and without -q"),
    ("go test", "ok  \t", "add -v to the go test command"),
    ("vitest", " Test Files ", "add --reporter=tap-flat to the vitest command"),
    ("jest", "Test Suites: ", "add --verbose to the jest command"),
    ("mocha", " passing (", "add --reporter=tap to the mocha command"),
    ("mvn", "T E S T S", "set gate.results to \"**/surefire-reports/*.xml\""),
    ("gradle", "> Task :", "set gate.results to \"**/test-results/**/*.xml\""),
    ("prove ", "Files=", "add -v to the prove command"),
];

/// What would give results for each test, as a short sentence.
pub(crate) fn hint(ran: &Ran) -> &'static str {
    let named = HINTS.iter().find(|(name, ..)| ran.command.contains(name));
    let runner = named.or_else(|| HINTS.iter().find(|(_, trace, _)| ran.output.contains(trace)));
    runner.filter(|_| !is_cut(&ran.output)).map_or(JUNIT, |(.., hint)| hint)
}
