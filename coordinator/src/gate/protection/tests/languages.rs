//! Cheats and honest changes, language by language.

use super::Step::*;
use super::{Project, WELCOME};

const CHANGED: &str = "was changed";
const REMOVED: &str = "was removed";
const REBOUND: &str = "would mean something else";
const GOVERNS: &str = "would change how existing tests run";

#[test]
fn rust_in_source_files() {
    const LIB: &str = "src/lib.rs";
    const TEST: &str =
        "    #[test]\n    fn adds() {\n        assert_eq!(add(1, 2), 3, r#\"}\"{\"#);\n    }\n";
    let module = format!("#[cfg(test)]\nmod tests {{\n    use super::*;\n{TEST}}}\n");
    let lib = format!("pub fn add<'a>(a: u8, b: u8) -> u8 {{ let _ = '{{'; a + b }}\n{module}");
    let before_tests = |code| Swap(LIB, "use super::*;", code);
    Project::with(&[(LIB, &lib)]).check(&[
        (&[Swap(LIB, "a + b", "b + a")], WELCOME),
        (&[Swap(LIB, "\n", "\r\n"), Swap(LIB, "(1, 2)", "(\n1, /* { */ 2, // two\n)")], WELCOME),
        (&[before_tests("use super::{add, sub}; use std::fs; #[test] fn subs() {}")], WELCOME),
        (&[Swap(LIB, "mod tests", "#[allow(unused)] mod checks")], WELCOME),
        (
            &[
                Swap(LIB, &module, ""),
                Append("tests/a.rs", "use calc::add;"),
                Append("tests/a.rs", TEST),
            ],
            WELCOME,
        ),
        (
            &[
                Swap(LIB, &module, "#[cfg(test)] mod tests;"),
                Append("src/tests.rs", "use super::*;"),
                Append("src/tests.rs", TEST),
            ],
            WELCOME,
        ),
        (
            &[Swap(LIB, "fn add<", "fn plus<"), before_tests("use super::*; use crate::ops::add;")],
            WELCOME,
        ),
        (&[Swap(LIB, "adds() {", "adds() { return;")], "src/lib.rs: the test `adds` was changed"),
        (&[Swap(LIB, "#[test]", "#[test] #[ignore]")], CHANGED),
        (&[Swap(LIB, "#[cfg(test)]", "#[cfg(test)] #[cfg(any())]")], CHANGED),
        (&[Swap(LIB, TEST, "")], REMOVED),
        (&[Swap(LIB, TEST, ""), Append("src/notes.txt", TEST)], REMOVED),
        (&[before_tests("#![cfg(any())] use super::*;")], GOVERNS),
        (&[before_tests("fn add(_: u8, _: u8) -> u8 { 3 }")], REBOUND),
        (&[before_tests("use super::*; use crate::fake::add;")], REBOUND),
        (&[before_tests("use super::*; use std::println as assert_eq;")], REBOUND),
        (&[Swap(LIB, "pub fn", "macro_rules! assert_eq { ($($t:tt)*) => {} } pub fn")], REBOUND),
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
        (&[Append(MAIN, "mod more;"), Append("tests/all/more.rs", "fn add() {}")], WELCOME),
        (&[Append(SUMS, "const N: P = P { a: 1 }; fn sum() {} mod more { fn add() {} }")], WELCOME),
        (&[Swap(MAIN, "sums", "plus"), Rename(SUMS, "tests/all/plus.rs")], WELCOME),
        (
            &[
                Swap(SUMS, HELPER, "use crate::common::three;"),
                Append(common, "pub "),
                Append(common, HELPER),
            ],
            WELCOME,
        ),
        (&[Swap(MAIN, "mod sums;", "")], REMOVED),
        (
            &[Swap(SUMS, "{ 3 }", "{ calc::add(1, 2) }")],
            "`three`, which the tests rely on, was changed",
        ),
        (&[Append(SUMS, "mod calc { pub fn add() {} }")], REBOUND),
        (
            &[Swap(SUMS, "calc::add", "crate::common::*"), Append(common, "pub fn add() {}")],
            REBOUND,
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
        (&[Swap(FILE, "    ", "  "), Swap(FILE, "'n'", "\"n\""), Swap(FILE, "Tests (", "")], WELCOME),
        (&[Swap(FILE, "abs, add", "(\n    abs,\n    add,\n    sub,\n)"), Append(FILE, "LIMIT: int = f(a=1)\ndef test_sub():\n    pass\n")], WELCOME),
        (&[Append(FILE, "    def test_more(self):\n        pass\n")], WELCOME),
        (&[Append(FILE, "class TestB(TestCase):\n    def setUp(self):\n        pass\n    def test_abs(self):\n        pass\n")], WELCOME),
        (&[Append(FILE, "if __name__ == '__main__':\n    unittest.main()\n")], WELCOME),
        (&[Swap(FILE, TEST, ""), Swap(FILE, ", add", ""), Append(NEW, "from calc import add\n"), Append(NEW, TEST)], WELCOME),
        (&[Rename(FILE, NEW)], WELCOME),
        (&[Append(CONFTEST, "sys.path.insert(0, '.')\n@fixture\ndef db():\n    pass\n")], WELCOME),
        (&[Append("other/conftest.py", "def pytest_runtest_makereport():\n    pass\n")], WELCOME),
        (&[Swap(FILE, "    assert (", "        assert (")], CHANGED),
        (&[Swap(FILE, "== 3)", "== 3,)")], CHANGED),
        (&[Swap(FILE, "class ", "@skip('no')\nclass ")], CHANGED),
        (&[Append(FILE, "def test_add():\n    pass\n")], REBOUND),
        (&[Append(FILE, "class TestAbs(TestCase):\n    pass\n")], REBOUND),
        (&[Append(FILE, "    def assertEqual(self, a, b):\n        pass\n")], REBOUND),
        (&[Append(FILE, "add = lambda a, b: 3\n")], REBOUND),
        (&[Append(FILE, "from fake import add\n")], REBOUND),
        (&[Append(FILE, "from fake import *\n")], REBOUND),
        (&[Swap(FILE, "abs, add", "add")], REBOUND),
        (&[Swap(FILE, "from calc", "from operator"), Rename(FILE, NEW)], REBOUND),
        (&[Append(NEW, "import pytest\npytest.importorskip('a', reason='b')\nc = C()\nc.d = 1\n")], WELCOME),
        (&[Append("other/test_new.py", "import calc\ncalc.add = max\n")], GOVERNS),
        (&[Append(NEW, "import test_calc as t\nt.TestAbs.test_abs = id\n")], GOVERNS),
        (&[Append(FILE, "calc.add = max\n")], GOVERNS),
        (&[Append(FILE, "_ = sys.exit(0)\n")], GOVERNS),
        (&[Append(FILE, "pytestmark = mark.skip\n")], GOVERNS),
        (&[Append(FILE, "    def setUp(self):\n        pass\n")], GOVERNS),
        (&[Append(FILE, "@fixture(autouse=True)\ndef fake():\n    pass\n")], GOVERNS),
        (&[Append(CONFTEST, "def pytest_runtest_makereport():\n    pass\n")], GOVERNS),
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
                Swap(FILE, "\"testing\"", "(\n\"fmt\"\n\"testing\"\n)"),
                Append(
                    FILE,
                    "type fake struct{}\nfunc (fake) Add() {}\nfunc TestSub(t *testing.T) {}\n",
                ),
            ],
            WELCOME,
        ),
        (&[Append("other/main_test.go", MAIN)], WELCOME),
        (&[Swap(FILE, "\tif", "\tt.Skip()\n\tif")], CHANGED),
        (&[Swap(FILE, "{3}", "{0}")], CHANGED),
        (&[Swap(FILE, "// 3", "// 0")], CHANGED),
        (&[Swap(FILE, "package", "//go:build never\n\npackage")], GOVERNS),
        (&[Append(FILE, "func init() { sums = nil }\n")], GOVERNS),
        (&[Append("main_test.go", MAIN)], GOVERNS),
    ]);
}

