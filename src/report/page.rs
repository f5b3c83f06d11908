//! The report as one web page, which needs no script and makes no request.

use askama::Template;
use pleach_coordinator::core::State;
use pleach_coordinator::{Problem, Result};

use super::digest::{Digest, Item};
use super::drawing::Drawing;
use super::history::History;
use super::{charts, graph};

/// A list shows its first entries, and has more behind a click.
const MOST_OPEN: usize = 10;
const MOST_LISTED: usize = 1000;

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    digest: &'a Digest,
    tiles: Vec<Tile<'a>>,
    needs: Option<List<'a>>,
    curves: Vec<Drawing>,
    drawings: Vec<Drawing>,
    lists: Vec<List<'a>>,
}

struct Tile<'a> {
    label: &'static str,
    figure: &'a str,
    detail: &'a str,
}

struct List<'a> {
    title: &'static str,
    count: usize,
    open: &'a [Item],
    folded: &'a [Item],
    left_out: usize,
}

pub fn page(state: &State, history: &History, digest: &Digest) -> Result<String> {
    let mut lists = digest.lists().map(|(title, items)| List::of(title, items));
    let needs = if digest.needs.is_empty() { None } else { lists.next() };
    let rest = digest.rest.as_deref().unwrap_or_default();
    let tests = digest.tests.as_deref().map(|tests| Tile::of("Tests", tests));
    let spent = digest.spent.as_deref().map(|spent| match spent.split_once(", ") {
        Some((tokens, dollars)) => Tile { label: "Spent", figure: dollars, detail: tokens },
        None => Tile::of("Spent", spent),
    });
    let figure = digest.progress.split(" task").next().unwrap_or_default();
    let tasks = Tile { label: "Tasks landed", figure, detail: rest };
    let page = Page {
        digest,
        tiles: [tasks].into_iter().chain(tests).chain(spent).collect(),
        needs,
        curves: charts::passing(history).into_iter().chain(charts::spend(history)).collect(),
        drawings: charts::timeline(history).into_iter().chain(graph::graph(state)).collect(),
        lists: lists.collect(),
    };
    page.render().map_err(Problem::plain)
}

impl Tile<'_> {
    /// A fact's first clause is its figure.
    fn of<'a>(label: &'static str, fact: &'a str) -> Tile<'a> {
        let (figure, detail) = fact.split_at(fact.find([',', '(']).unwrap_or(fact.len()));
        let aside = detail.strip_prefix('(').and_then(|detail| detail.strip_suffix(')'));
        Tile { label, figure, detail: aside.unwrap_or(detail.trim_start_matches(", ")) }
    }
}

impl List<'_> {
    fn of<'a>(title: &'static str, items: &'a [Item]) -> List<'a> {
        let (listed, left_out) = items.split_at(items.len().min(MOST_LISTED));
        let (open, folded) = listed.split_at(listed.len().min(MOST_OPEN));
        List { title, count: items.len(), open, folded, left_out: left_out.len() }
    }
}
