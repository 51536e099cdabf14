"""The forms of the Submit tab."""
