# shellcheck shell=bash
# A test runner for Rust that writes JUnit XML.
conda_forge cargo-nextest=0.9.132
