"""An OpenAI-style server on the loopback interface, whose every response a test chooses."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class ChatMock(ThreadingHTTPServer):
    """`script` holds the next responses, and `usual` gives the rest.

    Each is a reply's text, a function from the last message to one, a (status, body, headers)
    tuple, or one of HANG, TRICKLE and CUT.
    """

    HANG, TRICKLE, CUT = object(), object(), object()
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script, self.usual = [], "REST"
        self.requests, self.keys = [], []
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A client that has given up closes its connection."""

    @property
    def prompts(self):
        return [request["messages"][-1]["content"] for request in self.requests]


def completion(content):
    """Every reply costs 10 prompt tokens and 2 completion tokens."""
    message = {"role": "assistant", "content": content}
    usage = {"prompt_tokens": 10, "completion_tokens": 2}
    return json.dumps({"choices": [{"index": 0, "message": message}], "usage": usage})


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        mock = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        mock.requests.append(request)
        mock.keys.append(self.headers["Authorization"].removeprefix("Bearer "))
        response = mock.script.pop(0) if mock.script else mock.usual
        if callable(response):
            response = response(request["messages"][-1]["content"])
        if response is mock.HANG:
            mock.closing.wait()
        elif response is mock.TRICKLE:
            self._begin(200, 1_000_000)
            while not mock.closing.wait(0.02):
                self.wfile.write(b" ")
        elif response is mock.CUT:
            self._begin(200, 1000)
            self.wfile.write(b'{"choices": [')
        else:
            is_reply = not isinstance(response, tuple)
            status, body, *headers = (200, completion(response)) if is_reply else response
            self._begin(status, len(body.encode()), *headers)
            self.wfile.write(body.encode())

    def _begin(self, status, length, headers=None):
        self.send_response(status)
        usual = {"Content-Type": "application/json", "Content-Length": length}
        for name, value in (usual | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass
