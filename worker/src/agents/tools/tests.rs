//! Tests of the tools, on real files and real shells.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use super::*;
use crate::agents::fixtures::{FakeLead, HELD_FILE, TestSlot, model, slot_and_lead};
use crate::protocol::Wire;

struct Fixture<'a> {
    tools: Toolbox<'a>,
    lead: FakeLead,
}

impl Fixture<'_> {
    async fn new(slot: &TestSlot, lead: FakeLead) -> Fixture<'_> {
        let TestSlot { runner, link, .. } = slot;
        let model = Box::leak(Box::new(Model { context_window: Some(2000), ..model(Wire::Chat) }));
        let harness = Box::leak(Box::default());
        let extensions = Box::leak(Box::new(ActiveExtensions::start(harness, runner, link).await));
        Fixture { tools: Toolbox::new(model, harness, extensions, runner, link).unwrap(), lead }
    }

    async fn call(&mut self, name: &str, arguments: Value) -> Result<String, String> {
        let call =
            ToolCall { id: "id".into(), name: name.into(), arguments: arguments.to_string() };
        let output = match self.tools.permit(&call, self.tools.specs()).await {
            Ok(call) => self.lead.serve(self.tools.run(call)).await,
            Err(refusal) => refusal,
        };
        if output.is_error() { Err(output.text) } else { Ok(output.text) }
    }

    async fn bash(&mut self, command: &str) -> Result<String, String> {
        self.call("bash", json!({"command": command})).await
    }
}

