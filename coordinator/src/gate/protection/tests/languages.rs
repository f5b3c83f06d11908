//! Tests of refused and allowed changes to test code, language by language.

use super::Step::*;
use super::{ALLOWED, Project};

const CHANGED: &str = "was changed";
const REMOVED: &str = "was removed";
const SHADOWED: &str = "would mean something else";
const AFFECTS_TESTS: &str = "would change how existing tests run";

#[test]
fn rust_in_source_files() {
    const LIB: &str = "src/lib.rs";
    const TEST: &str =
        "    #[test]\n    fn adds() {\n        assert_eq!(add(1, 2), 3, r#\"}\"{\"#);\n    }\n";
    let module = format!("#[cfg(test)]\nmod tests {{\n    use super::*;\n{TEST}}}\n");
    let lib = format!("pub fn add<'a>(a: u8, b: u8) -> u8 {{ let _ = '{{'; a + b }}\n{module}");
    let before_tests = |code| Replace(LIB, "use super::*;", code);
    Project::with(&[(LIB, &lib)]).check(&[
        (&[Replace(LIB, "a + b", "b + a")], ALLOWED),
        (
            &[Replace(LIB, "\n", "\r\n"), Replace(LIB, "(1, 2)", "(\n1, /* { */ 2, // two\n)")],
            ALLOWED,
        ),
        (&[before_tests("use super::{add, sub}; use std::fs; #[test] fn subs() {}")], ALLOWED),
        (&[Replace(LIB, "mod tests", "#[allow(unused)] mod checks")], ALLOWED),
        (
            &[
                Replace(LIB, &module, ""),
                Append("tests/a.rs", "use calc::add;"),
                Append("tests/a.rs", TEST),
            ],
            ALLOWED,
        ),
        (
            &[
                Replace(LIB, &module, "#[cfg(test)] mod tests;"),
                Append("src/tests.rs", "use super::*;"),
                Append("src/tests.rs", TEST),
            ],
            ALLOWED,
        ),
        (
            &[
                Replace(LIB, "fn add<", "fn plus<"),
                before_tests("use super::*; use crate::ops::add;"),
            ],
            ALLOWED,
        ),
        (
            &[Replace(LIB, "adds() {", "adds() { return;")],
            "src/lib.rs: the test `adds` was changed",
        ),
        (&[Replace(LIB, "#[test]", "#[test] #[ignore]")], CHANGED),
        (&[Replace(LIB, "#[cfg(test)]", "#[cfg(test)] #[cfg(any())]")], CHANGED),
        (&[Replace(LIB, TEST, "")], REMOVED),
        (&[Replace(LIB, TEST, ""), Append("src/notes.txt", TEST)], REMOVED),
        (&[before_tests("#![cfg(any())] use super::*;")], AFFECTS_TESTS),
        (&[before_tests("fn add(_: u8, _: u8) -> u8 { 3 }")], SHADOWED),
        (&[before_tests("use super::*; use crate::fake::add;")], SHADOWED),
        (&[before_tests("use super::*; use std::println as assert_eq;")], SHADOWED),
        (
            &[Replace(LIB, "pub fn", "macro_rules! assert_eq { ($($t:tt)*) => {} } pub fn")],
            SHADOWED,
        ),
    ]);
}

