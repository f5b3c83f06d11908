//! The shapes of which every chart is made. Only the HTML template turns them into SVG.

use unicode_width::UnicodeWidthStr;

use crate::terminal::truncate;

/// The width inside a section of the page, in pixels.
pub const FULL_WIDTH: f64 = 1000.0;
/// The width of one character of a label, in pixels.
pub const CHARACTER_WIDTH: f64 = 6.7;

/// A block has no label if it is lower than this, or if its name would be cut shorter than this.
const MIN_LABELLED_HEIGHT: f64 = 16.0;
const MIN_LABEL_CHARACTERS: usize = 6;
const MAX_TOOLTIP_CHARACTERS: usize = 160;

#[derive(Default)]
pub struct Drawing {
    pub title: String,
    pub width: f64,
    pub height: f64,
    /// Each CSS class that a block has, with its meaning.
    pub legend: Vec<(&'static str, &'static str)>,
    pub paths: Vec<SvgPath>,
    pub blocks: Vec<Block>,
    pub labels: Vec<Label>,
}

pub struct SvgPath {
    pub class: &'static str,
    /// SVG path commands.
    pub commands: String,
}

#[derive(Clone, Copy)]
pub struct Area {
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
}

pub struct Block {
    pub class: &'static str,
    pub area: Area,
    pub tooltip: String,
}

pub struct Label {
    pub class: &'static str,
    pub x: f64,
    pub y: f64,
    pub text: String,
}

impl Drawing {
    pub fn new(title: impl Into<String>, width: f64, height: f64) -> Drawing {
        Drawing { title: title.into(), width, height, ..Drawing::default() }
    }

    pub fn add_path(&mut self, class: &'static str, commands: String) {
        self.paths.push(SvgPath { class, commands });
    }

    pub fn add_label(&mut self, class: &'static str, x: f64, y: f64, text: impl ToString) {
        self.labels.push(Label { class, x, y, text: text.to_string() });
    }

    /// Adds a rectangle, with as much of its name as fits inside.
    pub fn add_block(&mut self, class: &'static str, area: Area, name: &str, tooltip: &str) {
        let characters = ((area.width - 9.0) / CHARACTER_WIDTH) as usize;
        let is_wide_enough = characters >= name.width().min(MIN_LABEL_CHARACTERS);
        if is_wide_enough && area.height >= MIN_LABELLED_HEIGHT {
            let middle = area.y + area.height / 2.0;
            self.add_label("name", area.x + 5.0, middle, truncate(name, characters));
        }
        self.blocks.push(Block { class, area, tooltip: truncate(tooltip, MAX_TOOLTIP_CHARACTERS) });
    }

    /// Sets the legend from pairs of a class and its meaning. Classes that no block has are
    /// left out.
    pub fn set_legend(&mut self, entries: impl IntoIterator<Item = (&'static str, &'static str)>) {
        let is_used = |class: &str| self.blocks.iter().any(|block| block.class == class);
        self.legend = entries.into_iter().filter(|(class, _)| is_used(class)).collect();
    }
}
