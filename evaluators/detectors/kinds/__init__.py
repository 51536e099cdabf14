"""One module or package for each kind of detector. `KINDS`, in `spec.py`, lists them."""
