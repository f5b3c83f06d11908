//! Draws the task graph, in which each task is to the right of its dependencies.

use std::collections::{HashMap, HashSet};

use pleach_coordinator::core::{RunState, Task, TaskState};

use super::drawing::{Area, CHARACTER_WIDTH, Drawing, FULL_WIDTH};

/// With more tasks than this, each is a small square whose name is only in its tooltip.
const MAX_LABELLED_TASKS: usize = 100;
const MAX_TASKS: usize = 2000;
/// With more edges than this, they are drawn fainter.
const MAX_DARK_EDGES: usize = 100;
const MAX_EDGES: usize = 1500;
const MAX_LAYER_GAP: f64 = 160.0;

/// Tasks that are the same number of dependencies deep.
type Layer<'a> = Vec<&'a Task>;

/// The area of each task's block, by the task's id.
type Areas<'a> = HashMap<&'a str, Area>;

/// The size of a task's block, and how the blocks of a layer are arranged.
struct Grid {
    block_width: f64,
    block_height: f64,
    gap: f64,
    max_rows: usize,
}

impl Grid {
    fn for_tasks(tasks: &[&Task]) -> Grid {
        if tasks.len() > MAX_LABELLED_TASKS {
            return Grid { block_width: 11.0, block_height: 11.0, gap: 3.0, max_rows: 32 };
        }
        let longest_id = tasks.iter().map(|task| task.spec.id.len()).max().unwrap_or(0);
        let block_width = longest_id.clamp(6, 18) as f64 * CHARACTER_WIDTH + 12.0;
        Grid { block_width, block_height: 24.0, gap: 8.0, max_rows: 16 }
    }

    fn columns(&self, layer: &Layer) -> usize {
        layer.len().div_ceil(self.max_rows)
    }

    fn rows(&self, layer: &Layer) -> usize {
        layer.len().div_ceil(self.columns(layer))
    }
}

pub fn task_graph(state: &RunState) -> Option<Drawing> {
    let tasks: Vec<_> = state.board.tasks().take(MAX_TASKS).collect();
    if tasks.is_empty() {
        return None;
    }
    let areas = lay_out(split_into_layers(&tasks), &Grid::for_tasks(&tasks));
    let right = areas.values().map(|area| area.x + area.width).fold(0.0, f64::max);
    let bottom = areas.values().map(|area| area.y + area.height).fold(0.0, f64::max);
    let total = state.board.tasks().len();
    let title = if total > MAX_TASKS {
        format!("Tasks (the first {MAX_TASKS} of {total})")
    } else {
        "Tasks".to_owned()
    };
    let mut drawing = Drawing::new(title, (right + 1.0).max(FULL_WIDTH), bottom + 1.0);

    let mut edges = Vec::new();
    for task in tasks {
        let id = &*task.spec.id;
        let Some(area) = areas.get(id) else { continue };
        let state = task.state().name();
        drawing.add_block(state, *area, id, &format!("{id}, {state}: {}", task.spec.title()));
        for dependency in dependency_areas(task, &areas) {
            if edges.len() < MAX_EDGES {
                edges.push(edge_path(dependency, area));
            }
        }
    }
    let edge_class = if edges.len() > MAX_DARK_EDGES { "edges many" } else { "edges" };
    drawing.add_path(edge_class, edges.concat());

    use TaskState::{Capped, Failed, Held, Landed, Queued, Skipped, Waiting, Working};
    let states = [Landed, Working, Queued, Held, Capped, Failed, Waiting, Skipped];
    drawing.set_legend(states.map(|state| (state.name(), state.name())));
    Some(drawing)
}

fn dependency_areas<'a>(task: &'a Task, areas: &'a Areas) -> impl Iterator<Item = &'a Area> {
    task.spec.after.iter().filter_map(|id| areas.get(&**id))
}

/// The first layer has no dependencies, and each later one depends only on earlier layers.
fn split_into_layers<'a>(tasks: &[&'a Task]) -> Vec<Layer<'a>> {
    let mut unplaced = tasks.to_vec();
    let mut unplaced_ids: HashSet<_> = tasks.iter().map(|task| &task.spec.id).collect();
    let mut layers = Vec::new();
    loop {
        let is_ready =
            |task: &mut &Task| !task.spec.after.iter().any(|id| unplaced_ids.contains(id));
        let layer: Layer = unplaced.extract_if(.., is_ready).collect();
        if layer.is_empty() {
            return layers;
        }
        for task in &layer {
            unplaced_ids.remove(&task.spec.id);
        }
        layers.push(layer);
    }
}

/// Spreads the layers across the page, and centres each one vertically.
fn lay_out<'a>(layers: Vec<Layer<'a>>, grid: &Grid) -> Areas<'a> {
    let column_width = grid.block_width + grid.gap;
    let row_height = grid.block_height + grid.gap;
    let total_columns: usize = layers.iter().map(|layer| grid.columns(layer)).sum();
    let spare_width = FULL_WIDTH - total_columns as f64 * column_width;
    let gap_count = layers.len().max(2) - 1;
    let layer_gap = (spare_width / gap_count as f64).clamp(2.0 * grid.gap, MAX_LAYER_GAP);
    let tallest = layers.iter().map(|layer| grid.rows(layer)).max().unwrap_or(0);

    let mut areas = Areas::new();
    let mut left = 1.0;
    for mut layer in layers {
        // Put each task level with its dependencies, so that fewer edges cross.
        layer.sort_by_cached_key(|task| mean_dependency_y(task, &areas));
        let columns = grid.columns(&layer);
        let first_row = (tallest - grid.rows(&layer)) as f64 / 2.0;
        for (index, task) in layer.into_iter().enumerate() {
            let x = left + (index % columns) as f64 * column_width;
            let y = 1.0 + (first_row + (index / columns) as f64) * row_height;
            let area = Area { x, y, width: grid.block_width, height: grid.block_height };
            areas.insert(&task.spec.id, area);
        }
        left += columns as f64 * column_width + layer_gap;
    }
    areas
}

fn mean_dependency_y(task: &Task, areas: &Areas) -> usize {
    let sum: usize = dependency_areas(task, areas).map(|area| area.y as usize).sum();
    sum / task.spec.after.len().max(1)
}

/// An SVG curve from the right side of one block to the left side of another.
fn edge_path(from: &Area, to: &Area) -> String {
    let (x1, y1) = (from.x + from.width, from.y + from.height / 2.0);
    let (x2, y2) = (to.x, to.y + to.height / 2.0);
    let middle = x1.midpoint(x2);
    format!("M{x1:.0} {y1:.0}C{middle:.0} {y1:.0} {middle:.0} {y2:.0} {x2:.0} {y2:.0}")
}
