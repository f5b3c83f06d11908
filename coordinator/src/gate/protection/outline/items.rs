//! Cuts tokens into items (definitions and statements), and opens those that hold tests.

use super::super::files::Language;
use super::lexer::{Kind, Tree, flatten};

type Trees<'t, 'a> = &'t [Tree<'a>];

/// Words that carry on the item before them.
const SEQUELS: &str = "else elif elsif except catch finally rescue ensure end from as instanceof";

/// An item's attributes, annotations or decorators, and the rest of it.
pub(super) struct Item<'t, 'a> {
    pub attributes: Vec<Trees<'t, 'a>>,
    pub rest: Trees<'t, 'a>,
}

/// A module, class or suite: something that new tests may join.
pub(super) struct Container<'t, 'a> {
    pub name: &'a str,
    /// What of its header bears on the tests inside. The name does not.
    pub terms: Vec<&'t Tree<'a>>,
    pub body: Trees<'t, 'a>,
    /// Whether the name is one that code can refer to, and not just a title.
    pub is_named: bool,
}

pub(super) fn split<'t, 'a>(mut trees: Trees<'t, 'a>, language: Language) -> Vec<Item<'t, 'a>> {
    let mut items = Vec::new();
    while !trees.is_empty() {
        let mut attributes = Vec::new();
        while let Some((attribute, rest)) =
            attribute_length(trees, language).and_then(|length| trees.split_at_checked(length))
        {
            attributes.push(attribute);
            trees = rest;
        }
        let length = (1..trees.len()).find(|&at| ends_before(trees, at, language));
        let (rest, after) = trees.split_at(length.unwrap_or(trees.len()));
        items.push(Item { attributes, rest });
        trees = after;
    }
    items
}

fn attribute_length(trees: Trees, language: Language) -> Option<usize> {
    match trees {
        [at, ..] if at.is("@") && language.is_indented() => Some(first_line(trees).len()),
        [hash, group, ..] if hash.is("#") && group.is("[") => Some(2),
        [group, ..] if group.is("[") && language == Language::Java => Some(1),
        [at, _name, rest @ ..] if at.is("@") => {
            let is_dotted = |pair: &&[Tree]| pair.first().is_some_and(|dot| dot.is("."));
            let dotted = 2 * rest.chunks_exact(2).take_while(is_dotted).count();
            Some(2 + dotted + usize::from(rest.get(dotted).is_some_and(|next| next.is("("))))
        }
        _ => None,
    }
}

fn ends_before(trees: Trees, at: usize, language: Language) -> bool {
    let (Some(item @ [first, ..]), Some(next)) = (trees.get(..at), trees.get(at)) else {
        return false;
    };
    let last = item.last().unwrap_or(first);
    if language.is_indented() {
        return next.indent.is_some_and(|indent| indent <= first.indent.unwrap_or(0))
            && !next.is(if language == Language::Python {
                "else elif except finally"
            } else {
                SEQUELS
            });
    }
    let is_inner_attribute = matches!(item, [hash, bang, _] if hash.is("#") && bang.is("!"));
    if last.is(";") || is_inner_attribute || [last.kind, next.kind].contains(&Kind::Directive) {
        return true;
    }
    let could_start = next.kind == Kind::Word && !next.is(SEQUELS)
        || next.is("# @")
        || next.is("[") && language == Language::Java;
    could_start
        && match language {
            Language::Rust => last.is("{"),
            Language::Java => last.is("{") && !first.is("typedef"),
            _ => {
                next.indent.is_some()
                    && (last.kind != Kind::Symbol || last.is("* ?") || ends_type(item))
            }
        }
}

/// `List<T>` can end a line's item, and `=>` can't.
fn ends_type(item: Trees) -> bool {
    matches!(item, [.., before, last] if last.is(">") && !before.is("= -"))
}

