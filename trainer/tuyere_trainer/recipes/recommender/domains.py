"""The target domain and the source, read from the logs and the tables of items."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from tuyere.block import Floats, Indices
from tuyere.errors import TuyereError
from tuyere.stages.recommender.ranker import HISTORY, POPULAR, SOURCE
from tuyere.text import counted
from tuyere_trainer.modelling.findings import Choice, Note, RowsLeftOut, emit
from tuyere_trainer.modelling.interactions import Interactions, Sparse
from tuyere_trainer.recipes.recommender.options import RecommenderOptions
from tuyere_trainer.tables import Recording, Roles, TableOptions, Tables, read_tables
from tuyere_trainer.tables.files import column_names

MAX_ROWS = 3_000_000  # these three of both domains together
MAX_USERS = 200_000
MAX_ITEMS = 200_000
REPEATING = 0.05  # of rows; fewer may be mistakes, or second thoughts about a rating
SORTED = 0.95


@dataclass(frozen=True)
class Domains:
    user_codes: Floats
    target: Interactions
    source: Interactions  # without rows, if there is none
    ordered: bool  # the order of a user's rows means something
    timed: bool  # so does their order among other users' rows
    repeats: bool  # users may be offered what they have had

    @cached_property
    def excluded(self) -> Sparse:
        """What users are not offered: all that they have had or, with repeats, what only ever failed."""
        had = self.target.seen.sign()
        return had - self.target.matrix.sign() if self.repeats else had

    @property
    def bases(self) -> Indices:
        """What each user's scores rest on."""
        bases = np.select([self.target.active, self.source.active], [HISTORY, SOURCE], POPULAR)
        return bases.astype(np.int32)


def roles_of(options: RecommenderOptions, strict: bool = False) -> Roles:
    """With `strict`, a column that a flag names must be there."""
    usual = RecommenderOptions()
    flagged = [name for name in (options.rating, options.text) if name not in (usual.rating, usual.text)]
    return Roles(
        required=(options.user, options.item, *(flagged if strict else ())),
        text=(options.user, options.item, options.text),
        numeric=(options.rating,),
        events=True,
        lenient=not strict,
    )


def read_domains(recording: Recording, options: RecommenderOptions) -> Domains:
    target = _complete(recording, options, "the log")
    source = target.rows(slice(0))
    if options.source is not None:
        source = read_tables(options.source, recording.options, roles_of(options))
        source = _complete(source, options, "the source")
    users = np.union1d(target.column(options.user), source.column(options.user))
    items = sum(len(np.unique(each.column(options.item))) for each in (target, source))
    if len(target) + len(source) > MAX_ROWS or len(users) > MAX_USERS or items > MAX_ITEMS:
        raise TuyereError(
            f"the limits are {MAX_ROWS:,} rows, {MAX_USERS:,} users and {MAX_ITEMS:,} items in both logs "
            "together; leave out the oldest rows"
        )
    timed = recording.clock != "rows" and bool(np.ptp(target.time)) and not options.no_history
    own = _interactions(target, users, options, options.items, shuffle=options.no_history)
    ordered = not options.no_history and (timed or not _sorted_by_item(own))
    if not ordered and not options.no_history:
        emit(Note("The rows have no time and are sorted by item, so their order is not used."))
        own = _interactions(target, users, options, options.items, shuffle=True)
    if own.items < 2:
        raise TuyereError(f'"{options.item}" has one value, so there is nothing to rank; check --item')
    repeats = {"yes": True, "no": False}.get(options.repeats, own.seen.nnz < (1 - REPEATING) * len(own))
    other = _interactions(source, users, options, options.source_items)
    _describe(own, other)
    verb = "may" if repeats else "will not"
    emit(Choice(f"Users {verb} be offered items that they have had (--repeats).", "repeats", repeats))
    return Domains(users, own, other, ordered, timed, repeats)


def _complete(recording: Recording, options: RecommenderOptions, what: str) -> Recording:
    whole = np.isfinite(recording.column(options.user) + recording.column(options.item))
    if not whole.any():
        raise TuyereError(
            f'no row of {what} has both "{options.user}" and "{options.item}"; check --user and --item'
        )
    if not whole.all():
        emit(RowsLeftOut(int(np.sum(~whole)), f"of {what} for want of a user or an item", warning=True))
    return recording.where(whole)


