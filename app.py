"""The entry point of a Space, and of `python app.py`."""

from leaderboard.pages.server import serve

if __name__ == "__main__":
    serve()
