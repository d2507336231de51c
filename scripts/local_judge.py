"""Runs `lightsage judge-check` on a small open model, served by llama.cpp on this machine."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
HERE = Path(__file__).parent
FOLDER = HERE.parent / ".local-judge"


def find_server():
    own = FOLDER / "llama/bin/llama-server"
    if found := shutil.which("llama-server") or shutil.which(own):
        return found
    if not (conda := next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)):
        sys.exit("Put llama.cpp's llama-server on PATH, or micromamba or conda to install it with.")
    print("Installing llama.cpp from conda-forge.", file=sys.stderr)
    options = ["-qyp", FOLDER / "llama", "--override-channels", "-c", "conda-forge"]
    subprocess.run([conda, "create", *options, "llama.cpp=*=cpu*"], stdout=sys.stderr, check=True)
    return own


def find_model():
    if not (path := FOLDER / "judge.gguf").exists():
        print(f"Downloading and converting {MODEL}: 3.4 GB.", file=sys.stderr)
        python = FOLDER / "venv/bin/python"
        subprocess.run([sys.executable, "-m", "venv", FOLDER / "venv"], check=True)
        needs = ["huggingface_hub", "gguf==0.19.0", "numpy"]
        subprocess.run([python, "-m", "pip", "install", "--quiet", *needs], check=True)
        subprocess.run([python, HERE / "to_gguf.py", MODEL, path], check=True)
    return path


def wait_for(server, url):
    while server.poll() is None:
        with suppress(httpx.TransportError):
            if httpx.get(f"{url}/health", trust_env=False).is_success:
                return
        time.sleep(0.2)
    sys.exit(f"llama-server stopped. See {FOLDER / 'server.log'}.")


def main():
    FOLDER.mkdir(exist_ok=True)
    command = [find_server(), "-m", find_model(), "-c", "8192", "-np", "1", "--jinja"]
    command += ["--flash-attn", "off"]  # On a CPU it is slower.
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with (FOLDER / "server.log").open("w") as log:
        command += ["--host", "127.0.0.1", "--port", str(port)]
        server = subprocess.Popen(command, stdout=log, stderr=log)
    try:
        wait_for(server, url)
        env = os.environ | {"LIGHTSAGE_JUDGE_BASE_URL": f"{url}/v1", "no_proxy": "127.0.0.1"}
        check = ["judge-check", "--judge-model", "openai:smollm2-1.7b", "--concurrency", "1"]
        return subprocess.call([sys.executable, "-m", "lightsage", *check, *sys.argv[1:]], env=env)
    finally:
        server.terminate()
        server.wait()


if __name__ == "__main__":
    sys.exit(main())
