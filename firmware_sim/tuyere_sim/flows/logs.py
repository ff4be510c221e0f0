"""Flows as Zeek, Suricata and nfdump write them."""

import polars as pl

from tuyere.formats.flows.features import ETHERNET_HEADER
from tuyere.formats.flows.lines import NFDUMP_FIELDS, ZEEK_FIELDS
from tuyere_sim.flows.traffic import HEADERS

Lines = tuple[list[str], list[str]]  # the header, and a line for each flow
col = pl.col
START = col("time") - col("duration")
LABEL = col("^label$")  # if there is one
# The columns that a log has unchanged, and each log's names for them.
COPIED = "device source_port destination destination_port packets_out bytes_out packets_back bytes_back"
ZEEK_COPIES = "id.orig_h id.orig_p id.resp_h id.resp_p orig_pkts orig_ip_bytes resp_pkts resp_ip_bytes"
NFDUMP_COPIES = "sa sp da dp ipkt ibyt opkt obyt"


def _renamed(flows: pl.DataFrame, names: str) -> pl.DataFrame:
    return flows.rename(dict(zip(COPIED.split(), names.split(), strict=True)))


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
    lasted = pl.when(col("duration") > 0)
    header = col("protocol").replace_strict(HEADERS)
    state = _by_state(not_tcp="SF", attempt="S0", open="S1", closed="SF", reset="RSTO")
    log = flows.with_columns(
        ts=START.round(6),
        uid=pl.format("C{}", pl.int_range(pl.len()) + 10**16),
        proto="protocol",
        duration=lasted.then("duration"),
        orig_bytes=lasted.then((col("bytes_out") - header * col("packets_out")).clip(0)),
        resp_bytes=lasted.then((col("bytes_back") - header * col("packets_back")).clip(0)),
        conn_state=pl.when(state == "RSTO", col("packets_out") == 1).then(pl.lit("REJ")).otherwise(state),
        missed_bytes=0,
        history=_by_state(not_tcp="Dd", attempt="S", open="ShADad", closed="ShADadFf", reset="Sr"),
        **dict.fromkeys(["service", "local_orig", "local_resp", "tunnel_parents"], pl.lit(None, pl.String)),
    )
    return _renamed(log, ZEEK_COPIES).select(*ZEEK_FIELDS.split(), LABEL)


def zeek(flows: pl.DataFrame) -> Lines:
    names, *lines = _delimited(_conn(flows), "\t", 6)
    return [r"#separator \x09", "#unset_field\t-", "#path\tconn", f"#fields\t{names}"], lines


def zeek_json(flows: pl.DataFrame) -> Lines:
    return _json(_conn(flows))


def suricata(flows: pl.DataFrame) -> Lines:
    form = "%Y-%m-%dT%H:%M:%S%.6f+0000"
    ported = pl.when(col("protocol") != "icmp")
    tcp = pl.when(col("protocol") == "tcp")
    answered = col("packets_back") > 0
    ending = col("tcp_state")
    state = _by_state("established", attempt="new", open="established", closed="closed", reset="closed")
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
            state=state,
            reason=pl.lit("timeout"),
            alerted=False,
        ),
        tcp=tcp.then(pl.struct(syn=True, fin=ending == "closed", rst=ending == "reset", ack=answered)),
    )
    return _json(flows.select(event.alias("event"), LABEL).unnest("event"))


def nfdump(flows: pl.DataFrame) -> Lines:
    """The first columns of `nfdump -B -o csv`, on a collector whose clock is in UTC."""
    form = "%Y-%m-%d %H:%M:%S"
    log = flows.with_columns(
        ts=_dated(START, form),
        te=_dated(col("time"), form),
        td="duration",
        pr=col("protocol").str.to_uppercase(),
        flg=_by_state("........", attempt="......S.", open="...AP.S.", closed="...AP.SF", reset="...A.RS."),
        fwd=0,
        stos=0,
    )
    names, *lines = _delimited(_renamed(log, NFDUMP_COPIES).select(*NFDUMP_FIELDS.split(), LABEL), ",", 3)
    return [names], lines


SHAPES = {"zeek": zeek, "zeek-json": zeek_json, "suricata": suricata, "nfdump": nfdump}
