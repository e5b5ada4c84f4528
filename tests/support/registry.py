"""A small Schema Registry on loopback, and the framing of records that use it."""

import base64
import io
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import fastavro

from tests.support.brokers import free_port


def frame(schema_id, payload):
    return b"\0" + schema_id.to_bytes(4) + payload


def avro_bytes(schema, value):
    written = io.BytesIO()
    fastavro.schemaless_writer(written, schema, value)
    return written.getvalue()


def frame_avro(schema_id, schema, value):
    return frame(schema_id, avro_bytes(schema, value))


def frame_protobuf(schema_id, message, indexes=(0,)):
    """`indexes` lead to the message's type in its file, through nested ones."""
    numbers = [0] if tuple(indexes) == (0,) else [len(indexes), *indexes]
    return frame(schema_id, b"".join(avro_bytes("long", number) for number in numbers) + message.SerializeToString())


class Registry:
    """Answers the requests that a consumer makes. Set `status` to fail them all, or `stalled` to answer none.

    `status_by_id` fails single schemas. The list of schemas comes in pages of at most `page_limit`.
    """

    def __init__(self, user_info=None, first_id=1):
        self.requests = []
        self.status = None
        self.stalled = False
        self.status_by_id = {}
        self.delay_s = 0
        self.serves_serialized = True
        self.serves_list = True
        self.page_limit = 1000
        self.unlisted = set()
        self._authorization = user_info and f"Basic {base64.b64encode(user_info.encode()).decode()}"
        self._first_id = first_id
        self._schemas = {}
        self._subjects = {}
        self._port = free_port()
        self._server = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def url(self):
        return f"http://127.0.0.1:{self._port}"

    def register(self, schema, kind="AVRO", references=None):
        """Takes a schema as JSON text or as its value, or for PROTOBUF a FileDescriptorProto. Returns its id.

        `references` gives, by name, the ids of the schemas that this one uses.
        """
        if hasattr(schema, "SerializeToString"):
            schema = base64.b64encode(schema.SerializeToString()).decode()
        schema_id = self._first_id + len(self._schemas)
        entry = {"schema": schema if isinstance(schema, str) else json.dumps(schema)}
        if kind.upper() != "AVRO":
            entry["schemaType"] = kind.upper()
        if references:
            entry["references"] = [
                {"name": name, "subject": f"schemas/{used}", "version": 1} for name, used in references.items()
            ]
        self._schemas[schema_id] = entry
        self._subjects[f"schemas/{schema_id}"] = entry | {"id": schema_id, "version": 1}
        return schema_id

    def start(self):
        """Also after `stop`, at the same address."""
        self._stopped = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", self._port), _Handler)
        self._server.registry = self
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        if self._server:
            self._stopped.set()
            self._server.shutdown()
            self._server.server_close()
            self._server = None

    def answer(self, target, authorization):
        self.requests.append(target)
        self._stopped.wait(None if self.stalled else self.delay_s)
        if self.status or (self._authorization and authorization != self._authorization):
            return self.status or 401, {"error_code": self.status or 401, "message": f"refused {authorization}"}
        url = urlsplit(target)
        query = {name: values[0] for name, values in parse_qs(url.query).items()}
        if url.path == "/schemas" and self.serves_list:
            listed = [it | {"subject": name} for name, it in self._subjects.items() if it["id"] not in self.unlisted]
            return 200, listed[int(query["offset"]) :][: min(int(query["limit"]), self.page_limit)]
        if url.path in ("/schemas/types", "/subjects"):
            return 200, list(self._subjects) if url.path == "/subjects" else ["AVRO", "JSON", "PROTOBUF"]
        if found := re.fullmatch(r"/schemas/ids/(\d+)", url.path):
            if status := self.status_by_id.get(int(found[1])):
                return status, {"error_code": status * 100 + 1, "message": "not this one"}
            entry, missing = self._schemas.get(int(found[1])), 40403
        elif found := re.fullmatch(r"/subjects/([^/]+)/versions/1", url.path):
            entry, missing = self._subjects.get(unquote(found[1])), 40401
        else:
            entry, missing = None, 404
        if entry is None:
            return 404, {"error_code": missing, "message": "not found"}
        serialized = self.serves_serialized and query.get("format") == "serialized"
        if entry.get("schemaType") == "PROTOBUF" and not serialized:
            return 200, entry | {"schema": 'syntax = "proto3";\n// stands for the text of the file\n'}
        return 200, entry


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._send(*self.server.registry.answer(self.path, self.headers.get("Authorization")))

    def do_POST(self):
        """Stands for an OAuth token issuer that knows no client."""
        self.rfile.read(int(self.headers["Content-Length"]))
        self._send(self.server.registry.status or 401, {"error": "invalid_client"})

    def _send(self, status, answer):
        if not self.server.registry.stalled:
            body = json.dumps(answer).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass
