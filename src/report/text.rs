//! The report on one screen of a terminal.

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use super::digest::{Digest, Item};
use crate::terminal::{BOLD, BUSY, DIM, GOOD, HEIGHT, WARN, WIDTH, cell, fit, paint, wrap};

const MOST_NEEDS: usize = 3;

pub fn text(digest: &Digest) -> String {
    let Digest { title, progress, into, .. } = digest;
    let mut rows = vec![paint(BOLD, fit(&format!("{title}: {progress} on {into}"), WIDTH))];
    rows.extend(needs(&digest.needs));

    let facts = [
        ("Left", digest.rest.clone()),
        ("Tests", digest.tests.clone()),
        ("Spent", digest.spent.clone()),
        ("Flaky", names(&digest.flakes)),
        ("Reviews", names(&digest.unreviewed).map(|names| format!("missed for {names}"))),
        ("Approved", names(&digest.approved)),
    ];
    let facts = facts.into_iter().filter_map(|(label, fact)| {
        Some(format!("{} {}", paint(BOLD, cell(label, 8)), fit(&fact?, WIDTH - 9)))
    });
    let facts: Vec<_> = facts.collect();
    rows.extend((!facts.is_empty()).then(String::new));
    rows.extend(facts);

    let assumptions = list("Assumptions", WARN, &digest.assumptions, 2);
    let room = HEIGHT.saturating_sub(rows.len() + assumptions.len() + 2);
    rows.extend(list("Landed", GOOD, &digest.landed, room.max(1)));
    rows.extend(assumptions);
    rows.join("\n")
}

fn needs(items: &[Item]) -> Vec<String> {
    let rows = items.iter().take(MOST_NEEDS).flat_map(|item| {
        let name = fit(&item.name, 24);
        let what = fit(&item.text, WIDTH.saturating_sub(name.width() + 3));
        // A command that is cut short can't be typed.
        let next = wrap(item.aside.as_deref().unwrap_or_default(), WIDTH - 4);
        let next = next.into_iter().map(|row| format!("    {}", paint(BUSY, row)));
        [format!("  {} {what}", paint(WARN, name))].into_iter().chain(next)
    });
    heading("Needs you", items, MOST_NEEDS).into_iter().chain(rows).collect()
}

fn list(title: &str, style: Style, items: &[Item], most: usize) -> Vec<String> {
    let width = items.iter().take(most).map(|item| item.name.width()).max().unwrap_or(0).min(20);
    let rows = items.iter().take(most).map(|item| {
        let aside = item.aside.as_ref().map(|aside| format!("{aside}  ")).unwrap_or_default();
        let text = fit(&item.text, WIDTH.saturating_sub(width + aside.width() + 4));
        format!("  {}  {}{text}", paint(style, cell(&item.name, width)), paint(DIM, aside))
    });
    heading(title, items, most).into_iter().chain(rows).collect()
}

fn heading(title: &str, items: &[Item], most: usize) -> Vec<String> {
    let more = match items.len() {
        0 => return Vec::new(),
        all if all > most => paint(DIM, format_args!(" (the first {most} of {all})")),
        _ => String::new(),
    };
    vec![String::new(), paint(BOLD, title) + &more]
}

fn names(items: &[Item]) -> Option<String> {
    let (first, others) = items.split_first()?;
    let more =
        if others.is_empty() { String::new() } else { format!(", and {} more", others.len()) };
    Some(fit(&format!("{}: {}", first.name, first.text), 44) + &more)
}
