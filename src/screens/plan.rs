//! Shows a plan, with one line for each task.

use pleach_coordinator::plan::Plan;
use pleach_coordinator::text::{counted, some_of};

use super::format::id_column_width;
use crate::terminal::{BOLD, WIDTH, fixed_width, paint, truncate};

pub fn plan(plan: &Plan) -> String {
    let id_width = id_column_width(plan.tasks.iter().map(|task| &*task.id));
    let heading = format!("The plan has {}:", counted(plan.tasks.len(), "task"));
    let mut screen = paint(BOLD, heading) + "\n";
    for task in &plan.tasks {
        let mut title = task.title();
        if !task.after.is_empty() {
            title += &format!(" (after {})", some_of(&task.after, 3));
        }
        let id = fixed_width(&task.id, id_width);
        let title = truncate(&title, WIDTH - id_width - 4);
        screen += &format!("  {id}  {title}\n");
    }
    screen
}
