//! Tests of which additions to a table of cases or to snapshots are free.

use super::*;

const CHANGED: &str = "was changed";

#[test]
fn a_python_table_may_gain_rows_and_no_other_list_may() {
    let path = "tests/test_sums.py";
    let code = "SKIP_CASES = ['x', 'y']\nCASES = [(5, 5), (6, 6)]\nVECTORS = [[0, 1]]\n\
        @pytest.mark.parametrize('e', CASES)\ndef test_basis(e):\n    assert basis(e) == VECTORS\n\
        @pytest.mark.parametrize('a, b', [(1, 1), (2, 2)], ids=['one', 'two'])\n\
        def test_sum(a, b):\n    expected = [7, 8]\n    assert f(a) in (b, 9)\n    \
        for c, d in [(3, 3)]:\n        assert f(c) == d\n";
    Project::with(&[(path, code)]).check(&[
        (
            &[
                Replace(path, "(2, 2)", "(2, 2), (4, four())"),
                Replace(path, "'two'", "'two', 'four'"),
            ],
            ALLOWED,
        ),
        (&[Replace(path, "[(5, 5)", "[(0, 0), (5, 5)")], ALLOWED),
        (&[Replace(path, "(3, 3)", "(3, 3), (4, 4)")], ALLOWED),
        (&[Replace(path, "(2, 2)", "(2, 3), (4, 4)")], CHANGED),
        (&[Replace(path, "(1, 1), ", "")], CHANGED),
        (&[Replace(path, "(2, 2)", "(2, 2), (4, 4)"), Replace(path, "== d", "")], CHANGED),
        (&[Replace(path, "[0, 1]", "[0, 1], [9, 9]")], CHANGED),
        (&[Replace(path, "7, 8", "7, 8, 9")], CHANGED),
        (&[Replace(path, "b, 9", "b, 9, 0")], CHANGED),
        (&[Replace(path, "'y'", "'y', 'z'")], CHANGED),
    ]);
}

#[test]
fn tables_in_go_javascript_and_rust_may_gain_rows() {
    let go = "package p\nfunc TestA(t *testing.T) {\n\ttests := []struct{ a int }{\n\t\t{1},\n\t}\n\
        \tfor _, c := range tests {\n\t}\n\twant := []int{7}\n\tfor _, c := range []struct{ b int }{{2}} {\n\t\tcheck(c)\n\t}\n}\n";
    let js = "test.each([[1, 1]])('adds', (a, b) => { expect(f(a)).toEqual([b]) })\n";
    let rust = "#[test]\nfn adds() {\n    let cases = vec![(1, 1)];\n    for c in &cases {\n        assert_eq!(f(c), [2]);\n    }\n}\n";
    Project::with(&[("a_test.go", go), ("a.test.js", js), ("tests/a.rs", rust)]).check(&[
        (
            &[
                Replace("a_test.go", "{1},\n", "{1},\n\t\t{3},\n"),
                Replace("a_test.go", "{2}", "{2}, {4}"),
            ],
            ALLOWED,
        ),
        (&[Replace("a_test.go", "{7}", "{7, 8}")], CHANGED),
        (&[Replace("a.test.js", "[1, 1]", "[1, 1], [2, 2]")], ALLOWED),
        (&[Replace("a.test.js", "[1, 1]", "[1, 1, 2]")], CHANGED),
        (&[Replace("tests/a.rs", "(1, 1)", "(1, 1), (2, 2)")], ALLOWED),
        (&[Replace("tests/a.rs", "[2]", "[2, 3]")], CHANGED),
    ]);
}

#[test]
fn a_snapshot_file_may_gain_snapshots() {
    let path = "__snapshots__/a.test.js.snap";
    Project::with(&[(path, "// Jest Snapshot v1\n\nexports[`b 1`] = `2`;\n")]).check(&[
        (&[Replace(path, "exports", "exports[`a 1`] = `\n1\\`\n`;\n\nexports")], ALLOWED),
        (&[Replace(path, "`2`", "`3`")], CHANGED),
        (&[Append(path, "\nexports[`b\\ 1`] = `3`;\n")], CHANGED),
        (&[Append(path, "\nexports[`b 1`] = `3`;\n")], CHANGED),
        (&[Append(path, "\nexports[`c 1`] = `3`;\nexports['b 1'] = `3`;\n")], CHANGED),
    ]);
}
