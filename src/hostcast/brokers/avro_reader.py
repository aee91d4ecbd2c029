"""Decode selected fields of an Avro record, and skip the others without materializing them.

An alert has up to 40,000 values, of which hostcast needs about 5%. fastavro takes 1 to 14 ms per alert, even with a
reader schema; this reader takes a twentieth of that. The schema is compiled to a list of instructions, which a
Numba loop interprets. Numba does not check array bounds, so the loop validates every offset itself.
"""

import math
from collections.abc import Container, Mapping
from typing import Any

import numba
import numpy as np

from hostcast.numerics.arrays import Array

# Opcodes. ``_run_program`` relies on the order of the first five.
_LONG, _FLOAT, _DOUBLE, _BOOLEAN, _STRING, _FIXED, _UNION, _JUMP, _BLOCK_START, _NEXT_ITEM, _NEW_ROW = range(11)
#: Skips a nullable value of fixed size, which most of a Rubin alert consists of.
_SKIP_NULLABLE = 11
_BYTE_COUNTS = frozendict({_FLOAT: 4, _DOUBLE: 8, _BOOLEAN: 1})
_PRIMITIVES = frozendict(
    int=_LONG, long=_LONG, enum=_LONG, float=_FLOAT, double=_DOUBLE, boolean=_BOOLEAN, string=_STRING, bytes=_STRING
)
_UNSET_SLOT, _NONE = np.iinfo(np.int64).min, -1
_MAX_DEPTH, _MAX_INSTRUCTIONS, _MAX_STRING_BYTES = 16, 100_000, 255
_INITIAL_ROW_CAPACITY = 2048


