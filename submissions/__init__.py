"""A file or a model id in, a stored result out."""
