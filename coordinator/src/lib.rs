//! The lead of a pleach run: settings, plan, scheduler, merge queue and journal.
