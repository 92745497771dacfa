"""One way to call all four clients.

The Go, Java and C++ drivers read a JSON command a line, run it on `threads` threads at once, and
write a line with each thread's `value`, or its `code` and `message`. The commands, by `op`:

    connect   target, model, timeout, and perhaps version, label, signature, batch_size,
              allow_similar_keys, ca, cert, key and, for C++, headers
    encode    rows, perhaps schema (JSON text) -> Examples in hex, or with path a TFRecord file
    predict   rows -> version, outputs, examples
    rank      context, rows -> as predict
    recommend context, k, exclude -> version, items (as text), scores
    labels    -> [name of its logits, task, classes] for each label, and the context features
    examples  examples (hex) -> as predict
    tensors   signature, inputs -> as predict
    classes   -> the schema's classes
    status    -> [version, state, error] for each version
    wait      timeout
    predict_and_close  rows -> as predict, closing the client meanwhile (Java only)
    fork      rows -> how a forked child fares in scoring them (C++ only)

A tensor is its type, its shape and its values as text. A number in a row is {"int": text} or
{"float": text}, so that no JSON library can round it; bytes are {"hex": text}, a time is
{"millis": text}, and a nested row is {"object": row}.
"""

import json
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple
from datetime import UTC, datetime, timedelta

import numpy as np

from widedeep.api import WideDeepError
from widedeep.core import Schema
from widedeep.serving import Client, ServingError
from widedeep.serving.clients.python.rows import collect_rows, serialize_rows

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Refusal(Exception):
    """`code` is a gRPC status, ROW for a row that does not fit, or else UNKNOWN."""

    def __init__(self, code, message):
        super().__init__(f"{code} {message}")
        self.code = code


class ProcessDriver:
    def __init__(self, command):
        self._log = tempfile.NamedTemporaryFile("r+", errors="replace")  # noqa: SIM115
        with open(self._log.name, "ab") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            self._process = subprocess.Popen(command, stderr=log, **pipes)

    def close(self):
        self._process.kill()
        self._process.communicate()
        self._log.close()

    def call_many(self, threads, op, **arguments):
        line = json.dumps({"op": op, "threads": threads, **arguments}, ensure_ascii=False)
        self._process.stdin.write(f"{line}\n".encode())
        self._process.stdin.flush()
        answer = self._process.stdout.readline()
        assert answer, f"The driver ended: {self._log.read()[-4000:]}"
        replies = json.loads(answer)
        for reply in replies:
            if "code" in reply:
                raise Refusal(reply["code"], reply["message"])
        return [reply.get("value") for reply in replies]

    def call(self, op, **arguments):
        return self.call_many(1, op, **arguments)[0]

    def connect(self, target, model, timeout=60, **options):
        self.call("connect", target=target, model=model, timeout=timeout, **options)

    def encode(self, rows, schema=None, **arguments):
        schema = schema and json.dumps(schema)
        encoded = self.call("encode", rows=tag_rows(rows), schema=schema, **arguments)
        return [bytes.fromhex(example) for example in encoded or []]

    def predict_many(self, threads, rows):
        return list(map(read_result, self.call_many(threads, "predict", rows=tag_rows(rows))))

    def predict(self, rows):
        return self.predict_many(1, rows)[0]

    def rank(self, context, rows):
        return read_result(self.call("rank", context=tag(context), rows=tag_rows(rows)))

    def recommend(self, context, k=10, exclude=()):
        return self.call("recommend", context=tag(context), k=k, exclude=tag(exclude))

    def labels(self):
        return self.call("labels")

    def predict_examples(self, examples):
        return read_result(self.call("examples", examples=[one.hex() for one in examples]))

    def predict_tensors(self, signature, inputs):
        inputs = {name: describe(np.asarray(array)) for name, array in inputs.items()}
        return read_result(self.call("tensors", signature=signature, inputs=inputs))

    def classes(self):
        return self.call("classes")

    def status(self):
        return self.call("status")

    def wait(self, timeout):
        self.call("wait", timeout=timeout)


class PythonDriver:
    def __init__(self):
        self._client = None

    def close(self):
        if self._client:
            self._client.close()

    def connect(self, target, model, timeout=60, ca=None, cert=None, key=None, **options):
        self.close()
        files = {"ca_file": ca, "cert_file": cert, "key_file": key}
        self._client = refusing(Client, target, model, timeout=timeout, **files, **options)

    def encode(self, rows, schema=None):
        schema = schema and Schema(**schema)
        return refusing(serialize_rows, collect_rows(rows), schema, with_labels=True)

    def predict_many(self, threads, rows):
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(self.predict, [rows] * threads))

    def predict(self, rows):
        result = refusing(self._client.predict, rows)
        return {"version": result.version, **result}

    predict_examples = predict

    def rank(self, context, rows):
        result = refusing(self._client.rank, context, rows)
        return {"version": result.version, **result}

    def recommend(self, context, k=10, exclude=()):
        best = refusing(self._client.recommend, context, k, exclude)
        return {"version": best.version, "items": list(map(str, best.items)), "scores": best.scores}

    def labels(self):
        schema = refusing(self._client.schema)
        labels = [
            [schema.output_name(label.name, "logits"), label.task, list(label.classes)]
            for label in schema.labels
        ]
        return [labels, list(schema.context)]

    def classes(self):
        schema = refusing(self._client.schema)
        return schema and list(schema.classes)

    def status(self):
        return [list(astuple(one)) for one in refusing(self._client.status)]

    def wait(self, timeout):
        refusing(self._client.wait_until_ready, timeout)


def refusing(call, *arguments, **options):
    try:
        return call(*arguments, **options)
    except ServingError as error:
        raise Refusal(error.code, error.message) from None
    except WideDeepError as error:
        in_row = str(error).startswith(("Row", "Candidate", "The context"))
        raise Refusal("ROW" if in_row else "UNKNOWN", str(error)) from None


def tag_rows(rows):
    return [{name: tag(cell) for name, cell in row.items()} for row in rows]


def tag(value):
    match value:
        case bool() | str() | None:
            return value
        case int():
            return {"int": str(value)}
        case float():
            return {"float": json.dumps(value)}
        case bytes():
            return {"hex": value.hex()}
        case dict():
            return {"object": tag_rows([value])[0]}
        case datetime():
            return {"millis": str((value - EPOCH) // timedelta(milliseconds=1))}
    return [tag(item) for item in value]


def describe(array):
    is_text = array.dtype.kind == "U"
    values = [value if is_text else json.dumps(value) for value in array.ravel().tolist()]
    return {
        "type": "string" if is_text else array.dtype.name,
        "shape": array.shape,
        "values": values,
    }


def read_result(value):
    result = {"version": value["version"], "examples": list(map(bytes.fromhex, value["examples"]))}
    for name, tensor in value["outputs"].items():
        if tensor["type"] == "string":
            array = np.array(tensor["values"], object)
        else:
            array = np.array([json.loads(text) for text in tensor["values"]], tensor["type"])
        result[name] = array.reshape(tensor["shape"])
    return result
