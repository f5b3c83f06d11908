# shellcheck shell=bash
# llama.cpp, whose server runs the real model.
conda_forge 'llama.cpp=9222=cpu*'
