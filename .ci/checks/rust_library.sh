#!/usr/bin/env bash
# The library example of release 0.1.0 passes in a crate outside the checkout, and without the default
# features that crate compiles no dependency of the command line.
set -euo pipefail
checkout=$PWD
temp_directory=$(mktemp -d)
trap 'rm -rf "$temp_directory"' EXIT

# The lock file, the profile and the target directory let Cargo reuse the compiled dependencies.
cp Cargo.lock "$temp_directory"
cp -r tests/library_0_1_0 "$temp_directory/tests"
cat >"$temp_directory/Cargo.toml" <<END
[package]
name = "library-user"
edition = "2024"

[dev-dependencies]
mtl = { path = "$checkout", default-features = false }
serde_json = "1"

[profile.dev]
debug = false
END

cd "$temp_directory"
cargo test --target-dir "$checkout/target" --test example
dependencies=$(cargo tree --prefix none)
if grep -E '^(clap|rustyline|lsp-server|gen-lsp-types|minijinja|mimalloc|cc) ' <<<"$dependencies"; then
  echo "the library depends on the crates above without its default features"
  exit 1
fi
