"""This is a package so that its browser and its boards stop as soon as its tests are done."""
