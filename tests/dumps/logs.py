"""Small logs in Triton's format, whose history is known because the test writes it."""

from workbench.dumps.loading import read_log

ATTRIBUTES = ' attributes {"ttg.num-warps" = 4 : i32}'


def function(*numbers, name="kernel", indent="  "):
    """A function with one constant for each number."""
    body = [f"  %c{index} = arith.constant {number} : i32" for index, number in enumerate(numbers)]
    lines = [f"tt.func public @{name}() {{", *body, "  tt.return", "}"]
    return "".join(f"{indent}{line}\n" for line in lines)


def module(*numbers, name="kernel", extra="", attributes=""):
    return f"module{attributes} {{\n{function(*numbers, name=name)}{extra}}}\n"


def dump(when, name, text, on=None):
    scope = f"('tt.func' operation: @{on})" if on else "('builtin.module' operation)"
    return f"// -----// IR Dump {when} SomePass ({name}) {scope} //----- //\n{text}\n\n"


def history(*parts):
    return read_log("".join(parts).encode(), "dump.log")


def outcomes(trace):
    return [(record.name, record.changed if record.known else None) for record in trace.passes]