def _interactions(
    recording: Recording,
    users: Floats,
    options: RecommenderOptions,
    about: Tables | None,
    shuffle: bool = False,
) -> Interactions:
    when = np.random.default_rng(options.seed).random(len(recording)) if shuffle else recording.time
    recording = recording.rows(np.lexsort((when, recording.column(options.user))))
    codes, item = np.unique(recording.column(options.item), return_inverse=True)
    return Interactions(
        users=len(users),
        codes=codes,
        names=[recording.words[options.item][code] for code in codes.tolist()],
        about=[""] * len(codes) if about is None else _about(about, recording.options, options.item, codes),
        user=np.searchsorted(users, recording.column(options.user)).astype(np.int32),
        item=item.astype(np.int32),
        weight=weights_of(recording, options.rating),
        time=recording.time,
        text=np.array(_texts(recording, options.text), object),
    )


def weights_of(recording: Recording, name: str) -> Floats:
    """A row without a rating counts as an average one."""
    ratings = recording.columns([name])[:, 0]
    rated = np.isfinite(ratings)
    unread = int(np.isinf(ratings).sum())
    if unread > rated.sum():
        raise TuyereError(
            f'"{name}" is mostly not numbers; write ratings as numbers, or give --ignore {name}'
        )
    if not rated.any():
        return np.ones(len(ratings))
    good = ratings[rated & (ratings > 0)]
    if not len(good):
        raise TuyereError(f'no "{name}" is above 0, so nothing went well; check --rating')
    if unread:
        emit(Note(f'"{name}" is no number in {counted(unread, "row")}, taken as average.', warning=True))
    highest = np.quantile(good, 0.99, method="higher")  # one slip of the keys must not belittle all the rest
    weights = np.clip(ratings / highest, 0, 1)
    return np.asarray(np.where(rated, weights, weights[rated].mean()))


def _texts(recording: Recording, name: str) -> list[str]:
    words = recording.words.get(name, {})
    return [words.get(code, "") for code in recording.columns([name])[:, 0].tolist()]


def _about(tables: Tables, given: TableOptions, item: str, codes: Floats) -> list[str]:
    """All that the table's other columns say of each item."""
    options = replace(given, time=None, device=None)
    names = [
        n for n in column_names(tables, options) if n.casefold() != item.casefold() and n not in given.ignore
    ]
    table = read_tables(tables, options, Roles(required=(item,), text=(item, *names), events=True))
    about = dict.fromkeys(codes.tolist(), "")
    columns = [_texts(table, name) for name in names]
    for code, *texts in zip(table.column(item).tolist(), *columns, strict=True):
        if code in about:
            about[code] = " ".join([about[code], *texts]).strip()
    if not any(about.values()):
        raise TuyereError(f'the table of items has no text about any "{item}" of its log; check its ids')
    return list(about.values())


def _sorted_by_item(own: Interactions) -> bool:
    """Each user's last row would then be the highest id, and to learn that would be of no use."""
    follows = (np.diff(own.user) == 0) & (np.diff(own.item) != 0)
    names = pl.Series(own.names)
    orders = [np.arange(own.items), names.rank().to_numpy(), names.str.to_lowercase().rank().to_numpy()]
    rising = [np.diff(order[own.item])[follows] > 0 for order in orders]
    return follows.sum() >= 20 and any(not 1 - SORTED < each.mean() < SORTED for each in rising)


def _describe(target: Interactions, source: Interactions) -> None:
    for what, each in ("log", target), ("source", source):
        if len(each):
            users = counted(len(np.unique(each.user)), "user")
            items = counted(each.items, "item")
            emit(Note(f"The {what} has {counted(len(each), 'row')} of {users} and {items}."))
    if len(source):
        shared = len(np.intersect1d(target.user, source.user))
        if not shared:
            raise TuyereError("the source shares no user with the log; name the users alike in both")
        emit(Note(f"They share {counted(shared, 'user')}."))
