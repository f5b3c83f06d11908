//! The built-in agent looks at images.

use pleach_demo::{Options, Reply, Request};

use super::serve_with;
use crate::model::{MODELS, requests, run, serve};
use crate::support::{Project, assert_has};

/// A project with the header of a GIF of 3 by 2 pixels, and of one that is too wide.
fn project() -> Project {
    let project = Project::simple();
    project.write("page.gif", b"GIF89a\x03\x00\x02\x00\x00\x00\x00;");
    project.write("wide.gif", b"GIF89a\xff\xff\x02\x00\x00\x00\x00;");
    project.commit(&[]);
    project
}

fn look(request: &Request) -> Reply {
    match request.last_result() {
        None => Reply::read("page.gif").and(Reply::read("wide.gif")).and(Reply::write("a", "")),
        Some(_) => Reply::text("Done."),
    }
}

#[test]
fn read_shows_an_image_on_each_wire() {
    for model in MODELS {
        let mut project = project();
        let server = serve(&mut project, look);
        run(&project, &server, model, &["a"], &[]).exits(0);

        let request = requests(&server, "a").pop().unwrap();
        assert_eq!(request.images(), ["R0lGODlhAwACAAAAADs="]);
        assert_has(&request.body.to_string(), &["3 by 2 pixels", "too large to show"]);
        assert_eq!(server.refusals(), [""; 0]);
    }
}

#[test]
fn an_image_is_not_sent_unless_the_cap_can_pay_for_the_dearest() {
    let mut project = project();
    let server = serve(&mut project, look);
    run(&project, &server, MODELS[1], &["a"], &["--worker-tokens", "30k"]).exits(3);
    assert_eq!(server.exchanges().len(), 1);
}

#[test]
fn a_model_that_takes_no_images_goes_on_without_them() {
    let mut project = project();
    let server =
        serve_with(&mut project, Options { rejects_images: true, ..Options::default() }, look);
    run(&project, &server, MODELS[2], &["a"], &[]).exits(0);

    let sent = requests(&server, "a");
    assert_eq!(sent.len(), 3);
    assert_has(&sent[2].body.to_string(), &["work without them", "does not support image input"]);
}
