#!/usr/bin/env bash
# Runs `go build` and reports progress, so that a build of minutes does not look hung.
#
# usage: compile.sh OUTPUT MODULE_DIR PACKAGE [LINKER_FLAG...]
set -euo pipefail

name=$1 output=$PWD/$1 module=$2 package=$3
shift 3

# Counts the package names that `go build -v` prints, and passes all else on.
progress() {
	local line count=0 reported=$SECONDS
	while IFS= read -r line; do
		if [[ $line == *[[:space:]]* ]]; then
			printf '%s\n' "$line"
			continue
		fi
		count=$((count + 1))
		if ((SECONDS - reported >= 10)); then
			reported=$SECONDS
			printf '  %4ds  %d packages compiled, now at %s\n' "$SECONDS" "$count" "$line"
		fi
	done
}

echo "build $name" >&2
go build -C "$module" -v -ldflags "$*" -o "$output" "$package" 2>&1 | progress >&2
