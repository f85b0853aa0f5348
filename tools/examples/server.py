# SPDX-License-Identifier: MIT
"""Scores Criteo records with the model of click_model.py, which all workers share.

    rowmap load clicks v1.rms --seal
    gunicorn --workers 4 server:application
    curl --data-binary @criteo.csv localhost:8000/score
    rowmap load clicks v2.rms --seal --replace

The weights are the map's vectors, so a request cannot get one version's rows and another's weights.
"""

import csv
import io
import json
import os
from collections.abc import Iterable
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment

from click_model import COLUMNS, predict, read_columns

import rowmap

NAME = os.environ.get("MODEL", "clicks")
MAX_BODY = 16 << 20

model = rowmap.open(NAME, writable=False)


def score(environ: WSGIEnvironment) -> tuple[str, dict[str, Any]]:
    global model

    if (environ["REQUEST_METHOD"], environ["PATH_INFO"]) != ("POST", "/score"):
        return "404 Not Found", {"error": "POST records to /score, as CSV with a header"}
    body = environ["wsgi.input"].read(MAX_BODY + 1)
    if len(body) > MAX_BODY:
        return "413 Content Too Large", {"error": f"the limit is {MAX_BODY} bytes"}
    try:
        keys = read_columns(io.StringIO(body.decode("utf-8-sig"), newline=""), COLUMNS)
    except (ValueError, csv.Error) as error:
        return "400 Bad Request", {"error": str(error)}

    if model.stale():
        model = rowmap.open(NAME, writable=False)
    current = model  # another thread may reopen it meanwhile
    scores = predict(current.gather(keys)).tolist()
    return "200 OK", {"version": current.meta["version"], "worker": os.getpid(), "scores": scores}


def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    status, reply = score(environ)
    start_response(status, [("Content-Type", "application/json")])
    return [json.dumps(reply).encode()]
