"""The application. From this folder: uvicorn shop:app --port 8800"""

import os

import assistant
from catalog_evals import evals
from fastapi import FastAPI

app = FastAPI()
app.add_route("/api/evals", evals.asgi(os.environ["CATALOG_SERVICE_KEY"]), ["GET", "POST"])


@app.get("/ask")
def ask(question: str):
    return [assistant.describe(product) for product in assistant.search(question)]
