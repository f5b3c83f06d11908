//! What the scripted model does for each task of `plan.toml`.

use pleach_demo::{Reply, Request};

/// toolz's own tests demand that this file has every public name.
const CURRIED: &str = "toolz/curried/__init__.py";

/// A new public function, and a new file with its test.
pub struct Addition {
    pub name: &'static str,
    module: &'static str,
    /// The function that it goes above, and the entry of `__all__` that it is listed before.
    neighbour: &'static str,
    /// Its place among the imports of `CURRIED`.
    curried_before: &'static str,
    parameter: &'static str,
    body: &'static str,
    holds: &'static str,
}

pub const ADDITIONS: [Addition; 6] = [
    Addition {
        name: "invert",
        module: "dicttoolz",
        neighbour: "valfilter",
        curried_before: "isdistinct",
        parameter: "d",
        body: "return itemmap(reversed, d)",
        holds: "invert({'a': 1, 'b': 2}) == {1: 'a', 2: 'b'}",
    },
    Addition {
        name: "flatten_keys",
        module: "dicttoolz",
        neighbour: "get_in",
        curried_before: "frequencies",
        parameter: "d",
        body: "if not isinstance(d, Mapping):
        return {(): d}
    return {(key,) + path: leaf for key in d
            for path, leaf in flatten_keys(d[key]).items()}",
        holds: "flatten_keys({'a': {'b': 1}, 'c': 2}) == {('a', 'b'): 1, ('c',): 2}",
    },
    Addition {
        name: "compact",
        module: "itertoolz",
        neighbour: "remove",
        curried_before: "complement",
        parameter: "seq",
        body: "return (item for item in seq if item is not None)",
        holds: "list(compact([0, None, '', None])) == [0, '']",
    },
    Addition {
        name: "all_equal",
        module: "itertoolz",
        neighbour: "peekn",
        curried_before: "apply",
        parameter: "seq",
        body: "return count(take(2, itertools.groupby(seq))) < 2",
        holds: "all_equal('') and all_equal('aaa') and not all_equal('aab')",
    },
    Addition {
        name: "run_lengths",
        module: "recipes",
        neighbour: "countby",
        curried_before: "second",
        parameter: "seq",
        body: "return ((item, len(list(run))) for item, run in itertools.groupby(seq))",
        holds: "list(run_lengths('aaba')) == [('a', 2), ('b', 1), ('a', 1)]",
    },
    Addition {
        name: "longest_run",
        module: "recipes",
        neighbour: "partitionby",
        curried_before: "memoize",
        parameter: "seq",
        body: "return max(run_lengths(seq), key=getter(1))",
        holds: "longest_run('abbba') == ('b', 3)",
    },
];

/// Simpler, but wrong for what can't be indexed, as toolz's own `test_last` shows.
pub const BROKEN_LAST: &str = "return seq[-1]";

pub fn model(request: &Request) -> Reply {
    match (request.prompts(), request.step()) {
        (1, 0) => match ADDITIONS.iter().find(|new| request.task() == Some(new.name)) {
            Some(addition) => addition.calls(),
            None => Reply::edit("toolz/itertoolz.py", "return tail(1, seq)[0]", BROKEN_LAST),
        },
        _ => Reply::text("Done, and all tests pass."),
    }
}

impl Addition {
    fn calls(&self) -> Reply {
        let Addition { name, module, neighbour, curried_before, parameter, body, holds } = self;
        let source = format!("toolz/{module}.py");
        let function = format!("def {name}({parameter}):\n    {body}\n\n\n");
        let test =
            format!("from toolz import {name}\n\n\ndef test_{name}():\n    assert {holds}\n");
        insert(&source, &function, &format!("def {neighbour}("))
            .and(insert(&source, &format!("'{name}', "), &format!("'{neighbour}'")))
            .and(insert(CURRIED, &format!("    {name},\n"), &format!("    {curried_before},\n")))
            .and(Reply::write(format!("toolz/tests/test_{name}.py"), test))
    }
}

fn insert(path: &str, text: &str, before: &str) -> Reply {
    Reply::edit(path, before, format!("{text}{before}"))
}
