#!/bin/sh
# Installs what packages.txt lists for the purposes given, such as `build test`, if it is missing. On a system without
# apt it only names the packages.
set -eu

has_apt() { command -v apt-get >/dev/null && command -v dpkg-query >/dev/null; }

present() {
    case $1 in
    pc:*) pkg-config --exists "${1#pc:}" ;;
    h:*) echo "#include <${1#h:}>" | cc -I/opt/homebrew/include -I/usr/include/liblzf -E - ;;
    py:*) python3 -c "import ${1#py:}" ;;
    deb) ! has_apt || [ "$(dpkg-query -W -f '${db:Status-Status}' "$2")" = installed ] ;;
    *) command -v "$1" ;;
    esac >/dev/null 2>&1
}

needed='' optional='' brew=''
while read -r purpose probe debian homebrew; do
    case " $* " in *" $purpose "*) ;; *) continue ;; esac
    present "$probe" "$debian" && continue
    if [ "$purpose" = gpu ]; then optional="$optional $debian"; else needed="$needed $debian"; fi
    [ "$homebrew" = - ] || brew="$brew $homebrew"
done <"$(dirname "$0")/packages.txt"

offered() {
    for package in $optional; do
        if apt-cache show "$package" >/dev/null 2>&1; then printf ' %s' "$package"; fi
    done
}

if ! has_apt; then
    [ -z "$needed" ] || printf '%s\n' "Some packages seem to be missing." "  On macOS: brew install$brew" \
        "  Elsewhere, install what Debian calls:$needed" >&2
    exit 0
fi
[ -n "$needed$(offered)" ] || exit 0

as_root=''
[ "$(id -u)" = 0 ] || as_root=sudo
echo "Installing with ${as_root:+sudo }apt-get:$needed$optional"
# shellcheck disable=SC2046,SC2086 # the lists are split into words on purpose
install() {
    $as_root apt-get -qq update || echo "Some package lists were not updated; going on with those at hand." >&2
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -y --no-install-recommends install $needed $(offered)
}
if ! install; then
    echo "That failed. Have an administrator run: apt-get install$needed$optional" >&2
    [ -z "$needed" ] || exit 1
    echo "Going on without OpenCL." >&2
fi
