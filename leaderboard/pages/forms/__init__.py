"""The Submit tab's forms."""
