//! Tells, language by language, what an item is for and which names it defines.

use super::super::files::{Language, is_among};
use super::Role;
use super::items::{self, Item, first_line};
use super::lexer::{Kind, Tree, flatten};

/// Code that runs on loading can end the run, or swap the code under test, with these.
const MEDDLING_CALLS: &str =
    "exit _exit Exit quit abort setattr exec eval globals importorskip defineProperty spyOn";
const MEDDLING_NAMES: &str = "SystemExit SkipTest __dict__ __builtins__ allow_module_level";
const SETUP_NAMES: &str = "setUp tearDown setUpClass tearDownClass setUpModule tearDownModule \
    asyncSetUp asyncTearDown setup teardown setup_method teardown_method setup_class \
    teardown_class setup_function teardown_function setup_module teardown_module setup_all \
    SetUp TearDown SetupTest SetupSuite TearDownTest TearDownSuite load_tests pytestmark \
    collect_ignore collect_ignore_glob";
const TEST_CASE_INTERNALS: &str = "run fail failureException _callTestMethod _baseAssertEqual";
/// These set options and register markers. The other hooks reach collection or results.
const HARMLESS_PYTEST_HOOKS: &str = "pytest_addoption pytest_configure pytest_report_header";
pub(super) const LINTS: &str = "allow expect warn deny forbid doc rustfmt";

/// The role, and the names defined. A test with a title has that for its name.
pub(super) type Reading<'a> = (Role, Vec<&'a str>);

pub(super) fn read<'a>(item: &Item<'_, 'a>, language: Language, is_nested: bool) -> Reading<'a> {
    let trees = item.unexported();
    match language {
        Language::Rust => rust(item, trees),
        Language::Go => go(trees),
        Language::JavaScript => javascript(trees),
        Language::Java | Language::Kotlin => java(item, trees),
        Language::Python => python(item, trees, is_nested),
        Language::Ruby => ruby(trees),
    }
}

/// `#[test]`, `#[tokio::test]`, `#[rstest]`, `#[test_case(…)]` and the like.
pub(super) fn is_rust_test(item: &Item) -> bool {
    let paths = item.attributes.iter().filter_map(|attribute| attribute.last());
    paths.flat_map(|path| &path.inner).filter_map(Tree::word).any(|word| {
        word.ends_with("_test") || is_among(word, "test rstest test_case proptest quickcheck")
    })
}

fn rust<'a>(item: &Item, trees: &[Tree<'a>]) -> Reading<'a> {
    const DEFINERS: &str = "fn struct enum union trait type const static mod";
    let defined = |trees: &[&Tree<'a>]| -> Vec<&'a str> {
        let named = trees.windows(2).filter_map(|pair| match pair {
            [word, name] if word.is(DEFINERS) || word.is("mut") => name.word(),
            _ => None,
        });
        named.filter(|name| !is_among(name, "fn mut unsafe")).collect()
    };
    let mut names = defined(&trees.iter().collect::<Vec<_>>());
    names.truncate(1);
    match trees {
        _ if is_rust_test(item) => (Role::Test, names),
        _ if item.attribute_words().any(|word| is_among(word, "ctor dtor link_section")) => {
            (Role::Takeover, names)
        }
        [hash, _, attribute] if hash.is("#") => {
            let is_lint = attribute.inner.first().is_some_and(|word| word.is(LINTS));
            let is_for_tests = matches!(&attribute.inner[..], [_, on] if matches!(&on.inner[..], [on] if on.is("test")));
            (if is_lint || is_for_tests { Role::Remark } else { Role::Statement }, Vec::new())
        }
        [word, ..] if word.is("mod") => (Role::Module, names),
        [word, ..] if word.is("impl") => (Role::Helper, Vec::new()),
        [word, ..] if word.is("include") => (Role::Statement, Vec::new()),
        [word, _, name, ..] if word.is("macro_rules") => {
            (Role::Helper, [vec![name.text], defined(&flatten(trees))].concat())
        }
        _ if names.is_empty() => (Role::Helper, defined(&flatten(trees))),
        _ => (Role::Helper, names),
    }
}

fn go<'a>(trees: &[Tree<'a>]) -> Reading<'a> {
    let is_test = |name: &Tree| {
        ["Test", "Example", "Benchmark", "Fuzz"].iter().any(|start| name.text.starts_with(start))
    };
    match trees {
        [word, name, ..] if word.is("func") && name.is("TestMain") => (Role::Takeover, vec![]),
        [word, name, ..] if word.is("func") && name.is("init") => {
            (loaded(trees, Role::Hook), vec![])
        }
        [word, receiver, name, ..] if word.is("func") && receiver.is("(") => match name {
            _ if is_test(name) => (Role::Test, vec![]),
            _ if name.is(SETUP_NAMES) => (Role::Hook, vec![]),
            _ => (Role::Helper, vec![]),
        },
        [word, name, ..] if word.is("func") => {
            (if is_test(name) { Role::Test } else { Role::Helper }, vec![name.text])
        }
        [word, names, ..] if word.is("var const type") => {
            let listed = names.inner.iter().filter(|tree| tree.indent.is_some());
            let names = listed.chain([names]).filter_map(Tree::word).collect();
            (loaded(trees, Role::Helper), names)
        }
        _ => statement(trees),
    }
}

