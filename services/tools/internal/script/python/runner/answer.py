"""Answers one request, inside the jail, and ends the process."""

import io
import json
import os
import signal
import sys
from types import FrameType, ModuleType
from typing import NoReturn

import program
import reads
import settings
import values


class Log(io.TextIOBase):
    text = ""

    def write(self, text: str) -> int:
        self.text += text[: settings.MAX_LOG - len(self.text)]
        return len(text)


def answer(request: bytes, reply_file: int) -> NoReturn:
    log = Log()

    def finish(output: str = "", **header: object) -> NoReturn:
        signal.setitimer(signal.ITIMER_REAL, 0)
        body = output[: settings.MAX_OUTPUT + 1].encode(errors="replace")[: settings.MAX_OUTPUT + 1]
        os.write(reply_file, json.dumps({**header, "log": log.text}).encode() + b"\n" + body)
        os._exit(0)

    # It raises nothing, so no `except` in the script can carry on.
    def out_of_time(_: int, frame: "FrameType | None") -> NoReturn:
        while frame and frame.f_code.co_filename != program.FILENAME:
            frame = frame.f_back
        finish(exceeded="time", line=frame.f_lineno if frame else 0)

    line, _, data = request.partition(b"\n")
    header = json.loads(line)
    sys.stdout = sys.stderr = log
    signal.signal(signal.SIGALRM, out_of_time)
    signal.setitimer(signal.ITIMER_REAL, header["timeoutMs"] / 1000)
    room_for_reply = bytes(4 << 20)
    try:
        compiled = program.compile_script(header["code"])
        if header["checkOnly"]:
            finish(reads=reads.find_reads(header["code"]))
        variables = make_variables(data)
        exec(compiled, variables)  # noqa: S102
        finish(values.encode(variables[program.RESULT]))
    except BaseException as error:  # noqa: BLE001
        del room_for_reply
        if isinstance(error, MemoryError):
            finish(exceeded="memory", line=line_of(error))
        finish(error=describe(error)[: settings.MAX_LOG], line=line_of(error))


def make_variables(data: bytes) -> dict[str, object]:
    flow_input, steps, args = values.decode(data)
    # A real module, since dataclasses and others look a class's module up.
    module = sys.modules["__main__"] = ModuleType("__main__")
    variables = vars(module)
    variables.update({name: value for name, value in args.items() if not name.startswith("__")})
    variables.update({"input": flow_input, "steps": steps, "input_args": args, program.RESULT: None})
    return variables


def describe(error: BaseException) -> str:
    message = error.msg if isinstance(error, SyntaxError) else str(error)
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


def line_of(error: BaseException) -> "int | None":
    """Returns the innermost line that is the script's own."""
    line = error.lineno if isinstance(error, SyntaxError) and error.filename == program.FILENAME else None
    trace = error.__traceback__
    while trace:
        if trace.tb_frame.f_code.co_filename == program.FILENAME:
            line = trace.tb_lineno
        trace = trace.tb_next
    return line
