#!/usr/bin/env bash
# Usage: tests/fuzz/run.sh SECONDS [READER…]   Needs cargo-fuzz. Failing inputs are saved in target/fuzz/artifacts.
set -euo pipefail
cd "$(dirname "$0")/../.."
seconds=$1
shift
[ $# -gt 0 ] || set -- parse format check json graphml dot scxml puml mmd

# The manifest is generated, because with a committed one `cargo install --git` would find two binary packages.
mkdir -p target/fuzz
cat >target/fuzz/Cargo.toml <<'END'
[package]
name = "mtl-fuzz"
edition = "2024"
metadata.cargo-fuzz = true

[dependencies]
libfuzzer-sys = "0.4"
mtl = { path = "../.." }

[workspace]

[profile.release]
debug-assertions = true

[[bin]]
name = "readers"
path = "../../tests/fuzz/readers.rs"
END

for reader in "$@"; do
  corpus=target/fuzz/corpus/$reader
  mkdir -p "$corpus"
  case $reader in
    parse | format | check) pattern='*.mtl' ;;
    puml) pattern='*.p*uml' ;;
    *) pattern="*.$reader" ;;
  esac
  find examples tests/suite -name "$pattern" -size -16k -exec cp -f {} "$corpus" \; || true
  MTL_FUZZ=$reader cargo fuzz run --fuzz-dir target/fuzz --sanitizer none --codegen-units 16 readers "$corpus" -- -max_total_time="$seconds" -timeout=20
done
