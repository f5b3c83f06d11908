//! The shapes of which every chart is made. Only the page's template turns them into markup.

use unicode_width::UnicodeWidthStr;

use crate::terminal::cell;
use crate::terminal::fit;

/// The page's width inside a card, and that of one character of a label.
pub const FULL_WIDTH: f64 = 1000.0;
const CHARACTER_WIDTH: f64 = 6.7;

#[derive(Default)]
pub struct Drawing {
    pub title: String,
    pub width: f64,
    pub height: f64,
    /// Each class of box that needs explaining, with its meaning.
    pub legend: Vec<(&'static str, &'static str)>,
    pub paths: Vec<Path>,
    pub boxes: Vec<Block>,
    pub labels: Vec<Label>,
}

pub struct Path {
    pub class: &'static str,
    pub steps: String,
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
    /// Shown under the pointer.
    pub tip: String,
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

    pub fn path(&mut self, class: &'static str, steps: String) {
        self.paths.push(Path { class, steps });
    }

    pub fn label(&mut self, class: &'static str, x: f64, y: f64, text: impl ToString) {
        self.labels.push(Label { class, x, y, text: text.to_string() });
    }

    /// A box, with as much of its name as fits inside.
    pub fn block(&mut self, class: &'static str, area: Area, name: &str, tip: &str) {
        let room = ((area.width - 9.0) / CHARACTER_WIDTH) as usize;
        if area.height >= 16.0 && room >= name.width().min(6) {
            let name = cell(name, room);
            self.label("name", area.x + 5.0, area.y + area.height / 2.0, name.trim_end());
        }
        self.boxes.push(Block { class, area, tip: fit(tip, 160) });
    }

    /// Explains those of the classes that were drawn.
    pub fn explain(&mut self, classes: impl IntoIterator<Item = (&'static str, &'static str)>) {
        let is_drawn = |(class, _): &(&str, &str)| self.boxes.iter().any(|one| one.class == *class);
        self.legend = classes.into_iter().filter(is_drawn).collect();
    }
}
