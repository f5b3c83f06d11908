//! Recognises the items that hold tests and may gain new ones: modules, classes and suites.

use super::super::files::Language;
use super::items::first_line;
use super::lexer::{Token, contains_any};

const JAVASCRIPT_SUITES: &[&str] = &["describe", "context", "suite"];

/// A module, class or suite.
pub(super) struct Container<'a> {
    pub name: &'a str,
    /// Whether code can refer to the name, as it can to a class but not to a suite's title.
    pub defines_name: bool,
    /// The tokens of the header that can affect the tests inside. The name is not among them.
    pub header: Vec<&'a Token<'a>>,
    pub body: &'a [Token<'a>],
}

impl<'a> Container<'a> {
    /// Returns `None` if the item is not a container.
    pub fn parse(tokens: &'a [Token<'a>], language: Language) -> Option<Container<'a>> {
        match language {
            Language::Rust => rust(tokens),
            Language::JavaScript => javascript(tokens),
            Language::Java | Language::Kotlin => java_or_kotlin(tokens),
            Language::Python | Language::Ruby => python_or_ruby(tokens, language),
            Language::Go => None,
        }
    }

    fn named(name: &Token<'a>, header: &'a [Token<'a>], body: &'a [Token<'a>]) -> Container<'a> {
        let header = header.iter().filter(|token| token.start != name.start).collect();
        Container { name: name.text, defines_name: true, header, body }
    }

    fn titled(title: &Token<'a>, header: &'a [Token<'a>], body: &'a [Token<'a>]) -> Container<'a> {
        Container { defines_name: false, ..Container::named(title, header, body) }
    }
}

/// `mod name { … }`, or a macro such as `proptest! { … }` with attributes in its body.
fn rust<'a>(tokens: &'a [Token<'a>]) -> Option<Container<'a>> {
    match tokens {
        [keyword, name, body] if keyword.is("mod") && body.is("{") => {
            Some(Container::named(name, &[], &body.children))
        }
        [name, bang, body]
            if bang.is("!") && body.is("{") && contains_any(&body.children, &["#"]) =>
        {
            Some(Container::titled(name, &[], &body.children))
        }
        _ => None,
    }
}

/// `describe("title", () => { … })`, `test.describe(…)` and the like.
fn javascript<'a>(tokens: &'a [Token<'a>]) -> Option<Container<'a>> {
    let (arguments, callee) = trim_end(tokens, ";").split_last()?;
    let first = callee.first()?;
    let is_suite = (first.is_any(JAVASCRIPT_SUITES) || first.is("test"))
        && contains_any(callee, JAVASCRIPT_SUITES);
    let [title, options @ .., body] = trim_end(&arguments.children, ",") else { return None };
    if !is_suite || !body.is("{") {
        return None;
    }
    let is_boilerplate = |token: &Token| {
        token.is_any(JAVASCRIPT_SUITES)
            || token.is_any(&["test", ".", ",", "=", ">", "function", "async"])
            || (token.is("(") && token.children.is_empty())
    };
    let header = callee.iter().chain(options).filter(|token| !is_boilerplate(token)).collect();
    Some(Container { name: title.unquoted(), defines_name: false, header, body: &body.children })
}

fn trim_end<'a>(mut tokens: &'a [Token<'a>], separator: &str) -> &'a [Token<'a>] {
    while let [rest @ .., last] = tokens
        && last.is(separator)
    {
        tokens = rest;
    }
    tokens
}

/// A class, namespace or object, or a `main` function, in which a C program calls its tests.
fn java_or_kotlin<'a>(tokens: &'a [Token<'a>]) -> Option<Container<'a>> {
    let (header, body) = match tokens {
        [header @ .., body] if body.is("{") => (header, body),
        [header @ .., body, _semicolon] if body.is("{") => (header, body),
        _ => return None,
    };
    let name = header.windows(2).find_map(|pair| match pair {
        [keyword, name] if keyword.is_any(&["class", "namespace", "object"]) => Some(name),
        [name, parameters] if name.is("main") && parameters.is("(") => Some(name),
        _ => None,
    })?;
    Some(Container::named(name, header, &body.children))
}

/// A class or module, an RSpec suite, or `if __name__ == "__main__":`.
fn python_or_ruby<'a>(tokens: &'a [Token<'a>], language: Language) -> Option<Container<'a>> {
    let [first, second, ..] = tokens else { return None };
    let (header, body) = tokens.split_at(first_line(tokens).len());
    let body = match body {
        [] => return None,
        [body @ .., last] if language == Language::Ruby && last.is("end") => body,
        body => body,
    };
    if first.is_any(&["class", "module", "defmodule"]) {
        return Some(Container::named(second, header, body));
    }
    let is_suite = language == Language::Ruby && first.is_any(&["describe", "context", "RSpec"]);
    let is_main_guard = first.is("if") && second.is("__name__");
    if !is_suite && !is_main_guard {
        return None;
    }
    let title = header.iter().find(|token| token.is_literal()).or(header.last())?;
    Some(Container::titled(title, header, body))
}