#[test]
fn only_mistakes_with_one_meaning_are_corrected() {
    let specs = builtin_specs().unwrap();
    let parse = |name: &str, arguments: &str| {
        let call = ToolCall { id: "id".into(), name: name.into(), arguments: arguments.into() };
        arguments::parse(&call, &specs)
    };
    for arguments in [
        r#"{"path": "a", "offset": "5", "limit": null}"#,
        r#"{"path": "a", "offset": 5.0}"#,
        r#""{\"path\": \"a\", \"offset\": 5}""#,
    ] {
        assert_eq!(
            parse("read", arguments),
            Ok(BuiltinCall::Read { path: "a".into(), offset: Some(5), limit: None })
        );
    }
    for arguments in [r#"{"paths": "[ab].rs"}"#, r#"{"paths": "[\"[ab].rs\"]"}"#] {
        assert_eq!(
            parse("claim", arguments),
            Ok(BuiltinCall::Claim { paths: vec!["[ab].rs".into()] })
        );
    }
    for (name, arguments, error) in [
        ("cat", "{}", "no tool `cat`. The tools are: bash, read, write, edit, grep, glob,"),
        ("read", "", "`path` is missing"),
        ("read", "[]", "one JSON object"),
        ("read", "{path: 1}", "not valid JSON"),
        ("read", r#"{"path": "a", "limit": -1}"#, "`limit` must be a whole number"),
        ("write", r#"{"path": "a", "content": {}}"#, "`content` must be a string."),
        ("job", r#"{"id": 1, "stop": "yes"}"#, "`stop` must be true or false."),
        ("write", r#"{"append": true}"#, "no argument `append`. It takes: path, content."),
        ("write", r#""{\"path\": \"a""#, "cut off"),
    ] {
        let result = parse(name, arguments).unwrap_err().to_string();
        assert!(result.contains(error), "{result}");
    }
}

#[tokio::test]
async fn edit_changes_only_the_matched_bytes() {
    let (slot, lead) = slot_and_lead([]);
    let mut fixture = Fixture::new(&slot, lead).await;
    let cases: [(&[u8], &str, &str, &[u8]); 10] = [
        (b"a\nb", "b", "c\nd", b"a\nc\nd"),
        (b"a\r\nb\r\nc\r\n", "a\nb\n", "x\ny\nz\n", b"x\r\ny\r\nz\r\nc\r\n"),
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "a\nB\nc\nd", b"a\r\nB\nc\r\nd\n"),
        (b"a\r\nb\r\n", "a\r\n", "", b"b\r\n"),
        (b"\xef\xbb\xbfa", "a", "é", b"\xef\xbb\xbf\xc3\xa9"),
        (b"caf\xe9 \x81 a", "caf", "th", b"th\xe9 \x81 a"),
        (b"\xef\xbb\xbf\xe9\r\na\r\n\xff", "a\n", "b\nc\n", b"\xef\xbb\xbf\xe9\r\nb\r\nc\r\n\xff"),
        (b"\xc3\xa9 a \xe9", "é a", "é b", b"\xc3\xa9 b \xe9"),
        (b"\xfe\xff\xd8\x3d\xde\x00\0a\0b", "a", "é", b"\xfe\xff\xd8\x3d\xde\x00\0\xe9\0b"),
        (b"\xff\xfea\0\r\0\n\0", "a", "a\nb", b"\xff\xfea\0\r\0\n\0b\0\r\0\n\0"),
    ];
    for (before, old, new, after) in cases {
        fs::write(slot.path("f"), before).unwrap();
        fs::set_permissions(slot.path("f"), fs::Permissions::from_mode(0o755)).unwrap();
        fixture.call("edit", json!({"path": "f", "old": old, "new": new})).await.unwrap();
        assert_eq!(fs::read(slot.path("f")).unwrap(), after, "{old:?}");
        assert_eq!(fs::metadata(slot.path("f")).unwrap().permissions().mode() & 0o777, 0o755);
    }
}

#[tokio::test]
async fn a_refused_edit_says_why_and_changes_nothing() {
    let (slot, lead) = slot_and_lead([]);
    let mut fixture = Fixture::new(&slot, lead).await;
    let content = b"aaa\nif x:\n\treturn 1\n\xe9\nif x:\n";
    fs::write(slot.path("f"), content).unwrap();
    for (old, new, error) in [
        ("if x:", "", "lines 2, 5"),
        ("aa", "b", "more than once"),
        ("if x:\n    return 1", "", "line 2:\n\nif x:\n\treturn 1"),
        ("absent", "", "Read the file again"),
        ("", "b", "is empty"),
        ("aaa", "aaa", "the same"),
        ("aaa", "→", "encoding"),
    ] {
        let result =
            fixture.call("edit", json!({"path": "f", "old": old, "new": new})).await.unwrap_err();
        assert!(result.contains(error), "{result}");
    }
    assert_eq!(fs::read(slot.path("f")).unwrap(), content);
}

#[tokio::test]
async fn bytes_in_an_unknown_encoding_are_never_guessed_or_lost() {
    let (slot, lead) = slot_and_lead([]);
    let mut fixture = Fixture::new(&slot, lead).await;
    let content = b"caf\xe9 \x81 a";
    fs::write(slot.path("f"), content).unwrap();

    let shown = fixture.call("read", json!({"path": "f"})).await.unwrap();
    assert!(shown.starts_with("caf\u{fffd} \u{fffd} a\n[This file is not in UTF-8"), "{shown}");
    for (tool, arguments) in [
        ("edit", json!({"path": "f", "old": "café", "new": "thé"})),
        ("edit", json!({"path": "f", "old": "caf\u{fffd}", "new": "th\u{fffd}"})),
        ("edit", json!({"path": "f", "old": " a", "new": " é"})),
        ("write", json!({"path": "f", "content": "th\u{fffd} \u{fffd} a"})),
    ] {
        let error = fixture.call(tool, arguments).await.unwrap_err();
        assert!(error.contains("not in UTF-8") && error.contains("iconv"), "{error}");
        assert_eq!(fs::read(slot.path("f")).unwrap(), content);
    }
}

#[tokio::test]
async fn read_and_grep_take_any_text_file_and_edit_takes_no_binary_one() {
    let (slot, lead) = slot_and_lead([]);
    let mut fixture = Fixture::new(&slot, lead).await;
    fs::write(slot.path("bom"), b"\xef\xbb\xbfpin").unwrap();
    fs::write(slot.path("latin1"), b"pin\xe9").unwrap();
    fs::write(slot.path("utf16"), b"\xff\xfep\0i\0n\0").unwrap();
    fs::write(slot.path("utf16-without-bom"), b"p\0i\0n\0").unwrap();

    for path in ["bom", "utf16"] {
        assert_eq!(fixture.call("read", json!({"path": path})).await.unwrap(), "pin");
    }
    let found = fixture.call("grep", json!({"pattern": "^pin"})).await.unwrap();
    assert_eq!(found, "bom:1:pin\nlatin1:1:pin\u{fffd}\nutf16:1:pin");

    let edit = json!({"path": "utf16-without-bom", "old": "p", "new": "sp"});
    assert!(fixture.call("edit", edit).await.unwrap_err().contains("not a text"));
    assert_eq!(fs::read(slot.path("utf16-without-bom")).unwrap(), b"p\0i\0n\0");
}

#[tokio::test]
async fn read_comes_in_parts_and_takes_only_text_files() {
    let (slot, lead) = slot_and_lead([]);
    let mut fixture = Fixture::new(&slot, lead).await;
    let make = r"seq 1000 >long; printf 'a\0' >binary; mkfifo fifo; : >empty; seq -s é 1000 >wide";
    fixture.bash(make).await.unwrap();
    for (arguments, ending) in [
        (json!({"path": "long"}), "527\n[Lines 1 to 527 of 1000. For more, set `offset` to 528.]"),
        (
            json!({"path": "long", "offset": 1000, "limit": 5}),
            "1000\n[Lines 1000 to 1000 of 1000.]",
        ),
        (json!({"path": "wide"}), "Use bash to see the rest of it.]"),
        (json!({"path": "empty"}), "[The file is empty.]"),
    ] {
        let result = fixture.call("read", arguments).await.unwrap();
        assert!(result.ends_with(ending), "{result}");
    }
    for (path, error) in [
        ("binary", "not a text"),
        ("fifo", "not a regular"),
        ("", "not a regular"),
        ("x", "no file x"),
    ] {
        let result = fixture.call("read", json!({"path": path})).await.unwrap_err();
        assert!(result.contains(error), "{result}");
    }
    assert!(fixture.call("read", json!({"path": "long", "offset": u64::MAX})).await.is_err());
    assert!(fixture.call("write", json!({"path": "fifo", "content": ""})).await.is_err());
}

#[tokio::test]
async fn file_tools_stay_in_the_tree_and_out_of_git() {
    let (slot, lead) = slot_and_lead([]);
    let mut fixture = Fixture::new(&slot, lead).await;
    let outside = slot.home.path().join("outside");
    fs::write(&outside, "kept").unwrap();
    fs::write(slot.path(".git"), "kept").unwrap();
    let links = [("..", "up"), ("../outside", "out"), ("../new", "dangling"), (".git", "alias")];
    for (target, link) in links {
        symlink(target, slot.path(link)).unwrap();
    }

    let paths =
        ["../outside", "up/outside", "up/new", "out", "dangling", ".git", "alias", "a/.GIT/b"];
    for path in paths.into_iter().chain([outside.to_str().unwrap(), "$TMPDIR/../outside", "~/a"]) {
        assert!(fixture.call("read", json!({"path": path})).await.is_err(), "{path}");
        assert!(
            fixture.call("write", json!({"path": path, "content": "lost"})).await.is_err(),
            "{path}"
        );
    }
    assert_eq!(
        [outside, slot.path(".git")].map(|path| fs::read_to_string(path).unwrap()),
        ["kept"; 2]
    );
    assert!(!slot.home.path().join("new").exists());

    fixture.call("write", json!({"path": slot.path("a/b/c"), "content": "1"})).await.unwrap();
    symlink("b/c", slot.path("a/link")).unwrap();
    fixture.call("write", json!({"path": "./a/link", "content": "2"})).await.unwrap();
    assert_eq!(fixture.call("read", json!({"path": "a/b/c"})).await.unwrap(), "2");
}

#[tokio::test]
async fn the_holder_of_a_path_is_named() {
    let (slot, lead) = slot_and_lead([]);
    let mut fixture = Fixture::new(&slot, lead).await;
    let holder = "lexer (src/lexer.rs)";
    let wrote = fixture.call("write", json!({"path": slot.path(HELD_FILE), "content": "a"})).await;
    let edited = fixture.call("edit", json!({"path": HELD_FILE, "old": "a", "new": "b"})).await;
    let claimed = fixture.call("claim", json!({"paths": [slot.path(HELD_FILE)]})).await;
    for result in [wrote.unwrap(), edited.unwrap(), claimed.unwrap_err()] {
        assert!(result.contains(holder), "{result}");
    }
    assert_eq!(
        fixture.call("write", json!({"path": "b", "content": ""})).await.unwrap(),
        "Wrote b."
    );
    assert!(fixture.call("claim", json!({"paths": ["docs/**"]})).await.is_ok());
}

#[tokio::test]
async fn the_working_folder_lasts_while_it_is_in_the_tree() {
    let (slot, lead) = slot_and_lead([]);
    let mut fixture = Fixture::new(&slot, lead).await;
    let failed = fixture.bash("mkdir sub; cd sub; exit 3").await.unwrap_err();
    assert!(
        failed.starts_with("[The command exited with code 3.]\n[The shell is in sub."),
        "{failed}"
    );
    fixture.bash("mkdir inner").await.unwrap();
    for leave in ["cd inner; rmdir ../inner", "cd $TMPDIR"] {
        assert!(fixture.bash(leave).await.unwrap().contains("back at the worktree's root"));
        assert_eq!(fixture.bash("ls").await.unwrap(), "sub\n");
    }
}

#[tokio::test]
async fn long_output_is_cut_and_can_be_read_and_a_slow_command_is_ended() {
    let (slot, lead) = slot_and_lead([]);
    let mut fixture = Fixture::new(&slot, lead).await;
    let result = fixture.bash("seq 10000").await.unwrap();
    assert!(result.len() < 2200 && result.starts_with("1\n") && result.contains("\n10000\n"));
    let path = result.rsplit(' ').next().unwrap().trim_end_matches(".]");
    let middle = fixture.call("read", json!({"path": path, "offset": 5000, "limit": 1})).await;
    assert!(middle.unwrap().starts_with("5000\n"));

    let slow = fixture.call("bash", json!({"command": "sleep 120", "timeout": 1})).await;
    assert!(slow.unwrap_err().contains("ended after 1 s"));
}

#[tokio::test]
async fn searches_skip_what_git_ignores_and_follow_no_link_out() {
    let (slot, lead) = slot_and_lead([]);
    let mut fixture = Fixture::new(&slot, lead).await;
    let make = r"mkdir -p .git src/deep src/out; echo out/ >.gitignore; printf 'pin\0' >binary
        for f in .git/a .hidden.c src/a.c src/deep/b.h src/out/c.c ../d.c $TMPDIR/log; do echo pin >$f; done
        ln -s .. up; ln -s ../d.c link";
    fixture.bash(make).await.unwrap();
    for (tool, arguments, found) in [
        ("grep", json!({"pattern": "pin"}), ".hidden.c:1:pin\nsrc/a.c:1:pin\nsrc/deep/b.h:1:pin"),
        ("grep", json!({"pattern": "(?i)PIN", "path": "src", "glob": "*.c"}), "src/a.c:1:pin"),
        ("grep", json!({"pattern": "pin", "path": "src/out"}), "src/out/c.c:1:pin"),
        ("grep", json!({"pattern": "pin", "path": "$TMPDIR/log"}), "$TMPDIR/log:1:pin"),
        ("glob", json!({"pattern": "*.{c,h}"}), ".hidden.c\nsrc/a.c\nsrc/deep/b.h"),
        ("glob", json!({"pattern": "src/*"}), "src/a.c"),
        ("glob", json!({"pattern": "deep/*", "path": "src"}), "src/deep/b.h"),
        ("glob", json!({"pattern": "up/**"}), "[Nothing matches.]"),
    ] {
        assert_eq!(fixture.call(tool, arguments).await.unwrap(), found);
    }
    for (pattern, path, error) in
        [("(", "", "not valid"), ("a", "up", "outside"), ("a", "x", "no file x")]
    {
        let result =
            fixture.call("grep", json!({"pattern": pattern, "path": path})).await.unwrap_err();
        assert!(result.contains(error), "{result}");
    }
}

#[tokio::test]
async fn a_search_is_bounded() {
    let (slot, lead) = slot_and_lead([]);
    let mut fixture = Fixture::new(&slot, lead).await;
    fixture.bash("seq 100000 >long; seq -s é 1000 >wide").await.unwrap();
    let many = fixture.call("grep", json!({"pattern": "."})).await.unwrap();
    assert!(many.len() < 2200 && many.ends_with("Narrow the pattern or the path.]"), "{many}");
    let wide = fixture.call("grep", json!({"pattern": "é500é"})).await.unwrap();
    assert!(wide.len() < 320 && wide.contains("é500é"), "{wide}");
}
