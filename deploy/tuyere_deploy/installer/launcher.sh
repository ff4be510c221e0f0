#!/bin/sh
# The `tuyere` command of the current release. It works from wherever this folder is mounted.
self=$(readlink -f -- "$0")
folder=${self%/*/*}
read -r name <"$folder/current" || exit 1
release=$folder/releases/$name
[ -z "${TUYERE_PYTHON:-}" ] || exec "$TUYERE_PYTHON" -I -S "$release" "$@"
while read -r python <&3; do
    wanted=$python
    if command -v -- "$python" >/dev/null; then
        exec "$python" -I -S "$release" "$@" 3<&-
    fi
done 3<"$release/interpreters"
echo "tuyere: there is no $wanted here; install it, or flash again with --python" >&2
exit 1
