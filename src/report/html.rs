//! Lays the report out as one web page, which needs no script and makes no request.

use askama::Template;
use pleach_coordinator::core::RunState;
use pleach_coordinator::{Problem, Result};

use super::content::{Item, NEEDS_USER_TITLE, ReportContent};
use super::drawing::Drawing;
use super::history::History;
use super::{charts, graph};

/// A list shows this many items at first, and the rest after a click.
const MAX_EXPANDED_ITEMS: usize = 10;
const MAX_ITEMS: usize = 1000;

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    content: &'a ReportContent,
    tiles: Vec<Tile<'a>>,
    needs_user: Option<List<'a>>,
    half_width_charts: Vec<Drawing>,
    full_width_charts: Vec<Drawing>,
    lists: Vec<List<'a>>,
}

/// One large figure at the top of the page.
struct Tile<'a> {
    label: &'static str,
    figure: String,
    detail: &'a str,
}

struct List<'a> {
    title: &'static str,
    count: usize,
    expanded: &'a [Item],
    collapsed: &'a [Item],
    left_out: usize,
}

pub fn render(state: &RunState, history: &History, content: &ReportContent) -> Result<String> {
    let mut lists: Vec<List> =
        content.lists().map(|(title, items)| List::new(title, items)).collect();
    // "Needs you" goes above the charts.
    let needs_user = lists
        .iter()
        .position(|list| list.title == NEEDS_USER_TITLE)
        .map(|place| lists.remove(place));
    let half_width_charts = [charts::passing_tests(history), charts::spend(history)];
    let full_width_charts =
        [charts::score(state, history), charts::timeline(history), graph::task_graph(state)];
    let page = Page {
        content,
        tiles: tiles(content),
        needs_user,
        half_width_charts: half_width_charts.into_iter().flatten().collect(),
        full_width_charts: full_width_charts.into_iter().flatten().collect(),
        lists,
    };
    page.render().map_err(Problem::plain)
}

fn tiles(content: &ReportContent) -> Vec<Tile<'_>> {
    let mut tiles = vec![Tile {
        label: "Tasks landed",
        figure: format!("{} of {}", content.landed.len(), content.task_count),
        detail: content.unlanded.as_deref().unwrap_or_default(),
    }];
    if let Some(tests) = &content.tests {
        tiles.push(Tile::from_sentence("Tests", tests));
    }
    if let Some(score) = &content.score {
        tiles.push(Tile::from_sentence("Score", score));
    }
    if let Some(spent) = &content.spent {
        let (spent, assumed) = spent.split_once("; ").unwrap_or((spent, ""));
        let tile = match spent.split_once(", ") {
            Some((tokens, dollars)) => {
                Tile { label: "Spent", figure: dollars.to_owned(), detail: tokens }
            }
            None => Tile::from_sentence("Spent", spent),
        };
        tiles.push(tile);
        if let Some((amount, detail)) = assumed.split_once(" of it ") {
            tiles.push(Tile { label: "Of that", figure: amount.to_owned(), detail });
        }
    }
    tiles
}

impl<'a> Tile<'a> {
    /// The text before the first comma or bracket becomes the figure, and the rest the detail.
    fn from_sentence(label: &'static str, text: &'a str) -> Tile<'a> {
        let (figure, rest) = text.split_at(text.find([',', ';', '(']).unwrap_or(text.len()));
        let in_brackets = rest.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
        let detail = in_brackets.unwrap_or(rest.trim_start_matches([',', ';', ' ']));
        Tile { label, figure: figure.to_owned(), detail }
    }
}

impl<'a> List<'a> {
    fn new(title: &'static str, items: &'a [Item]) -> List<'a> {
        let (listed, left_out) = items.split_at(items.len().min(MAX_ITEMS));
        let (expanded, collapsed) = listed.split_at(listed.len().min(MAX_EXPANDED_ITEMS));
        List { title, count: items.len(), expanded, collapsed, left_out: left_out.len() }
    }
}
