//! Spells tokens out in one way, so that two layouts of the same code are equal.

use super::super::files::Language;
use super::lexer::{Kind, Tree};

pub(super) fn spell<'t, 'a: 't>(
    trees: impl IntoIterator<Item = &'t Tree<'a>>,
    language: Language,
) -> String {
    let mut trees: Vec<_> = trees.into_iter().collect();
    trees.pop_if(|last| last.is(";"));
    let mut text = String::new();
    let mut levels: Vec<usize> = Vec::new();
    for (at, tree) in trees.iter().enumerate() {
        if let (Language::Python, Some(indent)) = (language, tree.indent) {
            let is_whole_line = trees.get(at + 1).is_none_or(|next| next.indent.is_some());
            if is_whole_line && is_docstring(tree) {
                continue;
            }
            levels.retain(|&level| level < indent);
            levels.push(indent);
            text.push('\n');
            text.push_str(&"\t".repeat(levels.len()));
        }
        let previous = at.checked_sub(1).and_then(|at| trees.get(at)).copied();
        push(&mut text, tree, previous, language);
    }
    text
}

fn push(text: &mut String, tree: &Tree, previous: Option<&Tree>, language: Language) {
    let follows = |texts| previous.is_some_and(|previous| previous.is(texts));
    // A line break ends a `return`, and so cuts off what it returned.
    if follows("return") && tree.indent.is_some() && language != Language::Rust {
        text.push_str("; ");
    }
    let has_two_quotes = matches!(language, Language::Python | Language::JavaScript);
    match tree.kind {
        Kind::Literal if has_two_quotes && !tree.text.contains(['"', '\\']) => {
            text.push_str(&tree.text.replace('\'', "\""));
        }
        _ => text.push_str(tree.text),
    }
    text.push(' ');
    if tree.kind == Kind::Group {
        // The comma of `assert (x,)` makes a tuple, which is always true.
        let is_call = previous.is_some_and(|previous| previous.kind != Kind::Symbol)
            && !follows("assert return in not and or if is yield");
        let makes_tuple = language == Language::Python
            && tree.is("(")
            && !is_call
            && tree.inner.iter().filter(|tree| tree.is(",")).count() == 1;
        let inner = match tree.inner.as_slice() {
            [inner @ .., comma] if comma.is(",") && !makes_tuple => inner,
            inner => inner,
        };
        let mut previous = None;
        for tree in inner {
            push(text, tree, previous.replace(tree), language);
        }
        text.push_str(") ");
    }
}

/// One with an example in it is a test.
fn is_docstring(tree: &Tree) -> bool {
    tree.kind == Kind::Literal && !tree.text.contains(">>>")
}
