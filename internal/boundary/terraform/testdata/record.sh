#!/bin/sh
# Records what OpenTofu writes for each configuration here. The argument is a directory that holds the
# cloudinit provider, as "tofu init -plugin-dir" expects it. Nothing is created outside a temporary directory.
set -eu
plugins=$(realpath "$1")
here=$(dirname "$(realpath "$0")")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
for name in stack assembled; do
	cp -r "$here/$name" "$work"
	cd "$work/$name"
	tofu init -plugin-dir="$plugins" >/dev/null
	tofu plan -out=plan >/dev/null
	tofu show -json plan >"$here/recorded/$name.plan.json"
	tofu apply plan >/dev/null
	tofu show -json >"$here/recorded/$name.show.json"
	cp terraform.tfstate "$here/recorded/$name.tfstate"
done