fn javascript<'a>(trees: &[Tree<'a>]) -> Reading<'a> {
    let modifiers = trees.iter().take_while(|tree| tree.is("async await default declare")).count();
    let (_, trees) = trees.split_at(modifiers);
    let says = |words| trees.iter().any(|tree| tree.is(words));
    let is_list_of_names = |list: &Tree| {
        list.is("{")
            && list.inner.iter().all(|tree| tree.is(",") || tree.word().is_some() && !tree.is("as"))
    };
    match trees {
        [word, rest @ ..] if word.is("function class type interface enum") => {
            (Role::Helper, rest.iter().find_map(Tree::word).into_iter().collect())
        }
        [word, pattern, rest @ ..] if word.is("const let var") => {
            let later = rest.windows(2).filter_map(|pair| match pair {
                [comma, name] if comma.is(",") => Some(name),
                _ => None,
            });
            let names = flatten(std::slice::from_ref(pattern)).into_iter().chain(later);
            let is_function = says("function >");
            let role = if is_function { Role::Helper } else { loaded(trees, Role::Helper) };
            (role, names.filter_map(Tree::word).collect())
        }
        _ if says("only fit fdescribe") => (Role::Takeover, vec![]),
        _ if says("before after beforeEach afterEach beforeAll afterAll use") => {
            (Role::Hook, vec![])
        }
        [word, ..] if word.is("it test specify describe xit Deno") && !says("=") => {
            let mut arguments = trees.iter().rev().filter_map(|tree| tree.inner.first());
            match arguments.next().filter(|title| title.kind == Kind::Literal || !says("skip")) {
                Some(title) => (Role::Test, vec![title.text]),
                None => statement(trees),
            }
        }
        _ if let Some((cases, body)) = javascript_loop(trees)
            && only_registers_tests(body) =>
        {
            (loaded(cases, Role::Test), vec![])
        }
        [list] | [list, _] if is_list_of_names(list) => (Role::Remark, vec![]),
        [word, _, _, _, list, ..] if word.is("module") && is_list_of_names(list) => {
            (Role::Remark, vec![])
        }
        [text] | [text, _] if text.kind == Kind::Literal => (Role::Remark, vec![]),
        _ => statement(trees),
    }
}

/// What a `for` or a `forEach` goes over, and its body.
fn javascript_loop<'t, 'a>(trees: &'t [Tree<'a>]) -> Option<(&'t [Tree<'a>], &'t [Tree<'a>])> {
    let trees = trees.split(|tree| tree.is(";")).next()?;
    let (cases, body) = match trees {
        [word, head, body @ ..] if word.is("for") && head.inner.first()?.is("const let") => {
            (head.inner.as_slice(), body)
        }
        [cases @ .., each, callback]
            if each.is("forEach") && !cases.iter().any(|tree| tree.is("=")) =>
        {
            let callback = callback.inner.as_slice();
            let start = match callback.first()?.is("function") {
                true => callback.iter().position(|tree| tree.is("{"))?,
                false => callback.iter().position(|tree| tree.is(">"))? + 1,
            };
            (cases, callback.get(start..)?)
        }
        _ => return None,
    };
    match body {
        [block] if block.is("{") => Some((cases, &block.inner)),
        _ => Some((cases, body)),
    }
}

/// Whether a loop's body holds tests, and beside them only names of its own.
fn only_registers_tests(body: &[Tree]) -> bool {
    let role = |item: &Item| match item.rest {
        // Loops without braces could nest deeper than the stack.
        trees if trees.iter().filter(|tree| tree.is("for")).count() > 1 => Role::Statement,
        [first, ..] if first.is("var function") => Role::Statement,
        trees => javascript(trees).0,
    };
    let roles: Vec<_> = items::split(body, Language::JavaScript).iter().map(role).collect();
    roles.contains(&Role::Test)
        && roles.iter().all(|role| matches!(role, Role::Test | Role::Helper))
        && !flatten(body).iter().any(|tree| tree.is("only fit fdescribe"))
}

fn java<'a>(item: &Item, trees: &[Tree<'a>]) -> Reading<'a> {
    let Some(first) = trees.first() else { return statement(trees) };
    if let Some(definition) = first.text.strip_prefix("#define") {
        let name = definition.trim_start().split([' ', '\t', '(']).next();
        // This one turns `assert` off.
        let role = if name == Some("NDEBUG") { Role::Takeover } else { Role::Helper };
        return (role, name.into_iter().collect());
    }
    let head = trees.iter().take_while(|tree| !tree.is("( { [ = ; :")).count();
    let name = head.checked_sub(1).and_then(|at| trees.get(at)).unwrap_or(first);
    let is_marked = |parts: &str| {
        item.attribute_words().any(|word| parts.split(' ').any(|part| word.contains(part)))
    };
    if name.is(SETUP_NAMES)
        || name.is("static init")
        || is_marked("Before After SetUp TearDown Rule Extension Initialize constructor")
    {
        (Role::Hook, vec![])
    } else if first.is("return if for while goto") {
        (Role::Statement, vec![])
    } else if head < 2 && first.text.to_lowercase().contains("test") {
        // `TEST(Suite, Name)` and `RUN_TEST(name)`.
        (Role::Test, vec![])
    } else if head < 2 {
        statement(trees)
    } else if is_marked("Test Fact Theory") || name.text.starts_with("test") {
        (Role::Test, vec![name.text])
    } else {
        (Role::Helper, vec![name.text])
    }
}