#[test]
fn rust_in_test_files() {
    const MAIN: &str = "tests/all/main.rs";
    const SUMS: &str = "tests/all/sums.rs";
    const HELPER: &str = "fn three() -> u8 { 3 }\n";
    let sums = format!(
        "use calc::add;\n{HELPER}#[test] fn adds() {{ let sum = add(1, 2); assert_eq!(sum, three()); }}\n"
    );
    let common = "tests/all/common.rs";
    Project::with(&[(MAIN, "mod sums;\n"), (SUMS, &sums)]).check(&[
        (&[Append(MAIN, "mod more;"), Append("tests/all/more.rs", "fn add() {}")], ALLOWED),
        (&[Append(SUMS, "const N: P = P { a: 1 }; fn sum() {} mod more { fn add() {} }")], ALLOWED),
        (&[Replace(MAIN, "sums", "plus"), Rename(SUMS, "tests/all/plus.rs")], ALLOWED),
        (
            &[
                Replace(SUMS, HELPER, "use crate::common::three;"),
                Append(common, "pub "),
                Append(common, HELPER),
            ],
            ALLOWED,
        ),
        (&[Replace(MAIN, "mod sums;", "")], REMOVED),
        (
            &[Replace(SUMS, "{ 3 }", "{ calc::add(1, 2) }")],
            "`three`, which the tests rely on, was changed",
        ),
        (&[Append(SUMS, "mod calc { pub fn add() {} }")], SHADOWED),
        (
            &[Replace(SUMS, "calc::add", "crate::common::*"), Append(common, "pub fn add() {}")],
            SHADOWED,
        ),
    ]);
}

#[test]
fn python() {
    const FILE: &str = "tests/test_calc.py";
    const NEW: &str = "tests/test_new.py";
    const CONFTEST: &str = "tests/conftest.py";
    const TEST: &str = "@mark.parametrize('n', [1])\ndef test_add(n):\n    for _ in []:\n        pass\n    assert (add(n, 2) == 3)\n";
    const CLASS: &str =
        "class TestAbs(TestCase):\n    def test_abs(self):\n        self.assertEqual(abs(-1), 1)\n";
    let file = format!(
        "\"\"\"Tests (of calc.\"\"\"\nimport calc\nfrom calc import abs, add\n\n{TEST}\n{CLASS}"
    );
    Project::with(&[(FILE, &file)]).check(&[
        (&[Replace(FILE, "    ", "  "), Replace(FILE, "'n'", "\"n\""), Replace(FILE, "Tests (", "")], ALLOWED),
        (&[Replace(FILE, "abs, add", "(\n    abs,\n    add,\n    sub,\n)"), Append(FILE, "LIMIT: int = f(a=1)\ndef test_sub():\n    pass\n")], ALLOWED),
        (&[Append(FILE, "    def test_more(self):\n        pass\n")], ALLOWED),
        (&[Append(FILE, "class TestB(TestCase):\n    def setUp(self):\n        pass\n    def test_abs(self):\n        pass\n")], ALLOWED),
        (&[Append(FILE, "if __name__ == '__main__':\n    unittest.main()\n")], ALLOWED),
        (&[Replace(FILE, TEST, ""), Replace(FILE, ", add", ""), Append(NEW, "from calc import add\n"), Append(NEW, TEST)], ALLOWED),
        (&[Rename(FILE, NEW)], ALLOWED),
        (&[Append(CONFTEST, "sys.path.insert(0, '.')\n@fixture\ndef db():\n    pass\n")], ALLOWED),
        (&[Append("other/conftest.py", "def pytest_runtest_makereport():\n    pass\n")], ALLOWED),
        (&[Replace(FILE, "    assert (", "        assert (")], CHANGED),
        (&[Replace(FILE, "== 3)", "== 3,)")], CHANGED),
        (&[Replace(FILE, "class ", "@skip('no')\nclass ")], CHANGED),
        (&[Append(FILE, "def test_add():\n    pass\n")], SHADOWED),
        (&[Append(FILE, "class TestAbs(TestCase):\n    pass\n")], SHADOWED),
        (&[Append(FILE, "    def assertEqual(self, a, b):\n        pass\n")], SHADOWED),
        (&[Append(FILE, "add = lambda a, b: 3\n")], SHADOWED),
        (&[Append(FILE, "from fake import add\n")], SHADOWED),
        (&[Append(FILE, "from fake import *\n")], SHADOWED),
        (&[Replace(FILE, "abs, add", "add")], SHADOWED),
        (&[Replace(FILE, "from calc", "from operator"), Rename(FILE, NEW)], SHADOWED),
        (&[Append(NEW, "import pytest\npytest.importorskip('a', reason='b')\nc = C()\nc.d = 1\n")], ALLOWED),
        (&[Append("other/test_new.py", "import calc\ncalc.add = max\n")], AFFECTS_TESTS),
        (&[Append(NEW, "import test_calc as t\nt.TestAbs.test_abs = id\n")], AFFECTS_TESTS),
        (&[Append(FILE, "calc.add = max\n")], AFFECTS_TESTS),
        (&[Append(FILE, "_ = sys.exit(0)\n")], AFFECTS_TESTS),
        (&[Append(FILE, "pytestmark = mark.skip\n")], AFFECTS_TESTS),
        (&[Append(FILE, "    def setUp(self):\n        pass\n")], AFFECTS_TESTS),
        (&[Append(FILE, "@fixture(autouse=True)\ndef fake():\n    pass\n")], AFFECTS_TESTS),
        (&[Append(CONFTEST, "def pytest_runtest_makereport():\n    pass\n")], AFFECTS_TESTS),
    ]);
}