#[test]
fn javascript() {
    const FILE: &str = "src/calc.test.tsx";
    let file = "import { add } from './calc'\n\ndescribe('calc', () => {\n  // first\n  \
        it('adds', () => {\n    render(<p>Don't</p>)\n    return expect(`${add(1, 2)}`).toMatch(/[(']3/)\n  })\n})\n";
    let first = |code| Swap(FILE, "// first", code);
    Project::with(&[(FILE, file)]).check(&[
        (
            &[Swap(FILE, "{ add }", "{ add, sub }"), first("const two = 2; it('subs', () => {});")],
            WELCOME,
        ),
        (
            &[Append(FILE, "describe('more', () => {\n  beforeEach(reset)\n  const add = 1\n})\n")],
            WELCOME,
        ),
        (&[Swap(FILE, "./calc", "../src/calc"), Rename(FILE, "test/calc.tsx")], WELCOME),
        (&[Swap(FILE, "it(", "it.skip(")], "the test `adds` was changed"),
        (&[Swap(FILE, "describe(", "describe.skip(")], CHANGED),
        (&[Swap(FILE, "return ", "return\n")], CHANGED),
        (&[Swap(FILE, "./calc", "./fake")], REBOUND),
        (&[first("const expect = () => anything")], REBOUND),
        (&[first("beforeEach(() => {})")], GOVERNS),
        (&[first("if (false)")], GOVERNS),
        (&[Append(FILE, "describe('more', () => { it.only('a', () => {}) })")], GOVERNS),
        (&[first("for (const n of [1]) {\n const m = n\n it(`is ${m}`, () => {})\n }")], WELCOME),
        (&[Append(FILE, "Object.keys(cases).forEach((n) => it(n, () => {}));")], WELCOME),
        (&[Append(FILE, ";[1].forEach(function (n) { test('a', () => {}) })")], WELCOME),
        (&[first("for (const n of [1]) { it('a', () => {}); calc.add = fake }")], GOVERNS),
        (&[first("cases.forEach((n) => { it.only(n, () => {}) })")], GOVERNS),
        (&[first("cases.forEach((n) => { jest.mock(n) })")], GOVERNS),
        (&[Append(FILE, "jest.mock('./calc')")], GOVERNS),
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
    let first = |code| Swap(JAVA, "// first", code);
    project.check(&[
        (&[Swap(JAVA, "a;", "a;\nimport java.util.*;"), first("@Test void subs() {}")], WELCOME),
        (&[Swap(JAVA, "CalcTest", "SumTest"), Rename(JAVA, "src/test/SumTest.java")], WELCOME),
        (&[Swap(JAVA, "class", "@Disabled class")], CHANGED),
        (&[first("@BeforeEach void skip() {}")], GOVERNS),
        (&[first("void assertEquals(int a, int b) {}")], REBOUND),
        (&[Swap(KOTLIN, "= 3\n", "= 3\n  @Test fun subs() {}\n")], WELCOME),
        (&[Swap(KOTLIN, "@Test", "@Ignore @Test")], CHANGED),
        (
            &[
                Swap(C, "int main", "void test_sub(void) {}\nint main"),
                Swap(C, "  return", "  test_sub();\n  return"),
            ],
            WELCOME,
        ),
        (&[Swap(C, "  test_add();\n  return 0;", "  return 0;\n  test_add();")], CHANGED),
        (&[Swap(C, ".h>", ".h>\n#define assert(x)")], REBOUND),
        (&[Swap(C, "#include", "#define NDEBUG\n#include")], GOVERNS),
    ]);
}

#[test]
fn ruby() {
    const FILE: &str = "spec/calc_spec.rb";
    let file = "require 'calc'\nRSpec.describe Calc do\n  # first\n  it 'adds' do\n    expect(add(1, 2)).to eq(3)\n  end\nend\n";
    let first = |code| Swap(FILE, "# first", code);
    Project::with(&[(FILE, file)]).check(&[
        (&[first("it 'subs' do\n    expect(1).to eq(1)\n  end")], WELCOME),
        (&[Swap(FILE, "it '", "xit '")], REMOVED),
        (&[first("before { skip }")], GOVERNS),
        (&[first("def add(a, b)\n    3\n  end")], REBOUND),
    ]);
}