class AvroProjectionReader:
    """A reader that projects Avro records of one schema onto selected fields.

    Parameters
    ----------
    schema : dict
        The writer schema.
    fields : container of str
        The dotted paths of the scalar fields to decode.
    row_paths : container of str
        The dotted paths of records, or arrays of records, that each produce a row of numbers.
    columns : mapping of str to int
        The column index of each field of those records. A string is stored as its first byte.

    Raises
    ------
    ValueError
        If ``schema`` is recursive or too large.
    """

    def __init__(
        self, schema: Any, fields: Container[str], row_paths: Container[str], columns: Mapping[str, int]
    ) -> None:
        self._fields, self._row_paths, self._columns = fields, row_paths, columns
        self._column_count = max(columns.values()) + 1
        self._named_schemas: dict[str, Any] = {}
        self._slot_fields: list[tuple[str, int]] = []
        #: Each instruction is [opcode, argument, null union branch, output slot, output column].
        self._instructions: list[list[int]] = []
        self._compile_schema(schema, "", 0)
        self._emit_instruction(_FIXED)  # A no-op that terminates the last run of _SKIP_NULLABLE.
        self._program = np.array(self._instructions, np.int32).reshape(-1, 5)

    def __call__(self, data: bytes, start: int) -> tuple[dict[str, Any], Array, int]:
        """Decode one record.

        Parameters
        ----------
        data : bytes
            Binary Avro.
        start : int
            The byte offset of the record.

        Returns
        -------
        values : dict
            The ``fields`` that are neither null nor NaN, by path. Strings are truncated to 255 bytes.
        rows : ndarray, shape (row_count, column_count)
            NaN where a field is null or missing.
        end : int
            The byte offset after the record.

        Raises
        ------
        ValueError
            If the record is truncated or does not match the schema.
        """
        slots, view = np.empty(len(self._slot_fields), np.int64), np.frombuffer(data, np.uint8)
        row_count, row_capacity = 0, -1
        while row_count > row_capacity:
            rows = np.empty((row_capacity := max(row_count, _INITIAL_ROW_CAPACITY), self._column_count))
            slots.fill(_UNSET_SLOT)
            row_count, end = _run_program(self._program, view, start, slots, rows)
        if end < 0:
            raise ValueError(f"the Avro record at byte {start:,} is truncated, or does not match its schema")
        values: dict[str, Any] = {}
        for (path, opcode), integer, real_value in zip(
            self._slot_fields, slots.tolist(), slots.view(np.float64).tolist(), strict=True
        ):
            if integer != _UNSET_SLOT:
                if opcode == _STRING:
                    values[path] = data[integer >> 8 : (integer >> 8) + (integer & 255)].decode(errors="replace")
                elif opcode not in (_FLOAT, _DOUBLE):
                    values[path] = integer
                elif not math.isnan(real_value):
                    values[path] = real_value
        return values, rows[:row_count].copy(), end

    def _emit_instruction(
        self, opcode: int, argument: int = 0, null_branch: int = _NONE, slot: int = _NONE, column: int = _NONE
    ) -> list[int]:
        """Append an instruction, and return it so that the caller can patch its jump target."""
        self._instructions.append([opcode, argument, null_branch, slot, column])
        return self._instructions[-1]

    def _compile_schema(self, schema: Any, path: str, depth: int, null_branch: int = _NONE) -> None:
        if depth >= _MAX_DEPTH or len(self._instructions) > _MAX_INSTRUCTIONS:
            raise ValueError(
                f"the Avro schema is recursive or too large at the field {path!r:.100}: the limits are "
                f"{_MAX_DEPTH} levels and {_MAX_INSTRUCTIONS:,} instructions"
            )
        if isinstance(schema, list):
            return self._compile_union(schema, path, depth)
        if isinstance(schema, str):
            is_primitive = schema in _PRIMITIVES or schema == "null"
            schema = {"type": schema} if is_primitive else self._named_schemas[schema]
        type_name = schema["type"]
        if "name" in schema:
            self._named_schemas[schema["name"]] = schema
        if type_name == "record":
            if path in self._row_paths:
                self._emit_instruction(_NEW_ROW)
            for field in schema["fields"]:
                self._compile_schema(field["type"], f"{path}.{field['name']}".lstrip("."), depth + 1)
        elif type_name in ("array", "map"):
            start, block_start = len(self._instructions), self._emit_instruction(_BLOCK_START)
            if type_name == "map":
                self._emit_instruction(_STRING)
            self._compile_schema(schema["items" if type_name == "array" else "values"], path, depth + 1)
            self._emit_instruction(_NEXT_ITEM, start)
            block_start[1] = len(self._instructions)
        elif type_name == "fixed":
            self._emit_instruction(_FIXED, max(schema["size"], 0))
        elif type_name != "null":
            parent, _, name = path.rpartition(".")
            slot = len(self._slot_fields) if path in self._fields else _NONE
            self._slot_fields += [(path, _PRIMITIVES[type_name])] * (slot >= 0)
            column = self._columns.get(name, _NONE) if parent in self._row_paths else _NONE
            opcode = _PRIMITIVES[type_name]
            if slot == column == _NONE and opcode in _BYTE_COUNTS:
                self._emit_instruction(
                    _FIXED if null_branch == _NONE else _SKIP_NULLABLE, _BYTE_COUNTS[opcode], null_branch
                )
            else:
                self._emit_instruction(opcode, 0, null_branch, slot, column)
        return None

    def _compile_union(self, branches: list[Any], path: str, depth: int) -> None:
        if len(branches) == 2 and "null" in branches:
            null_branch = branches.index("null")
            # A nullable primitive, as nearly every field is, compiles to a single instruction.
            if isinstance(other := branches[1 - null_branch], str) and other in _PRIMITIVES:
                return self._compile_schema(other, path, depth, null_branch)
        self._emit_instruction(_UNION, len(branches))
        entries, exits = [self._emit_instruction(_JUMP) for _ in branches], []
        for entry, branch in zip(entries, branches, strict=True):
            entry[1] = len(self._instructions)
            self._compile_schema(branch, path, depth + 1)
            exits.append(self._emit_instruction(_JUMP))
        for jump in exits:
            jump[1] = len(self._instructions)
        return None


@numba.njit(cache=True, inline="always")
def _read_long(data: Array, offset: int) -> tuple[int, int]:
    """Read a zigzag varint, and return it with the next offset, which exceeds ``len(data)`` on failure."""
    bits, shift = np.uint64(0), np.uint64(0)
    while offset < len(data) and shift < 70:
        byte = np.uint64(data[np.uint64(offset)])
        bits |= (byte & np.uint64(127)) << shift
        offset += 1
        if byte < 128:
            return np.int64(bits >> np.uint64(1)) ^ -np.int64(bits & np.uint64(1)), offset  # type: ignore[return-value]
        shift += np.uint64(7)
    return 0, len(data) + 1


