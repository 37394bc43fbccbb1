"""A WSGI application that scores one row, posted as a JSON list or object. See serving.md."""

import json
import os
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIEnvironment

import numpy as np

import pds_fast

MAX_BODY_BYTES = 2**20

model = pds_fast.load(os.environ["MODEL"])


def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    try:
        row = json.loads(environ["wsgi.input"].read(MAX_BODY_BYTES))
        status, response = "200 OK", {"prediction": np.asarray(model.predict_one(row)).tolist()}
    except (ValueError, RecursionError) as error:
        status, response = "400 Bad Request", {"error": str(error)}
    start_response(status, [("Content-Type", "application/json")])
    return [json.dumps(response).encode()]
