"""The path to every score: plan the jobs, extract their features, and analyse them."""
