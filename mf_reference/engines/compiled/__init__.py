"""The "numba" engine for SGD: the sequential loop, compiled. `on_table` has the rest of it."""

from functools import partial
from threading import Barrier

import numpy as np

from ...aliases import Array
from ...data.ratings import Ratings, observations, remembered
from ...interface import Engine, Setup
from ...objective import Factors, PerPart, for_each_part
from ...optimizers import OptimizerState
from ...surroundings import quietly
from ..counting import batch_ends, counts, neighbours_sharing_a_row
from ..orders import Blocks, Shuffles
from . import kernels, sorting
from .build import build, specialised
from .kernels import ByEntry, SideSettings
from .layout import RowLayout
from .team import Team, threads_for


class NumbaEngine(Engine):
    """The factors, the state and the ratings, laid out as `kernels` describes."""

    name = "numba"

    @quietly
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        ratings, objective, optimizer = observations(setup.data), setup.objective, setup.optimizer
        self.real = setup.factors[0].dtype.type
        lazy = setup.is_lazy("sgd_epoch")
        self.batched = setup.batch_size > 1 or not lazy or objective.penalty == "batch"
        self.shares_clock = lazy and optimizer.traits.shared_clock

        has_bookkeeping = optimizer.counts_steps or self.batched or objective.penalty == "row"
        self.layout = RowLayout(setup.factors, optimizer.slots, self.batched, has_bookkeeping)
        self.set_factors(setup.factors)
        for name, parts in (setup.state or {}).items():
            for view, values in zip(self._state_views(name), parts, strict=True):
                view[...] = values[:, :1] if name == "t" and values.ndim == 2 else values
        if objective.penalty == "row":
            self.layout.rows[:, self.layout.share] = 1 / counts(ratings).clip(1)

        work = len(ratings) * self.layout.width
        # Blocks are worth storing the ratings for. Only then can threads share an epoch.
        in_blocks = isinstance(setup.order, Blocks) and not self.batched
        if isinstance(setup.order, Blocks) and in_blocks:
            groups = setup.order.groups
            self.team = Team(threads_for(work // groups, min(setup.threads, groups)))
            self.records = self._arranged(self._records(ratings), setup.order.arrangement)
        else:
            self.team = Team(threads_for(work, min(setup.threads, 2)))
            # A clock that all rows share counts the visits, so there their order must stay.
            in_waves = setup.order is None and not self.batched and not self.shares_clock
            key = self.real, objective.mean, in_waves
            make = partial(self._records_in_waves if in_waves else self._records, ratings)
            self.records = remembered(ratings, "records", key, make)
        self.in_blocks = in_blocks
        self._drawn_ahead: Array | None = None

        self.kernels = build(
            kernels,
            optimizer,
            self.real,
            **self.layout.constants(),
            SLOTS=optimizer.slots,
            CLOCKS=int(optimizer.counts_steps),
            SHARED_CLOCK=self.shares_clock,
            EVERY_ROW=not lazy,
            OWN_SHARE=objective.penalty != "observation",
            DECAY_ONCE=objective.penalty == "batch",
            BATCHED=self.batched,
            WEIGHTED=ratings.weights is not None,
            SIMULTANEOUS=objective.update == "simultaneous",
            ALTERNATING=objective.update == "alternating",
        )

    def factors(self, spare: Factors = ()) -> Factors:
        views = self.layout.parts(0)
        # Fresh pages cost more than the copying does, which is why a spare is welcome.
        copies = spare or tuple(np.empty(view.shape, view.dtype) for view in views)
        for copy, view in zip(copies, views, strict=True):
            copy[...] = view
        return copies

    @quietly
    def set_factors(self, factors: Factors) -> None:
        for view, values in zip(self.layout.parts(0), factors, strict=True):
            view[...] = values

    def state(self) -> OptimizerState:
        named = {}
        for name in self.setup.optimizer.state_names:
            dtype = np.int64 if name == "t" else self.real
            views = zip(self._state_views(name), self.setup.factors, strict=True)
            named[name] = tuple(np.broadcast_to(x, like.shape).astype(dtype) for x, like in views)
        return named

    def squares(self) -> float:
        def of_piece(piece: slice) -> float:
            return self.kernels.squares(self.layout.X, self.records[piece])

        return sum(self.team.in_pieces(of_piece, len(self.records)), 0.0)

    def seems_finite(self) -> bool:
        # A NaN or an infinity spreads to all of both rows at each visit. So the first column tells,
        # and so do the items of a few hundred ratings, which are mostly the busiest.
        items = self.records["item"][:: len(self.records) // 256 + 1]
        return bool(np.isfinite(self.layout.rows[items, 0]).all())

    def prepare(self, operation: str, lr: PerPart = 0.0) -> None:
        """Run an empty epoch, which loads or compiles the kernel."""
        is_ordered = self.setup.order is not None and not self.in_blocks
        self._visit_all(self.records[:0], np.arange(0) if is_ordered else None, lr)

    def sgd_epoch(self, lr: PerPart) -> None:
        order = self.setup.order
        if isinstance(order, Blocks) and self.in_blocks:
            self._visit_strata(order.draw_strata(), lr)
        elif isinstance(order, Shuffles) and self.team.size > 1:
            # One thread shuffles for the next epoch while the other runs this one.
            drawn = order.draw() if self._drawn_ahead is None else self._drawn_ahead
            epoch = partial(self._visit_all, self.records, drawn, lr)
            self._drawn_ahead, _ = self.team.run(order.draw, epoch)
        else:
            self._visit_all(self.records, self.setup.next_order(), lr)

    def _visit_all(self, records: Array, order: Array | None, lr: PerPart) -> None:
        X, objective, batch_size = self.layout.X, self.setup.objective, self.setup.batch_size
        size = len(records if order is None else order)
        if order is not None:  # The kernels need not test an unsigned index for being negative.
            order = np.ascontiguousarray(order, np.int64).view(np.uint64)
        users, items = self._settings(lr)
        if not self.batched:
            gain = self.real(objective.gain(1))
            self.kernels.visit(X, records, order, np.array([[0, size, 0]]), gain, users, items)
            self._count_batches(size)
            return
        ends = batch_ends(size, batch_size)
        gains = np.full(len(ends), objective.gain(batch_size), self.real)
        if size % batch_size:
            gains[-1] = objective.gain(size % batch_size)
        pulls = np.empty(min(size, batch_size), self.real)
        waiting = np.empty((2, len(pulls)), np.uint32)
        m = self.layout.m
        self.kernels.visit_batches(X, m, records, order, ends, gains, users, items, pulls, waiting)
        self._count_batches(len(ends))

    def _visit_strata(self, strata: Array, lr: PerPart) -> None:
        """One epoch, a stratum at a time. Its blocks share no row, so threads may split them."""
        lengths = strata[:, :, 1] - strata[:, :, 0]
        earlier = np.cumsum(lengths).reshape(lengths.shape) - lengths
        strata = np.dstack((strata, earlier))
        gain = self.real(self.setup.objective.gain(1))
        users, items = self._settings(lr)
        threads = self.team.size
        together = Barrier(threads)

        def visit(spans: Array) -> None:
            self.kernels.visit(self.layout.X, self.records, None, spans, gain, users, items)

        def work(thread: int) -> None:
            try:
                for spans in strata[:, thread::threads].copy():
                    together.wait()
                    visit(spans)
            except BaseException:
                together.abort()
                raise

        if threads == 1:
            visit(strata.reshape(-1, 3))
        else:
            try:
                self.team.run(*(partial(work, thread) for thread in range(threads)))
            finally:  # After an interrupt, no thread may be left waiting.
                together.abort()
        self._count_batches(len(self.records))

    def _count_batches(self, batches: int) -> None:
        if self.shares_clock:
            self.layout.rows[:, self.layout.clock] += batches

    @quietly
    def _settings(self, lr: PerPart) -> tuple[SideSettings, SideSettings]:
        user_lr, item_lr = self._by_side(lr)
        user_l2, item_l2 = self._by_side(self.setup.objective.l2)
        of_optimizer = tuple(self.real(value) for value in self.setup.optimizer.settings.values())
        users = SideSettings(user_lr, user_l2, of_optimizer)
        return users, SideSettings(item_lr, item_l2, of_optimizer)

    def _by_side(self, value: PerPart) -> tuple[ByEntry, ByEntry]:
        """A rate or a penalty for the users' rows and for the items'."""
        for_P, for_Q, for_user_bias, for_item_bias = map(self.real, for_each_part(value))
        if isinstance(value, tuple):
            return (for_P, for_user_bias), (for_Q, for_item_bias)
        return (for_P,), (for_Q,)  # The kernel that is compiled for these has no choice to make.

    def _state_views(self, name: str) -> list[Array]:
        if name == "t":
            return self.layout.clocks()
        slots = [other for other in self.setup.optimizer.state_names if other != "t"]
        return self.layout.parts(1 + slots.index(name))

    def _records_in_waves(self, ratings: Ratings) -> Array:
        """The records of a sorted file, reordered. A shuffled one would gain nothing."""
        records = self._records(ratings)
        if neighbours_sharing_a_row(ratings) > len(ratings) / 4:
            specialised(sorting).into_waves(records, sum(ratings.shape))
        return records

    def _arranged(self, records: Array, arrangement: Array) -> Array:
        """records[arrangement]. That is one miss of the cache for each, and not one a column."""
        arranged, take = np.empty_like(records), specialised(sorting).take

        def fill(piece: slice) -> None:
            take(records, arrangement[piece], arranged[piece])

        self.team.in_pieces(fill, len(records))
        return arranged

    def _records(self, ratings: Ratings) -> Array:
        """The observations side by side, so that a visit reads one place in memory."""
        fields = [("user", np.uint32), ("item", np.uint32), ("value", self.real)]
        if ratings.weights is not None:
            fields.append(("weight", self.real))
        records = np.empty(len(ratings), np.dtype(fields, align=True))

        @quietly
        def fill(piece: slice) -> None:
            part, out = ratings[piece], records[piece]
            out["user"], out["item"] = part.users, part.items + self.layout.m
            out["value"] = part.values - self.setup.objective.mean
            if part.weights is not None:
                out["weight"] = part.weights

        self.team.in_pieces(fill, len(ratings))
        return records
