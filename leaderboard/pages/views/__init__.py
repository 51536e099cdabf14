"""Each view is a function from the page's address to HTML and plots."""
