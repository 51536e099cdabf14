"""The Queue tab."""

from collections.abc import Iterator

from leaderboard.pages.visit import Content, Tab, Visit
from leaderboard.view import paged


def draw(visit: Visit) -> Iterator[Content]:
    ledger = visit.board.ledger()
    jobs = [job for job in ledger.jobs.values() if not ledger.entry(job.request.entry.name).hidden]
    still_open = sorted((job for job in jobs if job.is_open), key=lambda job: job.status() != "running")
    yield visit.render(
        "queue",
        page=paged(still_open + [job for job in reversed(jobs) if not job.is_open], visit.view.list_page),
        statuses=[job.status() for job in jobs],
        progress=visit.worker.progress if visit.worker else {},
        notices=visit.board.notices(),
    )


TAB = Tab("queue", "Queue", ("html",), draw)
