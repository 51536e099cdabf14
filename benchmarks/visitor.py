"""A client that asks a running board for views, with the very request that the page makes."""

from functools import cached_property

import httpx

from leaderboard.view import View


class Visitor(httpx.Client):
    def __init__(self, url: str, session: str = "visitor") -> None:
        # A browser silently retries on a connection that the server has just closed as idle. This client would not.
        super().__init__(base_url=url, timeout=600, limits=httpx.Limits(max_keepalive_connections=0))
        self._session = session

    @cached_property
    def _handlers(self) -> dict[str, int]:
        listeners = self.get("config").json()["dependencies"]
        return {event: listener["id"] for listener in listeners for _, event in listener["targets"]}

    def view(self, view: View) -> str:
        event, handler = {"query": view.query, "accepted": True}, self._handlers[f"show_{view.tab}"]
        request = {"data": [], "fn_index": handler, "event_data": event, "session_hash": self._session}
        return self.post("gradio_api/run/predict", json=request).raise_for_status().text
