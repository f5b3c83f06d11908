//! With no settings and in a sandbox, a project of each stack lands a good change and refuses a bad one.

use crate::bubblewrap::sandboxed::prepare;
use crate::support::{Project, write};
use crate::tools::{reach_registries, tool};

/// `good` adds one test to the `before` that there are. `bad` breaks the test called `broken_test`.
#[track_caller]
fn judges(mut project: Project, before: usize, good: &str, bad: &str, broken_test: &str) {
    prepare(&mut project);
    project.set_sandbox("mode = 'bubblewrap'");
    project.set_user_settings("caps.attempts = 1\ngate.reruns = 0\nworkers = 1");
    write(
        &project.outside("plan.toml"),
        "[[task]]\nid = 'good'\nprompt = 'A'\n[[task]]\nid = 'bad'\nprompt = 'B'\nafter = ['good']",
    );
    let agent = format!("if [ $PLEACH_TASK = good ]; then {good}; else {bad}; fi");
    let ended =
        project.pleach(&["run", "--plan", "../plan.toml", "--agent-command", &agent]).exits(1);

    assert_eq!(project.states(), ["good landed", "bad failed check_failed"], "{ended}");
    assert_eq!(project.status()["run"]["tests"]["passed"], before + 1);
    let reason = project.task("bad")["reason"].to_string();
    assert!(reason.contains("test") && reason.contains(broken_test), "{reason}");
    assert!(project.git("diff --name-only main~ main").lines().count() <= 2);
}

const JAVA: [(&str, &str); 3] = [
    (".gitignore", "target\nbuild\n"),
    ("src/main/java/Sum.java", "class Sum { static int two() { return 2; } }"),
    (
        "src/test/java/SumTest.java",
        "public class SumTest { @org.junit.Test public void adds() { org.junit.Assert.assertEquals(2, Sum.two()); } }",
    ),
];
const ADD_JAVA_TEST: &str =
    "sed s/SumTest/MoreTest/ src/test/java/SumTest.java > src/test/java/MoreTest.java";
const BREAK_JAVA: &str = "sed -i s/2/3/ src/main/java/Sum.java";

/// Without this, Maven gives each plugin a version of the library that Debian lacks.
const PLEXUS: &str = "<dependencies><dependency><groupId>org.codehaus.plexus</groupId>\
    <artifactId>plexus-utils</artifactId><version>2.x</version></dependency></dependencies>";

#[test]
fn maven_through_a_mirror() {
    let plugin = |name: &str| {
        let folder = format!("/usr/share/maven-repo/org/apache/maven/plugins/maven-{name}-plugin");
        let real = std::fs::read_dir(folder).unwrap().flatten().filter(|it| {
            it.path()
                .read_dir()
                .unwrap()
                .flatten()
                .any(|file| file.path().extension().unwrap() == "jar")
        });
        let version = real.map(|it| it.file_name().into_string().unwrap()).max().unwrap();
        format!(
            "<plugin><artifactId>maven-{name}-plugin</artifactId><version>{version}</version>{PLEXUS}</plugin>"
        )
    };
    let pom = format!(
        "<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId><artifactId>a</artifactId><version>1</version>
         <properties><maven.compiler.release>17</maven.compiler.release></properties>
         <dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency></dependencies>
         <build><plugins>{}</plugins></build></project>",
        ["clean", "resources", "compiler", "surefire"].map(plugin).concat()
    );
    let project = Project::with(&[&JAVA[..], &[("pom.xml", &pom)]].concat());
    let mirror = "<mirror><id>debian</id><mirrorOf>*</mirrorOf><url>file:///usr/share/maven-repo</url></mirror>";
    write(
        &project.home.join(".m2/settings.xml"),
        format!("<settings><mirrors>{mirror}</mirrors></settings>"),
    );
    judges(project, 1, ADD_JAVA_TEST, BREAK_JAVA, "adds");
}

#[test]
fn gradle_through_a_mirror() {
    let build = "plugins { id 'java' }\ndependencies { testImplementation 'junit:junit:4.x' }";
    let mut project = Project::with(&[&JAVA[..], &[("build.gradle", build)]].concat());
    let mirror = "allprojects { repositories { maven { url = 'file:///usr/share/maven-repo' } } }";
    write(&project.home.join(".gradle/init.d/mirror.gradle"), mirror);
    project.add_to_path(&tool("stacks/bin"));
    judges(project, 1, ADD_JAVA_TEST, BREAK_JAVA, "adds");
}

