# shellcheck shell=bash
# A Rust project with its test suite, as its authors published it.
cargo info --quiet --registry crates-io strsim@0.11.1 >/dev/null
crates=("${CARGO_HOME:-$HOME/.cargo}"/registry/cache/*/strsim-0.11.1.crate)
cp "${crates[0]}" source.tar.gz
sha256sum --check --quiet <<<'7da8b5736845d9f2fcb837ea5d9e2628564b3b043a70948a3f0b778838c5fb4f  source.tar.gz'
