//! The task graph: each task stands to the right of all that it waits for.

use std::collections::{HashMap, HashSet};

use pleach_coordinator::core::{State, Task, TaskState};

use super::drawing::{Area, Drawing, FULL_WIDTH};

/// Beyond the first number, tasks are small squares, named only under the pointer.
const MOST_NAMED: usize = 100;
const MOST_TASKS: usize = 2000;
const MOST_EDGES: usize = 1500;

/// The size of a task's box, the gap around it, and how many stand in one column.
struct Scale {
    width: f64,
    height: f64,
    gap: f64,
    rows: usize,
}

pub fn graph(state: &State) -> Option<Drawing> {
    let tasks: Vec<_> = state.board.tasks().take(MOST_TASKS).collect();
    let longest_id = tasks.iter().map(|task| task.spec.id.len()).max()?.clamp(6, 18);
    let scale = if tasks.len() <= MOST_NAMED {
        Scale { width: longest_id as f64 * 6.7 + 12.0, height: 24.0, gap: 8.0, rows: 16 }
    } else {
        Scale { width: 11.0, height: 11.0, gap: 3.0, rows: 32 }
    };
    let places = lay_out(layers(&tasks), &scale);
    let extent = |far: fn(&Area) -> f64| places.values().map(far).fold(0.0, f64::max) + 1.0;
    let title = match state.board.tasks().len() {
        all if all > MOST_TASKS => format!("Tasks (the first {MOST_TASKS} of {all})"),
        _ => "Tasks".to_owned(),
    };
    let width = extent(|area| area.x + area.width).max(FULL_WIDTH);
    let mut drawing = Drawing::new(title, width, extent(|area| area.y + area.height));

    let mut edges = Vec::new();
    for (task, area) in tasks.iter().filter_map(|task| Some((task, places.get(&*task.spec.id)?))) {
        let (id, state) = (&task.spec.id, task.state().name());
        drawing.block(state, *area, id, &format!("{id}, {state}: {}", task.spec.title()));
        let before = task.spec.after.iter().filter_map(|id| places.get(&**id));
        edges.extend(before.take(MOST_EDGES - edges.len()).map(|from| edge(from, area)));
    }
    drawing.path(if edges.len() > MOST_NAMED { "edges many" } else { "edges" }, edges.concat());
    use TaskState::*;
    let states = [Landed, Working, Queued, Held, Capped, Failed, Waiting, Skipped];
    drawing.explain(states.map(|state| (state.name(), state.name())));
    Some(drawing)
}

/// The tasks that wait for none, then those that wait only for these, and so on.
fn layers<'a>(tasks: &[&'a Task]) -> Vec<Vec<&'a Task>> {
    let mut left: HashSet<_> = tasks.iter().map(|task| &task.spec.id).collect();
    let (mut waiting, mut layers) = (tasks.to_vec(), Vec::new());
    loop {
        let is_ready = |task: &mut &Task| !task.spec.after.iter().any(|id| left.contains(id));
        let layer: Vec<_> = waiting.extract_if(.., is_ready).collect();
        if layer.is_empty() {
            return layers;
        }
        layer.iter().for_each(|task| _ = left.remove(&task.spec.id));
        layers.push(layer);
    }
}

fn lay_out<'a>(layers: Vec<Vec<&'a Task>>, scale: &Scale) -> HashMap<&'a str, Area> {
    let Scale { width, height, gap, rows } = *scale;
    let columns = |layer: &[&Task]| layer.len().div_ceil(rows);
    let rows_of = |layer: &[&Task]| layer.len().div_ceil(columns(layer));
    let taken = layers.iter().map(|layer| columns(layer)).sum::<usize>() as f64 * (width + gap);
    let between = ((FULL_WIDTH - taken) / (layers.len().max(2) - 1) as f64).clamp(2.0 * gap, 160.0);
    let tallest = layers.iter().map(|layer| rows_of(layer)).max().unwrap_or(0);

    let (mut places, mut left) = (HashMap::<&str, Area>::new(), 1.0);
    for mut layer in layers {
        // Standing level with what it waits for keeps a task's edges from crossing others.
        let level = |task: &&Task| {
            let before = task.spec.after.iter().filter_map(|id| places.get(&**id));
            before.map(|area| area.y as usize).sum::<usize>() / task.spec.after.len().max(1)
        };
        layer.sort_by_cached_key(level);
        let (columns, top) = (columns(&layer), (tallest - rows_of(&layer)) as f64 / 2.0);
        for (place, task) in layer.into_iter().enumerate() {
            let x = left + (place % columns) as f64 * (width + gap);
            let y = 1.0 + (top + (place / columns) as f64) * (height + gap);
            places.insert(&task.spec.id, Area { x, y, width, height });
        }
        left += columns as f64 * (width + gap) + between;
    }
    places
}

fn edge(from: &Area, to: &Area) -> String {
    let (x1, y1) = (from.x + from.width, from.y + from.height / 2.0);
    let (x2, y2) = (to.x, to.y + to.height / 2.0);
    let middle = x1.midpoint(x2);
    format!("M{x1:.0} {y1:.0}C{middle:.0} {y1:.0} {middle:.0} {y2:.0} {x2:.0} {y2:.0}")
}