const C: [(&str, &str); 2] = [
    ("sum.h", "#define TWO 2\n"),
    ("test.c", "#include \"sum.h\"\nint main() { return TWO != 2; }\n"),
];
const BREAK_C: &str = "sed -i s/2/3/ sum.h";

#[test]
fn cmake_in_place_of_a_makefile() {
    let lists = "cmake_minimum_required(VERSION 3.21)\nproject(sum C)\nenable_testing()\n\
        add_executable(sum test.c)\nadd_test(NAME adds COMMAND sum)\n";
    let project =
        Project::with(&[&C[..], &[("CMakeLists.txt", lists), ("Makefile", "test:\n")]].concat());
    judges(
        project,
        1,
        "echo 'add_test(NAME again COMMAND sum)' >> CMakeLists.txt",
        BREAK_C,
        "adds",
    );
}

#[test]
fn meson() {
    let build = "project('sum', 'c')\nsum = executable('sum', 'test.c')\ntest('adds', sum)\n";
    let project = Project::with(&[&C[..], &[("meson.build", build)]].concat());
    judges(
        project,
        1,
        "echo \"test('again', find_program('true'))\" >> meson.build",
        BREAK_C,
        "adds",
    );
}

const BREAK_RUBY: &str = "echo 'TWO = 3' > lib/sum.rb";

#[test]
fn rake_with_minitest_and_test_unit() {
    for (library, class) in
        [("minitest/autorun", "Minitest::Test"), ("test/unit", "Test::Unit::TestCase")]
    {
        let test = format!(
            "require '{library}'\nrequire 'sum'\nclass TestSum < {class}\n  def test_adds\n    assert_equal 2, TWO\n  end\nend\n"
        );
        let rakefile = "require 'rake/testtask'\nRake::TestTask.new\n";
        let project = Project::with(&[
            ("Rakefile", rakefile),
            ("lib/sum.rb", "TWO = 2"),
            ("test/test_sum.rb", &test),
        ]);
        judges(
            project,
            1,
            "sed s/TestSum/TestMore/ test/test_sum.rb > test/test_more.rb",
            BREAK_RUBY,
            "test_adds",
        );
    }
}

#[test]
fn rspec_with_bundler() {
    let spec =
        "require 'sum'\nRSpec.describe 'Sum' do\n  it('adds') { expect(TWO).to eq 2 }\nend\n";
    let project = Project::with(&[
        ("Gemfile", "gem 'rspec'"),
        ("lib/sum.rb", "TWO = 2"),
        ("spec/sum_spec.rb", spec),
    ]);
    judges(project, 1, "cp spec/sum_spec.rb spec/more_spec.rb", BREAK_RUBY, "adds");
}

#[test]
fn bun() {
    let test = "import {test, expect} from 'bun:test'; import two from './sum'; test('adds', () => expect(two).toBe(2));";
    let manifest = r#"{"packageManager": "bun@1.3.11", "scripts": {"test": "bun test"}}"#;
    let mut project = Project::with(&[
        ("package.json", manifest),
        ("sum.ts", "export default 2"),
        ("sum.test.ts", test),
    ]);
    project.add_to_path(&tool("stacks/bin"));
    judges(project, 1, "cp sum.test.ts more.test.ts", "echo 'export default 3' > sum.ts", "adds");
}

#[test]
fn a_pnpm_workspace_beside_python() {
    let package = r#"{"scripts": {"test": "vitest --globals"}}"#;
    let test = "import two from './sum.js'; it('adds', () => expect(two).toBe(2));";
    let mut project = Project::with(&[
        (
            "package.json",
            r#"{"scripts": {"test": "pnpm -r test"}, "devDependencies": {"vitest": "5.1.2"}}"#,
        ),
        ("pnpm-lock.yaml", ""),
        ("pnpm-workspace.yaml", "packages:\n  - packages/*\n"),
        ("packages/a/package.json", package),
        ("packages/a/sum.js", "export default 2"),
        ("packages/a/sum.test.js", test),
        ("packages/b/package.json", package),
        ("packages/b/sum.js", "export default 2"),
        ("packages/b/sum.test.js", test),
        ("api/requirements.txt", "idna\n"),
        ("api/hosts.py", "from idna import encode\n"),
        (
            "api/test_hosts.py",
            "import hosts\ndef test_encodes(): assert hosts.encode('a') == b'a'\n",
        ),
    ]);
    reach_registries(&mut project);
    crate::tools::bare_python(&mut project);
    project.add_to_path(&tool("node/bin"));
    project.add_to_path(&tool("pnpm/bin"));
    let good = "cp packages/b/sum.test.js packages/b/more.test.js";
    judges(project, 3, good, "echo 'encode = str' > api/hosts.py", "test_encodes");
}
