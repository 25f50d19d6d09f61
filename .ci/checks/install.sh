#!/usr/bin/env bash
# Checks that `cargo install --git` builds a binary that works outside the checkout, and that the package contains every source file.
set -euo pipefail
temp_directory=$(mktemp -d)
trap 'rm -rf "$temp_directory"' EXIT
mkdir "$temp_directory/repository" "$temp_directory/empty"

tar -c --exclude=target --exclude=node_modules --exclude=.git . | tar -x -C "$temp_directory/repository"
git -C "$temp_directory/repository" init --quiet
git -C "$temp_directory/repository" add --all
git -C "$temp_directory/repository" -c user.name=ci -c user.email=ci@localhost commit --quiet --message copy
cargo install --quiet --locked --debug --target-dir target --root "$temp_directory" --git "file://$temp_directory/repository"

missing_files=$(comm -23 <(find src -type f | sort) <(cargo package --list --allow-dirty | sort))
[[ -z $missing_files ]] || { echo "missing from the package: $missing_files"; exit 1; }

cd "$temp_directory/empty"
"$temp_directory/bin/mtl" new model.mtl
"$temp_directory/bin/mtl" run model.mtl --strategy postman --format stats
"$temp_directory/bin/mtl" report model.mtl --output report.html
