"""A plugin from another toolchain: it reads like any other, and tries what WASI offers."""

import json
import os
import socket
import sys
import time
from collections.abc import Callable

import wit_world
from componentize_py_types import Err
from wit_world.imports import sql_read, types

Arguments = dict[str, str]


def count(arguments: Arguments) -> str:
    rows = json.loads(sql_read.query(arguments["sql"]).read())["rows"]
    return f"{len(rows)} rows"


def write_to_stdout(arguments: Arguments) -> str:
    for stream in (sys.stdout, sys.stderr):
        print(arguments["text"], file=stream, flush=True)
    return "printed"


def read_file(arguments: Arguments) -> str:
    with open(arguments["path"], encoding="utf-8") as file:
        return file.read()


def environment(_: Arguments) -> str:
    return json.dumps(dict(os.environ))


def connect(arguments: Arguments) -> str:
    with socket.socket() as stream:
        stream.connect(("127.0.0.1", int(arguments["port"])))
    return "connected"


def sleep(_: Arguments) -> str:
    time.sleep(3600)
    return "woke"


TOOLS: dict[str, tuple[Callable[[Arguments], str], list[str]]] = {
    "python_count": (count, ["sql"]),
    "python_print": (write_to_stdout, ["text"]),
    "python_read_file": (read_file, ["path"]),
    "python_environment": (environment, []),
    "python_connect": (connect, ["port"]),
    "python_sleep": (sleep, []),
}


class WitWorld(wit_world.WitWorld):
    def manifest(self) -> str:
        tools = [
            {
                "name": tool,
                "description": "For tests.",
                "input_schema": {
                    "type": "object",
                    "properties": {name: {"type": "string"} for name in names},
                    "required": names,
                },
                "needs": "sql_read",
            }
            for tool, (_, names) in TOOLS.items()
        ]
        return json.dumps({"name": "python", "description": "A test guest", "tools": tools})

    def call(self, tool: str, arguments: str) -> types.Answer:
        try:
            return types.Answer_Text(TOOLS[tool][0](json.loads(arguments)))
        except OSError as error:
            raise Err(types.Error_Failed(type(error).__name__)) from None
