#!/bin/sh
# Copies Debian's Python with its own loader and libraries, so that it runs in any Linux image.
set -eu
/usr/bin/python3 -c 'import sys; sys.exit(sys.version_info < (3, 10))'
target=/opt/lightsage/python
stdlib=$(/usr/bin/python3 -c 'import os; print(os.path.dirname(os.__file__))')
copy=$target/lib/$(basename "$stdlib")

mkdir -p "$target/bin" "$target/lib"
cp -L /usr/bin/python3 "$target/bin/python3"
cp -a "$stdlib" "$copy"
rm -rf "$copy"/config-* "$copy/test" "$copy/pydoc_data" "$copy/sitecustomize.py"
# The supervisor needs none of the modules that bring large libraries with them.
rm -f "$copy"/lib-dynload/_ssl.* "$copy"/lib-dynload/_hashlib.* "$copy"/lib-dynload/_sqlite3.* \
    "$copy"/lib-dynload/_dbm.* "$copy"/lib-dynload/_curses* "$copy"/lib-dynload/readline.* \
    "$copy"/lib-dynload/nis.*

ldd /usr/bin/python3 "$copy"/lib-dynload/*.so | awk '$2 == "=>" { print $3 }' | sort -u |
    while read -r library; do cp -L "$library" "$target/lib/"; done
cp -L "$(ldd /usr/bin/python3 | awk '$1 ~ /^\// { print $1 }')" "$target/lib/ld.so"
/usr/bin/python3 -m compileall -q -f --invalidation-mode unchecked-hash "$copy"
