"""A view's text, drawn without a server."""

import html
import re

from leaderboard.pages.visit import Visit
from leaderboard.view import View


def words_of(module, board, **view):
    contents = module.TAB.contents(Visit(board, View(module.TAB.key, **view), True))
    text = re.sub(r"<[^>]+>", " ", "".join(item for item in contents if isinstance(item, str)))
    return " ".join(html.unescape(text).split())
