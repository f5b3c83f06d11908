# shellcheck shell=bash
# Node, for its own test runner and for Jest.
conda_forge nodejs=24.16.0
PATH=$PWD/bin:$PATH npm install --global --prefix "$PWD" --silent --ignore-scripts jest@30.5.2 jest-junit@17.0.0