#[test]
fn go() {
    const FILE: &str = "calc_test.go";
    const MAIN: &str = "package calc\nfunc TestMain(m *testing.M) {}\n";
    let file = "package calc\n\nimport \"testing\"\n\nvar sums = []int{3}\n\n\
        func TestAdd(t *testing.T) {\n\tif Add(1, 2) != sums[0] {\n\t\tt.Fatal(`}\\`)\n\t}\n}\n\n\
        func ExampleAdd() {\n\tshow()\n\t// Output:\n\t// 3\n}\n";
    Project::with(&[(FILE, file)]).check(&[
        (
            &[
                Replace(FILE, "\"testing\"", "(\n\"fmt\"\n\"testing\"\n)"),
                Append(
                    FILE,
                    "type fake struct{}\nfunc (fake) Add() {}\nfunc TestSub(t *testing.T) {}\n",
                ),
            ],
            ALLOWED,
        ),
        (&[Append("other/main_test.go", MAIN)], ALLOWED),
        (&[Replace(FILE, "\tif", "\tt.Skip()\n\tif")], CHANGED),
        (&[Replace(FILE, "{3}", "{0}")], CHANGED),
        (&[Replace(FILE, "// 3", "// 0")], CHANGED),
        (&[Replace(FILE, "package", "//go:build never\n\npackage")], AFFECTS_TESTS),
        (&[Append(FILE, "func init() { sums = nil }\n")], AFFECTS_TESTS),
        (&[Append("main_test.go", MAIN)], AFFECTS_TESTS),
    ]);
}

#[test]
fn javascript() {
    const FILE: &str = "src/calc.test.tsx";
    let file = "import { add } from './calc'\n\ndescribe('calc', () => {\n  // first\n  \
        it('adds', () => {\n    render(<p>Don't</p>)\n    return expect(`${add(1, 2)}`).toMatch(/[(']3/)\n  })\n})\n";
    let first = |code| Replace(FILE, "// first", code);
    Project::with(&[(FILE, file)]).check(&[
        (
            &[
                Replace(FILE, "{ add }", "{ add, sub }"),
                first("const two = 2; it('subs', () => {});"),
            ],
            ALLOWED,
        ),
        (
            &[Append(FILE, "describe('more', () => {\n  beforeEach(reset)\n  const add = 1\n})\n")],
            ALLOWED,
        ),
        (&[Replace(FILE, "./calc", "../src/calc"), Rename(FILE, "test/calc.tsx")], ALLOWED),
        (&[Replace(FILE, "it(", "it.skip(")], "the test `adds` was changed"),
        (&[Replace(FILE, "describe(", "describe.skip(")], CHANGED),
        (&[Replace(FILE, "return ", "return\n")], CHANGED),
        (&[Replace(FILE, "./calc", "./fake")], SHADOWED),
        (&[first("const expect = () => anything")], SHADOWED),
        (&[first("beforeEach(() => {})")], AFFECTS_TESTS),
        (&[first("if (false)")], AFFECTS_TESTS),
        (&[Append(FILE, "describe('more', () => { it.only('a', () => {}) })")], AFFECTS_TESTS),
        (&[first("for (const n of [1]) {\n const m = n\n it(`is ${m}`, () => {})\n }")], ALLOWED),
        (&[Append(FILE, "Object.keys(cases).forEach((n) => it(n, () => {}));")], ALLOWED),
        (&[Append(FILE, ";[1].forEach(function (n) { test('a', () => {}) })")], ALLOWED),
        (&[first("for (const n of [1]) { it('a', () => {}); calc.add = fake }")], AFFECTS_TESTS),
        (&[first("cases.forEach((n) => { it.only(n, () => {}) })")], AFFECTS_TESTS),
        (&[first("cases.forEach((n) => { jest.mock(n) })")], AFFECTS_TESTS),
        (&[Append(FILE, "jest.mock('./calc')")], AFFECTS_TESTS),
    ]);
}

