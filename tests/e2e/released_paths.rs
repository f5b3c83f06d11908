//! Every public path of release 0.1.0. If one of them goes, the tests no longer compile.

#![allow(unused_imports)]

mod coordinator {
    use pleach_coordinator::{Problem, Result};
}

mod coordinator_amount {
    use pleach_coordinator::amount::{Count, Dollars, Size, Span};
}

mod coordinator_checklist {
    use pleach_coordinator::checklist::Checklist;
}

mod coordinator_clean {
    use pleach_coordinator::clean::{Options, Step, clean};
}

mod coordinator_core {
    use pleach_coordinator::core::{
        Batch, Board, Built, Event, LaunchNews, Limits, Machines, Phase, Planning, Queue, Reason,
        ReasonCode, Report, Rounds, Rule, Run, Score, Setback, State, Step, Tally, Task, TaskId,
        TaskState, Terms, Verdict, Work, decide,
    };
}

mod coordinator_home {
    use pleach_coordinator::home::{Home, RunFiles};
}

mod coordinator_journal {
    use pleach_coordinator::journal::{Journal, Record, now};
}

mod coordinator_kubernetes {
    use pleach_coordinator::kubernetes::launch;
}

mod coordinator_lead {
    use pleach_coordinator::lead::{
        Confirm, Finding, Lead, Observer, Order, Request, detected_rule, examine,
    };
}

mod coordinator_plan {
    use pleach_coordinator::plan::{FILE_NAME, Plan, TaskSpec};
}

mod coordinator_settings {
    use pleach_coordinator::settings::{
        AgentChoice, AgentKind, Caps, Crew, FILE_NAME, Gate, Kubernetes, Launcher, Layer,
        ModelChoice, Remote, RemoteSlots, Sandbox, SandboxMode, Settings, WithoutSandbox,
        parse_choice,
    };
}

mod coordinator_settings_crew {
    use pleach_coordinator::settings::crew::Crew;
}

mod coordinator_split {
    use pleach_coordinator::split::plan;
}

mod coordinator_steer {
    use pleach_coordinator::steer::{add, approve, find, retry, set, stop_run, stop_task, tell};
}

mod coordinator_text {
    use pleach_coordinator::text::{clip, counted, fingerprint, read, some_of, toml_string};
}

mod coordinator_transcript {
    use pleach_coordinator::transcript::{Bookmark, entries, of_review};
}

mod demo {
    use pleach_demo::{Exchange, Options, Reply, Request, Server, ToolCall, Turn, Usage, Wire};
}

mod demo_compiler {
    use pleach_demo::compiler::{EXPECTED_OUTPUT, GOAL, TRY_IT, script, skeleton};
}

mod git {
    use pleach_git::{
        Binaries, Change, ChangeKind, Error, Glimpse, Hook, HookProgram, Ignored, Landing,
        MINIMUM_VERSION, Merge, MirrorSeed, Oid, Repo, Result, SUBMODULE_EDITS, ViewSeed, Worktree,
    };
}

mod locks {
    use pleach_locks::{
        Claim, FileLock, Held, Locks, PathPattern, PatternError, RECHECK_INTERVAL, Taken,
    };
}

mod meter {
    use pleach_meter::{
        Book, Cap, Catalog, Fact, Halt, Limit, LimitField, Meter, Options, Price, Provider,
        ProviderConfig, Request, Response, SetupError, Spend, Tokens, Wire, presets, weighted,
    };
}

mod prompts_agent {
    use pleach_prompts::agent::{
        AskForSummary, Explore, Guide, Note, Nudge, Restatement, System, ToolError, Tools,
    };
}

mod prompts_extensions {
    use pleach_prompts::extensions::{Instructions, Said, SkillTool};
}

mod prompts_lead {
    use pleach_prompts::lead::{
        CapIsNear, Comeback, DefaultGoal, FailingUnits, Message, PlanRejected, Planner, RedSuite,
        Retrospect, Review, Setback, Task,
    };
}

mod prompts_outside {
    use pleach_prompts::outside::{GoOn, Opening};
}

mod prompts_protection {
    use pleach_prompts::protection::{Line, NoTestCode, Offence};
}

mod prompts_sandbox {
    use pleach_prompts::sandbox::{DENIAL_START, Denial, Lost};
}

mod worker {
    use pleach_worker::{
        KEEPER_SOCKET, Retired, SlotError, files_under, glimpse_slot, is_secret, keep,
        remote_slots_folder, rescue_slot, retire_slot, serve, slot_is_in_use,
    };
}

mod worker_protocol {
    use pleach_worker::protocol::{
        Agent, AgentJob, Billing, CheckJob, Confinement, Ending, Entry, Exit, Harness, Headers,
        Hello, Holder, Hook, HookEvent, HooksJob, INCLUDED, Job, JobKind, Kit, McpServer, Memory,
        Model, Outcome, Outside, PULSE, Pattern, Permissions, Policy, Ran, Reader, RemoteSpec,
        Rules, SILENCE, Session, Skill, SlotSpec, TaskTag, ToLead, ToWorker, ToolCall, ToolSpec,
        Transport, Usage, Wire, Writer, parts, sent_as,
    };
}

mod worker_sandbox {
    use pleach_worker::sandbox::{denial_hint, describe, first_that_works, probe, serve_inside};
}
