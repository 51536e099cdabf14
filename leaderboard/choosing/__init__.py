"""From a false-alarm budget to a detector and its threshold, with the evidence for them."""