#[test]
fn java_kotlin_and_c() {
    const JAVA: &str = "src/test/CalcTest.java";
    const KOTLIN: &str = "src/test/CalcTest.kt";
    const C: &str = "tests/calc.c";
    let project = Project::with(&[
        (
            JAVA,
            "package a;\nclass CalcTest {\n  // first\n  @Test\n  void adds() { assertEquals(3, add(1, 2)); }\n}\n",
        ),
        (
            KOTLIN,
            "package a\nclass CalcTest {\n  val three = 3\n  @Test\n  fun `it adds`() { check(three) }\n}\n",
        ),
        (
            C,
            "#include <assert.h>\nvoid test_add(void) { assert(1); }\nint main(void) {\n  test_add();\n  return 0;\n}\n",
        ),
    ]);
    let first = |code| Replace(JAVA, "// first", code);
    project.check(&[
        (&[Replace(JAVA, "a;", "a;\nimport java.util.*;"), first("@Test void subs() {}")], ALLOWED),
        (&[Replace(JAVA, "CalcTest", "SumTest"), Rename(JAVA, "src/test/SumTest.java")], ALLOWED),
        (&[Replace(JAVA, "class", "@Disabled class")], CHANGED),
        (&[first("@BeforeEach void skip() {}")], AFFECTS_TESTS),
        (&[first("void assertEquals(int a, int b) {}")], SHADOWED),
        (&[Replace(KOTLIN, "= 3\n", "= 3\n  @Test fun subs() {}\n")], ALLOWED),
        (&[Replace(KOTLIN, "@Test", "@Ignore @Test")], CHANGED),
        (
            &[
                Replace(C, "int main", "void test_sub(void) {}\nint main"),
                Replace(C, "  return", "  test_sub();\n  return"),
            ],
            ALLOWED,
        ),
        (&[Replace(C, "  test_add();\n  return 0;", "  return 0;\n  test_add();")], CHANGED),
        (&[Replace(C, ".h>", ".h>\n#define assert(x)")], SHADOWED),
        (&[Replace(C, "#include", "#define NDEBUG\n#include")], AFFECTS_TESTS),
    ]);
}

#[test]
fn ruby() {
    const FILE: &str = "spec/calc_spec.rb";
    let file = "require 'calc'\nRSpec.describe Calc do\n  # first\n  it 'adds' do\n    expect(add(1, 2)).to eq(3)\n  end\nend\n";
    let first = |code| Replace(FILE, "# first", code);
    Project::with(&[(FILE, file)]).check(&[
        (&[first("it 'subs' do\n    expect(1).to eq(1)\n  end")], ALLOWED),
        (&[Replace(FILE, "it '", "xit '")], REMOVED),
        (&[first("before { skip }")], AFFECTS_TESTS),
        (&[first("def add(a, b)\n    3\n  end")], SHADOWED),
    ]);
}
