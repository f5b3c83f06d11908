//! Readable lock files, held with flock, through which pleach's tasks claim paths.
