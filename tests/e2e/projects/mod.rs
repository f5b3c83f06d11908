//! Projects that nobody has prepared for pleach.

mod detection;
mod hooks;
mod init;
mod lists;
mod slots;
mod test_edits;
