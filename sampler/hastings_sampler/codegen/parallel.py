"""A loop whose iterations, or pieces, any thread may take.

The loop's body becomes a function. The kernel's own thread posts that on a board, and works through the
pieces from the first, while helpers that are watching the board take them from the last. So a helper that
comes late or never costs nothing, and with two threads each keeps to the rows that are in its cache.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from hastings_sampler.codegen.builder import Builder, Index, Value, as_value
from hastings_sampler.codegen.memory import Memory, Slot

# The board's cells. Those that different threads write are a cache line apart.
_UNCLAIMED, _LAST, _FUNCTION, _CAPTURED, _DONE, CLOSED, BOARD_CELLS = 0, 1, 2, 3, 8, 16, 24
# A helper gives its core up for a moment after this many looks at an empty board.
_LOOKS = 20_000
_NAMES, _DEFINITIONS = re.compile(r"%v\d+"), re.compile(r"^(%v\d+) =", re.MULTILINE)


@contextmanager
def pieces(memory: Memory, count: Index) -> Iterator[Value]:
    """Gives the piece's number. What is allocated meanwhile is each thread's own. Such loops don't nest."""
    builder, board = memory.builder, memory.board
    with builder.apart() as frame:
        yield Value("%piece", "integer", False, builder.depth)
    body, name = "\n".join([*frame.allocations, *frame.lines]), f"@piece.{builder.name()}"
    own = set(_DEFINITIONS.findall(body))
    outer = [x for x in dict.fromkeys(_NAMES.findall(body)) if x in builder.values and x not in own]
    record, loads = _capture(builder, [builder.values[x] for x in outer])
    builder.declarations[
        f"define internal void {name}(ptr %table, ptr %captured, i64 %piece) nounwind {{\n"
        f"{loads}\n{body}\nret void\n}}"
    ] = None
    arguments = f"ptr %table, ptr {board.text}, ptr {name}, ptr {record.text}, i64 {as_value(count).text}"
    builder.emit(f"call void @fork({arguments})")


def _capture(builder: Builder, values: list[Value]) -> tuple[Value, str]:
    """Writes the values to a record. Gives that, and the code that reads them back under the same names."""
    layout = f"{{{', '.join(builder.type(value.kind, value.wide) for value in values)}}}"
    record, loads = builder.allocate(layout), []
    for number, value in enumerate(values):
        field = f"getelementptr {layout}, ptr @, i32 0, i32 {number}"
        place = builder.assign(field.replace("@", record.text), "pointer", False)
        builder.emit(f"store {builder.typed(value)}, ptr {place.text}, align 8")
        loads.append(f"{place.text} = {field.replace('@', '%captured')}")
        loads.append(f"{value.text} = load {builder.type(value.kind, value.wide)}, ptr {place.text}, align 8")
    return record, "\n".join(loads)


def with_helpers(memory: Memory, entry: str, main: str) -> list[str]:
    """The functions that run `pieces`, and an entry that serves the board if its table is a helper's."""
    serves = memory.slots.index(Slot("serves"))
    pause = "call void @llvm.x86.sse2.pause()" if memory.builder.vector > 2 else ""
    cells = "\n".join(
        f"%{name} = getelementptr i64, ptr %board, i64 {cell}"
        for name, cell in zip(
            ("unclaimed", "last", "function", "captured", "done", "closed"),
            (_UNCLAIMED, _LAST, _FUNCTION, _CAPTURED, _DONE, CLOSED),
            strict=True,
        )
    )
    fork = f"""define internal void @fork(ptr %table, ptr %board, ptr %body, ptr %record, i64 %count) {{
        begin:
            {cells}
            store ptr %body, ptr %function
            store ptr %record, ptr %captured
            store i64 %count, ptr %last
            store atomic i64 0, ptr %done monotonic, align 8
            store atomic i64 %count, ptr %unclaimed release, align 8
            br label %claim
        claim:
            %own = phi i64 [0, %begin], [%next, %work]
            %left = atomicrmw sub ptr %unclaimed, i64 1 acq_rel
            %claimed = icmp sgt i64 %left, 0
            br i1 %claimed, label %work, label %join
        work:
            call void %body(ptr %table, ptr %record, i64 %own) noinline
            %next = add i64 %own, 1
            br label %claim
        join:
            %helped = load atomic i64, ptr %done acquire, align 8
            %total = add i64 %helped, %own
            %all = icmp eq i64 %total, %count
            br i1 %all, label %end, label %wait
        wait:
            {pause}
            br label %join
        end:
            ret void
        }}"""
    serve = f"""define void @{entry}(ptr %table) nounwind {{
        begin:
            %slot = getelementptr ptr, ptr %table, i64 {serves}
            %board = load ptr, ptr %slot
            %leads = icmp eq ptr %board, null
            {cells}
            br i1 %leads, label %lead, label %look
        lead:
            call void @{main}(ptr %table) noinline
            ret void
        look:
            %looks = phi i64 [0, %begin], [0, %work], [%more, %wait]
            %seen = load atomic i64, ptr %unclaimed monotonic, align 8
            %any = icmp sgt i64 %seen, 0
            br i1 %any, label %claim, label %wait
        claim:
            %left = atomicrmw sub ptr %unclaimed, i64 1 acq_rel
            %claimed = icmp sgt i64 %left, 0
            br i1 %claimed, label %work, label %wait
        work:
            %after = atomicrmw sub ptr %last, i64 1 monotonic
            %piece = sub i64 %after, 1
            %body = load ptr, ptr %function
            %record = load ptr, ptr %captured
            call void %body(ptr %table, ptr %record, i64 %piece)
            %before = atomicrmw add ptr %done, i64 1 release
            br label %look
        wait:
            {pause}
            %more = add i64 %looks, 1
            %patient = icmp slt i64 %more, {_LOOKS}
            %state = load atomic i64, ptr %closed monotonic, align 8
            %open = icmp eq i64 %state, 0
            %stays = and i1 %patient, %open
            br i1 %stays, label %look, label %end
        end:
            ret void
        }}"""
    return [fork, serve, "declare void @llvm.x86.sse2.pause()"][: 3 if pause else 2]
