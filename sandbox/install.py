"""Runs once, while the supervisor is added to an image."""

import compileall
import os
import py_compile
import sys

from . import CA_BUNDLE, ROOT

_IMAGE_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt")


def main() -> None:
    if not os.path.exists("/bin/sh"):
        sys.exit("it has no /bin/sh")
    unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
    compileall.compile_dir(f"{ROOT}/sandbox", quiet=1, force=True, invalidation_mode=unchecked)
    if os.path.exists(CA_BUNDLE):
        # The user's certificates add to those that the image trusts.
        with open(CA_BUNDLE, "ab") as bundle:
            for path in filter(os.path.exists, _IMAGE_BUNDLES):
                with open(path, "rb") as own:
                    bundle.write(b"\n" + own.read())
