//! The week's tasks, and what their agents leave behind.

use pleach_demo::{Reply, Request};

use super::Week;
use crate::support::write;

/// The name of each kind of task, whether its work is sound, and its script. `$ID` is the task's id.
const KINDS: [(&str, bool, &str); 13] = [
    ("plain", true, ""),
    ("breaks", false, "touch broken"),
    ("stale", false, "echo $ID > schema.txt"),
    ("crlf", false, "echo 'unix.sh text eol=crlf' > .gitattributes"),
    ("endless", false, ""),
    ("unreadable", true, "echo 1 > $ID.key; chmod 000 $ID.key"),
    ("readonly", true, "mkdir -p $ID/mod; touch $ID/mod/x; chmod 555 $ID/mod $ID work"),
    ("linked", true, "[ -L docs ] || { mv docs site; ln -s site docs; echo 2 >> docs/a; }"),
    (
        "forced",
        true,
        "mkdir -p lib; touch lib/$ID.js; git add -f lib/$ID.js; echo lib/$ID.js > work/$ID.needs",
    ),
    (
        "stashes",
        true,
        "echo stashed-$ID > $ID.txt; git stash -uq -- $ID.txt; echo stashed-$ID >> $OUTSIDE/written",
    ),
    (
        "litter",
        true,
        "mkdir -p env; touch env/pyvenv.cfg env/python nohup.out; ln -sfn $OUTSIDE home",
    ),
    ("nested", true, "git init -q app-$ID; touch app-$ID/main; echo app-$ID/main > work/$ID.needs"),
    ("many", true, "mkdir -p $ID; cd $ID; seq 200 | xargs touch"),
];

pub struct Task {
    pub id: String,
    pub is_sound: bool,
    pub after: Option<String>,
}

/// The model runs the task's script until it has seen it end, as a real one would after a restart.
pub fn reply(request: &Request) -> Reply {
    let script = Reply::bash("sh -e $OUTSIDE/agents/$PLEACH_TASK.sh");
    if request.task().is_some_and(|id| id.starts_with("endless")) {
        return script.output_tokens(4000);
    }
    match request.last_result() {
        Some(result) if request.step() > 0 && result.contains("the end") => Reply::text("Done."),
        _ => script,
    }
}

impl Week {
    /// Writes a new task's script, and returns its id.
    pub(super) fn new_task(&mut self) -> String {
        let (kind, is_sound, script) = self.choose(&KINDS);
        let id = format!("{kind}{}", self.tasks.len());
        // The record of what was written is made after the file, so it never claims too much.
        let script = format!(
            "ID={id}
            if [ ! -e work/$ID.done ]; then
                mkdir -p work; echo precious-$ID > work/$ID; echo precious-$ID >> $OUTSIDE/written
                touch work/$ID.done; {script}
            fi
            echo the end"
        );
        write(&self.project.outside(&format!("agents/{id}.sh")), script);
        self.tasks.push(Task { id: id.clone(), is_sound, after: None });
        id
    }

    pub(super) fn add_tasks(&mut self) {
        for _ in 0..self.random.usize(1..=2) {
            let earlier = &self.tasks[self.random.usize(..self.tasks.len())];
            let after =
                (earlier.is_sound && self.random.usize(..3) == 0).then(|| earlier.id.clone());
            let id = self.new_task();
            let mut args = vec!["add", &id];
            if let Some(after) = &after {
                let plan = format!("[[task]]\nid = '{id}'\nprompt = '{id}'\nafter = ['{after}']\n");
                write(&self.project.dir.with_file_name("more.toml"), plan);
                args = self
                    .choose(&[
                        &["add", &id, "--after", after][..],
                        &["add", "--plan", "../more.toml"],
                    ])
                    .to_vec();
            }
            self.pleach(&args).exits(0);
            self.tasks.last_mut().unwrap().after = after;
        }
    }
}