fn python<'a>(item: &Item, trees: &[Tree<'a>], is_nested: bool) -> Reading<'a> {
    let role_of = |name: &str| match name {
        _ if name.starts_with("pytest_") && !is_among(name, HARMLESS_PYTEST_HOOKS) => {
            Role::Takeover
        }
        _ if name.starts_with("pytest_") => loaded(trees, Role::Helper),
        _ if is_among(name, SETUP_NAMES) => Role::Hook,
        _ if item.attribute_words().any(|word| word == "autouse") => Role::Hook,
        _ if is_nested && is_among(name, TEST_CASE_INTERNALS) => Role::Hook,
        _ if name.starts_with("__") && name.ends_with("__") => Role::Hook,
        _ => Role::Helper,
    };
    let line = first_line(trees);
    match line {
        [word, name, ..] | [_, word, name, ..] if word.is("def class") => {
            let is_test = name.text.starts_with("test");
            (if is_test { Role::Test } else { role_of(name.text) }, vec![name.text])
        }
        [word] if word.is("pass") => (Role::Remark, vec![]),
        // The usual last line of a file of tests.
        [.., main, _] if line.len() == 4 && main.is("main") => (Role::Entry, vec![]),
        [call, _] if call.text.starts_with("test") => (Role::Test, vec![]),
        [first, ..]
            if line.len() == trees.len() && !first.is("assert if for while with try del") =>
        {
            let targets = line.iter().rposition(|tree| tree.is("=")).unwrap_or(0);
            let targets = line.split_at(targets).0.split(|tree| tree.is(":")).next();
            match targets.unwrap_or_default() {
                [] => statement(trees),
                targets if assigns_member(trees) || targets.iter().any(|tree| tree.is("[ ;")) => {
                    statement(trees)
                }
                targets => {
                    let names: Vec<_> =
                        flatten(targets).into_iter().filter_map(Tree::word).collect();
                    let special =
                        names.iter().map(|name| role_of(name)).find(|&role| role != Role::Helper);
                    (special.unwrap_or(loaded(trees, Role::Helper)), names)
                }
            }
        }
        _ => statement(trees),
    }
}

fn ruby<'a>(trees: &[Tree<'a>]) -> Reading<'a> {
    let title = || flatten(first_line(trees)).into_iter().find(|tree| tree.kind == Kind::Literal);
    match trees {
        _ if first_line(trees).iter().any(|tree| tree.is("fit focus")) => (Role::Takeover, vec![]),
        [word, name, ..] if word.is("def defp") => match name {
            _ if name.is(SETUP_NAMES) || name.is(TEST_CASE_INTERNALS) => (Role::Hook, vec![]),
            _ if name.text.starts_with("test") => (Role::Test, vec![name.text]),
            _ => (Role::Helper, vec![name.text]),
        },
        [word, ..] if word.is("it specify test scenario example") => {
            (Role::Test, title().map(|title| title.text).into_iter().collect())
        }
        [word, name, ..] if word.is("let") => {
            (Role::Helper, name.inner.iter().filter_map(Tree::word).collect())
        }
        [name, equals, ..] if equals.is("=") => (loaded(trees, Role::Helper), vec![name.text]),
        _ => statement(trees),
    }
}

/// A bare assertion is a test, in a file that is run as a script.
fn statement<'a>(trees: &[Tree<'a>]) -> Reading<'a> {
    let asserts = trees
        .first()
        .is_some_and(|first| first.is("expect") || first.text.to_lowercase().starts_with("assert"));
    let role = match asserts {
        _ if assigns_member(trees) => Role::Takeover,
        true if !trees.iter().any(|tree| tree.is("extend")) => loaded(trees, Role::Test),
        _ => loaded(trees, Role::Statement),
    };
    (role, Vec::new())
}

/// Starts as `a.b = …` does.
fn assigns_member(trees: &[Tree]) -> bool {
    let is_path = |(at, tree): &(usize, &Tree)| tree.is(".") == (at % 2 == 1) && !tree.is("= (");
    let path = trees.iter().enumerate().take_while(is_path).count();
    path >= 3 && trees.get(path).is_some_and(|tree| tree.is("="))
}

/// The role of code that runs when its file is loaded.
fn loaded(trees: &[Tree], otherwise: Role) -> Role {
    let flat = flatten(trees);
    let calls =
        |pair: &[&Tree]| matches!(pair, [name, next] if name.is(MEDDLING_CALLS) && next.is("("));
    let meddles = flat.windows(2).any(calls) || flat.iter().any(|tree| tree.is(MEDDLING_NAMES));
    if meddles { Role::Takeover } else { otherwise }
}