pub(super) fn first_line<'t, 'a>(trees: Trees<'t, 'a>) -> Trees<'t, 'a> {
    let length = trees.iter().skip(1).position(|tree| tree.indent.is_some());
    trees.split_at(length.map_or(trees.len(), |length| length + 1)).0
}

impl<'t, 'a> Item<'t, 'a> {
    /// Without what only widens its visibility, which a helper needs when it moves.
    pub fn unexported(&self) -> Trees<'t, 'a> {
        match self.rest {
            [word, scope, rest @ ..] if word.is("pub") && scope.is("(") => rest,
            [word, rest @ ..] if word.is("pub export") => rest,
            rest => rest,
        }
    }

    pub fn attribute_words(&self) -> impl Iterator<Item = &'a str> {
        self.attributes.iter().flat_map(|trees| flatten(trees)).filter_map(Tree::word)
    }

    pub fn as_container(&self, language: Language) -> Option<Container<'t, 'a>> {
        let trees = self.unexported();
        let named = |name: &'t Tree<'a>, terms: Trees<'t, 'a>, body| Container {
            name: name.text,
            terms: terms.iter().filter(|tree| tree.start != name.start).collect(),
            body,
            is_named: true,
        };
        match (language, trees) {
            (Language::Rust, [word, name, body]) if word.is("mod") && body.is("{") => {
                Some(named(name, &[], &body.inner))
            }
            (Language::Rust, [name, bang, body]) if bang.is("!") && body.is("{") => {
                let holds_tests = body.inner.iter().any(|tree| tree.is("#"));
                holds_tests.then(|| Container { is_named: false, ..named(name, &[], &body.inner) })
            }
            (Language::JavaScript, _) => suite(trees),
            (Language::Java | Language::Kotlin, [header @ .., body] | [header @ .., body, _])
                if body.is("{") =>
            {
                let name = header.windows(2).find_map(|pair| match pair {
                    [word, name] if word.is("class namespace object") => Some(name),
                    [name, parameters] if name.is("main") && parameters.is("(") => Some(name),
                    _ => None,
                })?;
                Some(named(name, header, &body.inner))
            }
            (Language::Python | Language::Ruby, [first, second, ..]) => {
                let (header, body) = trees.split_at(first_line(trees).len());
                let body = match body {
                    [] => return None,
                    [body @ .., end] if language == Language::Ruby && end.is("end") => body,
                    body => body,
                };
                if first.is("class module defmodule") {
                    return Some(named(second, header, body));
                }
                let is_suite = first.is("describe context RSpec") && language == Language::Ruby;
                let is_main = first.is("if") && second.is("__name__");
                let title = header.iter().find(|tree| tree.kind == Kind::Literal).or(header.last());
                (is_suite || is_main).then(|| Container {
                    is_named: false,
                    ..named(title.unwrap_or(first), header, body)
                })
            }
            _ => None,
        }
    }
}

/// `describe("title", () => { … })` and its kin.
fn suite<'t, 'a>(trees: Trees<'t, 'a>) -> Option<Container<'t, 'a>> {
    let arguments_at = trees.iter().rposition(|tree| !tree.is(";"))?;
    let (callee, [arguments, ..]) = trees.split_at_checked(arguments_at)? else { return None };
    let is_suite = callee.first()?.is("describe context suite test")
        && callee.iter().any(|tree| tree.is("describe context suite"));
    let body_at = arguments.inner.iter().rposition(|tree| !tree.is(","))?;
    let ([title, options @ ..], [body, ..]) = arguments.inner.split_at_checked(body_at)? else {
        return None;
    };
    let is_plain = |tree: &&Tree| {
        tree.is("describe context suite test . , = > function async")
            || tree.is("(") && tree.inner.is_empty()
    };
    (is_suite && body.is("{")).then(|| Container {
        name: title.unquoted(),
        terms: callee.iter().chain(options).filter(|tree| !is_plain(tree)).collect(),
        body: &body.inner,
        is_named: false,
    })
}
