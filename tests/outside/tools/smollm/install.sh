# shellcheck shell=bash
# A real model, small enough for any CPU, as model.gguf.
need python
bin=$PLEACH_TEST_TOOLS/python/bin
HF_HUB_DISABLE_TELEMETRY=1 "$bin/hf" download --quiet --local-dir download \
    --revision 12fd25f77366fa6b3b4b768ec3050bf629380bac \
    HuggingFaceTB/SmolLM2-135M-Instruct config.json tokenizer.json model.safetensors >/dev/null
"$bin/python" "${recipe:?}/convert.py" download model.gguf
rm -r download
