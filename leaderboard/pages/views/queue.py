"""The Queue tab."""

from collections import defaultdict
from collections.abc import Iterator

from leaderboard.pages.visit import Content, Tab, Visit
from leaderboard.view import paged
from submissions.queue.requests import way_of_running
from submissions.records.ledger import orders_of, places_in_queue


def draw(visit: Visit) -> Iterator[Content]:
    """Yields the list of submitted models: the running ones, then the waiting ones, then the rest, newest first."""
    ledger = visit.board.ledger()
    orders = [
        order
        for order in orders_of(ledger.jobs.values())
        if not order.jobs[0].is_withdrawn and not ledger.entry(order.request.entry.name).hidden
    ]
    statuses = [order.status() for order in orders]
    by_status = defaultdict(list)
    for order, status in zip(orders, statuses, strict=True):
        by_status[status if status in ("running", "waiting") else "ended"].append(order)
    listed = by_status["running"] + by_status["waiting"] + by_status["ended"][::-1]
    yield visit.render(
        "queue",
        page=paged(listed, visit.view.list_page),
        statuses=statuses,
        places=places_in_queue(ledger.jobs.values()),
        ledger=ledger,
        way_of_running=way_of_running,
        progress=visit.worker.progress if visit.worker else {},
        on_board=visit.board.datasets.benchmarks,
        notices=visit.board.notices(),
    )


TAB = Tab("queue", "Queue", ("html",), draw, is_about_a_benchmark=False, shows_results=False)
