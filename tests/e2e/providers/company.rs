//! Gateways, clouds, headers and keys that expire.

use pleach_demo::{Options, Reply, Request, Server};

use super::{error, serve_with};
use crate::model::{MODELS, run, serve, write_own_file};
use crate::support::{Ended, KEY, Project, assert_has, write};

/// Runs one task with no `--base-url`.
fn run_model(project: &Project, model: &str, flags: &[&str]) -> Ended {
    write(&project.outside("plan.toml"), "[[task]]\nid = 'a'\nprompt = 'Do a.'\n");
    project.pleach(&[&["run", "--plan", "../plan.toml", "--model", model], flags].concat())
}

fn last_request(server: &Server) -> Request {
    server.exchanges().pop().unwrap().request
}

#[test]
fn the_variables_of_anthropics_sdk_are_used_and_kept_from_the_agent() {
    let mut project = Project::simple();
    let options = Options { key: Some(KEY.into()), ..Options::default() };
    let server = Server::start_with(options, |request| match request.step() {
        0 => Reply::bash("env > a.txt"),
        _ => Reply::text("Done."),
    })
    .unwrap();
    project.set_variable("ANTHROPIC_BASE_URL", &format!("{}/gateway/", server.url()));
    project.set_variable("ANTHROPIC_AUTH_TOKEN", KEY);
    project.set_variable("ANTHROPIC_CUSTOM_HEADERS", "X-Team: core\r\nX-Pass: open:sesame\n");
    project.set_variable("ANTHROPIC_WORKSPACE_ID", "wrkspc_1");
    project.pleach(&["doctor"]).says(&["/gateway/v1 (from ANTHROPIC_BASE_URL)"]);
    run_model(&project, MODELS[0], &[]).exits(0);

    let request = last_request(&server);
    assert_eq!(request.path, "/gateway/v1/messages");
    assert_eq!(request.header("x-pass"), Some("open:sesame"));
    assert_eq!(request.header("anthropic-workspace-id"), Some("wrkspc_1"));
    assert_eq!(request.header("x-api-key"), None);
    assert!(!project.read("a.txt").contains("sesame") && !project.read("a.txt").contains(KEY));
}

#[test]
fn the_variables_of_openais_sdk_are_used() {
    let mut project = Project::simple();
    let server = serve(&mut project, write_own_file);
    project.set_variable("OPENAI_BASE_URL", &format!("{}/llm", server.url()));
    project.set_variable("OPENAI_ORG_ID", "org-1");
    run_model(&project, MODELS[1], &[]).exits(0);

    let request = last_request(&server);
    assert_eq!(request.path, "/llm/responses");
    assert_eq!(request.header("openai-organization"), Some("org-1"));
    assert_eq!(request.header("openai-project"), None);
}

#[test]
fn a_missing_workspace_header_halts_the_run_until_the_user_gives_it() {
    let mut project = Project::simple();
    let required_header = Some("anthropic-workspace-id".into());
    let server =
        serve_with(&mut project, Options { required_header, ..Options::default() }, write_own_file);
    run(&project, &server, MODELS[0], &["a"], &[]).exits(2).says(&["[providers.anthropic]"]);

    project.set_user_settings("providers.anthropic.headers.anthropic-workspace-id = 'w'");
    project.pleach(&["resume"]).exits(0);
    assert_eq!(project.task("a")["attempts"], 1);
}

#[test]
fn an_endpoint_is_called_exactly_as_it_is_given() {
    for (url, more, called) in [
        ("/serving-endpoints/chat/completions", "", "/serving-endpoints/chat/completions"),
        ("/d/chat/completions?api-version=1", "", "/d/chat/completions?api-version=1"),
        ("/serving-endpoints", "path = '{model}/invocations'", "/serving-endpoints/m/invocations"),
    ] {
        let mut project = Project::simple();
        let server = serve(&mut project, write_own_file);
        project.set_user_settings(&format!(
            "[providers.lab]\nwire = 'chat'\nbase_url = '{}{url}'\n{more}\n\
             key_env = 'PLEACH_API_KEY'\nkey_header = 'api-key'",
            server.url()
        ));
        run_model(&project, "lab/m", &[]).exits(0);
        assert_eq!(last_request(&server).path, called);
        assert_eq!(last_request(&server).header("authorization"), None);
    }
}

