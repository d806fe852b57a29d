"""`model: boosted`: a network on the scores of gradient-boosted trees."""
