"""The logs of Zeek, Suricata and nfdump, as tables of the features that a gateway makes of them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC

import polars as pl

from tuyere.block import Devices
from tuyere.formats.flows import FEATURES
from tuyere.formats.flows.features import GAPS, PLAIN, SPELLINGS, Dialect, Log, any_case, dialect_of
from tuyere.formats.flows.format import Hosts
from tuyere.formats.flows.lines import FlowLines, Lazy, Run
from tuyere_trainer.tables.files.text import TextFile
from tuyere_trainer.tables.sheet import Sheet, as_text

NOTE = "Read as a {} log. Only the flow features are used, and the source host is the device."


def open_flow_log(name: str, text: TextFile, named: Sequence[str]) -> Sheet | None:
    """None if it is no log as those programs write it. `named` columns, such as a label, are kept."""
    strangers: Counter[str] = Counter()
    probe = FlowLines(strangers, named)
    flows_may_come_late = b'"event_type"' in text.head and b'"stats"' in text.head  # in Suricata's log
    blocks = text.blocks() if flows_may_come_late else [text.head]
    runs = next(filter(None, (list(probe.cut([block])) for block in blocks)), [])
    own_names = probe.header and not probe.headed and strangers["not-a-flow"]
    if not runs or runs[0].dialect is PLAIN or own_names:
        return None
    columns = runs[0].columns
    kept = [each for each in named if each in columns and any(v is not None for v in columns[each])]
    dialect, columns, _ = runs[0]
    notes = [NOTE.format(dialect.name), *filter(None, [dialect.shortfall(columns)])]

    def frames() -> Iterator[pl.DataFrame]:
        drops: Counter[str] = Counter()
        lines = FlowLines(drops, named)
        name_hosts = _host_namer()
        for block in text.blocks():
            if found := list(lines.cut([block])):
                yield name_hosts(_frame(found, kept))
        if drops.total():
            notes.append(f"Skipped {drops.total():,} lines that are not flow records.")

    return Sheet(name, _frame(runs, kept), frames, notes=notes)


def as_flows(sheet: Sheet, named: Sequence[str]) -> Sheet:
    """For such a log that was saved by another program, such as a spreadsheet. Any other stays as it is."""
    dialect = dialect_of(sheet.head.columns)
    if dialect is None:
        return sheet
    if dialect is PLAIN:
        spelt = any_case({name: name for name in sheet.head.columns})
        renamed = {spelt[name]: name for name in PLAIN.signature}
        sheet = sheet.changed(lambda frame: frame.rename(renamed, strict=False))
    else:
        sheet.notes.append(NOTE.format(dialect.name))
        kept = [name for name in named if name in sheet.head]
        commas = sheet.separator == ";"
        sheet = sheet.changed(lambda frame: _frame([_run(dialect, frame, kept, commas)], kept))
    frames = sheet.frames
    return replace(sheet, frames=lambda: map(_host_namer(), frames()))


def _run(dialect: Dialect, frame: pl.DataFrame, kept: Sequence[str], decimal_commas: bool) -> Run:
    def column(name: str) -> list[str | None]:
        cells = as_text(frame[name]).str.strip_chars()
        if decimal_commas and name not in kept:
            cells = cells.str.replace(r"^(\d+),", "${1}.")
        return cells.to_list()

    names = any_case({name: name for name in frame.columns})
    filled = (frame[names[name]].is_not_null() for name in dialect.signature if name in names)
    frame = frame.filter(pl.any_horizontal(False, *filled))
    return Run(dialect, Lazy(names, column), frame.height).without_summary()


def _text(cells: Iterable[object]) -> pl.Series:
    return pl.Series([None if cell in GAPS else str(cell).strip() for cell in cells], dtype=pl.String)


def _frame(runs: Sequence[Run], kept: Sequence[str]) -> pl.DataFrame:
    parts = []
    for dialect, columns, rows in runs:
        log = Log(columns, rows, UTC)
        flows = dialect.read(log)
        time = pl.Series(flows.time, nan_to_null=True)
        # nfdump writes local times, which are left for the reader to place in a zone.
        if dialect.name == "nfdump":
            wall_clock = (time * 1e6).cast(pl.Int64).cast(pl.Datetime("us"))
            time = _text(columns["te"]) if "te" in columns else wall_clock
        features = pl.DataFrame(flows.values, FEATURES, orient="row").fill_nan(None)
        part = features.with_columns(
            pl.col("protocol", "tcp_state").replace_strict(SPELLINGS, default=None, return_dtype=pl.String),
            *(_text(log.text(name)).alias(name) for name in kept if name not in FEATURES),
            destination=_text(flows.destinations),
            time=time,
            device=_text(flows.sources),
        )
        parts.append(part)
    return pl.concat(parts, how="vertical_relaxed")


def _host_namer() -> Callable[[pl.DataFrame], pl.DataFrame]:
    """Forged sources share a device here as on a gateway, so that a model learns the counts it will meet."""
    devices = Devices()
    hosts = Hosts(devices, "")

    def name(frame: pl.DataFrame) -> pl.DataFrame:
        indices = hosts.indices(frame["device"].to_list())
        return frame.with_columns(device=pl.Series(devices.names, dtype=pl.String).gather(indices))

    return name