#[test]
fn the_presets_for_clouds_reach_their_endpoints() {
    let vertex = "/v1/projects/p/locations/global/publishers/anthropic/models/m:streamRawPredict";
    for (provider, variable, path, called, key_header) in [
        ("azure", "AZURE_OPENAI_ENDPOINT", "/", "/openai/v1/responses", "api-key"),
        ("azure-anthropic", "ANTHROPIC_FOUNDRY_BASE_URL", "/a/", "/a/v1/messages", "x-api-key"),
        ("bedrock", "ANTHROPIC_BEDROCK_MANTLE_BASE_URL", "/a", "/a/v1/messages", "authorization"),
        ("bedrock-openai", "AWS_BEDROCK_BASE_URL", "/o/v1", "/o/v1/responses", "authorization"),
        ("vertex", "ANTHROPIC_VERTEX_BASE_URL", "/v1", vertex, "authorization"),
    ] {
        let mut project = Project::simple();
        let server = serve(&mut project, write_own_file);
        project.set_variable(variable, &format!("{}{path}", server.url()));
        project.set_variable("ANTHROPIC_VERTEX_PROJECT_ID", "p");
        for name in
            ["AZURE_OPENAI_API_KEY", "ANTHROPIC_FOUNDRY_API_KEY", "AWS_BEARER_TOKEN_BEDROCK"]
        {
            project.set_variable(name, KEY);
        }
        project.add_program("gcloud", &format!("echo {KEY}"));
        run_model(&project, &format!("{provider}/m"), &[]).exits(0);

        let request = last_request(&server);
        assert_eq!(request.path, called);
        assert_has(request.header(key_header).unwrap(), &[KEY]);
    }
}

#[test]
fn a_key_that_has_expired_is_renewed_by_its_command() {
    let mut project = Project::simple();
    let server = Server::start(|request| {
        let is_current =
            request.header("x-api-key") == Some(&format!("key-{}", request.step() + 1));
        if is_current { write_own_file(request) } else { Reply::error(401, error("x", "expired")) }
    })
    .unwrap();
    project.add_program("new-key", "echo >> $OUTSIDE/runs; echo key-$(wc -l < $OUTSIDE/runs)");
    project.set_user_settings("providers.anthropic.key_command = 'new-key'");
    run(&project, &server, MODELS[0], &["a"], &[]).exits(0);

    let statuses: Vec<u16> = server.exchanges().iter().map(|call| call.status).collect();
    assert_eq!(statuses, [200, 401, 200]);
}

#[test]
fn a_key_command_that_fails_is_quoted() {
    let mut project = Project::simple();
    let server = serve(&mut project, write_own_file);
    project.set_user_settings("providers.anthropic.key_command = 'echo Log in first >&2; exit 1'");
    run(&project, &server, MODELS[0], &["a"], &[]).exits(2).says(&["Log in first", "key_command"]);
    assert!(server.exchanges().is_empty());
}

#[test]
fn a_run_does_not_detach_with_a_bad_key() {
    let mut project = Project::simple();
    let server = serve(&mut project, write_own_file);
    project.set_variable("ANTHROPIC_API_KEY", "sk-a-wrong-key");
    run(&project, &server, MODELS[0], &["a"], &["--detach"]).exits(2).says(&["ANTHROPIC_API_KEY"]);
    assert!(!project.dir.join(".git/pleach/runs/1").exists());
}

#[test]
fn a_mistake_in_a_providers_table_is_named_and_a_key_is_never_shown() {
    let project = Project::simple();
    for (table, expected) in [
        ("anthropic.max_output = 0", "`max_output` in [providers.anthropic]"),
        ("antropic.max_output = 9", "`anthropic`"),
        ("anthropic.key_env = 'sk-ant-dummy'", "can't hold the key itself"),
    ] {
        project.set_user_settings(&format!("providers.{table}"));
        let ended =
            project.pleach(&["run", "A goal", "--model", MODELS[0]]).exits(2).says(&[expected]);
        assert!(!ended.stderr.contains("sk-ant-dummy"), "{}", ended.stderr);
    }
}