@numba.njit(cache=True)
def _skip_nullables(program: Array, counter: int, data: Array, offset: int) -> tuple[int, int]:
    """Run consecutive _SKIP_NULLABLE instructions, and return the next counter and offset, as ``_read_long`` does.

    Unsigned indices spare Numba's check for a negative index.
    """
    while program[np.uint64(counter), 0] == _SKIP_NULLABLE:
        branch = data[np.uint64(offset)] if offset < len(data) else 1
        if branch | 2 != 2:
            return counter, len(data) + 1
        if branch != 2 * program[np.uint64(counter), 2]:
            offset += program[np.uint64(counter), 1]
        counter, offset = counter + 1, offset + 1
    return counter, offset


@numba.njit(cache=True, nogil=True)
def _run_program(program: Array, data: Array, offset: int, slots: Array, rows: Array) -> tuple[int, int]:
    """Decode one record into ``slots`` and ``rows``.

    Return the row count, which can exceed ``len(rows)``, and the end offset, which is -1 for invalid data.
    """
    real_slots, size, row = slots.view(np.float64), len(data), 0
    remaining_items, buffer = np.zeros(_MAX_DEPTH + 1, np.int64), np.zeros(8, np.uint8)
    as_float32, as_float64 = buffer.view(np.float32), buffer.view(np.float64)
    counter, depth, row_count, item_budget = 0, 0, 0, size
    while counter < len(program) and offset <= size:
        if program[np.uint64(counter), 0] == _SKIP_NULLABLE:
            counter, offset = _skip_nullables(program, counter, data, offset)
        if offset > size:
            return 0, -1
        index = np.uint64(counter)
        opcode, argument, null_branch = program[index, 0], program[index, 1], program[index, 2]
        slot, column = program[index, 3], program[index, 4]
        counter += 1
        if null_branch >= 0:
            offset += 1
            if offset > size or data[offset - 1] | 2 != 2:
                return 0, -1
            if data[offset - 1] == 2 * null_branch:
                continue
        if _FLOAT <= opcode <= _DOUBLE:
            length = 4 if opcode == _FLOAT else 8
            offset += length
            if (slot >= 0 or column >= 0) and offset <= size:
                for byte_index in range(length):
                    buffer[byte_index] = data[offset - length + byte_index]
                real_value = np.float64(as_float32[0]) if opcode == _FLOAT else as_float64[0]
                if slot >= 0:
                    real_slots[slot] = real_value + 0.0  # Converts -0.0, which has the bit pattern of _UNSET_SLOT.
                if column >= 0:
                    rows[row, column] = real_value
        elif opcode <= _STRING:
            integer, offset = _read_long(data, offset)
            integer = cell_value = -integer if opcode == _BOOLEAN else integer
            if opcode == _STRING:
                if not 0 <= integer <= size - offset:
                    return 0, -1
                # The slot packs the string's offset and its length, which takes the low 8 bits.
                cell_value, integer, offset = (
                    data[offset] if integer else 0,
                    offset << 8 | min(integer, _MAX_STRING_BYTES),
                    offset + integer,
                )
            if slot >= 0:
                slots[slot] = integer
            if column >= 0:
                rows[row, column] = cell_value
        elif opcode == _FIXED:
            offset += argument
        elif opcode == _JUMP:
            counter = argument
        elif opcode == _UNION:
            branch, offset = _read_long(data, offset)
            if not 0 <= branch < argument:
                return 0, -1
            counter += branch
        elif opcode == _BLOCK_START:
            item_count, offset = _read_long(data, offset)
            if item_count < 0:
                item_count, offset = -item_count, _read_long(data, offset)[1]
            if not 0 <= item_count <= item_budget:
                return 0, -1
            item_budget -= item_count
            remaining_items[depth + 1] = item_count
            depth, counter = (depth + 1, counter) if item_count else (depth, argument)
        elif opcode == _NEXT_ITEM:
            remaining_items[depth] -= 1
            depth, counter = (depth, argument + 1) if remaining_items[depth] else (depth - 1, argument)
        else:
            row, row_count = min(row_count, len(rows) - 1), row_count + 1
            for column_index in range(rows.shape[1]):
                rows[row, column_index] = np.nan
    return row_count, offset if offset <= size else -1
