//! The providers' own Python SDKs read the scripted server's streams as they are meant.

use pleach_demo::{Reply, Server};
use serde_json::{Value, json};

use crate::support::{Project, assert_has};
use crate::tools::tool;

#[test]
fn the_official_sdks_read_each_kind_of_stream() {
    let error =
        json!({"error": {"type": "api_error", "code": "server_error", "message": "It broke."}});
    let server = Server::start(move |request| match request.last_prompt() {
        "call" => {
            Reply::read("é.txt").saying("Look.").thinking().output_tokens(77).tier("priority")
        }
        "refuse" => Reply::text("No.").refusing("cyber", "An exploit."),
        "early" => Reply::error_before_content(error.clone()),
        _ => Reply::text("A reply that is long enough to be cut.").error_halfway(error.clone()),
    })
    .unwrap();
    let printed = Project::empty().sh(&format!(
        "{} {}/tests/outside/sdks/client.py {} call refuse early late",
        tool("python/bin/python3").display(),
        env!("CARGO_MANIFEST_DIR"),
        server.url()
    ));
    let results: Value = serde_json::from_str(&printed).unwrap();

    for (wire, refusal) in
        [("messages", "An exploit."), ("responses", "content_filter"), ("chat", "content_filter")]
    {
        let result = |prompt: &str| &results[format!("{wire} {prompt}")];
        assert_eq!(result("call")["calls"], json!([{"path": "é.txt"}]), "{wire}");
        assert_eq!(result("call")["tier"], "priority", "{wire}");
        assert_eq!(result("call")["output"], 77, "{wire}");
        assert_eq!(result("refuse")["stop"], refusal, "{wire}");
        for prompt in ["early", "late"] {
            assert_has(&result(prompt)["error"].to_string(), &["It broke."]);
        }
    }
    assert_eq!(server.refusals(), [""; 0]);
}
