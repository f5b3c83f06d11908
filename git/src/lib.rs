//! The only code in pleach that runs git or links git2.
