"""In the source, since on a Space the packages are uploaded and not installed."""

VERSION = "0.1.0"
