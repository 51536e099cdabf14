"""The Queue tab."""

from collections.abc import Iterator

from leaderboard.pages.visit import Content, Tab, Visit
from leaderboard.view import paged
from submissions.queue.requests import way_of_running
from submissions.records.ledger import Order, orders_of, places_in_queue


def draw(visit: Visit) -> Iterator[Content]:
    """Yields the list of submitted models: the running ones, then the waiting ones, then the rest, newest first."""
    ledger = visit.board.ledger()
    orders = [
        order
        for order in orders_of(ledger.jobs.values())
        if not order.jobs[0].is_withdrawn and not ledger.entry(order.request.entry.name).hidden
    ]
    statuses = [order.status() for order in orders]

    def with_status(*wanted: str) -> list[Order]:
        return [order for order, status in zip(orders, statuses, strict=True) if status in wanted]

    listed = [
        *with_status("running"),
        *with_status("waiting"),
        *reversed(with_status("finished", "failed", "cancelled")),
    ]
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
