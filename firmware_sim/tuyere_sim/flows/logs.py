"""Flows as Zeek, Suricata and nfdump write them."""

import polars as pl

from tuyere.formats.flows.lines import NFDUMP_FIELDS, ZEEK_FIELDS
from tuyere.formats.flows.shapes import ETHERNET_HEADER
from tuyere_sim.flows.traffic import HEADERS

Lines = tuple[list[str], list[str]]  # the header, and a line for each flow
col = pl.col
START, ANSWERED, TCP = col("time") - col("duration"), col("packets_back") > 0, col("protocol") == "tcp"
LABEL = col("^label$")  # if there is one


def _dated(seconds: pl.Expr, form: str) -> pl.Expr:
    return (seconds * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us")).dt.strftime(form)


def _by_state(not_tcp: str, **words: str) -> pl.Expr:
    return col("tcp_state").replace_strict(words, default=pl.lit(not_tcp))


def _delimited(table: pl.DataFrame, separator: str, decimals: int) -> list[str]:
    return table.write_csv(separator=separator, null_value="-", float_precision=decimals).splitlines()


def _json(table: pl.DataFrame) -> Lines:
    lines = table.select(pl.struct(pl.all()).struct.json_encode().str.replace_all(r',"\w+":null', ""))
    return [], lines.to_series().to_list()


def _conn(flows: pl.DataFrame) -> pl.DataFrame:
    lasted, header = pl.when(col("duration") > 0), col("protocol").replace_strict(HEADERS)
    payloads = [col(f"bytes_{way}") - header * col(f"packets_{way}") for way in ("out", "back")]
    state = _by_state(not_tcp="SF", attempt="S0", open="S1", closed="SF", reset="RSTO")
    fields = [
        START.round(6), pl.format("C{}", pl.int_range(pl.len()) + 10**16), col("device"), col("source_port"),
        col("destination"), col("destination_port"), col("protocol"), pl.lit(None, pl.String),
        lasted.then("duration"), *(lasted.then(payload.clip(0)) for payload in payloads),
        pl.when((state == "RSTO") & (col("packets_out") == 1)).then(pl.lit("REJ")).otherwise(state),
        pl.lit(None, pl.String), pl.lit(None, pl.String), pl.lit(0),
        _by_state(not_tcp="Dd", attempt="S", open="ShADad", closed="ShADadFf", reset="Sr"),
        col("packets_out"), col("bytes_out"), col("packets_back"), col("bytes_back"), pl.lit(None, pl.String),
    ]  # fmt: skip
    return flows.select(*(f.alias(name) for name, f in zip(ZEEK_FIELDS.split(), fields, strict=True)), LABEL)


def zeek(flows: pl.DataFrame) -> Lines:
    names, *lines = _delimited(_conn(flows), "\t", 6)
    return [r"#separator \x09", "#unset_field\t-", "#path\tconn", f"#fields\t{names}"], lines


def zeek_json(flows: pl.DataFrame) -> Lines:
    return _json(_conn(flows))


def suricata(flows: pl.DataFrame) -> Lines:
    form, ported = "%Y-%m-%dT%H:%M:%S%.6f+0000", pl.when(col("protocol") != "icmp")
    event = pl.struct(
        timestamp=_dated(col("time"), form),
        flow_id=pl.int_range(pl.len()) + 10**15,
        event_type=pl.lit("flow"),
        src_ip="device",
        src_port=ported.then("source_port"),
        dest_ip="destination",
        dest_port=ported.then("destination_port"),
        proto=col("protocol").str.to_uppercase(),
        flow=pl.struct(
            pkts_toserver="packets_out",
            pkts_toclient="packets_back",
            bytes_toserver=col("bytes_out") + ETHERNET_HEADER * col("packets_out"),
            bytes_toclient=col("bytes_back") + ETHERNET_HEADER * col("packets_back"),
            start=_dated(START, form),
            end=_dated(col("time"), form),
            age=col("duration").cast(pl.Int64),
            state=_by_state(
                not_tcp="established", attempt="new", open="established", closed="closed", reset="closed"
            ),
            reason=pl.lit("timeout"),
            alerted=False,
        ),
        tcp=pl.when(TCP).then(
            pl.struct(
                syn=True, fin=col("tcp_state") == "closed", rst=col("tcp_state") == "reset", ack=ANSWERED
            )
        ),
    )
    return _json(flows.select(event.alias("event"), LABEL).unnest("event"))


def nfdump(flows: pl.DataFrame) -> Lines:
    """The first columns of `nfdump -B -o csv`, on a collector whose clock is in UTC."""
    form = "%Y-%m-%d %H:%M:%S"
    fields = [
        _dated(START, form), _dated(col("time"), form), col("duration"), col("device"), col("destination"),
        col("source_port"), col("destination_port"), col("protocol").str.to_uppercase(),
        _by_state("........", attempt="......S.", open="...AP.S.", closed="...AP.SF", reset="...A.RS."),
        pl.lit(0), pl.lit(0), col("packets_out"), col("bytes_out"), col("packets_back"), col("bytes_back"),
    ]  # fmt: skip
    named = (field.alias(name) for name, field in zip(NFDUMP_FIELDS.split(), fields, strict=True))
    names, *lines = _delimited(flows.select(*named, LABEL), ",", 3)
    return [names], lines


SHAPES = {"zeek": zeek, "zeek-json": zeek_json, "suricata": suricata, "nfdump": nfdump}
